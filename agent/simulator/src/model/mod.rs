//! The model's HTTP server, and the handle that tests use to control and inspect it.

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

/// The model name that `/v1/models` lists. Requests may use any other name too.
pub const MODEL_NAME: &str = "sim-scripted";

/// A handle to the scripted model. Clones refer to the same model.
#[derive(Clone)]
pub struct Model {
    address: SocketAddr,
    state: Arc<Mutex<ModelState>>,
}

#[derive(Default)]
struct ModelState {
    rules: Vec<Rule>,
    queued: VecDeque<Turn>,
    default_turn: Turn,
    /// Signals each call of [`Model::clear_faults`], which releases the requests that hang.
    faults_cleared: tokio::sync::watch::Sender<()>,
    key: Option<String>,
    latency: Duration,
    request_log: RequestLog,
    cache: PrefixCache,
}

/// A rule from [`Model::when`], which answers requests that contain a text.
struct Rule {
    text: String,
    times_left: usize,
    turn: Turn,
}

impl ModelState {
    fn turn_for(&mut self, prompt: &Prompt) -> Turn {
        let prompt_contains = |text: &str| {
            prompt.blocks.iter().any(|block| block.kind != BlockKind::Image && block.text.contains(text))
        };
        match self.rules.iter_mut().find(|rule| rule.times_left > 0 && prompt_contains(&rule.text)) {
            Some(rule) => {
                rule.times_left -= 1;
                rule.turn.clone()
            }
            None => self.queued.pop_front().unwrap_or_else(|| self.default_turn.clone()),
        }
    }
}

/// A request for a completion, as it arrived.
#[derive(Clone, Debug)]
pub struct Request {
    /// The URL's path, such as `/v1/chat/completions`.
    pub path: String,
    /// The headers, keyed by their names in lower case.
    pub headers: BTreeMap<String, String>,
    /// The parsed body, or null if it was not JSON.
    pub body: serde_json::Value,
}

impl Model {
    pub(crate) fn new(address: SocketAddr) -> Self {
        Self { address, state: Arc::default() }
    }

    /// Returns the address of the model's HTTP server.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Returns the base URL for an OpenAI client, which adds `/chat/completions`.
    pub fn openai_base_url(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    /// Returns the base URL for an Anthropic client, which adds `/v1/messages`.
    pub fn anthropic_base_url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Answers the next requests with these turns, one turn for each request. After that, the script answers
    /// again.
    pub fn queue(&self, turns: impl IntoIterator<Item = Turn>) {
        self.state.lock().queued.extend(turns);
    }

    /// Answers with this turn whenever the queue is empty. [`Turn::Scripted`] restores the script.
    pub fn always(&self, turn: Turn) {
        self.state.lock().default_turn = turn;
    }

    /// Answers the next `times` requests that contain `text` with this turn. `usize::MAX` means all of them.
    ///
    /// The text is searched for in each message, tool call, tool result and tool definition, after JSON
    /// decoding. If several rules match, the earliest wins. Rules take priority over the queue.
    pub fn when(&self, text: &str, times: usize, turn: Turn) {
        self.state.lock().rules.push(Rule { text: text.into(), times_left: times, turn });
    }

    /// Cancels the turns from [`when`](Self::when), [`queue`](Self::queue) and [`always`](Self::always). The
    /// script then answers any requests that are hanging.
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

    /// Returns how many requests have arrived, including refused ones.
    pub fn request_count(&self) -> usize {
        self.state.lock().request_log.count
    }

    /// Returns the requests so far, including refused ones. Only the latest 32 MiB of them are kept.
    pub fn requests(&self) -> Vec<Request> {
        self.state.lock().request_log.requests()
    }
}
