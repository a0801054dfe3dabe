//! A phone for others: the MCP server, and the farm's host and client.
//!
//! Both keep the Python tool's contracts, which no other crate knows.

pub mod farm;
pub mod mcp;
mod phone_state;
mod rack;
mod token;
mod ui_event;

pub use rack::Rack;
pub use token::Token;
