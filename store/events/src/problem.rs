//! What a reader could not read.

use std::fmt;

/// A fault in one of a run's files. It is reported beside what could be read, and stops nothing.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Problem {
    /// Relative to the run, with `/`.
    pub file: String,
    pub line: Option<usize>,
    pub message: String,
    /// One or more lines of a log are lost here.
    #[serde(skip)]
    pub is_a_gap: bool,
    /// The file or line ends too early, as it does while it is being written.
    #[serde(skip)]
    pub is_cut_short: bool,
}

impl Problem {
    pub fn in_file(file: &str, message: impl fmt::Display) -> Self {
        Self {
            file: file.to_owned(),
            line: None,
            message: message.to_string(),
            is_a_gap: false,
            is_cut_short: false,
        }
    }

    pub fn dated_in_the_future(path: &str, time: crate::Timestamp) -> Self {
        let date = time.format("%Y-%m-%d %H:%M UTC");
        Self::in_file(
            path,
            format!(
                "is dated in the future ({date}), so it never counts as the newest; check the clock of the computer that recorded it"
            ),
        )
    }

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
