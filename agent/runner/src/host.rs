//! What the runner needs from the program around it: the results of earlier runs, and somewhere to report progress.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use runs::{FetchedPath, OpenError};
use runtime::Listener;

use crate::SuiteRunWriter;
use crate::error::Result;

/// Answers questions about earlier runs. The binary implements it with SQL, on which the runner may not depend.
#[async_trait]
pub trait CaseHistory: Send + Sync {
    /// Returns the passes that a replay may follow.
    async fn passes(&self) -> Result<Box<dyn RecordedPasses>>;
    /// Returns how many milliseconds each case usually takes, by suite id and case id. It only orders the queue.
    async fn durations(&self) -> HashMap<(String, String), f64>;
}

/// The passes of each case that no review has overruled. A case is named by its suite's id and its own.
pub trait RecordedPasses: Send + Sync {
    /// Makes the logs of one of the passes readable on this computer.
    fn fetch(&self, run_id: &str) -> std::result::Result<FetchedPath, OpenError>;
    /// Returns the run ids of the case's recordings, the best first for this version of the app and this phone.
    fn recordings(&self, case: (&str, &str), app_version: Option<&str>, serial: Option<&str>) -> Vec<&str>;
    /// Returns the run ids of a few other passes, from which a replay of `recording_uid` learns which values vary.
    fn similar_passes(
        &self,
        case: (&str, &str),
        recording_uid: &str,
        app_version: Option<&str>,
    ) -> Vec<String>;
}

/// What a phone is doing when it is not running a case.
#[derive(Clone, Copy, Debug)]
pub enum PhoneStatus<'a> {
    /// The pool is waiting until the phone is free.
    Waiting,
    /// This package is being installed.
    Installing(&'a Path),
    /// The phone is ready for a case.
    Idle,
    /// The phone could not be prepared, and gets no cases.
    Retired,
}

/// Shows the progress of suite runs, and writes whatever is derived from their logs.
pub trait SuiteObserver: Send + Sync {
    /// The runner calls this after checking all input, and before it creates any suite run's folder.
    fn prepare(&self) -> Result<()>;
    /// The runner calls this once every suite run has its log, and before any case begins.
    fn begin(&self, writers: &[SuiteRunWriter], serials: &[String]);
    /// The runner calls this when the status of the phone `serial` changes.
    fn phone_status(&self, serial: &str, status: PhoneStatus);
    /// Returns the listener for a case on the phone `serial`. `dir` is the case's folder, if it is recorded.
    fn case_listener(&self, serial: &str, dir: Option<&Path>) -> Arc<dyn Listener>;
    /// The runner calls this after each event of a suite run. `position` is the index of `writer` in `begin`.
    fn on_logged(&self, position: usize, writer: &SuiteRunWriter);
}
