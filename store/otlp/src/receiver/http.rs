//! Receives OTLP over HTTP, in protobuf or JSON.

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE, RETRY_AFTER};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use prost::Message;
use serde_json::json;

use super::TraceReceiver;
use super::decode::{BodyCompression, BodyEncoding};
use super::limits::discard_body;
use super::refusal::{PartialSuccess, RETRY_AFTER_SECONDS, RequestRefusal, only_traces_warning};

const PROTOBUF: &str = "application/x-protobuf";
const JSON: &str = "application/json";

pub(super) fn routes() -> Router<TraceReceiver> {
    Router::new()
        .route("/v1/traces", post(receive_traces))
        .route("/v1/logs", post(ignore_signal))
        .route("/v1/metrics", post(ignore_signal))
}

async fn receive_traces(State(receiver): State<TraceReceiver>, headers: HeaderMap, body: Body) -> Response {
    let result = async {
        let (bytes, memory) = receiver.0.memory.read_body(body).await?;
        let encoding = encoding_of(&headers).ok_or(RequestRefusal::UnknownEncoding)?;
        let compression = BodyCompression::named(headers.get(CONTENT_ENCODING))?;
        receiver.accept(bytes, encoding, compression, memory).await
    };
    let encoding = encoding_of(&headers).unwrap_or(BodyEncoding::Json);
    match result.await {
        Ok(partial_success) => acknowledge(partial_success, encoding),
        Err(refusal) => refuse(&refusal, encoding),
    }
}

async fn ignore_signal(headers: HeaderMap, body: Body) -> Response {
    discard_body(body).await;
    acknowledge(Some(only_traces_warning()), encoding_of(&headers).unwrap_or(BodyEncoding::Json))
}

fn encoding_of(headers: &HeaderMap) -> Option<BodyEncoding> {
    let media_type = headers.get(CONTENT_TYPE)?.to_str().ok()?.split(';').next()?;
    match media_type.trim().to_ascii_lowercase().as_str() {
        PROTOBUF | "application/protobuf" => Some(BodyEncoding::Protobuf),
        JSON => Some(BodyEncoding::Json),
        _ => None,
    }
}

fn acknowledge(partial_success: Option<PartialSuccess>, encoding: BodyEncoding) -> Response {
    let json = match &partial_success {
        None => json!({}),
        Some(PartialSuccess { rejected_spans: 0, error_message }) => {
            json!({"partialSuccess": {"errorMessage": error_message}})
        }
        Some(PartialSuccess { rejected_spans, error_message }) => {
            json!({"partialSuccess": {"rejectedSpans": rejected_spans.to_string(), "errorMessage": error_message}})
        }
    };
    respond(StatusCode::OK, encoding, &ExportTraceServiceResponse { partial_success }, &json)
}

fn refuse(refusal: &RequestRefusal, encoding: BodyEncoding) -> Response {
    let (status, code) = refusal.statuses();
    let message =
        tonic_types::Status { code: code.into(), message: refusal.to_string(), details: Vec::new() };
    let mut response =
        respond(status, encoding, &message, &json!({"code": message.code, "message": message.message}));
    if status == StatusCode::SERVICE_UNAVAILABLE {
        response.headers_mut().insert(RETRY_AFTER, RETRY_AFTER_SECONDS.into());
    }
    response
}

/// An answer has the same encoding as its request.
fn respond(
    status: StatusCode,
    encoding: BodyEncoding,
    message: &impl Message,
    json: &serde_json::Value,
) -> Response {
    match encoding {
        BodyEncoding::Protobuf => {
            (status, [(CONTENT_TYPE, PROTOBUF)], message.encode_to_vec()).into_response()
        }
        BodyEncoding::Json => (status, [(CONTENT_TYPE, JSON)], json.to_string()).into_response(),
    }
}
