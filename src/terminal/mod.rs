//! Results go to stdout; progress and diagnostics go to stderr.

mod console_log;
mod diagnostics;
mod phone_lines;
mod progress;
mod run_printer;
pub mod wording;

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use console::StyledObject;
pub use console_log::ConsoleLog;
pub use diagnostics::{show_debug_lines, show_diagnostics, warn_about_problems};
pub use phone_lines::PhoneLines;
use phone_lines::STATUS_LINES;
pub use progress::{indexing_progress, progress};
pub use run_printer::RunPrinter;

/// Prints a line of the result. A closed pipe is ignored, because a reader that stops early must not stop a run.
pub fn print_stdout(line: impl Display) {
    let written = STATUS_LINES.suspend(|| writeln!(io::stdout(), "{line}"));
    if let Some(error) = written.err().filter(|error| error.kind() != io::ErrorKind::BrokenPipe) {
        crate::error::report_write_error("to standard output", error);
    }
}

/// Prints a line of progress or diagnostics.
pub fn print_stderr(line: impl Display) {
    _ = STATUS_LINES.suspend(|| writeln!(io::stderr(), "{line}"));
}

/// Prints a message to stderr after a label such as `error:`.
pub fn print_labelled(label: StyledObject<&str>, message: &str) {
    print_stderr(format_args!("{} {}", label.for_stderr(), printable_lines(message)));
}

/// Asks a yes-or-no question. If nobody is there to answer, the answer is no.
pub fn confirm(question: &str) -> bool {
    _ = write!(io::stderr(), "{question} [y/N] ");
    let mut answer = String::new();
    _ = io::stdin().read_line(&mut answer);
    if !io::stdin().is_terminal() {
        print_stderr("");
    }
    ["y", "yes", "是"].contains(&answer.trim().to_lowercase().as_str())
}

/// Escapes every control character except line breaks, so that the text cannot control the terminal.
pub fn printable_lines(text: &str) -> String {
    text.lines().map(query::printable).collect::<Vec<_>>().join("\n")
}

/// Returns a count with its noun, such as `1 run` or `2 runs`.
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    match count.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        count => format!("{} {noun}s", indicatif::HumanCount(count)),
    }
}
