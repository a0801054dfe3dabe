//! Answers the runner's questions about earlier runs with SQL.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use config::LoadedConfig;
use events::Redactor;
use query::{CaseKey, Passes, Store};
use runner::{CaseHistory, RecordedPasses, RunnerError};
use runs::{FetchedPath, Location, MediaChoice, OpenError, RunSelection, RunStore};

use crate::commands::runs_folder::{store_of, whole_store};

/// The history in the configured folder of runs.
pub struct StoredHistory {
    /// This is `None` if the folder does not exist yet.
    location: Option<Location>,
    secrets: Redactor,
}

impl StoredHistory {
    pub fn new(loaded: &LoadedConfig) -> Self {
        let location = Location::of(&loaded.config.logging.trajectory_path).ok();
        Self { location, secrets: loaded.known_secrets() }
    }
}

#[async_trait]
impl CaseHistory for StoredHistory {
    async fn passes(&self) -> Result<Box<dyn RecordedPasses>, RunnerError> {
        let Some(location) = self.location.clone() else { return Ok(Box::<StoredPasses>::default()) };
        let runs = RunSelection::from(location.clone()).store;
        let passes = StoredPasses::read(store_of(location, &self.secrets), runs).await;
        Ok(Box::new(passes.map_err(RunnerError::unavailable)?))
    }

    /// If the folder cannot be read, the suite runs without durations.
    async fn durations(&self) -> HashMap<(String, String), f64> {
        let Some(location) = self.location.clone() else { return HashMap::new() };
        let store = Arc::new(whole_store(location, &self.secrets));
        let durations = store.with_snapshot(|snapshot| async move { snapshot.case_durations().await }).await;
        durations
            .inspect_err(|error| tracing::debug!("going on without the cases' history: {error}"))
            .unwrap_or_default()
    }
}

/// The passes of every case in one runs folder or team store.
#[derive(Default)]
pub struct StoredPasses {
    /// This is `None` if the runs folder does not exist yet.
    runs: Option<Arc<dyn RunStore>>,
    by_case: HashMap<CaseKey, Passes>,
}

impl StoredPasses {
    pub async fn read(store: Store, runs: Arc<dyn RunStore>) -> Result<Self, query::QueryError> {
        let by_case =
            Arc::new(store).with_snapshot(|snapshot| async move { snapshot.passes().await }).await?;
        Ok(Self { runs: Some(runs), by_case })
    }

    fn passes_of(&self, (suite_id, case_id): (&str, &str)) -> Option<&Passes> {
        self.by_case.get(&(suite_id.to_owned(), case_id.to_owned()))
    }
}

impl RecordedPasses for StoredPasses {
    fn fetch(&self, run_id: &str) -> Result<FetchedPath, OpenError> {
        self.runs
            .as_ref()
            .ok_or_else(|| OpenError::NotFound(run_id.to_owned()))?
            .fetch(run_id, MediaChoice::None)
    }

    fn recordings(&self, case: (&str, &str), app_version: Option<&str>, serial: Option<&str>) -> Vec<&str> {
        let Some(passes) = self.passes_of(case) else { return Vec::new() };
        passes.recordings_for(app_version, serial).into_iter().map(|pass| &*pass.run_id).collect()
    }

    fn similar_passes(
        &self,
        case: (&str, &str),
        recording_uid: &str,
        app_version: Option<&str>,
    ) -> Vec<String> {
        let Some(passes) = self.passes_of(case) else { return Vec::new() };
        passes.similar_passes(recording_uid, app_version).map(|pass| pass.run_id.to_string()).collect()
    }
}
