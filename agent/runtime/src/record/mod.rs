//! Recording a run: its log, the files that the log names, and the files that are derived from it.

mod derived;
mod recorder;

use std::path::PathBuf;

use events::{Event, Run};
pub use recorder::Recorder;
pub(crate) use recorder::millis_since;

/// Receives a run while it happens, with its secrets and passwords redacted.
pub trait Listener: Send + Sync {
    /// Receives each event, one at a time and in the order of the log. `run` already includes `event`.
    ///
    /// No lock is held during the call, so other threads go on recording, and their events are queued. The run
    /// finishes only after the listener has had them all.
    fn event(&self, event: &Event, run: &Run);
    /// Receives the next part of the model's reply while the reply is streamed.
    fn words(&self, _words: &str) {}
}

/// Where and how a run is stored.
pub struct RunStorage {
    /// The run's own folder.
    pub dir: PathBuf,
    /// If this is set, each model call is also written to a file of its own in `log/`.
    pub logs_calls: bool,
}

/// Returns a name for a new run's folder: the local time, followed by 8 random hex digits.
pub fn folder_stamp() -> String {
    let time = chrono::Local::now().format("%Y%m%d_%H%M%S");
    let id = uuid::Uuid::new_v4().simple().to_string();
    format!("{time}_{}", &id[..8])
}
