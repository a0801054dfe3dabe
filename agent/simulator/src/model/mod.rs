//! The model's HTTP server, and the handle through which tests steer and inspect it.

mod anthropic;
mod openai;
mod prompt;
mod request_log;
mod script;
mod server;
mod turn;
mod usage;

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use self::prompt::{BlockKind, Prompt};
use self::request_log::RequestLog;
pub(crate) use self::server::serve;
pub use self::turn::{Call, Reply, Turn};
use self::usage::PrefixCache;

/// The name that the model lists itself under. It answers to any other as well.
pub const MODEL_NAME: &str = "sim-scripted";

/// A handle on the scripted model. Clones share it.
#[derive(Clone)]
pub struct Model {
    address: SocketAddr,
    state: Arc<Mutex<ModelState>>,
}

#[derive(Default)]
struct ModelState {
    /// A text to look for, how many more times, and the answer.
    rules: Vec<(String, usize, Turn)>,
    queued: VecDeque<Turn>,
    default_turn: Turn,
    faults_cleared: tokio::sync::watch::Sender<()>,
    key: Option<String>,
    latency: Duration,
    request_log: RequestLog,
    cache: PrefixCache,
}

impl ModelState {
    fn turn_for(&mut self, prompt: &Prompt) -> Turn {
        let prompt_contains = |text: &str| {
            prompt.blocks.iter().any(|block| block.kind != BlockKind::Image && block.text.contains(text))
        };
        match self.rules.iter_mut().find(|(text, times, _)| *times > 0 && prompt_contains(text)) {
            Some((_, times, turn)) => {
                *times -= 1;
                turn.clone()
            }
            None => self.queued.pop_front().unwrap_or_else(|| self.default_turn.clone()),
        }
    }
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
        self.state.lock().default_turn = turn;
    }

    /// Answers the next `times` requests that hold this text with a turn; `usize::MAX` means always.
    ///
    /// The text is looked for in each message, tool call, result and tool definition, as decoded from
    /// JSON. The earliest such rule wins, and comes before the queue.
    pub fn when(&self, text: &str, times: usize, turn: Turn) {
        self.state.lock().rules.push((text.into(), times, turn));
    }

    /// Withdraws what [`when`](Self::when), [`queue`](Self::queue) and [`always`](Self::always) arranged.
    /// Requests that hang are then answered by the script.
    pub fn clear_faults(&self) {
        let mut state = self.state.lock();
        state.rules.clear();
        state.queued.clear();
        state.default_turn = Turn::Scripted;
        state.faults_cleared.send_replace(());
    }

    /// Answers 401 to every request that lacks this key.
    pub fn require_key(&self, key: &str) {
        self.state.lock().key = Some(key.into());
    }

    /// Waits this long before every answer.
    pub fn set_latency(&self, latency: Duration) {
        self.state.lock().latency = latency;
    }

    /// How many requests have come, refused ones included.
    pub fn request_count(&self) -> usize {
        self.state.lock().request_log.count
    }

    /// The requests so far, refused ones included. Past 32 MiB of them, the oldest are dropped.
    pub fn requests(&self) -> Vec<Request> {
        self.state.lock().request_log.requests()
    }
}
