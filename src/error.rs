//! Exit codes, and errors as the user sees them.

use std::fmt::Display;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};

use config::ConfigError;
use console::style;
use events::Status;
use runner::{RunnerError, RunnerErrorKind};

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
    /// Returns the code for the worst of some statuses. One that was skipped as a whole has confirmed nothing.
    pub fn from_statuses(statuses: impl IntoIterator<Item = Status>) -> Self {
        let statuses: Vec<_> = statuses.into_iter().collect();
        let by_weight = [
            (Status::Interrupted, Self::Interrupted),
            (Status::Failed, Self::Failed),
            (Status::Error, Self::Error),
            (Status::Skipped, Self::Error),
        ];
        by_weight
            .into_iter()
            .find(|(status, _)| statuses.contains(status))
            .map_or(Self::Passed, |(_, exit)| exit)
    }
}

static HAS_PANICKED: AtomicBool = AtomicBool::new(false);
static HAS_LOST_OUTPUT: AtomicBool = AtomicBool::new(false);

/// Notes a panic on any thread, so that it shows in the exit code even if the command goes on.
pub fn note_panics() {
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
    /// A script takes 0 and 1 for a verdict that it can rely on, so neither may follow a panic or lost output.
    pub fn after_mishaps(self) -> Self {
        match self {
            _ if HAS_PANICKED.load(Ordering::Relaxed) => Self::Bug,
            Self::Passed | Self::Failed if HAS_LOST_OUTPUT.load(Ordering::Relaxed) => Self::Error,
            _ => self,
        }
    }
}

pub type CliResult<T = Exit> = Result<T, CliError>;

#[derive(Debug)]
pub struct CliError {
    exit: Exit,
    pub message: String,
    /// The way out.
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
    /// The user's input is at fault.
    pub fn usage(message: impl Display) -> Self {
        Self { exit: Exit::WrongUsage, message: message.to_string(), help: None }
    }

    /// The computer, the phone or the model is at fault.
    pub fn error(message: impl Display) -> Self {
        Self { exit: Exit::Error, ..Self::usage(message) }
    }

    pub fn help(self, help: impl Display) -> Self {
        Self { help: Some(help.to_string()), ..self }
    }

    pub fn in_one_line(self) -> String {
        self.help.into_iter().fold(self.message, |message, help| format!("{message}; {help}"))
    }

    pub fn report(self) -> Exit {
        crate::terminal::print_stderr(format_args!(
            "{} {}",
            style("error:").red().bold().for_stderr(),
            crate::terminal::printable_lines(&self.message)
        ));
        if let Some(help) = self.help {
            crate::terminal::print_stderr(format_args!(
                "{} {}",
                style("help:").cyan().bold().for_stderr(),
                crate::terminal::printable_lines(&help)
            ));
        }
        self.exit
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_on_any_thread_takes_the_place_of_a_verdict() {
        note_panics();
        assert!(std::thread::spawn(|| panic!("a fault in a background task")).join().is_err());
        assert_eq!([Exit::Passed, Exit::Failed].map(Exit::after_mishaps), [Exit::Bug; 2]);
    }
}
