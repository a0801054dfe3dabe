//! Writes runs and suite runs in the formats of other tools, and delivers them.
//!
//! - [`junit`], [`markdown_summary`] and [`write_suite_reports`] describe a suite run for CI.
//! - [`write_atif`] writes runs in the Agent Trajectory Interchange Format.
//! - [`webhook`] posts the summary of a suite run to a team's chat.
//! - [`feedback`] makes a bug report from a run: a redacted zip file and a GitHub issue.
//! - [`BackgroundWriter`] keeps a report up to date while a suite runs.
//!
//! OpenTelemetry export is in the `otlp` crate, and HTML reports are in the `viewer` crate.

#![deny(missing_docs)]

mod atif;
mod background_writer;
pub mod feedback;
mod junit;
mod markdown;
mod python_report;
mod suite_reports;
#[cfg(test)]
mod test_data;
mod text;
pub mod webhook;

pub use atif::{AtifError, AtifExport, write_atif};
pub use background_writer::BackgroundWriter;
pub use junit::junit;
pub use markdown::{code_block, markdown_summary};
pub use suite_reports::write_suite_reports;
pub use text::{has_extension, shell_argument};
