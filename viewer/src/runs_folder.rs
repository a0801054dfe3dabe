//! The folder that the viewer serves. It checks each requested path, and opens runs and suite runs.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use analysis::NearbySuiteRuns;
use events::{RunFiles, TRACE_LOG, is_being_written};
use index::{Progress, TeamStoreError};
use otlp::FolderMetrics;
use query::{QueryError, QueryLimits, ResultSink, Snapshot, Store};
use runs::{
    Location, LocationKind, OpenedRun, discover, is_run, is_suite_run, open_run_redacted_by_writer,
    open_run_redacting_own_passwords, stamp_of_run, suite_run_of,
};
use tokio::sync::watch;

use crate::ViewerSettings;
use crate::cache::FolderCache;
use crate::opened_suite_run::{OpenedSuiteRun, lacks_files, own_stamp};
use crate::team_store::TeamStore;

/// Background indexing starts this late, so that the first page comes first. A page that queries the
/// index scans the folder itself, and would otherwise wait for the background scan as well.
const INDEXING_DELAY: Duration = Duration::from_millis(500);
const MAX_USER_QUERY_BYTES: usize = 320 << 20;

/// Why a path could not be opened.
#[derive(Debug, thiserror::Error)]
pub(crate) enum OpenError {
    /// The path does not exist, is outside the served folder, or is not the kind of thing that was asked for.
    #[error("{0} was not found; it may have been moved or deleted")]
    NotFound(String),
    #[error(transparent)]
    TeamStore(#[from] TeamStoreError),
}

impl From<OpenError> for io::Error {
    fn from(error: OpenError) -> Self {
        match error {
            OpenError::NotFound(_) => Self::new(io::ErrorKind::NotFound, error),
            OpenError::TeamStore(_) => Self::other(error),
        }
    }
}

/// Lets a caller accept a missing path without also hiding a failure of the team store.
pub(crate) trait Optional<T> {
    /// Turns [`OpenError::NotFound`] into `None`.
    fn optional(self) -> Result<Option<T>, TeamStoreError>;
}

impl<T> Optional<T> for Result<T, OpenError> {
    fn optional(self) -> Result<Option<T>, TeamStoreError> {
        match self {
            Ok(value) => Ok(Some(value)),
            Err(OpenError::NotFound(_)) => Ok(None),
            Err(OpenError::TeamStore(error)) => Err(error),
        }
    }
}

/// How many runs the first indexing has read, and how many there are.
#[derive(Clone, Copy, Default)]
pub(crate) struct IndexingProgress {
    pub done: usize,
    pub total: usize,
}

/// An opened run, with the state that its files had just before.
#[derive(Clone)]
struct CachedRun {
    state: RunState,
    opened: Arc<OpenedRun>,
}

#[derive(Clone, Copy, PartialEq)]
struct RunState {
    /// This covers the files of the run's suite run too, unless the run's writer redacted it.
    stamp: Option<u64>,
    /// If a run is killed, this changes although its files do not.
    is_being_written: bool,
}

/// The state that all requests share. A `path` argument is relative to the root and uses `/`.
///
/// Methods that are not `async` may read files or download them, so call them inside `run_blocking`.
pub(crate) struct RunsFolder {
    pub location: Location,
    pub settings: ViewerSettings,
    pub store: Arc<Store>,
    pub team_store: TeamStore,
    /// The progress of the first indexing, or `None` once that has finished.
    pub indexing: watch::Sender<Option<IndexingProgress>>,
    pub metrics: Mutex<FolderMetrics>,
    /// If this is true, a suite run is read once and later changes to it are ignored.
    is_frozen: bool,
    runs: FolderCache<CachedRun>,
    /// Each suite run has the stamp of all its files, if that was taken.
    suite_runs: FolderCache<(Option<u64>, Arc<OpenedSuiteRun>)>,
}

impl RunsFolder {
    pub fn new(location: Location, progress: Progress, settings: ViewerSettings) -> Self {
        let indexing = watch::Sender::new(Some(IndexingProgress::default()));
        let sender = indexing.clone();
        let report_progress: Progress = Arc::new(move |done, total| {
            sender.send_modify(|state| {
                if let Some(state) = state {
                    *state = IndexingProgress { done, total };
                }
            });
            progress(done, total);
        });
        let store = Store::of_root(location.clone(), report_progress)
            .with_secrets(settings.secrets.clone())
            .with_archive(settings.archive.clone())
            .with_table_cache();
        let metrics = FolderMetrics::new(Location { path: location.confined_to.clone(), ..location.clone() });
        Self {
            store: Arc::new(store),
            team_store: TeamStore::new(settings.archive.clone()),
            metrics: Mutex::new(metrics),
            location,
            settings,
            indexing,
            is_frozen: false,
            runs: FolderCache::new(),
            suite_runs: FolderCache::new(),
        }
    }

