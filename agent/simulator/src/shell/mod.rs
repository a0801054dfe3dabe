//! A small `sh`. It parses and expands a line as the phone's shell does, and runs only simulated commands.

mod expand;
mod parse;
mod pipe;
mod process;
mod run;
mod syntax;

pub(crate) use pipe::{ReadError, Sink, StandardStreams};
pub(crate) use process::Process;
pub(crate) use run::run_line;
