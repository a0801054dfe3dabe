//! A log on disk.

mod lock;
mod reader;
mod writer;

pub use lock::{has_had_a_writer, is_being_written, is_held};
pub use reader::{Log, NewerFormat, read_log};
pub use writer::{LogWriter, WriteError};
