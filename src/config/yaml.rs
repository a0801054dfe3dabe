//! YAML into types, with errors that name the place and the nearest right word.

use std::path::Path;

use agent::suggest;
use serde::de::DeserializeOwned;
use serde_saphyr::Error;

use crate::failure::{Failure, Outcome};

/// The file's text is never quoted, as the line next to a mistake may hold a key.
pub fn parse<T: DeserializeOwned>(path: &Path, text: &str) -> Outcome<T> {
    serde_saphyr::from_str(text).map_err(|error| {
        let error = error.without_snippet();
        let place = error
            .location()
            .map(|location| format!(":{}:{}", location.line(), location.column()))
            .unwrap_or_default();
        let at_place = |message: String| Failure::usage(format!("{}{place}: {message}", path.display()));
        match error.original_error() {
            Error::SerdeUnknownField { field, expected, .. } => {
                at_place(format!("there is no key `{field}` here")).help(suggest(field, expected))
            }
            Error::SerdeUnknownVariant { variant, expected, .. } => {
                at_place(format!("`{variant}` is not a choice here")).help(suggest(variant, expected))
            }
            _ => {
                let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
                at_place(
                    message
                        .rsplit_once(" at line ")
                        .map_or(message.as_str(), |(message, _)| message)
                        .to_owned(),
                )
            }
        }
    })
}
