//! A phone for others: the MCP server, and the farm's host and client.
//!
//! Both keep the Python tool's contracts, which no other crate knows.

mod phone_state;
mod local_devices;
mod token;
mod ui_event;

pub use phone_state::phone_state;
pub use local_devices::Rack;
pub use token::Token;
pub use ui_event::UiEvent;

/// Or a body that follows its headers would wait 40 ms for them to be acknowledged.
pub fn send_at_once(socket: &mut tokio::net::TcpStream) {
    _ = socket.set_nodelay(true);
}
