//! Parses YAML into types, with errors that name the line and suggest the most similar valid word.

use std::path::Path;

use serde::de::DeserializeOwned;
use serde_saphyr::Error;
use user_files::{find_lookalike, suggest};

use crate::error::{ConfigError, Result};

/// Parses `text`. An error never quotes the file, because a line near the mistake may hold a key.
pub(crate) fn parse<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T> {
    serde_saphyr::from_str(text).map_err(|error| {
        let error = error.without_snippet();
        let mut position = path.display().to_string();
        let mut explained = explain(error);
        if let Some(location) = error.location() {
            position += &format!(":{}:{}", location.line(), location.column());
            if let Some(lookalike) = find_lookalike(text, location.line()) {
                explained = ConfigError::new(lookalike);
            }
        }
        ConfigError { message: format!("{position}: {}", explained.message), help: explained.help }
    })
}

fn explain(error: &Error) -> ConfigError {
    match error.original_error() {
        Error::SerdeUnknownField { field, .. } if field == "api_key" => {
            ConfigError::new("there is no key `api_key` here")
                .help("put the key in a .env file, or under the profile's `kwargs`")
        }
        Error::SerdeUnknownField { field, expected, .. } => {
            ConfigError::new(format!("there is no key `{field}` here")).help(suggest(field, expected))
        }
        Error::SerdeUnknownVariant { variant, expected, .. }
            if matches!(variant.as_str(), "~" | "null" | "") =>
        {
            ConfigError::new("this key has no value")
                .help(format!("leave it out, or use one of: {}", expected.join(", ")))
        }
        Error::SerdeUnknownVariant { variant, expected, .. } => {
            ConfigError::new(format!("`{variant}` is not a choice here")).help(suggest(variant, expected))
        }
        _ => reword_parser_message(&error.render_with_formatter(&serde_saphyr::UserMessageFormatter)),
    }
}

fn reword_parser_message(message: &str) -> ConfigError {
    let message = message.rsplit_once(" at line ").map_or(message, |(message, _position)| message);
    match message {
        "invalid u16" | "invalid u32" | "invalid u64" => {
            ConfigError::new("this must be a whole number, with no quotes")
        }
        "invalid floating point" => ConfigError::new("this must be a number, with no quotes"),
        _ if message.contains("escape") || message.contains("hexadecimal") => {
            ConfigError::new(message).help("write a Windows path in single quotes, or with /")
        }
        _ => ConfigError::new(message),
    }
}
