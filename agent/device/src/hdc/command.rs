//! Builds command lines for the phone's shell. Every value is quoted, so it is always one literal argument.

use std::fmt::Display;
use std::time::Duration;

use super::MAX_ANSWER_BYTES;

/// A command line, with its limits on time and output.
#[derive(Clone)]
pub(crate) struct Command {
    /// The fixed words at the start of the line. Only these appear in logs and errors, because arguments may
    /// be secret.
    name: &'static str,
    line: String,
    /// Whether the line has several commands that are separated by `;`.
    is_list: bool,
    extra_time: Duration,
    max_bytes: usize,
}

impl Command {
    /// Starts a command with `words`, which are passed to the shell without quoting.
    pub fn new(words: &'static str) -> Self {
        Self {
            name: words,
            line: words.to_owned(),
            is_list: false,
            extra_time: Duration::ZERO,
            max_bytes: MAX_ANSWER_BYTES,
        }
    }

    /// Appends fixed words, such as a redirection, without quoting.
    pub fn raw_words(mut self, words: &'static str) -> Self {
        self.line += &format!(" {words}");
        self
    }

    /// Appends `value` as one quoted argument.
    pub fn arg(mut self, value: impl Display) -> Self {
        self.line += &format!(" '{}'", value.to_string().replace('\'', r"'\''"));
        self
    }

    pub fn args(self, values: impl IntoIterator<Item = impl Display>) -> Self {
        values.into_iter().fold(self, Self::arg)
    }

    /// Runs `next` only if this command succeeds.
    pub fn and(self, next: Self) -> Self {
        self.joined("&&", next)
    }

    /// Runs `next` whether or not this command succeeds.
    pub fn then(self, next: Self) -> Self {
        Self { is_list: true, ..self.joined(";", next) }
    }

    pub fn pipe(self, next: Self) -> Self {
        self.joined("|", next)
    }

    /// Allows the command `extra_time` in addition to the default time limit.
    pub fn with_extra_time(self, extra_time: Duration) -> Self {
        Self { extra_time, ..self }
    }

    /// Sets the limit on the length of the command's output.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_are_quoted_and_a_list_is_grouped_into_one_job() {
        let check = |command: Command, expected: &str| assert_eq!(command.to_single_job(), expected);
        let echo = |value: &str| Command::new("echo").arg(value);
        check(echo("$HOME; ls"), "echo '$HOME; ls'");
        check(echo("it's"), r"echo 'it'\''s'");
        check(echo("a").and(echo("b")), "echo 'a' && echo 'b'");
        check(echo("a").then(echo("b")), "{ echo 'a' ; echo 'b'; }");
        check(echo("a").pipe(echo("b").then(echo("c"))), "{ echo 'a' | echo 'b' ; echo 'c'; }");
    }
}
