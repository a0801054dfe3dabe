//! Exit codes, and errors as the user sees them.

use std::fmt::Display;
use std::process::ExitCode;

use console::style;
use events::Status;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Passed = 0,
    Failed = 1,
    WrongUsage = 2,
    /// Nothing failed, but something ended in `error`.
    Error = 3,
    Interrupted = 130,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

impl Exit {
    /// The worst of some runs' statuses.
    pub fn of(statuses: impl IntoIterator<Item = Status>) -> Self {
        let statuses: Vec<_> = statuses.into_iter().collect();
        let by_weight = [
            (Status::Interrupted, Self::Interrupted),
            (Status::Failed, Self::Failed),
            (Status::Error, Self::Error),
        ];
        by_weight
            .into_iter()
            .find(|(status, _)| statuses.contains(status))
            .map_or(Self::Passed, |(_, exit)| exit)
    }
}

pub type Outcome<T = Exit> = Result<T, Failure>;

#[derive(Debug)]
pub struct Failure {
    exit: Exit,
    pub message: String,
    /// The way out.
    pub help: Option<String>,
}

impl Failure {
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
        crate::terminal::tell(format_args!(
            "{} {}",
            style("error:").red().bold().for_stderr(),
            crate::terminal::lines(&self.message)
        ));
        if let Some(help) = self.help {
            crate::terminal::tell(format_args!(
                "{} {}",
                style("help:").cyan().bold().for_stderr(),
                crate::terminal::lines(&help)
            ));
        }
        self.exit
    }
}