    /// Returns a folder that reads each suite run only once. A report has a page for each case, and
    /// would otherwise check the whole suite run again for every page.
    pub fn frozen(location: Location, settings: ViewerSettings) -> Self {
        Self { is_frozen: true, ..Self::new(location, Arc::new(|_, _| {}), settings) }
    }

    /// Opens the run for the first page while the browser starts, and then updates the index.
    pub fn prepare_in_background(self: &Arc<Self>) {
        let folder = self.clone();
        // This is a plain thread, because the runtime would wait for a blocking task before it exits.
        std::thread::spawn(move || {
            // The page reports any error when it opens the run itself.
            match folder.location.target {
                LocationKind::Run => drop(folder.open_run(&folder.location.path)),
                LocationKind::SuiteRun => drop(folder.open_suite_run(&folder.location.path)),
                LocationKind::Root | LocationKind::Suite => {}
            }
            std::thread::sleep(INDEXING_DELAY);
            if let Err(error) = folder.store.snapshot() {
                tracing::warn!("{error}");
            }
            folder.indexing.send_replace(None);
        });
    }

    /// Runs SQL that a user wrote, with limits on its time and memory.
    pub async fn run_user_query(
        &self,
        sql: &str,
        time_limit: Duration,
        sink: &mut dyn ResultSink,
    ) -> Result<Snapshot, QueryError> {
        let limits = QueryLimits { time: time_limit, memory_bytes: MAX_USER_QUERY_BYTES };
        self.settings.query_runner.run(&self.store, sql, limits, sink).await
    }

    /// Returns false for a team store. Its local files are temporary copies, so pages must not offer
    /// to open their folder or name them in a command.
    pub fn is_local(&self) -> bool {
        self.settings.archive.is_none()
    }

    /// Returns where `path` is on disk, after fetching it from the team store if there is one.
    /// A path that leads outside the served folder, even through a symbolic link, is not found.
    pub fn resolve(&self, path: &str) -> Result<PathBuf, OpenError> {
        let not_found = || OpenError::NotFound(path.to_owned());
        let path = path.trim_end_matches('/');
        if !path.is_empty() && !RunFiles::is_plain_name(path) {
            return Err(not_found());
        }
        self.team_store.fetch_logs(path)?;
        self.resolve_on_disk(path).ok_or_else(not_found)
    }

    fn resolve_on_disk(&self, path: &str) -> Option<PathBuf> {
        let Location { root, confined_to, .. } = &self.location;
        // The root is canonicalized too, because on Windows it has the prefix `\\?\` only if it is long.
        let canonical_root = root.canonicalize().ok()?;
        let canonical = root.join(path).canonicalize().ok()?;
        let relative = canonical.strip_prefix(canonical_root).ok()?;
        relative.starts_with(confined_to).then(|| root.components().chain(relative.components()).collect())
    }

    /// Returns where the run at `path` is on disk. Anything that is not a run is not found.
    pub fn resolve_run(&self, path: &str) -> Result<PathBuf, OpenError> {
        let dir = self.resolve(path)?;
        if is_run(&dir) { Ok(dir) } else { Err(OpenError::NotFound(path.to_owned())) }
    }

