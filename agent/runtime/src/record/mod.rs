//! Recording a run: its log, the files that the log names, and those derived from it.

mod derived;
mod recorder;

use std::path::PathBuf;

use events::{Event, Run};
pub use recorder::Recorder;
pub(crate) use recorder::millis_since;

/// Hears of a run as it happens, with its secrets and passwords masked.
pub trait Listener: Send + Sync {
    /// `run` already includes `event`.
    fn event(&self, event: &Event, run: &Run);
    /// More of the model's words, while a reply streams in.
    fn words(&self, _words: &str) {}
}

pub struct Storage {
    /// The run's own folder.
    pub dir: PathBuf,
    /// Also write each model call to a file of its own, in `log/`.
    pub logs_calls: bool,
}

/// The name for a new run's folder: local time, then 8 hex digits.
pub fn folder_stamp() -> String {
    format!(
        "{}_{}",
        chrono::Local::now().format("%Y%m%d_%H%M%S"),
        &uuid::Uuid::new_v4().simple().to_string()[..8]
    )
}
