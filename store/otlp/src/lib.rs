//! Sends runs as OpenTelemetry traces, logs and metrics over OTLP, and receives other agents' traces.
//!
//! [`TraceReceiver`] and the module `receiver` do the receiving. All other modules send.
//!
//! [`OtlpSettings`] reads the standard `OTEL_*` variables. Runs reach an [`Exporter`] in one of two ways:
//! [`LiveExporter`] sends them while they are recorded, and [`Backfill`] reads them from a folder.
//! Both end with an [`ExportReport`]. [`FolderMetrics`] serves the same metrics as Prometheus text.
//!
//! Each signal (traces, logs or metrics) then takes this path through the modules:
//!
//! 1. `pipeline` asks `checkpoints` which steps the endpoint still lacks, and makes a `run_slice` of them.
//! 2. `spans`, `logs` or `measurements` turns the slice into OTLP items, which wait in a `queue`.
//! 3. `batch_worker` groups the items into requests, and records checkpoints for the accepted ones.
//! 4. `retry` repeats a failed request as its `RetryPolicy` allows, and `transport` speaks HTTP or gRPC.
//!
//! Free text is sent only after its run has ended, because only then are all of the run's passwords known.

#![deny(missing_docs)]

mod attributes;
mod backfill;
mod batch_worker;
mod checkpoints;
mod content;
mod conventions;
mod exporter;
mod live;
mod logs;
mod measurements;
mod metrics;
mod pipeline;
mod prometheus;
mod queue;
mod receiver;
mod report;
mod retry;
mod run_slice;
mod settings;
mod spans;
#[cfg(test)]
mod test_data;
mod transport;

pub use backfill::{AgeWarning, Backfill, BackfillSummary, parse_start_time};
pub use checkpoints::CheckpointOptions;
pub use exporter::{ExportMode, Exporter, StartError};
pub use live::{LiveExporter, LiveRun};
pub use prometheus::FolderMetrics;
#[cfg(fuzzing)]
pub use receiver::decode_for_fuzzing;
pub use receiver::{ReceiverError, ReceiverSettings, TraceReceiver};
pub use report::{ExportReport, SignalReport};
pub use settings::{OtlpSettings, SettingsError, Signal, header_secrets};
