//! Starts and stops the pipelines and workers of all signals.

use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use events::Redactor;
use opentelemetry_proto::tonic::resource::v1::Resource;
use reqwest::{ClientBuilder, Url};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::attributes::Attributes;
use crate::batch_worker::BatchWorker;
use crate::checkpoints::{AlreadyLocked, CheckpointOptions, ExportCheckpoints};
use crate::logs::to_log_records;
use crate::measurements::to_measurements;
use crate::pipeline::{SignalPipeline, SliceSink};
use crate::queue::BatchQueue;
use crate::report::{ExportReport, SignalReport};
use crate::retry::{RetryPolicy, RetryingSender, ShutdownState};
use crate::settings::{OtlpSettings, Signal};
use crate::spans::to_spans;
use crate::transport::Transport;

/// How runs reach an exporter. The mode decides the retry policy, and whether a full queue blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExportMode {
    /// A folder is scanned once.
    Once {
        /// Each request is retried for at most this long.
        retry_for: Duration,
    },
    /// A folder is scanned repeatedly. Each request is retried until shutdown.
    Follow,
    /// Runs are sent while they are recorded, and never wait. Each request is retried until shutdown.
    Live,
}

impl ExportMode {
    fn retry_policy(self) -> RetryPolicy {
        match self {
            Self::Once { retry_for } => RetryPolicy::GiveUpAfter(retry_for),
            Self::Follow | Self::Live => RetryPolicy::UntilShutdown,
        }
    }
}

/// The reason why an exporter could not start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// Another process is backfilling the same folder to this endpoint.
    #[error("another export of this folder to {0} is under way")]
    AlreadyRunning(String),
    /// The HTTP client could not be built from the TLS settings.
    #[error("cannot set up TLS: {0}")]
    Tls(String),
}

/// Sends runs to the endpoints of all signals, with one background task for each signal.
pub struct Exporter {
    pub(crate) pipelines: Vec<SignalPipeline>,
    pub(crate) shutdown: Arc<ShutdownState>,
    workers: Vec<JoinHandle<SignalReport>>,
    backfill_locks: Vec<File>,
}

impl Exporter {
    /// Starts the workers on the current tokio runtime. `secrets` are redacted from the endpoints' messages.
    pub fn start(
        settings: OtlpSettings,
        checkpoint_options: &CheckpointOptions,
        mode: ExportMode,
        secrets: &Redactor,
        http_client: fn(&Url) -> ClientBuilder,
    ) -> Result<Self, StartError> {
        let OtlpSettings { destinations, resource, content_options, metric_interval } = settings;
        let resource = resource.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let resource = Resource { attributes: Attributes::from_pairs(resource), ..Resource::default() };
        let mut exporter = Self {
            pipelines: Vec::new(),
            shutdown: Arc::default(),
            workers: Vec::new(),
            backfill_locks: Vec::new(),
        };
        for destination in destinations {
            let file_name = destination.checkpoint_file_name();
            let checkpoints = Arc::new(ExportCheckpoints::open(checkpoint_options, &file_name));
            if mode != ExportMode::Live {
                let lock = checkpoints
                    .lock_for_backfill()
                    .map_err(|AlreadyLocked| StartError::AlreadyRunning(destination.display_url()))?;
                exporter.backfill_locks.extend(lock);
            }

            let signal = destination.signal;
            let client_builder = http_client(&destination.url);
            let transport = Transport::new(destination, client_builder)?;
            let sender = RetryingSender::new(
                transport,
                mode.retry_policy(),
                exporter.shutdown.clone(),
                secrets.clone(),
            );
            let is_unavailable = sender.is_unavailable.subscribe();
            let worker = BatchWorker::new(sender, checkpoints.clone(), resource.clone());

            let options = content_options.clone();
            let (sink, task): (Box<dyn SliceSink>, _) = match signal {
                Signal::Traces => {
                    let (queue, batches) =
                        BatchQueue::new(mode, is_unavailable, move |slice| to_spans(slice, &options));
                    (Box::new(queue), tokio::spawn(worker.run_batches(batches)))
                }
                Signal::Logs => {
                    let (queue, batches) =
                        BatchQueue::new(mode, is_unavailable, move |slice| to_log_records(slice, &options));
                    (Box::new(queue), tokio::spawn(worker.run_batches(batches)))
                }
                Signal::Metrics => {
                    let (queue, batches) = BatchQueue::new(mode, is_unavailable, to_measurements);
                    (Box::new(queue), tokio::spawn(worker.run_metrics(batches, metric_interval)))
                }
            };
            let has_free_text = match signal {
                Signal::Traces => content_options.captures_content,
                Signal::Logs => true,
                Signal::Metrics => false,
            };
            exporter.pipelines.push(SignalPipeline { checkpoints, has_free_text, sink });
            exporter.workers.push(task);
        }
        Ok(exporter)
    }

    /// Returns true if the first signal has stopped permanently. That signal is traces, unless they are off.
    pub(crate) fn has_stopped(&self) -> bool {
        self.workers.first().is_some_and(JoinHandle::is_finished)
    }

    /// Begins the shutdown when `stop` is cancelled. No more runs are then read, and no request waits long.
    pub fn shut_down_on(&self, stop: CancellationToken) {
        let shutdown = self.shutdown.clone();
        tokio::spawn(async move {
            stop.cancelled().await;
            shutdown.run().await;
        });
    }

    /// Sends what is still queued, and returns the results.
    pub async fn finish(self) -> ExportReport {
        // Dropping the pipelines closes the queues, which ends the workers.
        drop(self.pipelines);
        let mut signals = Vec::new();
        for worker in self.workers {
            signals.push(worker.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())));
        }
        ExportReport { signals }
    }
}
