//! A line for the phone's shell, in which a value can only ever be one literal argument.

use std::fmt::Display;
use std::time::Duration;

#[derive(Clone)]
pub(crate) struct Command {
    /// The fixed words that it starts with. Only these go into logs and errors.
    name: &'static str,
    line: String,
    extra_time: Duration,
}

impl Command {
    /// `words` are ours, and go to the shell as they are.
    pub fn new(words: &'static str) -> Self {
        Self { name: words, line: words.to_owned(), extra_time: Duration::ZERO }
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
        self.joined(";", next)
    }

    pub fn pipe(self, next: Self) -> Self {
        self.joined("|", next)
    }

    /// It needs this long on top of the usual deadline.
    pub fn taking(self, extra_time: Duration) -> Self {
        Self { extra_time, ..self }
    }

    pub fn name(&self) -> &'static str {
        self.name
    }

    pub(super) fn line(&self) -> &str {
        &self.line
    }

    pub(super) fn extra_time(&self) -> Duration {
        self.extra_time
    }

    fn joined(self, operator: &str, next: Self) -> Self {
        let line = format!("{} {operator} {}", self.line, next.line);
        Self { line, extra_time: self.extra_time + next.extra_time, ..self }
    }
}
