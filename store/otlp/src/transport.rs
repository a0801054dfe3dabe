//! Sends one request over HTTP or gRPC, and classifies the response as the OTLP specification says.

use std::error::Error;
use std::fmt::Display;
use std::io::Write;
use std::time::{Duration, SystemTime};

use flate2::Compression;
use flate2::write::GzEncoder;
use http_body_util::BodyExt;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use prost::Message;
use reqwest::header::{CONTENT_ENCODING, CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Client, ClientBuilder, Response, StatusCode};
use serde::Serialize;
use serde_json::Value;
use tonic::Code;
use tonic::codec::CompressionEncoding;
use tonic::codegen::http::{self, uri::PathAndQuery};
use tonic_types::StatusExt;

use crate::exporter::StartError;
use crate::report::{FailureCause, SendFailure};
use crate::settings::{Destination, Protocol, Signal};

/// The responses of the three signals differ only in their field names, so one type decodes them all.
type ExportResponse = ExportTraceServiceResponse;

const MAX_RESPONSE_BYTES: usize = 4 << 20;
const MAX_MESSAGE_BYTES: usize = 300;

/// An export request, which can be encoded as protobuf or as JSON.
pub(crate) trait ExportRequest: Message + Serialize + Clone + 'static {}
impl<T: Message + Serialize + Clone + 'static> ExportRequest for T {}

/// The result of one attempt to send a request.
#[derive(Debug, PartialEq)]
pub(crate) enum SendOutcome {
    /// The endpoint accepted all items except `rejected` ones, which must not be sent again.
    Accepted { rejected: u64, message: String },
    /// The endpoint is unavailable for now.
    Retryable { message: String, retry_after: Option<Duration> },
    /// The endpoint will never accept this request, but may accept others.
    Refused(String),
    /// The endpoint may accept the same items in smaller requests.
    TooLarge(String),
    /// The endpoint does not offer this signal.
    Unsupported(String),
    /// No request can succeed until a person fixes the cause.
    Fatal(SendFailure),
}

impl SendOutcome {
    fn fatal(cause: FailureCause, message: String) -> Self {
        Self::Fatal(SendFailure { cause, message })
    }
}

pub(crate) struct Transport {
    pub destination: Destination,
    client: Client,
}

impl Transport {
    pub fn new(destination: Destination, mut builder: ClientBuilder) -> Result<Self, StartError> {
        builder = builder.default_headers(destination.headers.clone());
        if !destination.root_certificates.is_empty() {
            builder = builder.tls_certs_only(destination.root_certificates.clone());
        }
        if let Some(identity) = &destination.identity {
            builder = builder.identity(identity.clone());
        }
        if destination.protocol == Protocol::Grpc {
            // Without keep-alive, every retry would use a connection whose peer has silently gone.
            builder = builder
                .http2_prior_knowledge()
                .http2_keep_alive_interval(destination.timeout)
                .http2_keep_alive_timeout(destination.timeout);
        }
        let client = builder.build().map_err(|error| StartError::Tls(events::root_cause(&error)))?;
        Ok(Self { destination, client })
    }

    /// Makes one attempt, which lasts at most the destination's timeout.
    pub async fn send(&self, request: &impl ExportRequest) -> SendOutcome {
        let attempt = async {
            match self.destination.protocol {
                Protocol::Grpc => match self.call_grpc(request).await {
                    Ok(response) => classify_protobuf_success(response),
                    Err(status) => classify_grpc_error(&status),
                },
                Protocol::Json => {
                    let body = serde_json::to_vec(request).expect("OTLP has a JSON form");
                    self.post("application/json", body).await
                }
                Protocol::Protobuf => self.post("application/x-protobuf", request.encode_to_vec()).await,
            }
        };
        let timeout = self.destination.timeout;
        tokio::time::timeout(timeout, attempt).await.unwrap_or_else(|_| SendOutcome::Retryable {
            message: format!("no answer in {} s", timeout.as_secs_f64()),
            retry_after: None,
        })
    }

    async fn post(&self, content_type: &'static str, mut body: Vec<u8>) -> SendOutcome {
        let mut post = self.client.post(self.destination.url.clone()).header(CONTENT_TYPE, content_type);
        if self.destination.is_gzipped {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
            body = encoder.write_all(&body).and_then(|()| encoder.finish()).expect("memory can be written");
            post = post.header(CONTENT_ENCODING, "gzip");
        }
        let exchange = async { read_http_response(post.body(body).send().await?).await };
        exchange.await.unwrap_or_else(|error| classify_connection_error(&error))
    }

