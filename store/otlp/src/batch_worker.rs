//! The task that sends one signal: spans and logs in batches, metrics at an interval.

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

use super::Tally;
use super::checkpoints::{Ledger, Receipt};
use super::conventions::SCHEMA_URL;
use super::measurements::Measurement;
use super::metrics::{Metrics, Times};
use super::retry::{Courier, Delivery};
use super::run_slice::nanos;
use super::transport::Request;

/// Well under the 4 MiB at which gRPC servers commonly stop.
const BATCH_BYTES: usize = 1 << 20;
const LINGER: Duration = Duration::from_millis(200);
const TEMPOS_LARGEST_TRACE: usize = 5_000_000;

pub(super) struct Parcel<T> {
    pub items: Vec<T>,
    pub receipt: Receipt,
}

pub(super) trait Item: Message + Sized {
    type Request: Request;
    fn request(resource: &Resource, items: Vec<Self>) -> Self::Request;
    fn items(request: Self::Request) -> Vec<Self>;
}

macro_rules! item {
    ($item:ty: $request:ident.$resources:ident, $resource:ident.$scopes:ident, $scope:ident.$items:ident) => {
        impl Item for $item {
            type Request = $request;

            fn request(resource: &Resource, $items: Vec<Self>) -> $request {
                let (name, version) = ("harmonyrun".to_owned(), env!("CARGO_PKG_VERSION").to_owned());
                let scope = Some(InstrumentationScope { name, version, ..InstrumentationScope::default() });
                let $scopes = vec![$scope { scope, $items, schema_url: SCHEMA_URL.to_owned() }];
                $request {
                    $resources: vec![$resource {
                        resource: Some(resource.clone()),
                        $scopes,
                        schema_url: String::new(),
                    }],
                }
            }

            fn items(request: $request) -> Vec<Self> {
                request
                    .$resources
                    .into_iter()
                    .flat_map(|resource| resource.$scopes)
                    .flat_map(|scope| scope.$items)
                    .collect()
            }
        }
    };
}

item!(Span: ExportTraceServiceRequest.resource_spans, ResourceSpans.scope_spans, ScopeSpans.spans);
item!(LogRecord: ExportLogsServiceRequest.resource_logs, ResourceLogs.scope_logs, ScopeLogs.log_records);
item!(Metric: ExportMetricsServiceRequest.resource_metrics, ResourceMetrics.scope_metrics, ScopeMetrics.metrics);

pub(super) struct Lane {
    pub courier: Courier,
    pub ledger: Arc<Ledger>,
    pub resource: Resource,
    /// Those of the parcels that have gone whole into the next request.
    pub receipts: Vec<Receipt>,
}

impl Lane {
    fn record_receipts(&mut self) {
        // After a refusal, some of an entry's runs may not have been taken.
        self.receipts.retain(|receipt| !receipt.is_of_an_entry || self.courier.tally.refused == 0);
        self.ledger.record(&std::mem::take(&mut self.receipts));
    }

    /// `None` if the lane must stop, else whether all the batch was taken.
    async fn send_batch<T: Item>(&mut self, batch: &mut Vec<T>) -> Option<bool> {
        let (mut parts, mut is_taken) = (vec![std::mem::take(batch)], true);
        while let Some(part) = parts.pop() {
            let (count, request) = (part.len(), T::request(&self.resource, part));
            match self.courier.deliver(&request, count).await {
                Delivery::Done => {}
                Delivery::TooLarge => {
                    let mut front = T::items(request);
                    parts.extend([front.split_off(count / 2), front]);
                }
                Delivery::Refused => is_taken = false,
                Delivery::Stopped => return None,
            }
        }
        if is_taken {
            self.record_receipts()
        } else {
            self.receipts.clear()
        }
        Some(is_taken)
    }

    pub async fn batches<T: Item>(mut self, mut parcels: Receiver<Parcel<T>>) -> Tally {
        while let Some(first) = parcels.recv().await
            && self.send_for_a_while(first, &mut parcels).await.is_some()
        {}
        self.courier.tally
    }

    async fn send_for_a_while<T: Item>(
        &mut self,
        first: Parcel<T>,
        parcels: &mut Receiver<Parcel<T>>,
    ) -> Option<bool> {
        let (due, mut next) = (Instant::now() + LINGER, Some(first));
        let (mut batch, mut batch_bytes) = (Vec::new(), 0);
        while let Some(Parcel { items, receipt }) = next {
            let (mut is_whole, mut parcel_bytes) = (true, 0);
            for (position, item) in items.into_iter().enumerate() {
                let bytes = item.encoded_len();
                if batch_bytes + bytes > BATCH_BYTES {
                    is_whole &= self.send_batch(&mut batch).await? || position == 0;
                    batch_bytes = 0;
                }
                (batch_bytes, parcel_bytes) = (batch_bytes + bytes, parcel_bytes + bytes);
                batch.push(item);
            }
            if parcel_bytes > TEMPOS_LARGEST_TRACE {
                tracing::info!(
                    "the trace {} is over 5 MB, which Tempo refuses by default",
                    hex::encode(receipt.key)
                );
            }
            self.receipts.extend(is_whole.then_some(receipt));
            next = timeout_at(due, parcels.recv()).await.ok().flatten();
        }
        self.send_batch(&mut batch).await
    }

    /// Totals are cumulative, so the next request makes good one that was refused.
    pub async fn totals(mut self, mut parcels: Receiver<Parcel<Measurement>>, interval: Duration) -> Tally {
        const A_MILLISECOND: u64 = 1_000_000;
        let (mut metrics, start) = (Metrics::default(), nanos(Utc::now()));
        let (mut last_time, mut is_open) = (start, true);
        while is_open {
            // The first goes early, so that an endpoint which takes none is soon known.
            let due = Instant::now()
                + if self.courier.tally.taken + self.courier.tally.refused == 0 {
                    interval.min(5 * LINGER)
                } else {
                    interval
                };
            while is_open && let Ok(next) = timeout_at(due, parcels.recv()).await {
                is_open = next.is_some();
                if let Some(Parcel { items, receipt }) = next {
                    items.into_iter().for_each(|measurement| metrics.add(measurement));
                    self.receipts.push(receipt);
                }
            }
            // Prometheus keeps milliseconds, and refuses two values for one of them.
            let now = nanos(Utc::now()).max(last_time + 2 * A_MILLISECOND);
            let (all, points): (_, Vec<_>) =
                metrics.to_otlp(Times { start, before: last_time + A_MILLISECOND, now }).into_iter().unzip();
            last_time = now;
            match self.courier.deliver(&Metric::request(&self.resource, all), points.iter().sum()).await {
                Delivery::Done => {
                    metrics.mark_as_known();
                    self.courier.tally.refused = 0;
                    self.record_receipts();
                }
                Delivery::Refused | Delivery::TooLarge => {}
                Delivery::Stopped => break,
            }
        }
        self.courier.tally
    }
}
