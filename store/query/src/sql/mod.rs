//! Read-only SQL over a snapshot.

mod decoded;
mod divergences;
mod error;
mod examples;
mod memory;
mod query;
mod redaction;
mod scan;
mod session;
mod statement;
mod views;

pub(crate) use decoded::DecodedTable;
pub use error::QueryError;
pub use examples::{EXAMPLES, Example};
pub(crate) use query::Answers;
pub use query::{Limits, Parameter, ResultSink};
pub(crate) use scan::ParquetFiles;
pub use views::{NEWEST_FIRST, VIEWS, View};
