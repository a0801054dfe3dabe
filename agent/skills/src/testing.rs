//! Creates skills in a temporary folder for unit tests.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{EngineLimits, Registry, SkillEngine, TrustedKeys};

/// Reads one request, adds it to the workspace's file `calls`, and defines `$params` and `reply`.
const SCRIPT_PRELUDE: &str = r#"
    read -r request
    printf '%s\n' "$request" >> ../../calls
    params=${request#*\"params\":}; params=${params%\}}
    reply() { printf '{"id":1,%s}\n' "$1"; }
"#;

pub(crate) struct Workspace(TempDir);

impl Workspace {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.0.path().join(relative)
    }

    /// Writes a skill that takes and returns any object. `overrides` replaces keys of its manifest.
    pub fn add_skill(&self, folder: &str, overrides: Value, script: &str) {
        let name = folder.split(['/', '@']).nth(1).unwrap();
        let anything = json!({"additionalProperties": true});
        let mut manifest = json!({"name": name, "version": "1.0.0", "description": "A test", "input": anything, "output": anything});
        if overrides.get("goal").is_none() {
            manifest["command"] = json!(["/bin/sh", "main.sh"]);
        }
        manifest.as_object_mut().unwrap().extend(overrides.as_object().unwrap().clone());
        let folder = self.path(folder);
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("skill.yaml"), manifest.to_string()).unwrap();
        fs::write(folder.join("main.sh"), format!("{SCRIPT_PRELUDE}\n{script}\n")).unwrap();
    }

    /// Returns an engine that searches the folders `first` and `second`.
    pub fn engine(&self) -> SkillEngine {
        let folders = vec![self.path("first"), self.path("second")];
        let registry = Registry::new(folders, self.path("installed"), TrustedKeys(self.path("keys")));
        let limits =
            EngineLimits { max_concurrent: 4, breaker_failures: 5, breaker_pause: Duration::from_secs(30) };
        SkillEngine::new(registry, Arc::new(|_| None), limits)
    }
}
