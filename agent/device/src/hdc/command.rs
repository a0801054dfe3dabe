//! A line for the phone's shell, in which a value can only ever be one literal argument.

use std::fmt::Display;
use std::time::Duration;

use super::MAX_ANSWER_BYTES;

#[derive(Clone)]
pub(crate) struct Command {
    /// The fixed words that it starts with. Only these go into logs and errors.
    name: &'static str,
    line: String,
    /// The line has several commands that are separated by `;`.
    is_list: bool,
    extra_time: Duration,
    max_bytes: usize,
}

impl Command {
    /// `words` are ours, and go to the shell as they are.
    pub fn new(words: &'static str) -> Self {
        Self {
            name: words,
            line: words.to_owned(),
            is_list: false,
            extra_time: Duration::ZERO,
            max_bytes: MAX_ANSWER_BYTES,
        }
    }

    /// Adds more of our own words, such as a redirection, which go to the shell as they are.
    pub fn raw_words(mut self, words: &'static str) -> Self {
        self.line += &format!(" {words}");
        self
    }

    pub fn arg(mut self, value: impl Display) -> Self {
        self.line += &format!(" '{}'", value.to_string().replace('\'', r"'\''"));
        self
    }

    pub fn args(self, values: impl IntoIterator<Item = impl Display>) -> Self {
        values.into_iter().fold(self, Self::arg)
    }

    /// Runs `next` if this one succeeds.
    pub fn and(self, next: Self) -> Self {
        self.joined("&&", next)
    }

    /// Runs `next` in any case.
    pub fn then(self, next: Self) -> Self {
        Self { is_list: true, ..self.joined(";", next) }
    }

    pub fn pipe(self, next: Self) -> Self {
        self.joined("|", next)
    }

    /// It needs this long on top of the usual deadline.
    pub fn with_extra_time(self, extra_time: Duration) -> Self {
        Self { extra_time, ..self }
    }

    /// Raises the limit on the length of its output.
    pub fn with_max_bytes(self, max_bytes: usize) -> Self {
        Self { max_bytes, ..self }
    }

    pub fn name(&self) -> &'static str {
        self.name
    }

    pub(super) fn line(&self) -> &str {
        &self.line
    }

    /// Returns the line in a form that a following `&` sends to the background as a whole.
    pub(super) fn to_single_job(&self) -> String {
        if self.is_list { format!("{{ {}; }}", self.line) } else { self.line.clone() }
    }

    pub(super) fn max_bytes(&self) -> usize {
        self.max_bytes
    }

    pub(super) fn extra_time(&self) -> Duration {
        self.extra_time
    }

    fn joined(self, operator: &str, next: Self) -> Self {
        let line = format!("{} {operator} {}", self.line, next.line);
        Self {
            line,
            is_list: self.is_list || next.is_list,
            extra_time: self.extra_time + next.extra_time,
            ..self
        }
    }
}
