//! A small `sh`: it parses and expands as the phone's does, and runs only simulated commands.

mod expand;
mod parse;
mod pipe;
mod process;
mod run;
mod syntax;

pub(crate) use pipe::{Io, Sink};
pub(crate) use process::Process;
pub(crate) use run::run_line;
