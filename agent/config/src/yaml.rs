//! YAML into types, with errors that name the place and the nearest right word.

use std::path::Path;

use serde::de::DeserializeOwned;
use serde_saphyr::Error;
use user_files::{find_lookalike, suggest};

use crate::error::{ConfigError, Result};

/// The file's text is never quoted, as the line next to a mistake may hold a key.
pub fn parse<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T> {
    serde_saphyr::from_str(text).map_err(|error| {
        let error = error.without_snippet();
        let place = error
            .location()
            .map(|location| format!(":{}:{}", location.line(), location.column()))
            .unwrap_or_default();
        let at_place = |message: String| ConfigError::new(format!("{}{place}: {message}", path.display()));
        if let Some(cause) = error.location().and_then(|location| find_lookalike(text, location.line())) {
            return at_place(cause.to_string());
        }
        match error.original_error() {
            Error::SerdeUnknownField { field, .. } if field == "api_key" => {
                at_place("there is no key `api_key` here".to_owned())
                    .help("put the key in a .env file, or under the profile's `kwargs`")
            }
            Error::SerdeUnknownVariant { variant, expected, .. }
                if matches!(variant.as_str(), "~" | "null" | "") =>
            {
                at_place("this key has no value".to_owned())
                    .help(format!("leave it out, or use one of: {}", expected.join(", ")))
            }
            Error::SerdeUnknownField { field, expected, .. } => {
                at_place(format!("there is no key `{field}` here")).help(suggest(field, expected))
            }
            Error::SerdeUnknownVariant { variant, expected, .. } => {
                at_place(format!("`{variant}` is not a choice here")).help(suggest(variant, expected))
            }
            _ => {
                let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
                let message =
                    message.rsplit_once(" at line ").map_or(message.as_str(), |(message, _)| message);
                match message {
                    _ if message.contains("escape") || message.contains("hexadecimal") => {
                        at_place(message.to_owned()).help("write a Windows path in single quotes, or with /")
                    }
                    "invalid u16" | "invalid u32" | "invalid u64" => {
                        at_place("this must be a whole number, with no quotes".to_owned())
                    }
                    "invalid floating point" => at_place("this must be a number, with no quotes".to_owned()),
                    _ => at_place(message.to_owned()),
                }
            }
        }
    })
}
