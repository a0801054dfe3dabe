//! The served folder: what may be read of it, and the runs lately opened.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use events::{Mask, RunFiles, SuiteRun};
use migrations::{
    EntryKind, Location, OpenedRun, SuiteFolder, discover, is_run, is_suite_run, open_run, stamp_of_run,
};
use store::{Progress, Store};
use tokio::sync::watch;

/// Each arrow key is a request, and should not read the log again.
const RUNS_KEPT_OPEN: usize = 4;

pub struct Folder {
    pub location: Location,
    pub store: Arc<Store>,
    /// Runs read and runs to read, until the first indexing is over.
    pub indexing: watch::Sender<Option<(usize, usize)>>,
    open_runs: Mutex<VecDeque<(PathBuf, u64, Arc<OpenedRun>)>>,
}

pub struct OpenedSuiteRun {
    pub suite: SuiteRun,
    /// With their paths, and without their details.
    pub cases: Vec<(String, OpenedRun)>,
    pub mask: Mask,
    pub problems: Vec<events::Problem>,
}

impl Folder {
    pub fn new(location: Location, progress: Progress) -> Self {
        let indexing = watch::Sender::new(Some((0, 0)));
        let shown = indexing.clone();
        let both: Progress = Arc::new(move |done, total| {
            shown.send_modify(|state| *state = state.map(|_| (done, total)));
            progress(done, total);
        });
        Self {
            store: Arc::new(Store::of_root(location.clone(), both)),
            location,
            indexing,
            open_runs: Mutex::default(),
        }
    }

    pub fn index_in_background(self: &Arc<Self>) {
        let folder = self.clone();
        // A thread of its own, as the runtime would wait for a blocking task before exiting.
        std::thread::spawn(move || {
            if let Err(error) = folder.store.snapshot() {
                tracing::warn!("{error}");
            }
            folder.indexing.send_replace(None);
        });
    }

    /// The real path of `path`, if it exists and, with links resolved, is in the served folder.
    pub fn resolve(&self, path: &str) -> Option<PathBuf> {
        let Location { root, confined_to, .. } = &self.location;
        let path = path.trim_end_matches('/');
        if !path.is_empty() && !RunFiles::is_plain_name(path) {
            return None;
        }
        dunce::canonicalize(root.join(path)).ok().filter(|real| real.starts_with(root.join(confined_to)))
    }

    /// The inverse of `resolve`.
    pub fn relative(&self, real: &std::path::Path) -> String {
        let names = real.strip_prefix(&self.location.root).into_iter().flatten();
        names.map(|name| name.to_string_lossy()).collect::<Vec<_>>().join("/")
    }

    pub fn open_run(&self, path: &str) -> Option<Arc<OpenedRun>> {
        let dir = self.resolve(path).filter(|dir| is_run(dir))?;
        let stamp = stamp_of_run(&dir);
        let open_runs = || self.open_runs.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((.., opened)) =
            open_runs().iter().find(|(open_dir, open_stamp, _)| (open_dir, *open_stamp) == (&dir, stamp))
        {
            return Some(opened.clone());
        }
        let opened = Arc::new(open_run(&dir));
        // A running one can become interrupted with no change to its files.
        if !opened.run.is_live {
            let mut open_runs = open_runs();
            open_runs.truncate(RUNS_KEPT_OPEN - 1);
            open_runs.push_front((dir, stamp, opened.clone()));
        }
        Some(opened)
    }

    pub fn open_suite_run(&self, path: &str) -> Option<OpenedSuiteRun> {
        let dir = self.resolve(path).filter(|dir| is_suite_run(dir))?;
        let path = self.relative(&dir);
        let entry =
            discover(&self.location.root, &path).entries.into_iter().find(|entry| entry.path == path)?;
        let EntryKind::SuiteRun(names) = entry.kind else { return None };
        let folder = SuiteFolder::open(&dir);
        let open_case =
            |name: &String| (SuiteFolder::case_path(&path, name), folder.open_case(name).without_details());
        let mut cases: Vec<_> = names.iter().map(open_case).collect();
        cases.sort_by_key(|(_, case)| case.run.started_at());
        let mask = Mask::union(cases.iter().map(|(_, case)| &case.mask));
        let suite = folder.fold(&cases.iter().map(|(_, case)| &case.run).collect::<Vec<_>>(), &mask);
        Some(OpenedSuiteRun { suite, cases, mask, problems: folder.problems })
    }
}

/// Runs file work off the threads that answer requests.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
