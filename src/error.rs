//! Exit codes, and errors as the user sees them.

use std::fmt::Display;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};

use config::ConfigError;
use console::style;
use events::Status;
use runner::{RunnerError, RunnerErrorKind};

use crate::terminal::print_labelled;

/// The exit code of the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Passed = 0,
    Failed = 1,
    WrongUsage = 2,
    /// Nothing failed, but something ended in `error` or was not judged. Or output could not be written.
    Error = 3,
    /// The program panicked. The number is `EX_SOFTWARE` of sysexits.h.
    Bug = 70,
    Interrupted = 130,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

impl Exit {
    /// Returns the code for the worst of some statuses. A skip is an error here, because it confirms nothing.
    pub fn from_statuses(statuses: impl IntoIterator<Item = Status>) -> Self {
        let statuses: Vec<_> = statuses.into_iter().collect();
        if statuses.contains(&Status::Interrupted) {
            Self::Interrupted
        } else if statuses.contains(&Status::Failed) {
            Self::Failed
        } else if statuses.contains(&Status::Error) || statuses.contains(&Status::Skipped) {
            Self::Error
        } else {
            Self::Passed
        }
    }
}

static HAS_PANICKED: AtomicBool = AtomicBool::new(false);
static HAS_LOST_OUTPUT: AtomicBool = AtomicBool::new(false);

/// Records a panic on any thread, so that it shows in the exit code even if the command goes on.
pub fn record_panics() {
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        HAS_PANICKED.store(true, Ordering::Relaxed);
        print(panic);
    }));
}

/// Reports output that could not be written. The command goes on, and then exits with [`Exit::Error`].
pub fn report_write_error(what: impl Display, error: impl Display) {
    if !HAS_LOST_OUTPUT.swap(true, Ordering::Relaxed) {
        tracing::error!("cannot write {what}: {error}");
    }
}

impl Exit {
    /// Replaces 0 and 1 after a panic or a write error, because scripts rely on those codes as verdicts.
    pub fn account_for_faults(self) -> Self {
        match self {
            _ if HAS_PANICKED.load(Ordering::Relaxed) => Self::Bug,
            Self::Passed | Self::Failed if HAS_LOST_OUTPUT.load(Ordering::Relaxed) => Self::Error,
            _ => self,
        }
    }
}

pub type CliResult<T = Exit> = Result<T, CliError>;

/// An error that ends the command.
#[derive(Debug)]
pub struct CliError {
    exit: Exit,
    pub message: String,
    /// How to correct the problem.
    pub help: Option<String>,
}

impl From<ConfigError> for CliError {
    fn from(ConfigError { message, help }: ConfigError) -> Self {
        Self { exit: Exit::WrongUsage, message, help }
    }
}

impl From<RunnerError> for CliError {
    fn from(RunnerError { kind, message, help }: RunnerError) -> Self {
        let exit = match kind {
            RunnerErrorKind::InvalidInput => Exit::WrongUsage,
            RunnerErrorKind::Unavailable => Exit::Error,
            RunnerErrorKind::Interrupted => Exit::Interrupted,
        };
        Self { exit, message, help }
    }
}

impl From<farm::PoolError> for CliError {
    fn from(error: farm::PoolError) -> Self {
        RunnerError::from(error).into()
    }
}

impl CliError {
    /// Makes an error about the user's input, with exit code 2.
    pub fn usage(message: impl Display) -> Self {
        Self { exit: Exit::WrongUsage, message: message.to_string(), help: None }
    }

    /// Makes an error about the computer, the phone or the model, with exit code 3.
    pub fn error(message: impl Display) -> Self {
        Self { exit: Exit::Error, ..Self::usage(message) }
    }

    pub fn help(self, help: impl Display) -> Self {
        Self { help: Some(help.to_string()), ..self }
    }

    pub fn in_one_line(self) -> String {
        ConfigError { message: self.message, help: self.help }.in_one_line()
    }

    /// Prints the error, and returns its exit code.
    pub fn report(self) -> Exit {
        print_labelled(style("error:").red().bold(), &self.message);
        if let Some(help) = &self.help {
            print_labelled(style("help:").cyan().bold(), help);
        }
        self.exit
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_on_any_thread_takes_the_place_of_a_verdict() {
        record_panics();
        assert!(std::thread::spawn(|| panic!("a fault in a background task")).join().is_err());
        assert_eq!([Exit::Passed, Exit::Failed].map(Exit::account_for_faults), [Exit::Bug; 2]);
    }
}
