//! The folder that the viewer serves. It checks each requested path, and opens runs and suite runs.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use analysis::{Cause, NearbySuiteRuns};
use events::{Problem, Redactor, Run, RunFiles, SuiteRun, SuiteStatus};
use index::{Progress, StoreLocation, TeamStoreError};
use otlp::FolderMetrics;
use query::{QueryError, QueryLimits, ResultSink, Snapshot, Store};
use runs::layout::{CASES_FOLDER, ELEMENTS_FOLDER};
use runs::{
    LocationKind, MediaChoice, OpenedRun, RunStore, SuiteRunFolder, discover, files_of, is_run, is_suite_run,
    open_run_redacting_own_passwords, stamp_of_run, suite_run_of,
};
pub(crate) use runs::{OpenError, Optional};
use tokio::sync::{Mutex, Semaphore, watch};

use crate::ViewerSettings;
use crate::cache::FolderCache;

/// Background indexing starts this late, so that the first page comes first. A page that queries the
/// index scans the folder itself, and would otherwise wait for the background scan as well.
const INDEXING_DELAY: Duration = Duration::from_millis(500);
/// This many user queries, each at its memory limit, keep the viewer under 1 GB.
const MAX_CONCURRENT_USER_QUERIES: usize = 2;
const MAX_USER_QUERY_BYTES: usize = 320 << 20;

/// How many runs the first indexing has read, and how many there are.
#[derive(Clone, Copy, Default)]
pub(crate) struct IndexingProgress {
    pub done: usize,
    pub total: usize,
}

/// A suite run with the runs of all its cases.
pub(crate) struct OpenedSuiteRun {
    pub suite: SuiteRun,
    /// The run of each attempt, by the name of its folder.
    pub runs: HashMap<String, Run>,
    /// The cause of each attempt that failed or ended in an error, by the name of its folder.
    pub causes: HashMap<String, Cause>,
    /// Redacts the known secrets and the passwords of every case.
    pub redactor: Redactor,
    /// What could not be read, in the suite run's own files and in those of its cases.
    pub problems: Vec<Problem>,
}

/// The state that all requests share. A `path` argument is relative to the root and uses `/`.
///
/// Methods that are not `async` may read files or download them, so call them inside `run_blocking`.
pub(crate) struct RunsFolder {
    /// What the user named when starting the viewer.
    pub location: StoreLocation,
    pub settings: ViewerSettings,
    pub store: Arc<Store>,
    /// Every run and file is read through this store, which gives nothing outside the served folder.
    pub run_store: Arc<dyn RunStore>,
    /// The progress of the first indexing, or `None` once that has finished.
    pub indexing: watch::Sender<Option<IndexingProgress>>,
    pub metrics: Arc<Mutex<FolderMetrics>>,
    user_query_permits: Semaphore,
    /// If this is true, a suite run is read once and later changes to it are ignored.
    is_frozen: bool,
    runs: FolderCache<OpenedRun>,
    suite_runs: FolderCache<OpenedSuiteRun>,
}

impl RunsFolder {
    pub fn new(location: impl Into<StoreLocation>, progress: Progress, settings: ViewerSettings) -> Self {
        let location = location.into();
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
            .with_table_cache();
        let served = location.surroundings();
        Self {
            store: Arc::new(store),
            run_store: served.store.clone(),
            metrics: Arc::new(Mutex::new(FolderMetrics::new(served))),
            location,
            settings,
            indexing,
            user_query_permits: Semaphore::new(MAX_CONCURRENT_USER_QUERIES),
            is_frozen: false,
            runs: FolderCache::new(),
            suite_runs: FolderCache::new(),
        }
    }

    /// Returns a folder that reads each suite run only once. A report has a page for each case, and
    /// would otherwise check the whole suite run again for every page.
    pub fn frozen(location: impl Into<StoreLocation>, settings: ViewerSettings) -> Self {
        Self { is_frozen: true, ..Self::new(location, Arc::new(|_, _| {}), settings) }
    }

