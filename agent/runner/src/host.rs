//! What the runner needs from the program around it: the results of earlier runs, and somewhere to report progress.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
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
    /// Returns the folder that the run ids are relative to.
    fn root(&self) -> &Path;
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

/// Shows the progress of suite runs, and writes whatever is derived from their logs.
pub trait SuiteObserver: Send + Sync {
    /// Is called after all checks of the input, and before any suite run's folder is made.
    fn prepare(&self) -> Result<()>;
    /// Is called once the suite runs have their logs, and before any case begins.
    fn begin(&self, batches: &[SuiteRunWriter], serials: &[String]);
    /// Says in a few words what a phone is doing between cases.
    fn phone_status(&self, serial: &str, status: String);
    /// Returns the listener for a case on the phone `serial`. `dir` is the case's folder, if it is recorded.
    fn case_listener(&self, serial: &str, dir: Option<&Path>) -> Arc<dyn Listener>;
    /// Is called after each event of a suite run's log. `position` is the place of `batch` among those given to `begin`.
    fn logged(&self, position: usize, batch: &SuiteRunWriter);
}
