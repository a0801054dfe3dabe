//! A mock server that sends prepared responses and records the requests that it receives.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, Response, Uri};
use events::LlmFailed;
use futures::{StreamExt, stream};
use llm::{CallOptions, CallProgress, Client, Error, Message, ModelRequest, Prices, Profile, Reply};
use serde_json::{Value, json};
use tokio::sync::Notify;

pub const KEY: &str = "sk-test-0123456789";
pub const QUICK: CallOptions = CallOptions {
    stream: true,
    timeout: Duration::from_secs(60),
    attempts: 3,
    retry_delay: Duration::from_millis(1),
};
pub const ONCE: CallOptions = CallOptions { attempts: 1, ..QUICK };

#[derive(Clone)]
pub struct MockResponse {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
    pub chunk_size: usize,
    /// Whether the connection stays open after the body.
    pub stalls: bool,
}

impl MockResponse {
    pub fn new(status: u16, media_type: &str, body: impl Into<Vec<u8>>) -> Self {
        let headers = vec![("content-type", media_type.to_owned())];
        Self { status, headers, body: body.into(), chunk_size: 7, stalls: false }
    }

    pub fn json(status: u16, body: Value) -> Self {
        Self::new(status, "application/json", body.to_string())
    }

    /// Creates a stream of server-sent events. An event that is a string is sent as it is, and not as JSON.
    pub fn events(events: Value) -> Self {
        let data = |event: &Value| event.as_str().map_or_else(|| event.to_string(), str::to_owned);
        let lines = events.as_array().unwrap().iter().map(|event| format!("data: {}\r\n\r\n", data(event)));
        Self::new(200, "text/event-stream", lines.collect::<String>())
    }

    /// Creates a reply with the text `ok` that is valid in every protocol.
    pub fn ok() -> Self {
        let reply = json!({
            "choices": [{"message": {"content": "ok"}, "finish_reason": "stop"}],
            "content": [{"type": "text", "text": "ok"}],
            "candidates": [{"content": {"parts": [{"text": "ok"}]}, "finishReason": "STOP"}],
            "message": {"content": "ok"},
            "done": true,
            "output": [{"type": "message", "content": [{"type": "output_text", "text": "ok"}]}],
        });
        Self::json(200, reply)
    }

    pub fn error(status: u16, message: &str) -> Self {
        Self::json(status, json!({"error": {"message": message}}))
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.to_owned()));
        self
    }

    pub fn stalling(self) -> Self {
        Self { stalls: true, ..self }
    }
}

#[derive(Clone)]
pub struct ReceivedRequest {
    pub uri: String,
    pub headers: HeaderMap,
    pub body: Value,
}

pub struct MockServer {
    pub url: String,
    received: Arc<Mutex<Vec<ReceivedRequest>>>,
    /// This is notified when a response body has been sent or its connection has closed.
    pub body_dropped: Arc<Notify>,
}

struct NotifyOnDrop(Arc<Notify>);

impl Drop for NotifyOnDrop {
    fn drop(&mut self) {
        self.0.notify_one();
    }
}

impl MockServer {
    /// Starts a server that sends `responses` in order, and then repeats the last one.
    pub async fn start(responses: impl IntoIterator<Item = MockResponse>) -> Self {
        let responses = Arc::new(Mutex::new(VecDeque::from_iter(responses)));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = Self { url, received: Arc::default(), body_dropped: Arc::default() };
        let (received, dropped) = (server.received.clone(), server.body_dropped.clone());
        let handler = move |uri: Uri, headers: HeaderMap, body: Bytes| async move {
            let body = serde_json::from_slice(&body).unwrap_or_default();
            received.lock().unwrap().push(ReceivedRequest { uri: uri.to_string(), headers, body });
            let mut responses = responses.lock().unwrap();
            let response =
                if responses.len() > 1 { responses.pop_front().unwrap() } else { responses[0].clone() };
            respond(response, NotifyOnDrop(dropped))
        };
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(handler)).into_future());
        server
    }

    pub fn received(&self) -> Vec<ReceivedRequest> {
        self.received.lock().unwrap().clone()
    }

    pub fn last(&self) -> ReceivedRequest {
        self.received().pop().unwrap()
    }

    pub fn profile(&self, provider: &str, kwargs: Value) -> Profile {
        profile(json!({"provider": provider, "model": "m", "base_url": self.url, "kwargs": kwargs}))
    }

    pub fn client(&self, provider: &str) -> Client {
        self.client_with(provider, json!({}))
    }

    /// Creates a client for a profile. The profile gets this server's URL unless it has its own.
    pub fn client_of(&self, written: Value) -> Client {
        let mut written = profile(written);
        written.base_url.get_or_insert_with(|| self.url.clone());
        Client::new(&written, &Prices::default(), |_| None).unwrap()
    }

    pub fn client_with(&self, provider: &str, kwargs: Value) -> Client {
        let variable = |name: &str| llm::KEY_VARIABLES.contains(&name).then(|| KEY.to_owned());
        Client::new(&self.profile(provider, kwargs), &Prices::default(), variable).unwrap()
    }
}

fn respond(response: MockResponse, guard: NotifyOnDrop) -> Response<Body> {
    let chunks: Vec<_> = response.body.chunks(response.chunk_size).map(Bytes::copy_from_slice).collect();
    let tail = stream::pending().take(usize::from(response.stalls));
    let body = stream::iter(chunks).chain(tail).map(move |chunk| {
        let _held = &guard;
        Ok::<_, Infallible>(chunk)
    });
    let head = Response::builder().status(response.status);
    let head = response.headers.iter().fold(head, |head, (name, value)| head.header(*name, value));
    head.body(Body::from_stream(body)).unwrap()
}

pub fn profile(written: Value) -> Profile {
    serde_json::from_value(written).unwrap()
}

pub fn hello() -> ModelRequest {
    ModelRequest { messages: vec![Message::user("Hello")], ..ModelRequest::default() }
}

pub struct CallOutcome {
    pub result: Result<Reply, Error>,
    pub failures: Vec<LlmFailed>,
    pub deltas: Vec<String>,
}

pub async fn call(client: &Client, request: &ModelRequest, options: CallOptions) -> CallOutcome {
    let (mut failures, mut deltas) = (Vec::new(), Vec::new());
    let progress = |progress: CallProgress<'_>| match progress {
        CallProgress::Text(text) => deltas.push(text.to_owned()),
        CallProgress::Reasoning(_) => {}
        CallProgress::Failed(failure) => failures.push(failure),
    };
    let result = client.call("c1", request, &options, progress).await;
    CallOutcome { result, failures, deltas }
}

/// Makes one attempt against a server that sends `response`.
pub async fn outcome_of(provider: &str, response: MockResponse) -> CallOutcome {
    call(&MockServer::start([response]).await.client(provider), &hello(), ONCE).await
}

/// Sends `request`, and returns what the server received.
pub async fn sent(provider: &str, kwargs: Value, request: &ModelRequest) -> ReceivedRequest {
    let server = MockServer::start([MockResponse::ok()]).await;
    call(&server.client_with(provider, kwargs), request, ONCE).await.result.unwrap();
    server.last()
}
