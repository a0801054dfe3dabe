//! The task that sends one signal. It groups spans and logs into requests, and sends metrics at an interval.

use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::InstrumentationScope;
use opentelemetry_proto::tonic::logs::v1::{LogRecord, ResourceLogs, ScopeLogs};
use opentelemetry_proto::tonic::metrics::v1::{Metric, ResourceMetrics, ScopeMetrics};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span};
use prost::Message;
use tokio::sync::mpsc::Receiver;
use tokio::time::{Instant, timeout_at};

use crate::checkpoints::{ExportCheckpoint, ExportCheckpoints};
use crate::conventions::SCHEMA_URL;
use crate::measurements::Measurement;
use crate::metrics::{Metrics, PointTimes};
use crate::report::SignalReport;
use crate::retry::{DeliveryResult, RetryingSender};
use crate::run_slice::unix_nanos;
use crate::transport::ExportRequest;

/// This size is well under 4 MiB, which is the usual limit of gRPC servers.
const MAX_REQUEST_BYTES: usize = 1 << 20;
/// A request waits this long for more batches before it is sent.
const LINGER: Duration = Duration::from_millis(200);
/// The first metrics go after this delay at most, to find out early whether the endpoint supports them.
const FIRST_METRICS_DELAY: Duration = Duration::from_secs(1);
const TEMPO_MAX_TRACE_BYTES: usize = 5_000_000;
const NANOS_PER_MILLISECOND: u64 = 1_000_000;

/// The items from one slice of a run, and the checkpoint to record once all of them have been accepted.
pub(crate) struct ExportBatch<T> {
    pub items: Vec<T>,
    pub checkpoint: ExportCheckpoint,
}

/// A span, a log record or a metric.
pub(crate) trait TelemetryItem: Message + Sized {
    type Request: ExportRequest;

    fn to_request(resource: &Resource, items: Vec<Self>) -> Self::Request;
    fn from_request(request: Self::Request) -> Vec<Self>;
}

fn instrumentation_scope() -> InstrumentationScope {
    InstrumentationScope {
        name: "harmonyrun".to_owned(),
        version: env!("CARGO_PKG_VERSION").to_owned(),
        ..InstrumentationScope::default()
    }
}

/// Implements [`TelemetryItem`]. Every request nests its items in a scope and a resource, under different names.
macro_rules! impl_item {
    ($item:ty: $request:ident.$resources:ident, $resource:ident.$scopes:ident, $scope:ident.$items:ident) => {
        impl TelemetryItem for $item {
            type Request = $request;

            fn to_request(resource: &Resource, $items: Vec<Self>) -> $request {
                let scope = Some(instrumentation_scope());
                let $scopes = vec![$scope { scope, $items, schema_url: SCHEMA_URL.to_owned() }];
                let resource = Some(resource.clone());
                $request { $resources: vec![$resource { resource, $scopes, schema_url: String::new() }] }
            }

            fn from_request(request: $request) -> Vec<Self> {
                let scopes = request.$resources.into_iter().flat_map(|resource| resource.$scopes);
                scopes.flat_map(|scope| scope.$items).collect()
            }
        }
    };
}

impl_item!(Span: ExportTraceServiceRequest.resource_spans, ResourceSpans.scope_spans, ScopeSpans.spans);
impl_item!(LogRecord: ExportLogsServiceRequest.resource_logs, ResourceLogs.scope_logs, ScopeLogs.log_records);
impl_item!(Metric: ExportMetricsServiceRequest.resource_metrics, ResourceMetrics.scope_metrics, ScopeMetrics.metrics);

/// The sender has given up, so the worker must end.
struct SenderStopped;

pub(crate) struct BatchWorker {
    sender: RetryingSender,
    checkpoints: Arc<ExportCheckpoints>,
    resource: Resource,
    /// These checkpoints are recorded if the next request is accepted.
    pending: Vec<ExportCheckpoint>,
}

impl BatchWorker {
    pub fn new(sender: RetryingSender, checkpoints: Arc<ExportCheckpoints>, resource: Resource) -> Self {
        Self { sender, checkpoints, resource, pending: Vec::new() }
    }

    /// Sends spans or log records until the queue closes or the sender gives up.
    pub async fn run_batches<T: TelemetryItem>(
        mut self,
        mut queue: Receiver<ExportBatch<T>>,
    ) -> SignalReport {
        while let Some(first) = queue.recv().await {
            if self.collect_and_send(first, &mut queue).await.is_err() {
                break;
            }
        }
        self.sender.report
    }

