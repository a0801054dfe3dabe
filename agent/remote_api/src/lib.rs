//! The parts that the MCP server and the farm share. Both offer this computer's phones to other programs.
//!
//! - [`LocalDevices`] finds and connects the phones.
//! - [`Token`] is the bearer token that an HTTP client must send.
//! - [`phone_state`] and [`UiEvent`] are JSON formats that both protocols use. They are the same as the
//!   Python tool's, so that its clients keep working.

#![deny(missing_docs)]

mod local_devices;
mod phone_state;
mod token;
mod ui_event;

pub use local_devices::LocalDevices;
pub use phone_state::phone_state;
pub use token::{InvalidToken, Token};
pub use ui_event::UiEvent;
