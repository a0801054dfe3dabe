//! A file in JSON or YAML.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::{line_index, read_text};

#[derive(Debug)]
pub struct Mistake {
    /// A JSON pointer, such as `/test_cases/0/level`.
    pub at: String,
    pub message: String,
}

impl Mistake {
    pub fn new(at: impl Into<String>, message: impl Into<String>) -> Self {
        Self { at: at.into(), message: message.into() }
    }
}

impl std::fmt::Display for Mistake {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}{}", line_index::spelt(&self.at), self.message)
    }
}

pub struct Document {
    pub path: PathBuf,
    text: String,
    pub value: Value,
}

pub(crate) fn from_yaml<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, serde_saphyr::Error> {
    // Only true and false are flags, so that a text may be the word "on" or "no". Many items may share one anchor.
    let budget = serde_saphyr::budget! { enforce_alias_anchor_ratio: false };
    serde_saphyr::from_str_with_options(
        text,
        serde_saphyr::options! { strict_booleans: true, with_snippet: false, budget: budget },
    )
}

/// A JSON reader keeps the last of the two, and would lose the other without a word.
fn repeated_key(json: &str) -> Option<(u64, String)> {
    match from_yaml::<Value>(json).err()? {
        serde_saphyr::Error::DuplicateMappingKey { key, location } => {
            Some((location.line(), format!("`{}` is given twice", key?)))
        }
        _ => None,
    }
}

/// A web page or a Chinese keyboard gives spaces and colons that look like YAML's. A reader trips on them, or on the next line.
pub fn lookalike_near(text: &str, line: u64) -> Option<String> {
    text.lines().zip(1..=line).skip(line.saturating_sub(2) as usize).find_map(|(text, number)| {
        let after_key = text
            .trim_start_matches(|letter: char| letter.is_ascii_alphanumeric() || " _-\"".contains(letter));
        match after_key.strip_prefix(':').unwrap_or(after_key).chars().next()? {
            '\u{a0}' | '\u{3000}' => {
                Some(format!("line {number} has a no-break or wide space, where a plain one is needed"))
            }
            '：' => Some(format!("line {number} has a wide colon, where `: ` is needed")),
            _ => None,
        }
    })
}

impl Document {
    pub fn read(path: &Path) -> Result<Self, String> {
        Self::parse(path, read_text(path)?)
    }

    /// The error names the file and the line.
    pub fn parse(path: &Path, text: String) -> Result<Self, String> {
        let is_json = path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("json"));
        let value = if is_json {
            let value = serde_json::from_str(&text).map_err(|error| (error.line() as u64, error.to_string()));
            value.and_then(|value| repeated_key(&text).map_or(Ok(value), Err))
        } else {
            from_yaml(&text)
                .map_err(|error| (error.location().map_or(1, |place| place.line()), error.to_string()))
        };
        let value = value.map_err(|(line, message)| {
            let message = message.split(" at line ").next().unwrap_or(&message);
            let cause = lookalike_near(&text, line).map(|cause| format!("; {cause}"));
            format!("{}:{line}: {message}{}", path.display(), cause.unwrap_or_default())
        })?;
        Ok(Self { path: path.to_owned(), text, value })
    }

    /// Returns true if the file has `value` in straight quotes, so that its author meant every character of it.
    pub fn has_in_quotes(&self, value: &str) -> bool {
        ['"', '\''].iter().any(|quote| self.text.contains(&format!("{quote}{value}{quote}")))
    }

    /// A line for each, with the file and the line.
    pub fn describe(&self, mistakes: &[Mistake]) -> String {
        let places = line_index::LineIndex::of(&self.text);
        let mut placed: Vec<_> =
            mistakes.iter().map(|mistake| (places.line_of(&mistake.at), mistake)).collect();
        placed.sort_by_key(|(line, _)| *line);
        let describe = |(line, mistake): (Option<u64>, &Mistake)| {
            let line = line.map(|line| format!(":{line}")).unwrap_or_default();
            format!("{}{line}: {mistake}", self.path.display())
        };
        placed.into_iter().map(describe).collect::<Vec<_>>().join("\n")
    }
}
