//! One exchange with the provider, read into a draft.

use std::error::Error as _;
use std::pin::pin;
use std::time::{Duration, Instant};

use futures::{Stream, StreamExt, stream};
use reqwest::header::{CONTENT_TYPE, LOCATION};
use reqwest::{RequestBuilder, Response};
use serde_json::Value;

use crate::attempt_error::AttemptError;
use crate::framing::{Decoder, Frame, Framing};
use crate::partial_reply::PartialReply;
use crate::profile::Vendor;
use crate::protocol::Protocol;
use crate::retry::parse_retry_after;
use crate::{CallProgress, ErrorKind};

/// Streams spend some 300 bytes a token, so this leaves room for 100,000 of them.
const MAX_REPLY_BYTES: usize = 32 << 20;
const BOM: &[u8] = "\u{feff}".as_bytes();

/// It outlives the exchange, so that one that fails or times out still has its usage.
pub(crate) struct Attempt<'a> {
    protocol: Protocol,
    vendor: Vendor,
    progress: &'a mut (dyn FnMut(CallProgress<'_>) + Send),
    pub started: Instant,
    pub first_token: Option<Duration>,
    pub partial: PartialReply,
}

impl<'a> Attempt<'a> {
    pub fn new(
        protocol: Protocol,
        vendor: Vendor,
        progress: &'a mut (dyn FnMut(CallProgress<'_>) + Send),
    ) -> Self {
        Self {
            protocol,
            vendor,
            progress,
            started: Instant::now(),
            first_token: None,
            partial: PartialReply::default(),
        }
    }

    pub async fn exchange(&mut self, request: RequestBuilder, streamed: bool) -> Result<(), AttemptError> {
        let response = request.send().await.map_err(|error| {
            let kind = if error.is_connect() { ErrorKind::Unreachable } else { ErrorKind::IncompleteReply };
            transport_error(kind, error)
        })?;
        if !response.status().is_success() {
            return Err(read_error_response(response, self.vendor).await);
        }
        // Servers do not always stream when asked to, nor always label what they send.
        let media_type = header(&response, CONTENT_TYPE.as_str()).to_lowercase();
        let is_stream = media_type.contains("event-stream")
            || media_type.contains("ndjson")
            || (streamed && !media_type.contains("json") && !media_type.contains("html"));
        match (is_stream, self.protocol) {
            (false, _) => self.read_full_reply(response).await?,
            (true, Protocol::Ollama) => self.read_stream(response, Framing::JsonLines).await?,
            (true, _) => self.read_stream(response, Framing::ServerSentEvents).await?,
        }
        match self.partial.refusal.take() {
            Some(refusal) => Err(AttemptError::new(ErrorKind::Refusal, refusal)),
            None if self.partial.complete => Ok(()),
            None if is_stream => {
                Err(AttemptError::new(ErrorKind::IncompleteReply, "the stream closed before its end"))
            }
            None => Err(AttemptError::new(ErrorKind::BadReply, "its JSON holds no answer")),
        }
    }

    async fn read_full_reply(&mut self, response: Response) -> Result<(), AttemptError> {
        let body = read_body(response).await?;
        self.read_payload(&parse_json(&body, ErrorKind::BadReply)?, false)
    }

    async fn read_stream(&mut self, response: Response, framing: Framing) -> Result<(), AttemptError> {
        let (mut chunks, mut decoder) = (pin!(body_chunks(response)), Decoder::new(framing));
        while let Some(chunk) = chunks.next().await {
            if chunk.is_err() && self.partial.complete {
                break;
            }
            for frame in decoder.push(&chunk?) {
                self.read_frame(&frame)?;
                // Gemini's last usage may follow its finish.
                if self.partial.complete && self.protocol != Protocol::Gemini {
                    return Ok(());
                }
            }
            // A body that is always ready would otherwise keep the time-out from being checked.
            tokio::task::coop::consume_budget().await;
        }
        Ok(())
    }

    fn read_frame(&mut self, frame: &Frame) -> Result<(), AttemptError> {
        let data = frame.data.trim_ascii();
        if data == b"[DONE]" {
            self.partial.complete |= self.protocol == Protocol::ChatCompletions;
            return Ok(());
        }
        let mut payload = parse_json(data, ErrorKind::StreamError)?;
        // DashScope sends the error itself as the data of an `error` event.
        if frame.is_error && payload["error"].is_null() {
            payload = serde_json::json!({"error": payload});
        }
        self.read_payload(&payload, true)
    }

    fn read_payload(&mut self, payload: &Value, is_chunk: bool) -> Result<(), AttemptError> {
        let (text_before, reasoning_before) = (self.partial.text.len(), self.partial.reasoning.len());
        self.protocol.read_payload(payload, &mut self.partial);
        if is_chunk && self.partial.has_output() {
            self.first_token.get_or_insert_with(|| self.started.elapsed());
        }
        if self.partial.reasoning.len() > reasoning_before {
            (self.progress)(CallProgress::Reasoning(&self.partial.reasoning[reasoning_before..]));
        }
        if self.partial.text.len() > text_before {
            (self.progress)(CallProgress::Text(&self.partial.text[text_before..]));
        }
        let failure = AttemptError::from_payload(payload, self.vendor, self.partial.has_output());
        match (failure, self.partial.finish_reason.as_deref()) {
            (Some(failure), _) => Err(failure),
            (None, Some(word @ ("error" | "failed" | "insufficient_system_resource"))) => {
                Err(AttemptError::new(ErrorKind::StreamError, format!("it stopped with {word}")))
            }
            (None, _) => Ok(()),
        }
    }
}

