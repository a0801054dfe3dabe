//! The client against servers on loopback.

mod failures;
mod history;
mod profiles;
mod recordings;
mod replies;
mod requests;
mod server;
