//! Checks each path that open pages follow, once for all of those pages.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use index::{IndexError, StoreError};
use parking_lot::Mutex;
use query::QueryError;
use tokio::sync::{Notify, watch};

use super::activity::RecentActivity;
use super::watcher::FolderWatcher;
use super::{read_version, root_version};
use crate::blocking::run_blocking;
use crate::runs_folder::RunsFolder;

/// All changes within this time after a check are covered by one more check.
const MIN_PAUSE: Duration = Duration::from_millis(300);
/// The pause after a check grows with the time that the check took, up to this limit. Without it, a check that
/// waited minutes for the first indexing would stop the updates for even longer.
const MAX_PAUSE: Duration = Duration::from_secs(10);
/// After its pause, a path is checked within this time even if no watch reports a change. Killing a run changes no
/// file, a network share reports no changes, and a team store cannot be watched.
const MAX_QUIET_TIME: Duration = Duration::from_secs(2);
/// A pause is this many times as long as the check before it, so that slow checks leave time for pages.
const PAUSE_PER_CHECK_TIME: u32 = 4;

/// What a monitor tells its pages, whenever it differs from the last time.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum PageUpdate {
    /// `running` is included so that the same version is announced again when a run stops without changing it.
    Current {
        version: String,
        running: BTreeSet<String>,
    },
    Unavailable {
        reason: String,
    },
}

