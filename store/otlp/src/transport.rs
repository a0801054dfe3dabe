//! One request over HTTP or gRPC, and what the protocol says of its answer.

use std::error::Error;
use std::io::Write;
use std::time::{Duration, SystemTime};

use flate2::Compression;
use flate2::write::GzEncoder;
use http_body_util::BodyExt;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use prost::Message;
use reqwest::header::{CONTENT_ENCODING, CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Client, ClientBuilder, Response};
use serde::Serialize;
use serde_json::Value;
use tonic::Code;
use tonic::codec::CompressionEncoding;
use tonic::codegen::http::{self, uri::PathAndQuery};
use tonic_types::StatusExt;

use super::settings::{Destination, Protocol};
use super::{SettingsError, Signal};
use crate::root_cause;

/// The three signals' replies differ only in the names of their fields.
type Reply = ExportTraceServiceResponse;

const LONGEST_REPLY: usize = 4 << 20;
const LONGEST_QUOTE: usize = 300;

pub(super) trait Request: Message + Serialize + Clone + 'static {}
impl<T: Message + Serialize + Clone + 'static> Request for T {}

pub(super) enum Answer {
    /// All but `rejected` items, which are not to be sent again.
    Taken {
        rejected: u64,
        remark: String,
    },
    TryAgain {
        why: String,
        after: Option<Duration>,
    },
    /// This request will never do, though others may.
    Refused(String),
    TooLarge(String),
    /// The endpoint has no such signal.
    Unsupported(String),
    /// No request will do until a person acts.
    Hopeless(String),
}

pub(super) struct Transport {
    pub destination: Destination,
    client: Client,
}

