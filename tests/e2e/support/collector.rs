//! A fake OTLP collector that serves HTTP and gRPC on one port. Tests can inject faults into it.

use std::collections::{BTreeMap, VecDeque};
use std::io::Read;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use opentelemetry_proto::tonic::collector::logs::v1 as logs;
use opentelemetry_proto::tonic::collector::metrics::v1 as metrics;
use opentelemetry_proto::tonic::collector::trace::v1 as trace;
use prost::Message;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tonic::codec::CompressionEncoding::Gzip;
use tonic_types::{ErrorDetails, StatusExt};

#[derive(Clone, Debug)]
pub enum InjectedFault {
    /// Fails with this HTTP status, or with this code over gRPC.
    Status(u16, tonic::Code),
    /// Asks the client to retry after this many seconds.
    Throttle(u64),
    Hang,
    /// Accepts the request, but reports that it rejected this many items.
    Reject(i64),
    WebPage,
}

#[derive(Clone)]
pub struct Received {
    pub signal: String,
    pub path: String,
    pub headers: HeaderMap,
    pub at: Instant,
    /// The request in OTLP's JSON form, or `None` if an injected fault made it fail.
    pub request: Option<Value>,
    pub bytes: usize,
}

#[derive(Default)]
pub struct Record {
    /// The faults to inject into the next requests of each signal. `None` lets a request succeed.
    pub faults: BTreeMap<&'static str, VecDeque<Option<InjectedFault>>>,
    pub always: Option<InjectedFault>,
    pub received: Vec<Received>,
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<Record>>);

pub struct Collector {
    shared: Shared,
    address: SocketAddr,
    tls: Option<TlsAcceptor>,
    runtime: Option<tokio::runtime::Runtime>,
}

impl Shared {
    async fn take(&self, mut received: Received) -> Option<InjectedFault> {
        let fault = {
            let mut record = self.0.lock().unwrap();
            let fault = record
                .faults
                .get_mut(&*received.signal)
                .and_then(VecDeque::pop_front)
                .unwrap_or(record.always.clone());
            received.request.take_if(|_| !matches!(fault, None | Some(InjectedFault::Reject(_))));
            record.received.push(received);
            fault
        };
        if matches!(fault, Some(InjectedFault::Hang)) {
            std::future::pending::<()>().await;
        }
        fault
    }

    async fn handle_grpc<T: Message + serde::Serialize, R: Message + Default>(
        &self,
        signal: &str,
        request: tonic::Request<T>,
    ) -> Result<tonic::Response<R>, tonic::Status> {
        let (headers, message) = (request.metadata().clone().into_headers(), request.get_ref());
        let (signal, path, at) = (signal.to_owned(), "grpc".to_owned(), Instant::now());
        match self
            .take(Received {
                signal,
                path,
                headers,
                at,
                request: Some(json!(message)),
                bytes: message.encoded_len(),
            })
            .await
        {
            Some(InjectedFault::Status(_, code)) => Err(tonic::Status::new(code, "as told")),
            Some(InjectedFault::Throttle(seconds)) => {
                let details = ErrorDetails::with_retry_info(Some(Duration::from_secs(seconds)));
                Err(tonic::Status::with_error_details(tonic::Code::ResourceExhausted, "slow down", details))
            }
            fault => Ok(tonic::Response::new(R::decode(&*reply(fault)).unwrap())),
        }
    }
}

fn reply(fault: Option<InjectedFault>) -> Vec<u8> {
    let Some(InjectedFault::Reject(rejected_spans)) = fault else { return Vec::new() };
    let partial_success =
        Some(trace::ExportTracePartialSuccess { rejected_spans, error_message: "too old".into() });
    trace::ExportTraceServiceResponse { partial_success }.encode_to_vec()
}

macro_rules! service {
    ($name:literal, $service:path, $request:ty, $reply:ty) => {
        #[tonic::async_trait]
        impl $service for Shared {
            async fn export(
                &self,
                request: tonic::Request<$request>,
            ) -> Result<tonic::Response<$reply>, tonic::Status> {
                self.handle_grpc($name, request).await
            }
        }
    };
}

service!(
    "traces",
    trace::trace_service_server::TraceService,
    trace::ExportTraceServiceRequest,
    trace::ExportTraceServiceResponse
);
service!(
    "logs",
    logs::logs_service_server::LogsService,
    logs::ExportLogsServiceRequest,
    logs::ExportLogsServiceResponse
);
service!(
    "metrics",
    metrics::metrics_service_server::MetricsService,
    metrics::ExportMetricsServiceRequest,
    metrics::ExportMetricsServiceResponse
);

