//! Read-only SQL over a snapshot.

mod error;
mod examples;
mod query;
mod scan;
mod session;
mod statement;
mod views;

pub use error::QueryError;
pub use examples::{EXAMPLES, Example};
pub use query::{Limits, Parameter, ResultSink};
pub use views::{VIEWS, View};
