//! Receives a request, chooses the turn that answers it, and sends the response. Both protocols share this
//! code.

use std::convert::Infallible;

use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::anthropic::Anthropic;
use super::openai::OpenAi;
use super::prompt::{InvalidRequest, Prompt};
use super::usage::{self, PrefixCache, PromptPrefix, Usage};
use super::{MODEL_NAME, Model, Reply, Request, Turn, script};

const MAX_REQUEST_BYTES: usize = 32 << 20;
const CHARACTERS_PER_DELTA: usize = 12;

/// A reply with its usage, before it is encoded for a protocol.
pub(super) struct Completion {
    /// The request's sequence number, which makes ids unique.
    pub number: usize,
    pub model: String,
    pub reply: Reply,
    pub usage: Usage,
}

/// The parts of a provider's API that differ between providers.
pub(super) trait Protocol {
    /// Returns the API key that the request carries.
    fn key(request: &Request) -> Option<&str>;
    /// Parses the prompt. Fails if the real service would refuse the request with HTTP 400.
    fn parse_prompt(request: &Request) -> Result<Prompt, InvalidRequest>;
    /// Counts the input tokens, and updates the cache in the way that this provider does.
    fn count_usage(cache: &mut PrefixCache, prefixes: &[PromptPrefix]) -> Usage;
    /// Returns the body of a response that is not streamed.
    fn full_response(completion: &Completion) -> Value;
    /// Returns the server-sent events of a streamed response. Each ends with its blank line.
    fn events(completion: &Completion, request: &Value) -> Vec<String>;
    fn error(code: u16, message: &str) -> Value;
    /// Returns the events that end a stream when it fails.
    fn error_events(message: &str) -> String;
}

/// Splits text into the small pieces in which it is streamed.
pub(super) fn deltas(text: &str) -> Vec<String> {
    text.chars().collect::<Vec<_>>().chunks(CHARACTERS_PER_DELTA).map(String::from_iter).collect()
}

pub(crate) async fn serve(listener: TcpListener, model: Model) -> std::io::Result<()> {
    let models = async || Json(json!({"object": "list", "data": [{"id": MODEL_NAME, "object": "model"}]}));
    let routes = Router::new()
        .route("/v1/chat/completions", post(complete::<OpenAi>))
        .route("/v1/messages", post(complete::<Anthropic>))
        .route("/v1/models", get(models))
        .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
        .with_state(model);
    let listener = axum::serve::ListenerExt::tap_io(listener, |stream| drop(stream.set_nodelay(true)));
    axum::serve(listener, routes).await
}

async fn complete<P: Protocol>(
    State(model): State<Model>,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let headers = headers
        .iter()
        .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()));
    let request = Request {
        path: uri.path().into(),
        headers: headers.collect(),
        body: serde_json::from_slice(&body).unwrap_or_default(),
    };
    let (number, key, latency) = {
        let mut state = model.state.lock();
        state.request_log.add(&request, &body);
        (state.request_log.count, state.key.clone(), state.latency)
    };
    if key.is_some_and(|key| P::key(&request) != Some(&key)) {
        return error_response::<P>(401, "Incorrect API key provided.", None);
    }
    let (prefixes, prompt) =
        match P::parse_prompt(&request).and_then(|prompt| Ok((usage::prefixes(&prompt)?, prompt))) {
            Ok(read) => read,
            Err(InvalidRequest(reason)) => return error_response::<P>(400, &reason, None),
        };
    let (mut turn, mut faults_cleared) = {
        let mut state = model.state.lock();
        (state.turn_for(&prompt), state.faults_cleared.subscribe())
    };
    let mut wait = latency;
    while let Turn::Delayed(delay, later) = turn {
        wait = wait.saturating_add(delay);
        turn = *later;
    }
    if !wait.is_zero() {
        tokio::time::sleep(wait).await;
    }
    let reply = match &turn {
        Turn::Hang => {
            faults_cleared.changed().await.ok();
            script::reply(&prompt)
        }
        Turn::Status { code, retry_after } => {
            return error_response::<P>(*code, "The simulated model was told to fail.", *retry_after);
        }
        Turn::Reply(reply) => reply.clone(),
        Turn::Scripted | Turn::StreamError | Turn::CutStream | Turn::Delayed(..) => script::reply(&prompt),
    };
    let usage = Usage {
        output: usage::reply_tokens(&reply),
        ..P::count_usage(&mut model.state.lock().cache, &prefixes)
    };
    send::<P>(&Completion { number, model: prompt.model, reply, usage }, &request.body, &turn)
}

fn send<P: Protocol>(completion: &Completion, request: &Value, turn: &Turn) -> Response {
    const MIDWAY: &str = "The simulated model failed midway.";
    if request["stream"] != true {
        let body = if matches!(turn, Turn::StreamError) {
            P::error(503, MIDWAY)
        } else {
            P::full_response(completion)
        };
        let mut body = body.to_string().into_bytes();
        if matches!(turn, Turn::CutStream) {
            body.truncate(body.len() / 2);
        }
        return ([(header::CONTENT_TYPE, "application/json")], body).into_response();
    }
    let mut events = P::events(completion, request);
    if matches!(turn, Turn::StreamError | Turn::CutStream) {
        events.truncate(events.len() / 2);
    }
    if matches!(turn, Turn::StreamError) {
        events.push(P::error_events(MIDWAY));
    }
    let body = Body::from_stream(futures::stream::iter(events.into_iter().map(Ok::<_, Infallible>)));
    ([(header::CONTENT_TYPE, "text/event-stream")], body).into_response()
}

fn error_response<P: Protocol>(code: u16, message: &str, retry_after: Option<u64>) -> Response {
    let status = StatusCode::from_u16(code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let retry_after = retry_after.map(|seconds| [(header::RETRY_AFTER, seconds.to_string())]);
    (status, retry_after, Json(P::error(code, message))).into_response()
}
