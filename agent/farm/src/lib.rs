//! The farm: a host lends its phones over HTTP. The agent, the model's key and the run stay with the client.
//!
//! Either side may be the Python tool. What ours add to its protocol is marked in `wire.rs`.

mod client;
mod host;
mod observation;
mod pool;
mod wire;

pub use client::{Farm, FarmError, Loan};
pub use host::{Archive, HostSettings, Tls, serve};
pub use pool::{FarmPhone, FarmPool, PoolError, pause};
pub use wire::ListedPhone;
