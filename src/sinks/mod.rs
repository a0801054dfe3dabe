//! What `run` and `test` feed besides the log. None of them can fail a run.

mod chat;
mod html;
mod telemetry;

pub use chat::post_summary;
pub use html::{SuiteReport, write_run_report};
pub use telemetry::{Telemetry, troubles};
