//! Runs and suite runs in other tools' forms, and the ways by which they get there.

mod atif;
pub mod feedback;

mod junit;
mod markdown;

mod python_report;
mod shell;
pub mod webhook;

pub use atif::write_atif;
pub use junit::junit;
pub use markdown::{fenced, markdown_summary};
pub use python_report::{report_json, suite_meta_json};
pub use shell::shell_argument;

/// The outer errors of a request quote its address, which can hold a credential.
fn root_cause<'a>(error: &'a (dyn std::error::Error + 'static)) -> &'a (dyn std::error::Error + 'static) {
    std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error)
}

/// With an ellipsis after `most` characters.
fn cut(text: &str, most: usize) -> String {
    text.char_indices().nth(most).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}
