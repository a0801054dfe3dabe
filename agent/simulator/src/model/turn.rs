//! What the model can answer with.

use std::time::Duration;

use serde_json::Value;

/// The answer to one request.
#[derive(Clone, Debug, Default)]
pub enum Turn {
    /// Whatever the script makes of the prompt.
    #[default]
    Scripted,
    /// Exactly this.
    Reply(Reply),
    /// An HTTP error, with a body in the protocol's form.
    Status {
        /// Such as 429 or 500.
        code: u16,
        /// The seconds in its `Retry-After` header.
        retry_after: Option<u64>,
    },
    /// HTTP 200 with an error inside: midway through a stream, or else as the whole body.
    StreamError,
    /// HTTP 200 with a body that ends halfway.
    CutStream,
    /// No answer, until the faults are cleared.
    Hang,
    /// Another turn, after a wait.
    Delayed(Duration, Box<Turn>),
}

/// Text and tool calls; either or both may be empty.
#[derive(Clone, Debug, Default)]
pub struct Reply {
    /// What it says before its calls.
    pub text: String,
    /// In order.
    pub calls: Vec<Call>,
}

/// A tool call.
#[derive(Clone, Debug)]
pub struct Call {
    /// The tool, which need not be one that was offered.
    pub name: String,
    /// JSON text, which need not be valid. An unstreamed Anthropic reply gives invalid text as `{}`.
    pub arguments: String,
}

impl Call {
    /// A call with valid arguments.
    pub fn new(name: &str, arguments: Value) -> Self {
        Self { name: name.into(), arguments: arguments.to_string() }
    }
}

impl Turn {
    /// One tool call, after a sentence that announces it.
    pub fn call(name: &str, arguments: Value) -> Self {
        Self::calls([Call::new(name, arguments)])
    }

    /// Several tool calls, after a sentence that announces them.
    pub fn calls(calls: impl IntoIterator<Item = Call>) -> Self {
        let calls: Vec<_> = calls.into_iter().collect();
        let names: Vec<_> = calls.iter().map(|call| call.name.as_str()).collect();
        Self::Reply(Reply { text: format!("Next: {}.", names.join(", ")), calls })
    }

    /// Text and no call.
    pub fn text(text: &str) -> Self {
        Self::Reply(Reply { text: text.into(), calls: Vec::new() })
    }

    /// Neither text nor a call.
    pub fn empty() -> Self {
        Self::Reply(Reply::default())
    }

    /// An HTTP error with no `Retry-After`.
    pub fn status(code: u16) -> Self {
        Self::Status { code, retry_after: None }
    }
}
