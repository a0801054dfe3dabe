//! Files that people write: reading them, checking them against a JSON Schema, and naming each mistake's line.

mod document;
mod line_index;
mod schema;
mod suggest;
mod text;

pub use document::{Document, Mistake, lookalike_near};
pub use line_index::inside;
pub use schema::Schema;
pub use suggest::suggest;
pub use text::read_text;
