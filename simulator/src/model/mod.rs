//! The model's HTTP server, and the handle through which tests steer and inspect it.

mod anthropic;
mod openai;
mod prompt;
mod script;
mod server;
mod turn;
mod usage;

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

pub(crate) use self::server::serve;
pub use self::turn::{Call, Reply, Turn};
use self::usage::PrefixCache;

/// The name that the model lists itself under. It answers to any other as well.
pub const MODEL_NAME: &str = "sim-scripted";

/// A handle on the scripted model. Clones share it.
#[derive(Clone)]
pub struct Model {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    queued: VecDeque<Turn>,
    otherwise: Turn,
    key: Option<String>,
    latency: Duration,
    requests: Vec<Request>,
    cache: PrefixCache,
}

/// A request for a completion, as it arrived.
#[derive(Clone, Debug)]
pub struct Request {
    /// Such as `/v1/chat/completions`.
    pub path: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    /// Null if it was not JSON.
    pub body: serde_json::Value,
}

impl Model {
    pub(crate) fn new(address: SocketAddr) -> Self {
        Self { address, state: Arc::default() }
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The base URL for an OpenAI client, which adds `/chat/completions`.
    pub fn openai_base_url(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    /// The base URL for an Anthropic client, which adds `/v1/messages`.
    pub fn anthropic_base_url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Answers the next requests with these turns, one each, before going back to its script.
    pub fn queue(&self, turns: impl IntoIterator<Item = Turn>) {
        self.state.lock().queued.extend(turns);
    }

    /// Answers with this turn whenever the queue is empty. [`Turn::Scripted`] restores the script.
    pub fn always(&self, turn: Turn) {
        self.state.lock().otherwise = turn;
    }

    /// Answers 401 to every request that lacks this key.
    pub fn require_key(&self, key: &str) {
        self.state.lock().key = Some(key.into());
    }

    /// Waits this long before every answer.
    pub fn set_latency(&self, latency: Duration) {
        self.state.lock().latency = latency;
    }

    /// Every request so far, refused ones included.
    pub fn requests(&self) -> Vec<Request> {
        self.state.lock().requests.clone()
    }
}
