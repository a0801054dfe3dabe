//! The simulator, tested through its sockets.

mod apps;
mod cases;
mod client;
mod commands;
mod goals;
mod hdc;
mod model;
mod shell;
mod transfer;
mod uitest;