    /// Opens the run for the first page while the browser starts, and then updates the index.
    pub fn prepare_in_background(self: &Arc<Self>) {
        let folder = self.clone();
        // This is a plain thread, because the runtime would wait for a blocking task before it exits.
        std::thread::spawn(move || {
            // The page reports any error when it opens the run itself.
            let named = folder.location.selection();
            match named.kind {
                LocationKind::Run => drop(folder.open_run(&named.path)),
                LocationKind::SuiteRun => drop(folder.open_suite_run(&named.path)),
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
        let _permit = self.user_query_permits.acquire().await;
        self.store
            .query(sql, QueryLimits { time: time_limit, memory_bytes: MAX_USER_QUERY_BYTES }, sink)
            .await
    }

    /// Returns false for a team store. Its local files are temporary copies, so pages must not offer
    /// to open their folder.
    pub fn is_local(&self) -> bool {
        self.location.folder().is_some()
    }

    /// Returns where `path` is on disk, after fetching it from the team store if there is one.
    /// A path that leads outside the served folder, even through a symbolic link, is not found.
    pub fn resolve(&self, path: &str) -> Result<PathBuf, OpenError> {
        // A downloaded entry is deleted only after many others have been used, so it outlasts the request.
        Ok(self.run_store.fetch(path.trim_end_matches('/'), MediaChoice::None)?.to_path_buf())
    }

    /// Returns the files of the run or suite run at `path`, or `None` if it can no longer be opened.
    pub fn resolve_files(&self, path: &str) -> Option<RunFiles> {
        self.resolve(path).ok().map(|dir| files_of(&dir))
    }

    /// Returns where the run at `path` is on disk. Anything that is not a run is not found.
    pub fn resolve_run(&self, path: &str) -> Result<PathBuf, OpenError> {
        let dir = self.resolve(path)?;
        if is_run(&dir) { Ok(dir) } else { Err(OpenError::NotFound(path.to_owned())) }
    }

    /// Turns a result of [`Self::resolve`] back into a path from the root.
    pub fn relative_path(&self, resolved: &Path) -> String {
        self.run_store.id_of(resolved).unwrap_or_default().into()
    }

    /// Searches the other runs of the suite whose run is at `path` for the last passes of `case_ids` and,
    /// with `include_previous`, for the one before `path`.
    pub fn find_siblings(
        &self,
        path: &str,
        case_ids: &[&str],
        include_previous: bool,
    ) -> Result<NearbySuiteRuns, TeamStoreError> {
        let Some(dir) = self.resolve(path).optional()? else { return Ok(NearbySuiteRuns::default()) };
        NearbySuiteRuns::search(
            self.run_store.as_ref(),
            &self.relative_path(&dir).into(),
            case_ids,
            include_previous,
        )
    }

    /// Opens a run and redacts it. A case also has the passwords of the other cases in its suite run redacted.
    pub fn open_run(&self, path: &str) -> Result<Arc<OpenedRun>, OpenError> {
        let dir = self.resolve_run(path)?;
        let stamp = stamp_of_run(&dir);
        if let Some(cached) = self.runs.get(&dir, stamp) {
            return Ok(cached);
        }
        let suite_run = match suite_run_of(&dir) {
            Some(suite_dir) => self.open_suite_run(&self.relative_path(suite_dir)).optional()?,
            None => None,
        };
        // A suite run's redactor includes the known secrets.
        let redactor = suite_run.as_ref().map_or(&self.settings.secrets, |suite_run| &suite_run.redactor);
        let opened = Arc::new(open_run_redacting_own_passwords(&dir, redactor));
        let can_change_without_new_stamp = opened.run.is_live
            || opened.recording_notes.is_some()
            || opened.missing_files.iter().any(|name| !name.starts_with(&format!("{ELEMENTS_FOLDER}/")));
        if !can_change_without_new_stamp {
            self.runs.insert(dir, stamp, opened.clone());
        }
        Ok(opened)
    }

    pub fn open_suite_run(&self, path: &str) -> Result<Arc<OpenedSuiteRun>, OpenError> {
        let dir = self.resolve(path)?;
        if !is_suite_run(&dir) {
            return Err(OpenError::NotFound(path.to_owned()));
        }
        let stamp = if self.is_frozen { 0 } else { stamp_of_folder(&dir) };
        if let Some(cached) = self.suite_runs.get(&dir, stamp) {
            return Ok(cached);
        }
        let opened = Arc::new(OpenedSuiteRun::read(&dir, &self.settings.secrets));
        // If a running suite is killed, its status changes although its files do not.
        if self.is_frozen || opened.suite.status != SuiteStatus::Running {
            self.suite_runs.insert(dir, stamp, opened.clone());
        }
        Ok(opened)
    }
}

/// Returns a number that changes with any run at or under `dir`, which [`RunsFolder::resolve`] has returned.
pub(crate) fn stamp_of_folder(dir: &Path) -> u64 {
    discover(dir.parent().unwrap_or(dir), &dir.file_name().unwrap_or_default().to_string_lossy()).stamp()
}

impl OpenedSuiteRun {
    fn read(dir: &Path, secrets: &Redactor) -> Self {
        let names = SuiteRunFolder::case_names(dir);
        let folder = SuiteRunFolder::open(dir, secrets);
        let mut causes = HashMap::new();
        let mut problems = folder.problems.clone();
        let (suite, runs, redactor) = folder.fold_with_cases(&names, |name, opened| {
            for problem in &opened.problems {
                problems.push(Problem {
                    file: format!("{CASES_FOLDER}/{name}/{}", problem.file),
                    ..problem.clone()
                });
            }
            if let Some(cause) = Cause::of(opened) {
                causes.insert(name.to_owned(), cause);
            }
        });
        Self { suite, runs, causes, redactor, problems }
    }
}