async fn handle_http(State(shared): State<Shared>, uri: Uri, headers: HeaderMap, sent: Bytes) -> Response {
    let mut body = sent.to_vec();
    if headers.contains_key("content-encoding") {
        body.clear();
        flate2::read::GzDecoder::new(&*sent).read_to_end(&mut body).unwrap();
    }
    let signal = uri.path().rsplit('/').next().unwrap().to_owned();
    let request = match &*signal {
        _ if headers["content-type"] == "application/json" => serde_json::from_slice(&body).unwrap(),
        "logs" => json!(logs::ExportLogsServiceRequest::decode(&*body).unwrap()),
        "metrics" => json!(metrics::ExportMetricsServiceRequest::decode(&*body).unwrap()),
        _ => json!(trace::ExportTraceServiceRequest::decode(&*body).unwrap()),
    };
    let path = uri.path().to_owned();
    match shared
        .take(Received {
            signal,
            path,
            headers,
            at: Instant::now(),
            request: Some(request),
            bytes: body.len(),
        })
        .await
    {
        Some(InjectedFault::Status(code, _)) => {
            (StatusCode::from_u16(code).unwrap(), "as told").into_response()
        }
        Some(InjectedFault::Throttle(seconds)) => {
            (StatusCode::TOO_MANY_REQUESTS, [("retry-after", seconds)]).into_response()
        }
        Some(InjectedFault::WebPage) => axum::response::Html("<p>Sign in").into_response(),
        fault => ([("content-type", "application/x-protobuf")], reply(fault)).into_response(),
    }
}

struct WithTls(TcpListener, TlsAcceptor);

impl axum::serve::Listener for WithTls {
    type Io = tokio_rustls::server::TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (stream, peer) = self.0.accept().await.unwrap();
            if let Ok(stream) = self.1.accept(stream).await {
                return (stream, peer);
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        self.0.local_addr()
    }
}

impl Collector {
    pub fn start() -> Self {
        Self::with_tls(None)
    }

    pub fn with_tls(tls: Option<TlsAcceptor>) -> Self {
        let mut collector =
            Self { shared: Shared::default(), address: ([127, 0, 0, 1], 0).into(), tls, runtime: None };
        collector.resume();
        collector
    }

    /// Closes the collector's connections and refuses new ones.
    pub fn stop(&mut self) {
        self.runtime = None;
    }

    pub fn resume(&mut self) {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let (shared, listener) = (&self.shared, runtime.block_on(TcpListener::bind(self.address)).unwrap());
        self.address = listener.local_addr().unwrap();
        let method = |service| format!("/opentelemetry.proto.collector.{service}/Export");
        let routes = axum::Router::new()
            .route_service(
                &method("trace.v1.TraceService"),
                trace::trace_service_server::TraceServiceServer::new(shared.clone()).accept_compressed(Gzip),
            )
            .route_service(
                &method("logs.v1.LogsService"),
                logs::logs_service_server::LogsServiceServer::new(shared.clone()).accept_compressed(Gzip),
            )
            .route_service(
                &method("metrics.v1.MetricsService"),
                metrics::metrics_service_server::MetricsServiceServer::new(shared.clone())
                    .accept_compressed(Gzip),
            )
            .fallback(handle_http)
            .with_state(shared.clone());
        match self.tls.clone() {
            Some(tls) => runtime.spawn(axum::serve(WithTls(listener, tls), routes).into_future()),
            None => runtime.spawn(axum::serve(listener, routes).into_future()),
        };
        self.runtime = Some(runtime);
    }

    pub fn url(&self) -> String {
        format!("http{}://{}", if self.tls.is_some() { "s" } else { "" }, self.address)
    }

    pub fn record(&self) -> MutexGuard<'_, Record> {
        self.shared.0.lock().unwrap()
    }

    pub fn inject_faults(
        &self,
        signal: &'static str,
        faults: impl IntoIterator<Item = Option<InjectedFault>>,
    ) {
        self.record().faults.insert(signal, faults.into_iter().collect());
    }

    pub fn requests(&self, signal: &str) -> Vec<Received> {
        self.record().received.iter().filter(|received| received.signal == signal).cloned().collect()
    }

    /// Returns the received items of a signal, each with its attributes converted to a plain JSON object.
    fn items(&self, signal: &str, [resources, scopes, items]: [&str; 3]) -> Vec<Value> {
        let requests = self.requests(signal).into_iter().filter_map(|received| received.request);
        requests
            .flat_map(|request| request[resources][0][scopes][0][items].as_array().unwrap().clone())
            .map(flattened)
            .collect()
    }

    pub fn spans(&self) -> Vec<Value> {
        self.items("traces", ["resourceSpans", "scopeSpans", "spans"])
    }

    pub fn logs(&self) -> Vec<Value> {
        self.items("logs", ["resourceLogs", "scopeLogs", "logRecords"])
    }

    pub fn metrics(&self) -> Vec<Value> {
        self.items("metrics", ["resourceMetrics", "scopeMetrics", "metrics"])
    }

    pub fn all_as_text(&self) -> String {
        self.record().received.iter().map(|received| json!(received.request).to_string()).collect()
    }
}

pub fn flattened(mut item: Value) -> Value {
    let plain = |pair: &Value| {
        let (kind, value) = pair["value"].as_object().unwrap().iter().next().unwrap();
        let value = if kind == "intValue" { value.as_str().unwrap().parse().unwrap() } else { value.clone() };
        (pair["key"].as_str().unwrap().to_owned(), value)
    };
    if let Some(pairs) = item["attributes"].as_array() {
        item["attributes"] = Value::Object(pairs.iter().map(plain).collect());
    }
    item
}
