//! Watches a limited number of folders, never recursively, and wakes whoever asked for a folder when it changes.
//!
//! Watching only makes updates arrive sooner. A folder that cannot be watched is therefore no error.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use notify::event::{AccessKind, AccessMode};
use notify::{Event, EventKind, RecommendedWatcher, RecursiveMode, Watcher};
use parking_lot::Mutex;
use runs::layout::{INDEX_FOLDER, INDEX_JOURNAL_FILE};
use tokio::sync::Notify;

/// Linux may allow a user as few as 8,192 watches, and editors need most of them.
const MAX_WATCHES: usize = 512;

/// Maps each watched folder to those who want to be woken.
type Listeners = HashMap<PathBuf, Vec<Arc<Notify>>>;

#[derive(Default)]
pub(super) struct FolderWatcher {
    /// The system's watcher is created when it is first needed. Its lock is held throughout a change of watches.
    system: Mutex<Option<RecommendedWatcher>>,
    /// The system's watcher takes this lock for each event, so it must not be held during a call to that watcher.
    listeners: Arc<Mutex<Listeners>>,
}

impl FolderWatcher {
    /// Wakes `listener` when something changes directly in one of `folders`, and no longer for any other
    /// folder. At the limit, the last of `folders` are left out. This blocks.
    pub fn set_folders(&self, listener: &Arc<Notify>, folders: &[PathBuf]) {
        let mut system = self.system.lock();
        let (unused, new) = update_listeners(&mut self.listeners.lock(), listener, folders);
        if system.is_none() && !new.is_empty() {
            let listeners = self.listeners.clone();
            let handle = move |event: notify::Result<Event>| wake(&listeners.lock(), event.ok());
            *system = notify::recommended_watcher(handle)
                .inspect_err(|error| tracing::debug!("folders cannot be watched: {error}"))
                .ok();
        }
        if let Some(system) = system.as_mut() {
            for folder in unused {
                // This fails if the folder was deleted, which has ended the watch already.
                _ = system.unwatch(&folder);
            }
        }
        for folder in new {
            let watch =
                |system: &mut RecommendedWatcher| system.watch(&folder, RecursiveMode::NonRecursive).is_ok();
            let is_watched = folder.is_dir() && system.as_mut().is_some_and(watch);
            if !is_watched {
                // The next call tries again, because the folder may exist by then.
                self.listeners.lock().remove(&folder);
            }
        }
    }
}

/// Gives `listener` exactly `folders`. Returns the folders that nobody needs any more, and the new ones.
fn update_listeners(
    all: &mut Listeners,
    listener: &Arc<Notify>,
    folders: &[PathBuf],
) -> (Vec<PathBuf>, Vec<PathBuf>) {
    let wanted: HashSet<_> = folders.iter().collect();
    for listeners in all.values_mut() {
        listeners.retain(|other| !Arc::ptr_eq(other, listener));
    }
    let unused = all.extract_if(|folder, listeners| listeners.is_empty() && !wanted.contains(folder));
    let unused = unused.map(|(folder, _)| folder).collect();
    let mut new = Vec::new();
    for folder in folders {
        if let Some(listeners) = all.get_mut(folder) {
            listeners.push(listener.clone());
        } else if all.len() < MAX_WATCHES {
            all.insert(folder.clone(), vec![listener.clone()]);
            new.push(folder.clone());
        }
    }
    (unused, new)
}

/// Wakes the listeners that `event` concerns. It is `None` after an error, when any event may have been lost.
fn wake(all: &Listeners, event: Option<Event>) {
    let Some(event) = event.filter(|event| !event.need_rescan()) else {
        return all.values().flatten().for_each(|listener| listener.notify_one());
    };
    // Reading changes nothing. A file that is closed after writing may be the lock of a run that was killed.
    if matches!(event.kind, EventKind::Access(access) if access != AccessKind::Close(AccessMode::Write)) {
        return;
    }
    for path in event.paths.iter().filter(|path| !is_derived(path)) {
        // The event is about a watched folder itself, or about something directly in it.
        let listeners = path.ancestors().take(2).filter_map(|folder| all.get(folder));
        listeners.flatten().for_each(|listener| listener.notify_one());
    }
}

/// Returns true for the index, which the viewer writes itself in answer to a change. Only its journal reports one.
fn is_derived(path: &Path) -> bool {
    let is_in_index = path.parent().is_some_and(|parent| parent.ends_with(INDEX_FOLDER));
    path.ends_with(INDEX_FOLDER) || (is_in_index && !path.ends_with(INDEX_JOURNAL_FILE))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures::FutureExt;
    use notify::event::ModifyKind;

    use super::*;

    #[test]
    fn only_a_change_of_a_run_or_of_the_journal_wakes_a_listener() {
        let listener = Arc::<Notify>::default();
        let mut all = Listeners::new();
        update_listeners(&mut all, &listener, &["root", "root/.index", "root/shop/run"].map(PathBuf::from));
        let write = EventKind::Modify(ModifyKind::Any);
        for (kind, path, wakes) in [
            (write, "root/new", true),
            (write, "root/shop/run", true),
            (write, "root/shop/run/trace.jsonl", true),
            (write, "root/.index/journal", true),
            (EventKind::Access(AccessKind::Close(AccessMode::Write)), "root/shop/run/trace.lock", true),
            (EventKind::Access(AccessKind::Open(AccessMode::Any)), "root/shop/run/trace.jsonl", false),
            (EventKind::Access(AccessKind::Open(AccessMode::Any)), "root/.index/journal", false),
            (write, "root/.index", false),
            (write, "root/.index/manifest.json", false),
            (write, "root/other/trace.jsonl", false),
        ] {
            wake(&all, Some(Event::new(kind).add_path(path.into())));
            assert_eq!(listener.notified().now_or_never().is_some(), wakes, "{kind:?} {path}");
        }
    }

    #[test]
    fn watches_are_shared_limited_and_released() {
        let (first, second) = (Arc::<Notify>::default(), Arc::<Notify>::default());
        let folders: Vec<_> = (0..MAX_WATCHES + 5).map(|number| PathBuf::from(number.to_string())).collect();
        let mut all = Listeners::new();
        assert_eq!(update_listeners(&mut all, &first, &folders), (vec![], folders[..MAX_WATCHES].to_vec()));
        assert_eq!(update_listeners(&mut all, &first, &folders), (vec![], vec![]));
        assert_eq!(update_listeners(&mut all, &second, &folders[..1]), (vec![], vec![]));
        assert_eq!(update_listeners(&mut all, &first, &[]).0.len(), MAX_WATCHES - 1);
        assert_eq!(update_listeners(&mut all, &second, &[]), (folders[..1].to_vec(), vec![]));
    }

    #[tokio::test]
    async fn a_folder_that_was_missing_at_first_is_watched_once_it_exists() {
        let root = tempfile::tempdir().unwrap();
        let folders = [root.path().canonicalize().unwrap().join("run")];
        let (watcher, listener) = (FolderWatcher::default(), Arc::<Notify>::default());
        watcher.set_folders(&listener, &folders);
        std::fs::create_dir(&folders[0]).unwrap();
        watcher.set_folders(&listener, &folders);
        std::fs::write(folders[0].join("trace.jsonl"), "{}").unwrap();
        assert!(tokio::time::timeout(Duration::from_secs(60), listener.notified()).await.is_ok());
    }
}
