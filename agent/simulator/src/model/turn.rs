//! The answers that a test can make the model give.

use std::time::Duration;

use serde_json::Value;

/// The answer to one request.
#[derive(Clone, Debug, Default)]
pub enum Turn {
    /// The script decides the reply from the prompt.
    #[default]
    Scripted,
    /// The model gives exactly this reply.
    Reply(Reply),
    /// The server returns an HTTP error, with a body in the protocol's format.
    Status {
        /// The HTTP status, such as 429 or 500.
        code: u16,
        /// The value of the `Retry-After` header in seconds, or `None` for no header.
        retry_after: Option<u64>,
    },
    /// The server returns HTTP 200 with an error inside. The error comes midway through a stream, or is the
    /// whole body of a response that is not streamed.
    StreamError,
    /// The server returns HTTP 200 with a body that ends halfway.
    CutStream,
    /// The server does not answer until [`Model::clear_faults`](crate::Model::clear_faults) is called.
    Hang,
    /// The server waits this long, and then answers with the inner turn.
    Delayed(Duration, Box<Turn>),
}

/// A reply with text and tool calls. Either or both may be empty.
#[derive(Clone, Debug, Default)]
pub struct Reply {
    /// The text that comes before the calls.
    pub text: String,
    /// The tool calls, in the order in which they are sent.
    pub calls: Vec<Call>,
}

/// A tool call.
#[derive(Clone, Debug)]
pub struct Call {
    /// The tool's name, which does not have to be one that the request offered.
    pub name: String,
    /// The arguments as JSON text, which does not have to be valid. An Anthropic reply that is not streamed
    /// turns invalid text into `{}`.
    pub arguments: String,
}

impl Call {
    /// Creates a call whose arguments are valid JSON.
    pub fn new(name: &str, arguments: Value) -> Self {
        Self { name: name.into(), arguments: arguments.to_string() }
    }
}

impl Turn {
    /// Creates a reply with one tool call, after a sentence that announces it.
    pub fn call(name: &str, arguments: Value) -> Self {
        Self::calls([Call::new(name, arguments)])
    }

    /// Creates a reply with several tool calls, after a sentence that announces them.
    pub fn calls(calls: impl IntoIterator<Item = Call>) -> Self {
        let calls: Vec<_> = calls.into_iter().collect();
        let names: Vec<_> = calls.iter().map(|call| call.name.as_str()).collect();
        Self::Reply(Reply { text: format!("Next: {}.", names.join(", ")), calls })
    }

    /// Creates a reply with text and no tool call.
    pub fn text(text: &str) -> Self {
        Self::Reply(Reply { text: text.into(), calls: Vec::new() })
    }

    /// Creates a reply with no text and no tool call.
    pub fn empty() -> Self {
        Self::Reply(Reply::default())
    }

    /// Creates an HTTP error without a `Retry-After` header.
    pub fn status(code: u16) -> Self {
        Self::Status { code, retry_after: None }
    }
}
