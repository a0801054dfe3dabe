//! Errors and warnings about the config.

use std::fmt::Display;

use parking_lot::Mutex;

/// Something in the config, the variables or a file that they name is wrong, and the user must correct it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ConfigError {
    /// What is wrong, with its file and line where they are known.
    pub message: String,
    /// How to correct it.
    pub help: Option<String>,
}

impl ConfigError {
    pub(crate) fn new(message: impl Display) -> Self {
        Self { message: message.to_string(), help: None }
    }

    pub(crate) fn help(self, help: impl Display) -> Self {
        Self { help: Some(help.to_string()), ..self }
    }

    /// Returns the message and the help as one line.
    pub fn in_one_line(self) -> String {
        match self.help {
            Some(help) => format!("{}; {help}", self.message),
            None => self.message,
        }
    }
}

pub(crate) type Result<T, E = ConfigError> = std::result::Result<T, E>;

/// Logs a warning unless this process has logged it before. Without this, each case of a suite would repeat it.
pub fn warn_once(warning: String) {
    static LOGGED: Mutex<Vec<String>> = Mutex::new(Vec::new());
    let mut logged = LOGGED.lock();
    if !logged.contains(&warning) {
        tracing::warn!("{warning}");
        logged.push(warning);
    }
}
