//! Runs as OpenTelemetry traces, logs and metrics.
//!
//! A [`Portion`] of a run becomes spans, log records or measurements. Each signal has a lane of its
//! own, which batches and sends them, and a ledger of what its endpoint has taken.
//!
//! Free text waits for the end of its run: only then is it known which words were passwords.

mod attributes;
mod backfill;
mod batch_worker;
mod checkpoints;
mod content;
mod conventions;
mod exporter;
mod logs;
mod measurements;
mod metrics;
mod pipeline;
mod prometheus;
mod queue;
mod retry;
mod run_slice;
mod settings;
mod spans;
mod transport;

pub use backfill::{Found, Sweep};
pub use exporter::{Exporter, Memory, Patience};
pub use prometheus::FolderMetrics;
pub use retry::Tally;
use run_slice::Portion;
pub use settings::{Settings, SettingsError, Shape, Signal, header_secrets};

/// The outer errors of a request quote its address, which can hold a credential.
fn root_cause<'a>(error: &'a (dyn std::error::Error + 'static)) -> &'a (dyn std::error::Error + 'static) {
    std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error)
}
