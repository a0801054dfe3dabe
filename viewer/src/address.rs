//! The addresses of pages and files.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const KEPT_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'_').remove(b'-').remove(b'.');

fn under(prefix: &str, path: &str) -> String {
    format!("{prefix}{}", utf8_percent_encode(path, KEPT_IN_PATHS))
}

pub fn run(path: &str) -> String {
    under("/runs/", path)
}

pub fn step(path: &str, step: impl std::fmt::Display) -> String {
    format!("{}?step={step}", run(path))
}

pub fn suite_run(path: &str) -> String {
    under("/suites/", path)
}

pub fn file(folder: &str, name: &str) -> String {
    under("/files/", &format!("{folder}/{name}"))
}

pub fn sql(query: &str) -> String {
    format!("/sql?{}", serde_urlencoded::to_string([("q", query)]).unwrap_or_default())
}

/// `text` as an SQL string, for a query that is shown to the reader.
pub fn sql_literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
