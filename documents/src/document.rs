//! A file in JSON or YAML.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::{places, read_text};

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
        write!(out, "{}{}", places::spelt(&self.at), self.message)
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
            format!("{}:{line}: {}", path.display(), message.split(" at line ").next().unwrap_or(&message))
        })?;
        Ok(Self { path: path.to_owned(), text, value })
    }

    /// A line for each, with the file and the line.
    pub fn describe(&self, mistakes: &[Mistake]) -> String {
        let places = places::Places::of(&self.text);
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
