//! Results go to stdout; progress and diagnostics go to stderr.

mod console_log;
mod diagnostics;
mod phone_lines;
mod progress;
mod question;
mod run_printer;
pub mod wording;

use std::fmt::Display;
use std::io::{self, Write};

pub use console_log::ConsoleLog;
pub use diagnostics::{show_debug_lines, show_diagnostics, warn_about_problems};
pub use phone_lines::PhoneLines;
pub use progress::{indexing_progress, progress};
pub use question::confirm;
pub use run_printer::RunPrinter;

/// A line of the result. A closed pipe is the reader's choice, and no reason to stop a run.
pub fn print_stdout(line: impl Display) {
    let written = phone_lines::BOTTOM.suspend(|| writeln!(io::stdout(), "{line}"));
    if let Some(error) = written.err().filter(|error| error.kind() != io::ErrorKind::BrokenPipe) {
        crate::error::report_write_error("to standard output", error);
    }
}

/// A line beside the result.
pub fn print_stderr(line: impl Display) {
    _ = phone_lines::BOTTOM.suspend(|| writeln!(io::stderr(), "{line}"));
}

/// Keeps line breaks, and spells out whatever else could steer a terminal.
pub fn printable_lines(text: &str) -> String {
    text.lines().map(query::printable).collect::<Vec<_>>().join("\n")
}

/// `1 run`, `2 runs`.
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    match count.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        count => format!("{} {noun}s", indicatif::HumanCount(count)),
    }
}