    /// Makes the gRPC call through reqwest, so that all protocols share their proxy and TLS settings.
    async fn call_grpc<R: ExportRequest>(&self, request: &R) -> Result<ExportResponse, tonic::Status> {
        let origin = self.destination.url.origin().ascii_serialization();
        let origin = origin.parse().map_err(|_| tonic::Status::unknown("the address is not valid"))?;
        let client = self.client.clone();
        let channel = tower::service_fn(move |request: http::Request<tonic::body::Body>| {
            let client = client.clone();
            async move {
                let request = request.map(|body| reqwest::Body::wrap_stream(body.into_data_stream()));
                let response = client.execute(request.try_into()?).await?;
                Ok::<_, reqwest::Error>(http::Response::<reqwest::Body>::from(response))
            }
        });
        let mut grpc =
            tonic::client::Grpc::with_origin(channel, origin).accept_compressed(CompressionEncoding::Gzip);
        if self.destination.is_gzipped {
            grpc = grpc.send_compressed(CompressionEncoding::Gzip);
        }
        let method = PathAndQuery::from_static(match self.destination.signal {
            Signal::Traces => "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
            Signal::Logs => "/opentelemetry.proto.collector.logs.v1.LogsService/Export",
            Signal::Metrics => "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export",
        });
        let codec = tonic_prost::ProstCodec::<R, ExportResponse>::default();
        Ok(grpc.unary(tonic::Request::new(request.clone()), method, codec).await?.into_inner())
    }
}

/// Returns `prefix`, followed by the start of an endpoint's `text` on one line.
fn quote_endpoint(prefix: impl Display, text: &str) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    format!("{prefix} {}", &line[..line.floor_char_boundary(MAX_MESSAGE_BYTES)]).trim().to_owned()
}

fn classify_connection_error(error: &(dyn Error + 'static)) -> SendOutcome {
    let message = events::root_cause(error);
    if let Some(rustls::Error::InvalidCertificate(_) | rustls::Error::NoCertificatesPresented) =
        events::find_cause(error)
    {
        SendOutcome::fatal(FailureCause::UntrustedCertificate, message)
    } else {
        SendOutcome::Retryable { message, retry_after: None }
    }
}

fn classify_grpc_error(status: &tonic::Status) -> SendOutcome {
    // A status that has a source comes from the connection, and not from the server.
    if let Some(source) = status.source() {
        return classify_connection_error(source);
    }
    let message = quote_endpoint(format_args!("gRPC {:?}", status.code()), status.message());
    let retry_info = status.get_details_retry_info();
    let retry_after = retry_info.as_ref().and_then(|info| info.retry_delay);
    match status.code() {
        Code::Cancelled
        | Code::DeadlineExceeded
        | Code::Aborted
        | Code::OutOfRange
        | Code::Unavailable
        | Code::DataLoss => SendOutcome::Retryable { message, retry_after },
        Code::ResourceExhausted if retry_info.is_some() => SendOutcome::Retryable { message, retry_after },
        Code::ResourceExhausted => SendOutcome::TooLarge(message),
        Code::InvalidArgument | Code::FailedPrecondition => SendOutcome::Refused(message),
        Code::Unimplemented => SendOutcome::Unsupported(message),
        Code::Unauthenticated | Code::PermissionDenied => {
            SendOutcome::fatal(FailureCause::Unauthorized, message)
        }
        _ => SendOutcome::fatal(FailureCause::Other, message),
    }
}

async fn read_http_response(mut response: Response) -> reqwest::Result<SendOutcome> {
    let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or("");
    let content_type = header(CONTENT_TYPE).to_owned();
    let retry_after = parse_retry_after(header(RETRY_AFTER));
    let mut body = Vec::new();
    while body.len() < MAX_RESPONSE_BYTES
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
    }
    Ok(classify_http_response(response.status(), &content_type, retry_after, &body))
}

/// Parses a `Retry-After` header, which holds either a number of seconds or a date.
fn parse_retry_after(header: &str) -> Option<Duration> {
    if let Ok(seconds) = header.parse() {
        return Some(Duration::from_secs(seconds));
    }
    httpdate::parse_http_date(header).ok()?.duration_since(SystemTime::now()).ok()
}

fn classify_http_response(
    status: StatusCode,
    content_type: &str,
    retry_after: Option<Duration>,
    body: &[u8],
) -> SendOutcome {
    let is_web_page = content_type.contains("html");
    if status.is_success() && !is_web_page {
        return match serde_json::from_slice(body) {
            Ok(json) => classify_json_success(&json),
            Err(_) => classify_protobuf_success(ExportResponse::decode(body).unwrap_or_default()),
        };
    }
    let text = match tonic_types::Status::decode(body) {
        Ok(status) if content_type.contains("protobuf") => status.message,
        _ if status.is_redirection() => "with a redirect, which is not followed".to_owned(),
        _ if is_web_page => "with a web page".to_owned(),
        _ => String::from_utf8_lossy(body).into_owned(),
    };
    let message = quote_endpoint(format_args!("HTTP {}", status.as_u16()), &text);
    match status.as_u16() {
        429 | 502..=504 => SendOutcome::Retryable { message, retry_after },
        400 | 422 => SendOutcome::Refused(message),
        413 => SendOutcome::TooLarge(message),
        200..300 | 404 | 405 | 501 => SendOutcome::Unsupported(message),
        401 | 403 => SendOutcome::fatal(FailureCause::Unauthorized, message),
        _ => SendOutcome::fatal(FailureCause::Other, message),
    }
}

fn classify_protobuf_success(response: ExportResponse) -> SendOutcome {
    let partial = response.partial_success.unwrap_or_default();
    SendOutcome::Accepted {
        rejected: partial.rejected_spans.try_into().unwrap_or(0),
        message: quote_endpoint("", &partial.error_message),
    }
}

