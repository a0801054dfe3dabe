//! Sends one HTTP request to the provider, and reads its response.

use std::pin::pin;
use std::time::{Duration, Instant};

use futures::{Stream, StreamExt, stream};
use reqwest::header::{CONTENT_TYPE, LOCATION};
use reqwest::{RequestBuilder, Response};
use serde_json::Value;

use crate::attempt_error::AttemptError;
use crate::framing::{Frame, FrameDecoder, Framing};
use crate::partial_reply::PartialReply;
use crate::profile::Vendor;
use crate::protocol::Protocol;
use crate::retry::parse_retry_after;
use crate::{CallProgress, ErrorKind};

/// A stream uses about 300 bytes per token, so this limit leaves room for 100,000 tokens.
const MAX_REPLY_BYTES: usize = 32 << 20;
const BOM: &[u8] = "\u{feff}".as_bytes();

/// One attempt of a call. What it has read stays available after a failure or timeout, so that its tokens are
/// still counted.
pub(crate) struct CallAttempt<'a> {
    protocol: Protocol,
    vendor: Vendor,
    progress: &'a mut (dyn FnMut(CallProgress<'_>) + Send),
    pub started: Instant,
    /// The time until the first output arrived. It is `None` if the reply was not streamed.
    pub first_token: Option<Duration>,
    pub partial: PartialReply,
}

impl<'a> CallAttempt<'a> {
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

    /// Sends `request`, and reads the reply into `self.partial`. `streamed` says whether a stream was
    /// requested.
    pub async fn run(
        &mut self,
        request: RequestBuilder,
        streamed: bool,
        timeout: Duration,
    ) -> Result<(), AttemptError> {
        match tokio::time::timeout(timeout, self.exchange(request, streamed)).await {
            Ok(outcome) => outcome,
            Err(_) => {
                Err(AttemptError::new(ErrorKind::Timeout, format!("no complete reply within {timeout:?}")))
            }
        }
    }

    async fn exchange(&mut self, request: RequestBuilder, streamed: bool) -> Result<(), AttemptError> {
        let response = request.send().await.map_err(|error| {
            let kind = if error.is_connect() { ErrorKind::Unreachable } else { ErrorKind::IncompleteReply };
            transport_error(kind, error)
        })?;
        if !response.status().is_success() {
            return Err(read_error_response(response, self.vendor).await);
        }
        // A server may ignore the request for a stream, or send a stream without the right content type.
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
            None if is_stream => Err(AttemptError::new(
                ErrorKind::IncompleteReply,
                "the connection closed before the stream ended",
            )),
            None => Err(AttemptError::new(ErrorKind::BadReply, "the JSON response contains no reply")),
        }
    }

    async fn read_full_reply(&mut self, response: Response) -> Result<(), AttemptError> {
        let body = read_body(response).await?;
        self.read_payload(&parse_json(&body, ErrorKind::BadReply)?, false)
    }

    async fn read_stream(&mut self, response: Response, framing: Framing) -> Result<(), AttemptError> {
        let mut chunks = pin!(body_chunks(response));
        let mut decoder = FrameDecoder::new(framing);
        while let Some(chunk) = chunks.next().await {
            if chunk.is_err() && self.partial.complete {
                break;
            }
            for frame in decoder.push(&chunk?) {
                self.read_frame(&frame)?;
                // Gemini may send its final token counts after the finish reason, so its stream is read to
                // the end.
                if self.partial.complete && self.protocol != Protocol::Gemini {
                    return Ok(());
                }
            }
            // This yields to the runtime. Otherwise, a body that is always ready would keep the timeout from
            // firing.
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

    /// Reads one JSON value, which is a chunk of a stream or the whole response, and reports its new text.
    fn read_payload(&mut self, payload: &Value, is_chunk: bool) -> Result<(), AttemptError> {
        let text_start = self.partial.text.len();
        let reasoning_start = self.partial.reasoning.len();
        self.protocol.read_payload(payload, &mut self.partial);
        if is_chunk && self.partial.has_output() {
            self.first_token.get_or_insert_with(|| self.started.elapsed());
        }
        if self.partial.reasoning.len() > reasoning_start {
            (self.progress)(CallProgress::Reasoning(&self.partial.reasoning[reasoning_start..]));
        }
        if self.partial.text.len() > text_start {
            (self.progress)(CallProgress::Text(&self.partial.text[text_start..]));
        }
        if let Some(failure) = AttemptError::from_payload(payload, self.vendor, self.partial.has_output()) {
            return Err(failure);
        }
        if let Some(reason @ ("error" | "failed" | "insufficient_system_resource")) =
            self.partial.finish_reason.as_deref()
        {
            return Err(AttemptError::new(ErrorKind::StreamError, format!("the finish reason is {reason}")));
        }
        Ok(())
    }
}

async fn read_error_response(response: Response, vendor: Vendor) -> AttemptError {
    let status = response.status();
    if status.is_redirection() {
        let location = header(&response, LOCATION.as_str());
        let target = location.split('?').next().unwrap_or_default();
        let detail = format!(
            "HTTP {} redirects to {target}, which is not followed, to protect the key",
            status.as_u16()
        );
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
        AttemptError::new(kind, format!("the response is not valid JSON ({error})"))
    })
}

/// Streams the body, and fails once it is over the size limit. A blank line is appended, to end a last event
/// or line that the server left open.
fn body_chunks(response: Response) -> impl Stream<Item = Result<Vec<u8>, AttemptError>> {
    let mut received_bytes = 0;
    let body = response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(|error| transport_error(ErrorKind::IncompleteReply, error))?;
        // A byte order mark may precede the first line, and may be split between chunks.
        let bom_length = BOM
            .iter()
            .skip(received_bytes)
            .zip(&chunk)
            .take_while(|(expected, byte)| expected == byte)
            .count();
        received_bytes += chunk.len();
        if received_bytes > MAX_REPLY_BYTES {
            let detail = format!("the response is larger than {} MiB", MAX_REPLY_BYTES >> 20);
            return Err(AttemptError::new(ErrorKind::BadReply, detail));
        }
        Ok(chunk[bom_length..].to_vec())
    });
    body.chain(stream::iter([Ok(b"\n\n".to_vec())]))
}

async fn read_body(response: Response) -> Result<Vec<u8>, AttemptError> {
    futures::TryStreamExt::try_concat(body_chunks(response)).await
}

/// Describes a network error by its innermost cause. The URL is left out, because its query may hold a key.
fn transport_error(kind: ErrorKind, error: reqwest::Error) -> AttemptError {
    AttemptError::new(kind, events::root_cause(&error.without_url()))
}
