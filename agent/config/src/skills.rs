//! From the config to the engine that calls skills.

use std::path::PathBuf;
use std::sync::Arc;

use ::skills::{Engine, Limits, Registry, TrustedKeys, Wanted};

use crate::LoadedConfig;
use crate::error::{ConfigError, Result};

impl LoadedConfig {
    pub fn trusted_keys(&self) -> TrustedKeys {
        TrustedKeys(self.variables.user_folder.join("trusted_keys"))
    }

    pub fn skill_engine(&self) -> Engine {
        let (settings, variables) = (&self.config.skills, self.variables.clone());
        let mut folders = Vec::<PathBuf>::new();
        for folder in
            settings.paths.iter().map(|folder| dunce::canonicalize(folder).unwrap_or(folder.clone()))
        {
            folders.extend(Some(folder).filter(|folder| !folders.contains(folder)));
        }
        let limits = Limits {
            calls_at_once: settings.max_concurrent as usize,
            breaker_failures: settings.breaker_failures,
            breaker_pause: settings.breaker_pause.into(),
        };
        let registry = Registry::new(folders, variables.user_folder.join("skills"), self.trusted_keys());
        Engine::new(registry, Arc::new(move |name| variables.get(name)), limits)
    }

    /// Those of `tools.skills`, each of which is ready to be called.
    pub(super) fn skill_tools(&self, engine: &Engine) -> Result<Vec<Wanted>> {
        let check = |written: &String| {
            let wanted: Wanted = written.parse()?;
            let skill = engine.registry.find(&wanted)?;
            match skill.name.as_str() {
                name if runtime::is_a_tool(name) => Err(format!("the agent has a tool `{name}` of its own")),
                name if skill.is_a_goal() => Err(format!(
                    "{name} is a goal, which the agent cannot call; use it in a case's preconditions"
                )),
                _ => engine.check_ready(skill).map(|()| wanted),
            }
        };
        let all: Result<_, String> = self.config.tools.skills.iter().map(check).collect();
        all.map_err(|why| ConfigError::new(format!("{}: tools.skills: {why}", self.path.display())))
    }
}