fn classify_json_success(response: &Value) -> SendOutcome {
    let partial = &response["partialSuccess"];
    let counts = ["rejectedSpans", "rejectedLogRecords", "rejectedDataPoints"].map(|key| &partial[key]);
    // The JSON form of protobuf may write a 64-bit number as a string.
    let rejected = counts.iter().find_map(|count| count.as_u64().or_else(|| count.as_str()?.parse().ok()));
    SendOutcome::Accepted {
        rejected: rejected.unwrap_or(0),
        message: quote_endpoint("", partial["errorMessage"].as_str().unwrap_or("")),
    }
}

#[cfg(test)]
mod tests {
    use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;

    use super::SendOutcome::*;
    use super::*;

    #[test]
    fn http_responses_are_classified_as_the_specification_says() {
        #[track_caller]
        fn check(status: u16, content_type: &str, body: &str, expected: SendOutcome) {
            let status = StatusCode::from_u16(status).unwrap();
            let retry_after = parse_retry_after("7");
            assert_eq!(classify_http_response(status, content_type, retry_after, body.as_bytes()), expected);
        }
        let partial = r#"{"partialSuccess": {"rejectedSpans": "2", "errorMessage": "too old"}}"#;
        let retry_after = Some(Duration::from_secs(7));
        check(200, "", "", Accepted { rejected: 0, message: String::new() });
        check(200, "application/json", partial, Accepted { rejected: 2, message: "too old".into() });
        check(200, "text/html", "<p>", Unsupported("HTTP 200 with a web page".into()));
        check(400, "", "bad\n  span", Refused("HTTP 400 bad span".into()));
        check(401, "", "", SendOutcome::fatal(FailureCause::Unauthorized, "HTTP 401".into()));
        check(404, "", "", Unsupported("HTTP 404".into()));
        check(413, "", "", TooLarge("HTTP 413".into()));
        check(429, "", "", Retryable { message: "HTTP 429".into(), retry_after });
        check(500, "", "", SendOutcome::fatal(FailureCause::Other, "HTTP 500".into()));
        check(503, "", "", Retryable { message: "HTTP 503".into(), retry_after });
    }

    /// Starts a server on this computer, which only shows a self-signed certificate. Returns its URL.
    #[expect(deprecated, reason = "the program uses ring, which has no post-quantum key exchange")]
    async fn serve_self_signed_certificate() -> reqwest::Url {
        _ = rustls::crypto::ring::default_provider().install_default();
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let key = rustls::pki_types::PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
        let config = rustls::ServerConfig::builder().with_no_client_auth();
        let config = config.with_single_cert(vec![identity.cert.der().clone()], key.into()).unwrap();
        let acceptor = tokio_rustls::TlsAcceptor::from(std::sync::Arc::new(config));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("https://{}", listener.local_addr().unwrap());
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                _ = acceptor.accept(socket).await;
            }
        });
        url.parse().unwrap()
    }

    #[tokio::test]
    async fn an_untrusted_certificate_is_fatal_in_every_protocol() {
        let url = serve_self_signed_certificate().await;
        let authority = rcgen::generate_simple_self_signed(["other".to_owned()]).unwrap().cert;
        for protocol in [Protocol::Protobuf, Protocol::Json, Protocol::Grpc] {
            let destination = Destination {
                signal: Signal::Traces,
                url: url.clone(),
                protocol,
                headers: Default::default(),
                is_gzipped: false,
                timeout: Duration::from_secs(60),
                root_certificates: vec![reqwest::Certificate::from_der(authority.der()).unwrap()],
                identity: None,
            };
            let transport = Transport::new(destination, Client::builder().no_proxy()).unwrap();
            let outcome = transport.send(&ExportTraceServiceRequest::default()).await;
            let is_untrusted =
                matches!(outcome, Fatal(SendFailure { cause: FailureCause::UntrustedCertificate, .. }));
            assert!(is_untrusted, "{outcome:?}");
        }
    }

    #[test]
    fn an_error_that_only_mentions_a_certificate_is_retried() {
        let message = "cannot resolve certificates.example".to_owned();
        let outcome = classify_connection_error(&std::io::Error::other(message.clone()));
        assert_eq!(outcome, Retryable { message, retry_after: None });
    }

    #[test]
    fn grpc_errors_are_classified_as_the_specification_says() {
        #[track_caller]
        fn check(code: Code, expected: fn(String) -> SendOutcome) {
            assert_eq!(
                classify_grpc_error(&tonic::Status::new(code, "")),
                expected(format!("gRPC {code:?}"))
            );
        }
        check(Code::Unavailable, |message| Retryable { message, retry_after: None });
        check(Code::ResourceExhausted, TooLarge);
        check(Code::InvalidArgument, Refused);
        check(Code::Unimplemented, Unsupported);
        check(Code::Unauthenticated, |message| SendOutcome::fatal(FailureCause::Unauthorized, message));
        check(Code::Internal, |message| SendOutcome::fatal(FailureCause::Other, message));
    }
}