#[derive(Debug, thiserror::Error)]
enum CheckError {
    #[error(transparent)]
    Index(#[from] IndexError),
    #[error(transparent)]
    Query(#[from] QueryError),
    #[error(transparent)]
    TeamStore(#[from] StoreError),
}

/// The value is `None` until the first check has ended.
type UpdateSender = watch::Sender<Option<PageUpdate>>;

/// One page's view of a monitor. A slow page skips to the latest announcement.
pub(super) struct PageSubscription(watch::Receiver<Option<PageUpdate>>);

impl PageSubscription {
    /// Returns the current announcement on the first call, and then waits for each new one.
    pub async fn next(&mut self) -> Option<PageUpdate> {
        loop {
            self.0.changed().await.ok()?;
            let latest = self.0.borrow_and_update().clone();
            if latest.is_some() {
                return latest;
            }
        }
    }
}

/// The monitors of all paths that are followed. A monitor ends when its last page has closed.
pub(crate) struct MonitorRegistry {
    folder: Arc<RunsFolder>,
    watcher: FolderWatcher,
    /// Each monitor's task owns its sender. If the task panics, its streams end, and their pages connect again.
    by_path: Mutex<HashMap<String, Weak<UpdateSender>>>,
}

impl MonitorRegistry {
    pub fn new(folder: Arc<RunsFolder>) -> Arc<Self> {
        Arc::new(Self { folder, watcher: FolderWatcher::default(), by_path: Mutex::default() })
    }

    /// Follows the run or suite run at `path`, or the whole folder if `path` is empty.
    pub(super) fn subscribe(self: &Arc<Self>, path: &str) -> PageSubscription {
        let mut by_path = self.by_path.lock();
        let mut receiver = match by_path.get(path).and_then(Weak::upgrade) {
            Some(announcer) => announcer.subscribe(),
            None => {
                let (announcer, receiver) = watch::channel(None);
                let announcer = Arc::new(announcer);
                by_path.insert(path.to_owned(), Arc::downgrade(&announcer));
                let monitor = PathMonitor {
                    monitors: self.clone(),
                    path: path.to_owned(),
                    announcer,
                    changed: Arc::default(),
                    known: None,
                };
                tokio::spawn(monitor.run());
                receiver
            }
        };
        receiver.mark_changed();
        PageSubscription(receiver)
    }
}

struct PathMonitor {
    monitors: Arc<MonitorRegistry>,
    path: String,
    announcer: Arc<UpdateSender>,
    /// The watcher wakes this. It remembers one wake-up, however many arrive during a check or a pause.
    changed: Arc<Notify>,
    /// The version that the last check found, and the activity at that time.
    known: Option<(String, RecentActivity)>,
}

impl PathMonitor {
    async fn run(mut self) {
        let mut quiet_time = MIN_PAUSE;
        while !self.unregister_if_unused() {
            let started_at = Instant::now();
            let announcement = self
                .check()
                .await
                .unwrap_or_else(|error| PageUpdate::Unavailable { reason: error.to_string() });
            let announcement = Some(announcement);
            if *self.announcer.borrow() != announcement {
                self.announcer.send_replace(announcement);
            }
            tokio::time::sleep((started_at.elapsed() * PAUSE_PER_CHECK_TIME).clamp(MIN_PAUSE, MAX_PAUSE))
                .await;
            // A new folder is reported before its log is written, and nobody watches it yet. So the checks
            // after a change become rarer only gradually.
            quiet_time = match tokio::time::timeout(quiet_time, self.changed.notified()).await {
                Ok(()) => MIN_PAUSE,
                Err(_) => MAX_QUIET_TIME.min(2 * quiet_time),
            };
        }
        self.watch(Vec::new()).await;
    }

    /// Returns true if no page follows the path any more. The next page that does will then start a new monitor.
    fn unregister_if_unused(&self) -> bool {
        let mut by_path = self.monitors.by_path.lock();
        let is_unused = self.announcer.is_closed();
        if is_unused {
            by_path.remove(&self.path);
        }
        is_unused
    }

    async fn check(&mut self) -> Result<PageUpdate, CheckError> {
        let version = self.read_version().await?;
        let activity = match self.known.take() {
            // While nothing runs, nothing can change without changing the version.
            Some((known, activity)) if known == version && activity.running.is_empty() => activity,
            _ => self.find_activity().await?,
        };
        if self.monitors.folder.is_local() {
            self.watch(activity.folders.clone()).await;
        }
        let running = activity.running.clone();
        self.known = Some((version.clone(), activity));
        Ok(PageUpdate::Current { version, running })
    }

    async fn read_version(&self) -> Result<String, CheckError> {
        let (folder, path) = (self.monitors.folder.clone(), self.path.clone());
        if path.is_empty() {
            return Ok(root_version(folder.store.stamp().await?));
        }
        Ok(run_blocking(move || read_version(&folder, &path)).await?)
    }

    async fn find_activity(&self) -> Result<RecentActivity, CheckError> {
        let (folder, path) = (self.monitors.folder.clone(), self.path.clone());
        if path.is_empty() {
            return Ok(folder
                .store
                .with_snapshot(|snapshot| RecentActivity::of_root(&folder, snapshot))
                .await?);
        }
        Ok(run_blocking(move || RecentActivity::of_path(&folder, &path)).await?)
    }

    async fn watch(&self, folders: Vec<PathBuf>) {
        let (monitors, changed) = (self.monitors.clone(), self.changed.clone());
        run_blocking(move || monitors.watcher.set_folders(&changed, &folders)).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_folder::TestFolder;

    /// Returns the version and the running paths. The time limit only keeps a broken monitor from hanging the test.
    async fn next(subscription: &mut PageSubscription) -> (String, Vec<String>) {
        match tokio::time::timeout(Duration::from_secs(60), subscription.next()).await.unwrap() {
            Some(PageUpdate::Current { version, running }) => (version, Vec::from_iter(running)),
            other => panic!("the monitor announced {other:?}"),
        }
    }

    #[tokio::test]
    async fn pages_share_one_monitor_which_reports_new_and_killed_runs_and_ends_with_them() {
        let test = TestFolder::new();
        let monitors = MonitorRegistry::new(test.folder.clone());
        let monitor_count = || monitors.by_path.lock().len();
        let mut pages: Vec<_> = (0..200).map(|_| monitors.subscribe("")).collect();
        let (empty, _) = next(&mut pages[0]).await;
        assert_eq!(monitor_count(), 1);

        let log = test.begin_run("new", "A goal");
        for page in &mut pages {
            let mut latest = next(page).await;
            while latest.0 == empty {
                latest = next(page).await;
            }
            assert_eq!(latest.1, ["new"]);
        }
        drop(log);
        while !next(&mut pages[0]).await.1.is_empty() {}

        drop(pages);
        let ended = async {
            while monitor_count() > 0 {
                tokio::time::sleep(MIN_PAUSE).await;
            }
        };
        assert!(tokio::time::timeout(Duration::from_secs(60), ended).await.is_ok());
    }
}
