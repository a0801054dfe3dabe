//! Tests of the client against mock servers on loopback.

mod failures;
mod families;
mod history;
mod profiles;
mod recordings;
mod rejections;
mod replies;
mod requests;
mod responses;
mod sdk_types;
mod server;
mod text_tool_calls;
mod transport;
