//! The served folder: what may be read of it, and the runs lately opened.

use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use analysis::{Cause, Siblings};
use events::{Mask, Problem, Run, RunFiles, SuiteRun, SuiteStatus};
use export::feedback::Repository;
use otlp::FolderMetrics;
use query::{Archive, Limits, Progress, QueryError, ResultSink, Snapshot, Store};
use runs::{
    Location, OpenedRun, SuiteFolder, Target, discover, is_run, is_suite_run, open_run_alone, stamp_of_run,
    suite_run_of,
};
use tokio::sync::{Semaphore, watch};

/// Each arrow key is a request, and should not read the log again.
const KEPT_OPEN: usize = 6;
/// For the first page. One that asks the index checks the folder itself, and would wait for our check first.
const HEAD_START: Duration = Duration::from_millis(500);

pub struct Folder {
    pub location: Location,
    pub store: Arc<Store>,
    /// Runs read and runs to read, until the first indexing is over.
    pub indexing: watch::Sender<Option<(usize, usize)>>,
    pub settings: Settings,
    pub metrics: Mutex<FolderMetrics>,
    /// For queries that a reader wrote, which may take all that they are allowed.
    query_turns: Semaphore,
    /// A suite run is read once, whatever happens to it after.
    is_at_one_moment: bool,
    open_runs: Recent<OpenedRun>,
    open_suite_runs: Recent<OpenedSuiteRun>,
}

#[derive(Clone, Default)]
pub struct Settings {
    /// Hidden as well as the passwords that were typed.
    pub secrets: Mask,
    pub issues_go_to: Option<Repository>,
    /// The folder then holds only what has been brought from it.
    pub archive: Option<Arc<dyn Archive>>,
}

pub struct OpenedSuiteRun {
    pub suite: SuiteRun,
    /// By the names of their folders.
    pub runs: HashMap<String, Run>,
    /// Of those that failed or ended in error, likewise.
    pub causes: HashMap<String, Cause>,
    pub mask: Mask,
    /// Its own and its cases'.
    pub problems: Vec<Problem>,
}

/// What was opened lately, by its folder and its stamp then.
struct Recent<T>(Mutex<VecDeque<(PathBuf, u64, Arc<T>)>>);

impl<T> Recent<T> {
    /// `open` also says whether it is running, in which case it can change with no change to its files.
    fn get_or_open(&self, dir: PathBuf, stamp: u64, open: impl FnOnce(&Path) -> (T, bool)) -> Arc<T> {
        let recent = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((.., kept)) =
            recent().iter().find(|(kept_dir, kept_stamp, _)| (kept_dir, *kept_stamp) == (&dir, stamp))
        {
            return kept.clone();
        }
        let (opened, is_running) = open(&dir);
        let opened = Arc::new(opened);
        if !is_running {
            let mut recent = recent();
            recent.truncate(KEPT_OPEN - 1);
            recent.push_front((dir, stamp, opened.clone()));
        }
        opened
    }
}

impl Folder {
    pub fn new(location: Location, progress: Progress, settings: Settings) -> Self {
        let indexing = watch::Sender::new(Some((0, 0)));
        let shown = indexing.clone();
        let both: Progress = Arc::new(move |done, total| {
            shown.send_modify(|state| *state = state.map(|_| (done, total)));
            progress(done, total);
        });
        Self {
            store: Arc::new(
                Store::of_root(location.clone(), both)
                    .hiding(settings.secrets.clone())
                    .backed_by(settings.archive.clone())
                    .keeping_summaries(),
            ),
            metrics: Mutex::new(FolderMetrics::new(Location {
                path: location.confined_to.clone(),
                ..location.clone()
            })),
            location,
            indexing,
            settings,
            query_turns: Semaphore::new(2),
            is_at_one_moment: false,
            open_runs: Recent(Mutex::default()),
            open_suite_runs: Recent(Mutex::default()),
        }
    }

    /// For writing many pages, each of which would otherwise look at all of its suite run again.
    pub fn at_one_moment(location: Location, secrets: Mask) -> Self {
        Self {
            is_at_one_moment: true,
            ..Self::new(location, Arc::new(|_, _| {}), Settings { secrets, ..Settings::default() })
        }
    }

    /// Opens what the first page will show while the browser starts, and then brings the index up to date.
    pub fn prepare_in_background(self: &Arc<Self>) {
        let folder = self.clone();
        // A thread of its own, as the runtime would wait for a blocking task before exiting.
        std::thread::spawn(move || {
            match folder.location.target {
                Target::Run => drop(folder.open_run(&folder.location.path)),
                Target::SuiteRun => drop(folder.open_suite_run(&folder.location.path)),
                Target::Root | Target::Suite => {}
            }
            std::thread::sleep(HEAD_START);
            if let Err(error) = folder.store.snapshot() {
                tracing::warn!("{error}");
            }
            folder.indexing.send_replace(None);
        });
    }

