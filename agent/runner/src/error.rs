//! Why a suite or a goal could not be run at all. A case that fails is a result, not an error.

use std::fmt::Display;

use config::{ConfigError, FARM_TOKEN};
use farm::{FarmError, PoolError};

/// Why nothing could be run.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct RunnerError {
    /// The kind of cause, which decides the exit code.
    pub kind: RunnerErrorKind,
    /// What went wrong.
    pub message: String,
    /// How to correct it.
    pub help: Option<String>,
}

/// The kinds of [`RunnerError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunnerErrorKind {
    /// A suite, the config or an option is wrong, and the user must correct it.
    InvalidInput,
    /// A phone, a farm, a model or the disk cannot be used now.
    Unavailable,
    /// A signal stopped the command.
    Interrupted,
}

impl RunnerError {
    /// Makes an error about the user's input.
    pub fn invalid(message: impl Display) -> Self {
        Self { kind: RunnerErrorKind::InvalidInput, message: message.to_string(), help: None }
    }

    /// Makes an error about a phone, a farm, a model or the disk.
    pub fn unavailable(message: impl Display) -> Self {
        Self { kind: RunnerErrorKind::Unavailable, ..Self::invalid(message) }
    }

    pub(crate) fn interrupted(message: impl Display) -> Self {
        Self { kind: RunnerErrorKind::Interrupted, ..Self::invalid(message) }
    }

    pub(crate) fn help(self, help: impl Display) -> Self {
        Self { help: Some(help.to_string()), ..self }
    }

    pub(crate) fn in_one_line(self) -> String {
        match self.help {
            Some(help) => format!("{}; {help}", self.message),
            None => self.message,
        }
    }
}

impl From<ConfigError> for RunnerError {
    fn from(ConfigError { message, help }: ConfigError) -> Self {
        Self { kind: RunnerErrorKind::InvalidInput, message, help }
    }
}

impl From<PoolError> for RunnerError {
    fn from(error: PoolError) -> Self {
        let PoolError::Farm { source, .. } = &error else { return Self::unavailable(error) };
        match source {
            FarmError::Unauthorized => Self::invalid(error).help(format!("check --token or {FARM_TOKEN}")),
            FarmError::UntrustedCertificate(_) => Self::unavailable(error)
                .help("name its certificate, or that of its authority, with --ca-cert"),
            _ if source.is_outage() => {
                Self::unavailable(error).help("check the address, and that `farm serve` runs there")
            }
            _ => Self::unavailable(error),
        }
    }
}

pub(crate) type Result<T, E = RunnerError> = std::result::Result<T, E>;