    /// Sends `first` and the batches that arrive within `LINGER`, in as few requests as their size allows.
    async fn collect_and_send<T: TelemetryItem>(
        &mut self,
        first: ExportBatch<T>,
        queue: &mut Receiver<ExportBatch<T>>,
    ) -> Result<(), SenderStopped> {
        let deadline = Instant::now() + LINGER;
        let mut request_items = Vec::new();
        let mut request_bytes = 0;
        let mut next = Some(first);
        while let Some(ExportBatch { items, checkpoint }) = next {
            let mut has_refused_items = false;
            let mut batch_bytes = 0;
            for (position, item) in items.into_iter().enumerate() {
                let bytes = item.encoded_len();
                if request_bytes + bytes > MAX_REQUEST_BYTES {
                    let is_accepted = self.send_items(std::mem::take(&mut request_items)).await?;
                    // At position 0, the request held only the items of earlier batches.
                    has_refused_items |= !is_accepted && position > 0;
                    request_bytes = 0;
                }
                request_bytes += bytes;
                batch_bytes += bytes;
                request_items.push(item);
            }
            if batch_bytes > TEMPO_MAX_TRACE_BYTES {
                let trace = hex::encode(checkpoint.key);
                tracing::info!("the trace {trace} is over 5 MB, which Tempo refuses by default");
            }
            if !has_refused_items {
                self.pending.push(checkpoint);
            }
            next = timeout_at(deadline, queue.recv()).await.ok().flatten();
        }
        self.send_items(request_items).await?;
        Ok(())
    }

    /// Sends `items`, and halves any request that is too large. Returns true if no request was refused.
    async fn send_items<T: TelemetryItem>(&mut self, items: Vec<T>) -> Result<bool, SenderStopped> {
        let mut parts = vec![items];
        let mut is_accepted = true;
        while let Some(part) = parts.pop() {
            let count = part.len();
            let request = T::to_request(&self.resource, part);
            match self.sender.send(&request, count).await {
                DeliveryResult::Accepted => {}
                DeliveryResult::TooLarge => {
                    let mut first_half = T::from_request(request);
                    let second_half = first_half.split_off(count / 2);
                    parts.extend([second_half, first_half]);
                }
                DeliveryResult::Refused => is_accepted = false,
                DeliveryResult::Stopped => return Err(SenderStopped),
            }
        }
        if is_accepted {
            self.record_pending();
        } else {
            self.pending.clear();
        }
        Ok(is_accepted)
    }

    /// Adds up measurements, and sends the totals at each `interval` and when the queue closes.
    pub async fn run_metrics(
        mut self,
        mut queue: Receiver<ExportBatch<Measurement>>,
        interval: Duration,
    ) -> SignalReport {
        let mut metrics = Metrics::default();
        let start = unix_nanos(Utc::now());
        let mut previous = start;
        let mut is_open = true;
        while is_open {
            let delay =
                if self.sender.report.was_sent() { interval } else { interval.min(FIRST_METRICS_DELAY) };
            is_open = self.collect_measurements(&mut queue, &mut metrics, Instant::now() + delay).await;

            // Prometheus stores milliseconds, and refuses two values for the same millisecond.
            let zero = previous + NANOS_PER_MILLISECOND;
            let now = unix_nanos(Utc::now()).max(zero + NANOS_PER_MILLISECOND);
            previous = now;
            let (items, point_count) = metrics.to_otlp(PointTimes { start, zero, now });
            match self.sender.send(&Metric::to_request(&self.resource, items), point_count).await {
                DeliveryResult::Accepted => {
                    metrics.mark_exported();
                    // The totals are cumulative, so this request makes up for all that were refused.
                    self.sender.report.refused = 0;
                    self.record_pending();
                }
                DeliveryResult::Refused | DeliveryResult::TooLarge => {}
                DeliveryResult::Stopped => break,
            }
        }
        self.sender.report
    }

    /// Adds the measurements that arrive before `deadline`. Returns false if the queue has closed.
    async fn collect_measurements(
        &mut self,
        queue: &mut Receiver<ExportBatch<Measurement>>,
        metrics: &mut Metrics,
        deadline: Instant,
    ) -> bool {
        while let Ok(received) = timeout_at(deadline, queue.recv()).await {
            let Some(batch) = received else { return false };
            metrics.add_all(batch.items);
            self.pending.push(batch.checkpoint);
        }
        true
    }

    fn record_pending(&mut self) {
        if self.sender.report.refused > 0 {
            // The refused items may belong to any entry, so no entry is known to be complete.
            self.pending.retain(|checkpoint| !checkpoint.covers_entry);
        }
        self.checkpoints.record(&std::mem::take(&mut self.pending));
    }
}
