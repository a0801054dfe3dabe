//! Calls language models, with retries, token usage and prices. `docs/models.md` describes it for users.
//!
//! A [`Profile`] from the config becomes a [`Client`]. [`Client::call`] sends a [`ModelRequest`], which is the
//! same for every provider, and returns a [`Reply`] or an [`Error`]. The reply holds the event for the run's
//! log.
//!
//! ```text
//! let client = Client::new(&profile, &prices, |name| variables.get(name).cloned())?;
//! // Show client.warnings() to the user, and redact client.secrets().
//! let request = ModelRequest { system, tools, messages: vec![Message::user("Open Settings")], forced_tool: None };
//! log(LlmRequested { prompt: request.blocks(), .. });
//! let reply = client.call("c1", &request, &CallOptions::default(), |progress| match progress {
//!     CallProgress::Text(text) | CallProgress::Reasoning(text) => print(text),
//!     CallProgress::Failed(failure) => log(failure),
//! }).await?;
//! for call in reply.runnable_calls() { run(call) }
//! log(reply.event);
//! ```
//!
//! A later request carries that event as [`Message::Assistant`], followed by a [`Message::ToolResult`] for
//! each tool call. Dropping the future of a call closes its connection.
//!
//! # The path of a call
//!
//! 1. `profile` resolves the URL, the API key and the options. `family` adds what is known about the model.
//! 2. `prompt` puts the request into the order that providers require, and `protocol` encodes it.
//! 3. `attempt` sends it once. `framing` splits the streamed response, and `protocol` parses it into a
//!    `partial_reply`.
//! 4. After a failure, `attempt_error` classifies the error. `capabilities` may then change the request, for
//!    example to leave out images. Otherwise `retry` decides whether to wait and try again.
//! 5. After a success, `text_tool_calls` recovers tool calls that arrived as text, and `prices` gives the
//!    cost.
//!
//! Other crates also use [`http_client`] for their own HTTP requests.

#![deny(missing_docs)]

mod attempt;
mod attempt_error;
mod capabilities;
mod client;
mod error;
mod error_message;
mod family;
mod framing;
mod http;
mod partial_reply;
mod profile;
mod prompt;
mod protocol;
mod reply;
mod request;
mod retry;
mod text_tool_calls;

pub use client::{CallProgress, Client};
pub use error::{Error, ErrorKind};
pub use events::Prices;
pub use family::{Coordinates, ModelTraits};
pub use http::{crypto_provider, http_client};
pub use profile::{KEY_VARIABLES, Profile, ProfileError};
pub use reply::{Reply, ReplyDefect};
pub use request::{ContentPart, Message, ModelRequest, Tool};
pub use retry::CallOptions;