fn unreachable(error: &(dyn Error + 'static)) -> Answer {
    let why = root_cause(error).to_string();
    if why.contains("certificate") { Answer::Hopeless(why) } else { Answer::TryAgain { why, after: None } }
}

fn quoted(heading: impl std::fmt::Display, words: &str) -> String {
    let words = words.split_whitespace().collect::<Vec<_>>().join(" ");
    format!("{heading} {}", &words[..words.floor_char_boundary(LONGEST_QUOTE)]).trim().to_owned()
}

fn taken(reply: Reply) -> Answer {
    let partial = reply.partial_success.unwrap_or_default();
    Answer::Taken {
        rejected: partial.rejected_spans.try_into().unwrap_or(0),
        remark: quoted("", &partial.error_message),
    }
}

impl Transport {
    pub fn new(destination: Destination, mut builder: ClientBuilder) -> Result<Self, SettingsError> {
        builder = builder.default_headers(destination.headers.clone());
        if !destination.authorities.is_empty() {
            builder = builder.tls_certs_only(destination.authorities.clone());
        }
        if let Some(identity) = &destination.identity {
            builder = builder.identity(identity.clone());
        }
        if destination.protocol == Protocol::Grpc {
            // A connection whose peer has silently gone would otherwise take every retry.
            builder = builder
                .http2_prior_knowledge()
                .http2_keep_alive_interval(destination.timeout)
                .http2_keep_alive_timeout(destination.timeout);
        }
        let client = builder
            .build()
            .map_err(|error| SettingsError(format!("cannot set up TLS: {}", root_cause(&error))))?;
        Ok(Self { destination, client })
    }

    pub async fn send(&self, request: &impl Request) -> Answer {
        let Destination { protocol, timeout, .. } = self.destination;
        let sending = async {
            match protocol {
                Protocol::Grpc => self.call(request).await.map_or_else(|status| grpc_failure(&status), taken),
                _ => self.post(request).await.unwrap_or_else(|error| unreachable(&error)),
            }
        };
        let why = format!("no answer in {} s", timeout.as_secs_f64());
        tokio::time::timeout(timeout, sending).await.unwrap_or(Answer::TryAgain { why, after: None })
    }

    async fn post(&self, request: &impl Request) -> reqwest::Result<Answer> {
        let (kind, mut body) = match self.destination.protocol {
            Protocol::Json => {
                ("application/json", serde_json::to_vec(request).expect("OTLP has a JSON form"))
            }
            _ => ("application/x-protobuf", request.encode_to_vec()),
        };
        let mut post = self.client.post(self.destination.url.clone()).header(CONTENT_TYPE, kind);
        if self.destination.is_gzipped {
            let mut zipped = GzEncoder::new(Vec::new(), Compression::fast());
            body = zipped.write_all(&body).and_then(|()| zipped.finish()).expect("memory can be written");
            post = post.header(CONTENT_ENCODING, "gzip");
        }
        http_answer(post.body(body).send().await?).await
    }

    async fn call<R: Request>(&self, request: &R) -> Result<Reply, tonic::Status> {
        let (client, url) = (self.client.clone(), self.destination.url.clone());
        let origin = url
            .origin()
            .ascii_serialization()
            .parse()
            .map_err(|_| tonic::Status::permission_denied("bad address"))?;
        let channel = tower::service_fn(move |request: http::Request<tonic::body::Body>| {
            let client = client.clone();
            async move {
                let response = client
                    .execute(
                        request.map(|body| reqwest::Body::wrap_stream(body.into_data_stream())).try_into()?,
                    )
                    .await?;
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
        let codec = tonic_prost::ProstCodec::<R, Reply>::default();
        Ok(grpc.unary(tonic::Request::new(request.clone()), method, codec).await?.into_inner())
    }
}

fn grpc_failure(status: &tonic::Status) -> Answer {
    // A status that the server sent has no cause.
    if let Some(cause) = status.source() {
        return unreachable(cause);
    }
    let why = quoted(format_args!("gRPC {:?}", status.code()), status.message());
    let retry = status.get_details_retry_info();
    let after = retry.as_ref().and_then(|retry| retry.retry_delay);
    match status.code() {
        Code::Cancelled
        | Code::DeadlineExceeded
        | Code::Aborted
        | Code::OutOfRange
        | Code::Unavailable
        | Code::DataLoss => Answer::TryAgain { why, after },
        Code::ResourceExhausted if retry.is_some() => Answer::TryAgain { why, after },
        Code::ResourceExhausted => Answer::TooLarge(why),
        Code::InvalidArgument | Code::FailedPrecondition => Answer::Refused(why),
        Code::Unimplemented => Answer::Unsupported(why),
        _ => Answer::Hopeless(why),
    }
}

async fn http_answer(mut response: Response) -> reqwest::Result<Answer> {
    let header =
        |name| response.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or("").to_owned();
    let (status, kind, retry_after) = (response.status(), header(CONTENT_TYPE), header(RETRY_AFTER));
    let mut body = Vec::new();
    while body.len() < LONGEST_REPLY
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
    }
    let (json, is_a_page) = (serde_json::from_slice::<Value>(&body).ok(), kind.contains("html"));
    if status.is_success() && !is_a_page {
        return Ok(json
            .map_or_else(|| taken(Reply::decode(&*body).unwrap_or_default()), |json| taken_in_json(&json)));
    }
    let words = match tonic_types::Status::decode(&*body) {
        Ok(status) if kind.contains("protobuf") => status.message,
        _ if status.is_redirection() => "with a redirect, which is not followed".to_owned(),
        _ if is_a_page => "with a web page".to_owned(),
        _ => String::from_utf8_lossy(&body).into_owned(),
    };
    let why = quoted(format_args!("HTTP {}", status.as_u16()), &words);
    let by_date = || httpdate::parse_http_date(&retry_after).ok()?.duration_since(SystemTime::now()).ok();
    Ok(match status.as_u16() {
        429 | 502..=504 => Answer::TryAgain {
            why,
            after: retry_after.parse().ok().map(Duration::from_secs).or_else(by_date),
        },
        400 | 422 => Answer::Refused(why),
        413 => Answer::TooLarge(why),
        200..300 | 404 | 405 | 501 => Answer::Unsupported(why),
        _ => Answer::Hopeless(why),
    })
}

fn taken_in_json(reply: &Value) -> Answer {
    let partial = &reply["partialSuccess"];
    let counts = ["rejectedSpans", "rejectedLogRecords", "rejectedDataPoints"].map(|key| &partial[key]);
    let rejected = counts.iter().find_map(|count| count.as_u64().or_else(|| count.as_str()?.parse().ok()));
    Answer::Taken {
        rejected: rejected.unwrap_or(0),
        remark: quoted("", partial["errorMessage"].as_str().unwrap_or("")),
    }
}
