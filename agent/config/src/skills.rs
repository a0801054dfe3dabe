//! Builds the engine that calls skills.

use std::sync::Arc;

use ::skills::{Engine, Limits, Registry, TrustedKeys, Wanted};

use crate::LoadedConfig;
use crate::error::Result;

impl LoadedConfig {
    /// Returns the user's list of the public keys that may sign skill packages.
    pub fn trusted_keys(&self) -> TrustedKeys {
        TrustedKeys(self.variables.user_folder.join("trusted_keys"))
    }

    /// Builds an engine for the installed skills and those in `skills.paths`. Each engine has its own limits.
    pub fn skill_engine(&self) -> Engine {
        let settings = &self.config.skills;
        let mut folders = Vec::new();
        for folder in &settings.paths {
            let folder = dunce::canonicalize(folder).unwrap_or_else(|_| folder.clone());
            if !folders.contains(&folder) {
                folders.push(folder);
            }
        }
        let limits = Limits {
            calls_at_once: settings.max_concurrent as usize,
            breaker_failures: settings.breaker_failures,
            breaker_pause: settings.breaker_pause.into(),
        };
        let variables = self.variables.clone();
        let registry = Registry::new(folders, variables.user_folder.join("skills"), self.trusted_keys());
        Engine::new(registry, Arc::new(move |name| variables.get(name)), limits)
    }

    /// Returns the skills of `tools.skills`. It fails unless the agent can call each of them.
    pub(crate) fn skill_tools(&self, engine: &Engine) -> Result<Vec<Wanted>> {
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
        let checked: Result<_, String> = self.config.tools.skills.iter().map(check).collect();
        checked.map_err(|reason| self.error(format!("tools.skills: {reason}")))
    }
}