    /// Two of these together leave the viewer under a gigabyte.
    pub async fn readers_query(
        &self,
        sql: &str,
        time: Duration,
        sink: &mut dyn ResultSink,
    ) -> Result<Snapshot, QueryError> {
        let _turn = self.query_turns.acquire().await;
        self.store.query(sql, Limits { time, memory_bytes: 320 << 20 }, sink).await
    }

    /// The real path of `path`, if it exists and, with links resolved, is in the served folder.
    pub fn resolve(&self, path: &str) -> Option<PathBuf> {
        let Location { root, confined_to, .. } = &self.location;
        let path = path.trim_end_matches('/');
        if !path.is_empty() && !RunFiles::is_plain_name(path) {
            return None;
        }
        _ = self.fetch(|archive| archive.bring(path)).inspect_err(|why| tracing::warn!("{why}"));
        // Both in one form, since on Windows only a long path keeps its `\\?\`.
        let (real, real_root) = (root.join(path).canonicalize().ok()?, root.canonicalize().ok()?);
        let inside = real.strip_prefix(real_root).ok().filter(|inside| inside.starts_with(confined_to))?;
        Some(root.components().chain(inside.components()).collect())
    }

    /// Else its files are passing copies, which nobody should be sent to.
    pub fn is_local(&self) -> bool {
        self.settings.archive.is_none()
    }

    /// Does nothing without an archive.
    pub fn fetch(&self, what: impl FnOnce(&dyn Archive) -> Result<(), String>) -> Result<(), String> {
        self.settings.archive.as_deref().map_or(Ok(()), what)
    }

    /// Of the suite run at `path`, with the latest passes of these cases among them, and with `previous` the one before.
    pub fn siblings(&self, path: &str, case_ids: &[&str], previous: bool) -> Siblings {
        _ = self
            .fetch(|archive| archive.bring_history(path, case_ids, previous))
            .inspect_err(|why| tracing::warn!("{why}"));
        Siblings::of(&self.resolve(path).unwrap_or_default())
    }

    /// The inverse of `resolve`.
    pub fn relative(&self, real: &Path) -> String {
        let names = real.strip_prefix(&self.location.root).into_iter().flatten();
        names.map(|name| name.to_string_lossy()).collect::<Vec<_>>().join("/")
    }

    pub fn open_run(&self, path: &str) -> Option<Arc<OpenedRun>> {
        let dir = self.resolve(path).filter(|dir| is_run(dir))?;
        let stamp = stamp_of_run(&dir);
        Some(self.open_runs.get_or_open(dir, stamp, |dir| {
            let suite_run =
                suite_run_of(dir).and_then(|suite_run| self.open_suite_run(&self.relative(suite_run)));
            // A suite run's mask hides the secrets too.
            let opened = open_run_alone(
                dir,
                suite_run.as_ref().map_or(&self.settings.secrets, |suite_run| &suite_run.mask),
            );
            let may_change = opened.run.is_live
                || opened.recording_notes.is_some()
                || opened.awaited.iter().any(|name| !name.starts_with("ui_states/"));
            (opened, may_change)
        }))
    }

    pub fn open_suite_run(&self, path: &str) -> Option<Arc<OpenedSuiteRun>> {
        let dir = self.resolve(path).filter(|dir| is_suite_run(dir))?;
        let stamp = if self.is_at_one_moment {
            0
        } else {
            discover(&self.location.root, &self.relative(&dir)).stamp()
        };
        Some(self.open_suite_runs.get_or_open(dir, stamp, |dir| {
            let names = SuiteFolder::case_names(dir);
            let folder = SuiteFolder::open(dir, &self.settings.secrets);
            let (mut causes, mut problems) = (HashMap::new(), folder.problems.clone());
            let (suite, runs, mask) = folder.fold_whole(&names, |name, opened| {
                let within_suite_run = |problem: &Problem| Problem {
                    file: format!("cases/{name}/{}", problem.file),
                    ..problem.clone()
                };
                problems.extend(opened.problems.iter().map(within_suite_run));
                causes.extend(Cause::of(opened).map(|cause| (name.to_owned(), cause)));
            });
            let is_running = suite.status == SuiteStatus::Running && !self.is_at_one_moment;
            (OpenedSuiteRun { suite, runs, causes, mask, problems }, is_running)
        }))
    }
}

/// Runs file work off the threads that answer requests.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    // Each thread keeps the memory that it used, so a crowd must not get one each.
    static THREADS: Semaphore = Semaphore::const_new(16);
    let turn = THREADS.acquire().await;
    tokio::task::spawn_blocking(move || (work(), turn).0)
        .await
        .unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
