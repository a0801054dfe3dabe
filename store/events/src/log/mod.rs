//! Writes, locks and reads a log file.

mod line;
mod lock;
mod one_pass;
mod reader;
mod redact;
mod whole;
mod writer;

pub use lock::{has_had_a_writer, is_being_written, is_locked};
pub use reader::{Log, NewerFormat, read_log};
pub(crate) use redact::redact_log;
pub use whole::encode_log;
pub use writer::{LogWriter, WriteError};
