//! Runs and suite runs in other tools' forms. Each is a pure function of the fold.

mod junit;
mod markdown;
mod python_report;

pub use junit::junit;
pub use markdown::markdown_summary;
pub use python_report::{report_json, suite_meta_json};
