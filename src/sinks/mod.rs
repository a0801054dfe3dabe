//! The outputs of `run` and `test` besides the log. A failure in one of them never stops a run.

mod chat;
mod html;
mod telemetry;

pub use chat::post_summary;
pub use html::{SuiteReport, write_run_report};
pub use telemetry::Telemetry;
