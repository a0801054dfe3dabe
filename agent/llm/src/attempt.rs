//! One exchange with the provider, read into a draft.

use std::error::Error as _;
use std::pin::pin;
use std::time::{Duration, Instant};

use futures::{Stream, StreamExt, stream};
use reqwest::header::{CONTENT_TYPE, LOCATION};
use reqwest::{RequestBuilder, Response};
use serde_json::Value;

use crate::draft::Draft;
use crate::framing::{Decoder, Frame, Framing};
use crate::profile::Vendor;
use crate::protocol::Protocol;
use crate::rejection::Rejection;
use crate::retry::retry_after;
use crate::{ErrorKind, Progress};

/// Streams spend some 300 bytes a token, so this leaves room for 100,000 of them.
const MAX_REPLY_BYTES: usize = 32 << 20;
const BOM: &[u8] = "\u{feff}".as_bytes();

/// It outlives the exchange, so that one that fails or times out still has its usage.
pub(crate) struct Attempt<'a> {
    protocol: Protocol,
    vendor: Vendor,
    progress: &'a mut (dyn FnMut(Progress<'_>) + Send),
    pub started: Instant,
    pub first_token: Option<Duration>,
    pub draft: Draft,
}

impl<'a> Attempt<'a> {
    pub fn new(
        protocol: Protocol,
        vendor: Vendor,
        progress: &'a mut (dyn FnMut(Progress<'_>) + Send),
    ) -> Self {
        Self {
            protocol,
            vendor,
            progress,
            started: Instant::now(),
            first_token: None,
            draft: Draft::default(),
        }
    }

    pub async fn exchange(&mut self, request: RequestBuilder, streamed: bool) -> Result<(), Rejection> {
        let response = request.send().await.map_err(|error| {
            let kind = if error.is_connect() { ErrorKind::Unreachable } else { ErrorKind::CutStream };
            transport(kind, error)
        })?;
        if !response.status().is_success() {
            return Err(rejection_of(response, self.vendor).await);
        }
        // Servers do not always stream when asked to, nor always label what they send.
        let media_type = header(&response, CONTENT_TYPE.as_str()).to_lowercase();
        let is_stream = media_type.contains("event-stream")
            || media_type.contains("ndjson")
            || (streamed && !media_type.contains("json") && !media_type.contains("html"));
        match (is_stream, self.protocol) {
            (false, _) => self.read_whole(response).await?,
            (true, Protocol::Ollama) => self.read_stream(response, Framing::JsonLines).await?,
            (true, _) => self.read_stream(response, Framing::ServerSentEvents).await?,
        }
        match self.draft.refusal.take() {
            Some(refusal) => Err(Rejection::new(ErrorKind::Refusal, refusal)),
            None if self.draft.complete => Ok(()),
            None if is_stream => {
                Err(Rejection::new(ErrorKind::CutStream, "the stream closed before its end"))
            }
            None => Err(Rejection::new(ErrorKind::BadReply, "its JSON holds no answer")),
        }
    }

    async fn read_whole(&mut self, response: Response) -> Result<(), Rejection> {
        let body = whole_body(response).await?;
        self.take(&parse(&body, ErrorKind::BadReply)?, false)
    }

    async fn read_stream(&mut self, response: Response, framing: Framing) -> Result<(), Rejection> {
        let (mut chunks, mut decoder) = (pin!(chunks(response)), Decoder::new(framing));
        while let Some(chunk) = chunks.next().await {
            if chunk.is_err() && self.draft.complete {
                break;
            }
            for frame in decoder.push(&chunk?) {
                self.take_frame(&frame)?;
                // Gemini's last usage may follow its finish.
                if self.draft.complete && self.protocol != Protocol::Gemini {
                    return Ok(());
                }
            }
            // A body that is always ready would otherwise keep the time-out from being checked.
            tokio::task::coop::consume_budget().await;
        }
        Ok(())
    }

    fn take_frame(&mut self, frame: &Frame) -> Result<(), Rejection> {
        let data = frame.data.trim_ascii();
        if data == b"[DONE]" {
            self.draft.complete |= self.protocol == Protocol::OpenAi;
            return Ok(());
        }
        let mut piece = parse(data, ErrorKind::StreamError)?;
        // DashScope sends the error itself as the data of an `error` event.
        if frame.is_error && piece["error"].is_null() {
            piece = serde_json::json!({"error": piece});
        }
        self.take(&piece, true)
    }

    fn take(&mut self, piece: &Value, is_chunk: bool) -> Result<(), Rejection> {
        let (text_before, reasoning_before) = (self.draft.text.len(), self.draft.reasoning.len());
        self.protocol.read(piece, &mut self.draft);
        if is_chunk && self.draft.has_output() {
            self.first_token.get_or_insert_with(|| self.started.elapsed());
        }
        if self.draft.reasoning.len() > reasoning_before {
            (self.progress)(Progress::Reasoning(&self.draft.reasoning[reasoning_before..]));
        }
        if self.draft.text.len() > text_before {
            (self.progress)(Progress::Text(&self.draft.text[text_before..]));
        }
        let rejection = Rejection::inside(piece, self.vendor, self.draft.has_output());
        match (rejection, self.draft.finish.as_deref()) {
            (Some(rejection), _) => Err(rejection),
            (None, Some(word @ ("error" | "failed" | "insufficient_system_resource"))) => {
                Err(Rejection::new(ErrorKind::StreamError, format!("it stopped with {word}")))
            }
            (None, _) => Ok(()),
        }
    }
}

