//! Faults that a reader finds in a run's files.

use std::error::Error;
use std::{fmt, io};

/// A fault in one of a run's files. A reader reports it and carries on with the rest.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Problem {
    /// The file's path relative to the run, written with `/`.
    pub file: String,
    /// The line's number, from 1, or `None` if the fault concerns the whole file.
    pub line: Option<usize>,
    /// What is wrong, for people to read.
    pub message: String,
    /// One or more lines of a log are lost here.
    #[serde(skip)]
    pub is_a_gap: bool,
    /// The file or line ends too early, as it does while it is being written.
    #[serde(skip)]
    pub is_cut_short: bool,
}

impl Problem {
    /// Creates a problem that concerns the whole of `file`.
    pub fn in_file(file: &str, message: impl fmt::Display) -> Self {
        Self {
            file: file.to_owned(),
            line: None,
            message: message.to_string(),
            is_a_gap: false,
            is_cut_short: false,
        }
    }

    /// Creates the problem of a run at `path` whose start `time` is in the future.
    pub fn dated_in_the_future(path: &str, time: crate::Timestamp) -> Self {
        let date = time.format("%Y-%m-%d %H:%M UTC");
        Self::in_file(
            path,
            format!(
                "is dated in the future ({date}), so it never counts as the newest; check the clock of the computer that recorded it"
            ),
        )
    }

    /// Creates a problem in one line of `file`. Lines are counted from 1.
    pub fn at_line(file: &str, line: usize, message: impl fmt::Display) -> Self {
        Self { line: Some(line), ..Self::in_file(file, message) }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(out, "{}:{line}: {}", self.file, self.message),
            None => write!(out, "{}: {}", self.file, self.message),
        }
    }
}

/// Returns the message of the innermost cause of `error`.
///
/// The outer errors of a request quote its URL, which can hold a credential.
pub fn root_cause(mut error: &dyn Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}

/// Returns the first error of type `E` among `error` and its causes.
pub fn find_cause<'a, E: Error + 'static>(error: &'a (dyn Error + 'static)) -> Option<&'a E> {
    if let Some(found) = error.downcast_ref() {
        return Some(found);
    }
    match error.downcast_ref::<io::Error>() {
        // `io::Error::source` skips the error that it wraps.
        Some(wrapper) => find_cause(wrapper.get_ref()?),
        None => find_cause(error.source()?),
    }
}
