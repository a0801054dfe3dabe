//! The farm: a host lends its phones over HTTP, and clients lease them. The agent, the model's key and the
//! recorded run all stay on the client.
//!
//! - [`FarmHost`] is the server. It gives each phone to one client at a time, as a lease that expires unless
//!   the client sends heartbeats.
//! - [`FarmClient`] talks to one host, and [`FarmPool`] treats several hosts as one.
//! - [`LeaseHandle`] keeps a lease alive, and connects to its phone as an ordinary [`device::Device`].
//!
//! The host or the client may instead be the Python tool, whose protocol this is. The module `wire` defines
//! the protocol and marks our extensions. To add an action, change only `wire/action.rs`.

#![deny(missing_docs)]

mod client;
mod host;
mod observation;
mod pool;
mod setup;
mod wire;

pub use client::{FarmClient, FarmError, LeaseHandle};
pub use host::{ArchiveSettings, FarmHost, HostSettings, InstallFolder, NotAFolder, TlsConfig, TlsError};
pub use pool::{FarmPhone, FarmPool, PoolError, wait_before_retry};
pub use setup::FarmSetupError;
pub use wire::ListedPhone;