async fn read_error_response(response: Response, vendor: Vendor) -> AttemptError {
    let status = response.status();
    if status.is_redirection() {
        let location = header(&response, LOCATION.as_str());
        let target = location.split('?').next().unwrap_or_default();
        let detail = format!("HTTP {} redirects to {target}, and keys follow no redirect", status.as_u16());
        return AttemptError::new(ErrorKind::BadReply, detail);
    }
    let header_delay = parse_retry_after(response.headers());
    let body = read_body(response).await.unwrap_or_default();
    let failure = AttemptError::from_response(status.as_u16(), &body, vendor);
    AttemptError { retry_after: header_delay.or(failure.retry_after), ..failure }
}

fn header<'r>(response: &'r Response, name: &str) -> &'r str {
    response.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

fn parse_json(json: &[u8], kind_if_invalid: ErrorKind) -> Result<Value, AttemptError> {
    serde_json::from_slice(json).map_err(|error| {
        let kind = if error.is_eof() { ErrorKind::IncompleteReply } else { kind_if_invalid };
        AttemptError::new(kind, format!("it is not complete JSON ({error})"))
    })
}

/// The body within its size limit. A blank line is added to end a last event or line that lacks one.
fn body_chunks(response: Response) -> impl Stream<Item = Result<Vec<u8>, AttemptError>> {
    let mut received_bytes = 0;
    let body = response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(|error| transport_error(ErrorKind::IncompleteReply, error))?;
        // SSE allows a byte order mark before the first line.
        let mark =
            BOM.iter().skip(received_bytes).zip(&chunk).take_while(|(mark, byte)| mark == byte).count();
        received_bytes += chunk.len();
        if received_bytes > MAX_REPLY_BYTES {
            let detail = format!("it is larger than {} MiB", MAX_REPLY_BYTES >> 20);
            return Err(AttemptError::new(ErrorKind::BadReply, detail));
        }
        Ok(chunk[mark..].to_vec())
    });
    body.chain(stream::iter([Ok(b"\n\n".to_vec())]))
}

async fn read_body(response: Response) -> Result<Vec<u8>, AttemptError> {
    futures::TryStreamExt::try_concat(body_chunks(response)).await
}

/// Names the innermost cause, without the URL, whose query may hold a key.
fn transport_error(kind: ErrorKind, error: reqwest::Error) -> AttemptError {
    let error = error.without_url();
    let cause = std::iter::successors(error.source(), |cause| (*cause).source()).last();
    AttemptError::new(kind, cause.map_or_else(|| error.to_string(), ToString::to_string))
}
