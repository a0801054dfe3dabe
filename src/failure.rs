//! Exit codes, and errors as the user sees them.

use std::fmt::Display;
use std::process::ExitCode;

use console::style;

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
