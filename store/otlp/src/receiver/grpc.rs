//! Receives OTLP over gRPC. Each call has one message, which is spooled as it came, so no generated service is used.

use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, HeaderName, HeaderValue};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use http_body_util::{BodyExt, Full};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use prost::Message;
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use super::TraceReceiver;
use super::decode::{BodyCompression, BodyEncoding};
use super::limits::discard_body;
use super::refusal::{PartialSuccess, RETRY_AFTER_SECONDS, RequestRefusal, only_traces_warning};

/// A message follows one byte that says whether it is compressed, and four that give its length.
const PREFIX_BYTES: usize = 5;

pub(super) fn routes() -> Router<TraceReceiver> {
    Router::new()
        .route("/opentelemetry.proto.collector.trace.v1.TraceService/Export", post(receive_traces))
        .route("/opentelemetry.proto.collector.logs.v1.LogsService/Export", post(ignore_signal))
        .route("/opentelemetry.proto.collector.metrics.v1.MetricsService/Export", post(ignore_signal))
}

async fn receive_traces(State(receiver): State<TraceReceiver>, headers: HeaderMap, body: Body) -> Response {
    let result = async {
        let (mut bytes, memory) = receiver.0.memory.read_body(body).await?;
        let (&[is_compressed, length @ ..], message) =
            bytes.split_first_chunk::<PREFIX_BYTES>().ok_or(RequestRefusal::CutShort)?;
        if u32::from_be_bytes(length) as usize != message.len() {
            return Err(RequestRefusal::Invalid("gRPC"));
        }
        let compression =
            BodyCompression::named(headers.get("grpc-encoding").filter(|_| is_compressed != 0))?;
        bytes.drain(..PREFIX_BYTES);
        receiver.accept(bytes, BodyEncoding::Protobuf, compression, memory).await
    };
    let mut response = result.await.map_or_else(|refusal| refuse(&refusal), acknowledge);
    response.headers_mut().insert("grpc-accept-encoding", HeaderValue::from_static("gzip"));
    response
}

/// The answers for all three signals have the same form in protobuf.
async fn ignore_signal(body: Body) -> Response {
    discard_body(body).await;
    acknowledge(Some(only_traces_warning()))
}

fn acknowledge(partial_success: Option<PartialSuccess>) -> Response {
    let message = ExportTraceServiceResponse { partial_success }.encode_to_vec();
    let framed = [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat();
    let trailers =
        HeaderMap::from_iter([(HeaderName::from_static("grpc-status"), i32::from(Code::Ok).into())]);
    let body = Full::new(Bytes::from(framed)).with_trailers(std::future::ready(Some(Ok(trailers))));
    ([(CONTENT_TYPE, "application/grpc")], Body::new(body)).into_response()
}

fn refuse(refusal: &RequestRefusal) -> Response {
    let (_, code) = refusal.statuses();
    // With `RetryInfo`, a client would also send a request that is too large again.
    let status = if code == Code::Unavailable {
        let retry = ErrorDetails::with_retry_info(Some(Duration::from_secs(RETRY_AFTER_SECONDS)));
        Status::with_error_details(code, refusal.to_string(), retry)
    } else {
        Status::new(code, refusal.to_string())
    };
    status.into_http()
}
