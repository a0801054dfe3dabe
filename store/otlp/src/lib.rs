//! Runs as OpenTelemetry traces, logs and metrics.
//!
//! A [`Portion`] of a run becomes spans, log records or measurements. Each signal has a lane of its
//! own, which batches and sends them, and a ledger of what its endpoint has taken.
//!
//! Free text waits for the end of its run: only then is it known which words were passwords.

mod attributes;
mod content;
mod conventions;
mod courier;
mod exporter;
mod lanes;
mod ledger;
mod logs;
mod measure;
mod metrics;
mod outlet;
mod portion;
mod prometheus;
mod queue;
mod settings;
mod spans;
mod sweep;
mod transport;

pub use courier::Tally;
pub use exporter::{Exporter, Memory, Patience};
use portion::Portion;
pub use prometheus::FolderMetrics;
pub use settings::{Settings, SettingsError, Shape, Signal, header_secrets};
pub use sweep::{Found, Sweep};

/// The outer errors of a request quote its address, which can hold a credential.
fn root_cause<'a>(error: &'a (dyn std::error::Error + 'static)) -> &'a (dyn std::error::Error + 'static) {
    std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error)
}
