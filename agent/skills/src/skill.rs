//! Loads a skill from its manifest.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use events::secret_placeholder;
use parking_lot::Mutex;
use semver::Version;
use serde::Deserialize;
use serde_json::{Value, json};
use user_files::{Document, DocumentMistake, FileError, Schema, child_pointer};

use crate::contract::SkillContract;
use crate::worker::Worker;
use crate::{JsonTemplate, Scope, SkillRef};

pub(crate) const MANIFEST: &str = "skill.yaml";

/// The keys of a manifest that only a program may have, and a goal may not.
const PROGRAM_KEYS: [&str; 8] =
    ["command", "windows_command", "method", "keep_alive", "env", "secrets", "dependencies", "errors"];
const DEFAULT_PENDING_TIMEOUT_SECONDS: f64 = 600.0;
const DEFAULT_RETRY_DELAY_SECONDS: f64 = 1.0;
const MAX_RETRY_DELAY_SECONDS: f64 = 60.0;

static MANIFEST_SCHEMA: LazyLock<Schema> =
    LazyLock::new(|| Schema::built_in(include_str!("../schemas/skill.schema.json")));

/// Why a folder cannot be loaded as a skill.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    /// The manifest is missing, or is not valid YAML.
    #[error(transparent)]
    File(#[from] FileError),
    /// The manifest has mistakes. The text has one line for each.
    #[error("{0}")]
    InvalidManifest(String),
    /// This folder does not have the name of the skill in it.
    #[error("{}: the skill is named {}, so its folder must have that name too", .0.display(), .1)]
    WrongFolderName(PathBuf, String),
    /// The absolute path of the folder cannot be determined.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// One version of a skill, with a valid manifest.
pub struct Skill {
    /// The name by which plans, suites and the model call it.
    pub name: String,
    pub(crate) version: Version,
    /// What the skill does, for both people and models.
    pub description: String,
    /// The folder that holds the manifest. The skill's program runs in it.
    pub folder: PathBuf,
    /// The name of the trusted key that signed the skill. Only installed skills have one.
    pub(crate) signer: Option<String>,
    pub(crate) options: ExecutionOptions,
    /// The goal for the phone agent. `None` means that the skill is a program.
    pub(crate) goal: Option<JsonTemplate>,
    pub(crate) dependencies: Vec<SkillRef>,
    pub(crate) contract: SkillContract,
    /// The processes that `keep_alive` keeps for later calls. They end when this version is dropped.
    pub(crate) idle_workers: Mutex<Vec<Worker>>,
}

/// The keys of a manifest that say how to run the skill. `skill.schema.json` describes each of them.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ExecutionOptions {
    command: Vec<String>,
    windows_command: Option<Vec<String>>,
    pub method: Option<String>,
    pub keep_alive: bool,
    pub env: Vec<String>,
    pub secrets: Vec<String>,
    dependencies: BTreeMap<String, String>,
    timeout: Option<f64>,
    pending_timeout: Option<f64>,
    pub safe_to_repeat: bool,
    pub retry: Option<RetryPolicy>,
    pub errors: Option<Vec<i64>>,
}

#[derive(Deserialize)]
pub(crate) struct RetryPolicy {
    pub attempts: u32,
    delay: Option<f64>,
    pub codes: Option<Vec<i64>>,
}

impl RetryPolicy {
    /// Returns the delay after the given attempt, counted from 1. The delay doubles each time up to a limit,
    /// but is never shorter than the manifest's `delay`.
    pub fn delay_after(&self, attempt: u32) -> Duration {
        let first = self.delay.unwrap_or(DEFAULT_RETRY_DELAY_SECONDS);
        let doubled = first * 2f64.powi(attempt as i32 - 1);
        Duration::from_secs_f64(doubled.min(first.max(MAX_RETRY_DELAY_SECONDS)))
    }
}

impl ExecutionOptions {
    /// Returns the program and its arguments for this operating system. A goal has none.
    pub fn command(&self) -> &[String] {
        match &self.windows_command {
            Some(command) if cfg!(windows) => command,
            _ => &self.command,
        }
    }

    pub fn timeout(&self) -> Option<Duration> {
        self.timeout.map(Duration::from_secs_f64)
    }

    pub fn pending_timeout(&self) -> Duration {
        Duration::from_secs_f64(self.pending_timeout.unwrap_or(DEFAULT_PENDING_TIMEOUT_SECONDS))
    }
}

impl Skill {
    /// Loads the skill at `path`, which is a skill's folder or its manifest. Returns `None` if there is no
    /// manifest, so that a caller can try the same text as a skill's name.
    pub fn load_from_path(path: &Path) -> Result<Option<Self>, LoadError> {
        let is_manifest = path.file_name() == Some(OsStr::new(MANIFEST));
        let folder = if is_manifest { path.parent().unwrap_or(path) } else { path };
        if !folder.join(MANIFEST).exists() {
            return Ok(None);
        }
        let folder = dunce::canonicalize(Path::new(".").join(folder))?;
        let skill = Self::load(&folder)?;
        if folder.file_name().is_none_or(|name| *name != *skill.name && *name != *skill.label()) {
            return Err(LoadError::WrongFolderName(folder, skill.name));
        }
        Ok(Some(skill))
    }

