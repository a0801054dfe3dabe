//! Reads the JSON and YAML files that users write, such as suites, plans and skill manifests, and reports
//! each mistake in them with its file and line.
//!
//! - [`read_text`] decodes a text file, whichever editor saved it.
//! - [`Document`] is a parsed file. Reading or parsing one fails with a [`FileError`].
//! - [`Schema`] validates the document's value and returns a list of [`DocumentMistake`]s. Callers add the mistakes
//!   that their own checks find.
//! - [`Document::format_mistakes`] turns that list into lines for the user.
//!
//! [`suggest`] and [`find_lookalike`] write hints for two common causes: a misspelt name, and punctuation
//! that only looks like ASCII.

#![deny(missing_docs)]

mod document;
mod error;
mod line_index;
mod lookalike;
mod mistake;
mod pointer;
mod schema;
mod suggest;
mod text;
mod yaml;

pub use document::Document;
pub use error::FileError;
pub use lookalike::{LookalikeCharacter, find_lookalike};
pub use mistake::DocumentMistake;
pub use pointer::child_pointer;
pub use schema::Schema;
pub use suggest::suggest;
pub use text::read_text;