    /// Turns a result of [`Self::resolve`] back into a path from the root.
    pub fn relative_path(&self, resolved: &Path) -> String {
        runs::RunId::from_path(&self.location.root, resolved).unwrap_or_default().into()
    }

    /// Lists the other runs of the suite whose run is at `path`. From a team store, this fetches only
    /// those in which `case_ids` last passed and, with `include_previous`, the one before `path`.
    pub fn find_siblings(
        &self,
        path: &str,
        case_ids: &[&str],
        include_previous: bool,
    ) -> Result<NearbySuiteRuns, TeamStoreError> {
        self.team_store.fetch_history(path, case_ids, include_previous)?;
        Ok(NearbySuiteRuns::of(&self.resolve(path).optional()?.unwrap_or_default()))
    }

    /// Opens a run and redacts it. A case also has the passwords of the other cases in its suite run redacted.
    #[tracing::instrument(level = "debug", skip_all)]
    pub fn open_run(&self, path: &str) -> Result<Arc<OpenedRun>, OpenError> {
        let dir = self.resolve_run(path)?;
        let is_being_written = is_being_written(&dir.join(TRACE_LOG));
        let own_stamp = own_stamp(&self.location.root, &self.relative_path(&dir));
        let stamp_with_suite_run = stamp_of_run(&dir);
        let state_for = |opened: &OpenedRun| {
            let stamp = if opened.run.started.is_redacted { own_stamp } else { Some(stamp_with_suite_run) };
            RunState { stamp, is_being_written }
        };
        if let Some(cached) = self.runs.get(&dir).filter(|cached| cached.state == state_for(&cached.opened)) {
            return Ok(cached.opened);
        }
        let opened = Arc::new(self.read_run(&dir)?);
        let state = state_for(&opened);
        // Another program's run holds no lock. It counts as live for a while after its last event.
        let can_change_in_same_state = state.stamp.is_none()
            || (opened.run.is_live && !is_being_written)
            || opened.recording_notes.is_some()
            || lacks_files(&opened);
        if !can_change_in_same_state {
            self.runs.insert(dir, CachedRun { state, opened: opened.clone() });
        }
        Ok(opened)
    }

    fn read_run(&self, dir: &Path) -> Result<OpenedRun, TeamStoreError> {
        let secrets = &self.settings.secrets;
        let Some(suite_dir) = suite_run_of(dir) else {
            return Ok(open_run_redacting_own_passwords(dir, secrets));
        };
        if let Some(opened) = open_run_redacted_by_writer(dir, secrets) {
            return Ok(opened);
        }
        let suite_run = self.open_suite_run(&self.relative_path(suite_dir)).optional()?;
        // A suite run's redactor includes the known secrets.
        let redactor = suite_run.as_ref().map_or(secrets, |suite_run| &suite_run.redactor);
        Ok(open_run_redacting_own_passwords(dir, redactor))
    }

    /// Opens a suite run. It reads only the cases that have changed since the last call.
    #[tracing::instrument(level = "debug", skip_all)]
    pub fn open_suite_run(&self, path: &str) -> Result<Arc<OpenedSuiteRun>, OpenError> {
        let dir = self.resolve(path)?;
        if !is_suite_run(&dir) {
            return Err(OpenError::NotFound(path.to_owned()));
        }
        let (root, path) = (&self.location.root, self.relative_path(&dir));
        let (earlier_stamp, earlier) = self.suite_runs.get(&dir).unzip();
        // If a running suite is killed, its status changes although its files do not. So it needs no stamp.
        let needs_stamp = !self.is_frozen && !earlier.as_ref().is_some_and(|earlier| earlier.is_running());
        let stamp = needs_stamp.then(|| discover(root, &path).stamp());
        let is_current = self.is_frozen || (needs_stamp && earlier_stamp == Some(stamp));
        if is_current && let Some(earlier) = earlier {
            return Ok(earlier);
        }
        let opened = Arc::new(OpenedSuiteRun::read(root, &path, &self.settings.secrets, earlier.as_deref()));
        self.suite_runs.insert(dir, (stamp, opened.clone()));
        Ok(opened)
    }
}
