//! Checks of the config that a key's type cannot express.

use std::fmt::Display;
use std::time::Duration;

use events::ToolName;
use runtime::withholdable_tools;

use crate::error::{ConfigError, Result};
use crate::{Config, LoadedConfig};

impl LoadedConfig {
    /// Checks that time limits are above zero, that keys agree with each other, and that named tools and files exist.
    pub fn check(&self) -> Result<()> {
        let Config { agent, tools, device, team, .. } = &self.config;
        let time_limits = [
            ("agent.timeout", agent.timeout),
            ("agent.fast_agent.llm_timeout", Some(agent.fast_agent.llm_timeout)),
        ];
        for (key, limit) in time_limits {
            if limit.map(Duration::from) == Some(Duration::ZERO) {
                let error = self.error(format!("{key} is 0, so no run could finish"));
                return Err(error.help("give it more seconds, or leave it out"));
            }
        }
        if team.push && team.url.is_none() {
            return Err(self.error("team.push is on, but there is no team.url"));
        }
        let optional_tools = withholdable_tools();
        for name in &tools.disabled_tools {
            if ToolName::parse(name) == Some(ToolName::Complete) {
                return Err(self.error("tools.disabled_tools has `complete`, without which no run could end"));
            }
            if !optional_tools.contains(&name.as_str()) {
                let error = self.error(format!("tools.disabled_tools has `{name}`, which is not a tool"));
                return Err(error.help(user_files::suggest(name, &optional_tools)));
            }
        }
        if let Some(path) = device.uitest_agent_path.as_ref().filter(|path| !path.exists()) {
            let path = path.display();
            return Err(self.error(format!("device.uitest_agent_path names {path}, which does not exist")));
        }
        Ok(())
    }

    /// Makes an error that starts with the config file's path.
    pub(crate) fn error(&self, message: impl Display) -> ConfigError {
        ConfigError::new(format!("{}: {message}", self.path.display()))
    }
}
