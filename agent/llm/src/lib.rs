//! Calls to a model: providers, retries, usage and prices. `docs/models.md` is the user's side of it.
//!
//! A [`Profile`], as written in the config, resolves into a [`Client`]. [`Client::call`] sends a
//! provider-neutral [`Request`] and gives a [`Reply`] that holds the event for the log.
//!
//! ```text
//! let client = Client::new(&profile, &prices, |name| variables.get(name).cloned())?;
//! // Show client.warnings(), and mask client.secrets().
//! let request = Request { system, tools, messages: vec![Message::user("Open Settings")], forced_tool: None };
//! log(LlmRequested { prompt: request.blocks(), .. });
//! let reply = client.call("c1", &request, &CallOptions::default(), |progress| match progress {
//!     Progress::Text(text) | Progress::Reasoning(text) => print(text),
//!     Progress::Failed(failure) => log(failure),
//! }).await?;
//! for call in reply.runnable_calls() { run(call) }
//! log(reply.event);
//! ```
//!
//! A later request carries that event as [`Message::Assistant`], followed by a [`Message::ToolResult`]
//! for each call. Dropping the future of a call closes its connection.

mod attempt;
mod attempt_error;
mod capabilities;
mod client;
mod error;
mod family;
mod framing;
mod http;
mod partial_reply;
mod prices;
mod profile;
mod prompt;
mod protocol;
mod request;
mod retry;
mod text_tool_calls;

pub use client::{CallProgress, Client};
pub use error::{Error, ErrorKind};
pub use family::{Coordinates, ModelTraits, OpenAiProtocol, SendReasoning};
pub use http::{crypto_provider, http_client};
pub use partial_reply::{Reply, ReplyDefect};
pub use prices::{PriceEntry, Prices, TokenPrice};
pub use profile::{KEY_VARIABLES, Profile, ProfileError};
pub use request::{ContentPart, Message, Request, Tool};
pub use retry::CallOptions;