async fn rejection_of(response: Response, vendor: Vendor) -> Rejection {
    let status = response.status();
    if status.is_redirection() {
        let location = header(&response, LOCATION.as_str());
        let target = location.split('?').next().unwrap_or_default();
        let detail = format!("HTTP {} redirects to {target}, and keys follow no redirect", status.as_u16());
        return Rejection::new(ErrorKind::BadReply, detail);
    }
    let asked_wait = retry_after(response.headers());
    let body = whole_body(response).await.unwrap_or_default();
    let rejection = Rejection::of_status(status.as_u16(), &body, vendor);
    Rejection { retry_after: asked_wait.or(rejection.retry_after), ..rejection }
}

fn header<'r>(response: &'r Response, name: &str) -> &'r str {
    response.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

fn parse(json: &[u8], kind_if_invalid: ErrorKind) -> Result<Value, Rejection> {
    serde_json::from_slice(json).map_err(|error| {
        let kind = if error.is_eof() { ErrorKind::CutStream } else { kind_if_invalid };
        Rejection::new(kind, format!("it is not complete JSON ({error})"))
    })
}

/// The body within its size limit. A blank line is added to end a last event or line that lacks one.
fn chunks(response: Response) -> impl Stream<Item = Result<Vec<u8>, Rejection>> {
    let mut seen = 0;
    let body = response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(|error| transport(ErrorKind::CutStream, error))?;
        // SSE allows a byte order mark before the first line.
        let mark = BOM.iter().skip(seen).zip(&chunk).take_while(|(mark, byte)| mark == byte).count();
        seen += chunk.len();
        if seen > MAX_REPLY_BYTES {
            let detail = format!("it is larger than {} MiB", MAX_REPLY_BYTES >> 20);
            return Err(Rejection::new(ErrorKind::BadReply, detail));
        }
        Ok(chunk[mark..].to_vec())
    });
    body.chain(stream::iter([Ok(b"\n\n".to_vec())]))
}

async fn whole_body(response: Response) -> Result<Vec<u8>, Rejection> {
    futures::TryStreamExt::try_concat(chunks(response)).await
}

/// Names the innermost cause, without the URL, whose query may hold a key.
fn transport(kind: ErrorKind, error: reqwest::Error) -> Rejection {
    let error = error.without_url();
    let cause = std::iter::successors(error.source(), |cause| (*cause).source()).last();
    Rejection::new(kind, cause.map_or_else(|| error.to_string(), ToString::to_string))
}