    pub(crate) fn load(folder: &Path) -> Result<Self, LoadError> {
        let manifest = Document::read(&folder.join(MANIFEST))?;
        Self::parse(&manifest.value, folder)
            .map_err(|mistakes| LoadError::InvalidManifest(manifest.format_mistakes(&mistakes)))
    }

    fn parse(manifest: &Value, folder: &Path) -> Result<Self, Vec<DocumentMistake>> {
        let mut mistakes = MANIFEST_SCHEMA.validate(manifest);
        if !mistakes.is_empty() {
            return Err(mistakes);
        }
        let text = |key: &str| manifest[key].as_str().unwrap_or("").to_owned();
        let options = ExecutionOptions::deserialize(manifest)
            .map_err(|error| vec![DocumentMistake::new("", error.to_string())])?;
        let contract = SkillContract::parse(manifest, folder)?;
        let version = Version::parse(&text("version")).map_err(|_| {
            vec![DocumentMistake::new("/version", "a version has three numbers, as in 1.2.0")]
        })?;

        let goal = manifest.get("goal").map(|goal| JsonTemplate::parse(goal, "/goal"));
        let goal = goal.transpose().map_err(|mistake| vec![mistake])?;
        if let Some(goal) = &goal {
            let schemas = Scope::from_iter([("input".to_owned(), contract.input.definition.clone())]);
            mistakes.extend(goal.check(&schemas, "/goal"));
            for key in PROGRAM_KEYS.into_iter().filter(|key| manifest.get(key).is_some()) {
                mistakes.push(DocumentMistake::new(
                    child_pointer("", key),
                    "a skill that is a goal has no program",
                ));
            }
        }

        let mut dependencies = Vec::new();
        for (name, versions) in &options.dependencies {
            match format!("{name}@{versions}").parse::<SkillRef>() {
                Ok(reference) => dependencies.push(reference),
                Err(error) => mistakes
                    .push(DocumentMistake::new(child_pointer("/dependencies", name), error.to_string())),
            }
        }
        if !mistakes.is_empty() {
            return Err(mistakes);
        }
        Ok(Self {
            name: text("name"),
            version,
            description: text("description"),
            folder: folder.to_owned(),
            signer: None,
            options,
            goal,
            dependencies,
            contract,
            idle_workers: Mutex::default(),
        })
    }

    /// Returns the name with the version, such as `weather_query@1.2.0`.
    pub fn label(&self) -> String {
        format!("{}@{}", self.name, self.version)
    }

    /// Returns "signed by NAME" for an installed skill, and the folder for any other.
    pub fn origin(&self) -> String {
        match &self.signer {
            Some(signer) => format!("signed by {signer}"),
            None => self.folder.display().to_string(),
        }
    }

    /// Returns the default name of the skill's package, such as `weather_query-1.2.0.skill`.
    pub fn package_name(&self) -> PathBuf {
        format!("{}-{}.skill", self.name, self.version).into()
    }

    /// Returns true if the skill is a goal for the phone agent, and false if it is a program.
    pub fn is_goal(&self) -> bool {
        self.goal.is_some()
    }

    /// Returns each `${secret:NAME}` that the skill's goal contains. A program has none.
    pub fn goal_secrets(&self) -> Vec<String> {
        match &self.goal {
            Some(goal) => goal.secret_names().map(secret_placeholder).collect(),
            None => Vec::new(),
        }
    }

    /// Returns the JSON Schema of the input, which is always an object.
    pub fn input_schema(&self) -> &Value {
        &self.contract.input.definition
    }

    /// Returns the JSON Schema of the output, which is always an object.
    pub fn output_schema(&self) -> &Value {
        &self.contract.output.definition
    }

    /// Returns what the author of a plan needs to know: the name, version, description, schemas and rules.
    pub(crate) fn summary(&self) -> Value {
        json!({
            "name": self.name,
            "version": self.version.to_string(),
            "description": self.description,
            "input": self.input_schema(),
            "output": self.output_schema(),
            "rules": self.contract.rule_sources(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_retry_delay_doubles_up_to_a_minute() {
        for (delay, attempt, seconds) in
            [(None, 1, 1), (None, 3, 4), (None, 99, 60), (Some(0.0), 5, 0), (Some(90.0), 2, 90)]
        {
            let policy = RetryPolicy { attempts: 100, delay, codes: None };
            assert_eq!(policy.delay_after(attempt), Duration::from_secs(seconds));
        }
    }
}
