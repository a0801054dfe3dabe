//! Builds the engine that calls skills.

use std::fmt::Display;
use std::sync::Arc;

use skills::{EngineLimits, Registry, SkillEngine, SkillRef, TrustedKeys};

use crate::LoadedConfig;
use crate::error::Result;

impl LoadedConfig {
    /// Returns the user's list of the public keys that may sign skill packages.
    pub fn trusted_keys(&self) -> TrustedKeys {
        TrustedKeys(self.variables.user_folder.join("trusted_keys"))
    }

    /// Builds an engine for the installed skills and those in `skills.paths`. Each engine has its own limits.
    pub fn skill_engine(&self) -> SkillEngine {
        let settings = &self.config.skills;
        let mut folders = Vec::new();
        for folder in &settings.paths {
            let folder = dunce::canonicalize(folder).unwrap_or_else(|_| folder.clone());
            if !folders.contains(&folder) {
                folders.push(folder);
            }
        }
        let limits = EngineLimits {
            max_concurrent: settings.max_concurrent as usize,
            breaker_failures: settings.breaker_failures,
            breaker_pause: settings.breaker_pause.into(),
        };
        let variables = self.variables.clone();
        let registry = Registry::new(folders, variables.user_folder.join("skills"), self.trusted_keys());
        SkillEngine::new(registry, Arc::new(move |name| variables.get(name)), limits)
    }

    /// Returns the skills of `tools.skills`. It fails unless the agent can call each of them.
    pub(crate) fn skill_tools(&self, engine: &SkillEngine) -> Result<Vec<SkillRef>> {
        let refusal = |reason: &dyn Display| self.error(format!("tools.skills: {reason}"));
        let mut tools = Vec::new();
        for written in &self.config.tools.skills {
            let reference: SkillRef = written.parse().map_err(|error| refusal(&error))?;
            let skill = engine.registry.resolve(&reference).map_err(|error| refusal(&error))?;
            let name = &skill.name;
            if runtime::is_a_tool(name) {
                return Err(refusal(&format!("the agent has a tool `{name}` of its own")));
            }
            if skill.is_goal() {
                let reason = format!(
                    "{name} is a goal, which the agent cannot call; use it in a case's preconditions"
                );
                return Err(refusal(&reason));
            }
            engine.check_setup(skill).map_err(|error| refusal(&error))?;
            tools.push(reference);
        }
        Ok(tools)
    }
}
