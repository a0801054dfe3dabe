//! The part of a [`RunStore`] that a user named.

use std::path::Path;
use std::sync::Arc;

use events::{Problem, Redactor};

use super::{
    EntryListing, FetchedPath, ListedEntry, LocalFolder, MediaChoice, OpenError, OpenResultExt, RunStore,
    StoreError,
};
use crate::layout::case_dir;
use crate::{EntryKind, Location, LocationKind, OpenedRun, RunId, SuiteRunFolder, is_run, open_redacted_run};

/// A run, a suite run or a folder of them, with the store that keeps it.
#[derive(Clone, Debug)]
pub struct RunSelection {
    /// The store also gives the runs around the selected ones, such as a baseline.
    pub store: Arc<dyn RunStore>,
    /// The path is empty if the whole store is selected.
    pub path: RunId,
    /// The kind is that of the thing at `path`.
    pub kind: LocationKind,
}

impl From<Location> for RunSelection {
    fn from(Location { root, target, path, .. }: Location) -> Self {
        Self { store: Arc::new(LocalFolder::new(root, RunId::default())), path, kind: target }
    }
}

impl RunSelection {
    /// Selects `path` in the same store. It is relative to the store's root, and not to this selection.
    pub fn select(&self, path: &str) -> Result<Self, OpenError> {
        let (path, kind) = self.store.locate(path)?;
        Ok(Self { store: self.store.clone(), path, kind })
    }

    /// Returns the text by which the user knows the selection.
    pub fn address(&self) -> String {
        self.store.address_of(&self.path)
    }

    /// Makes the selected run or suite run readable on this computer.
    pub fn fetch(&self, media: MediaChoice) -> Result<FetchedPath, OpenError> {
        self.store.fetch(&self.path, media)
    }

    /// Lists the entries that hold the selected runs.
    pub fn entries(&self) -> Result<EntryListing, StoreError> {
        self.store.entries(&self.path)
    }

    /// Fetches `entry`, and passes each of its selected runs to `visit` with its id and its local path.
    ///
    /// The runs are redacted as by [`open_redacted_run`]. If only this entry cannot be fetched, it is left
    /// out, and the returned problem says why. An error means that other entries would fail too.
    pub fn open_runs(
        &self,
        entry: &ListedEntry,
        media: MediaChoice,
        secrets: &Redactor,
        mut visit: impl FnMut(&RunId, &Path, OpenedRun),
    ) -> Result<Option<Problem>, StoreError> {
        let left_out = |reason: &str| Some(Problem::in_file(&entry.path, format!("is left out: {reason}")));
        // If one case is selected, the media of the other cases are not needed.
        let selected = if entry.path.is_at_or_under(&self.path) { &entry.path } else { &self.path };
        let fetch = || -> Result<_, OpenError> {
            Ok((self.store.fetch(selected, media)?, self.store.fetch(&entry.path, MediaChoice::None)?))
        };
        let (_selected, dir) = match fetch().optional() {
            Ok(Some(fetched)) => fetched,
            Ok(None) => return Ok(left_out("it has been moved or deleted")),
            Err(error) if error.affects_only_one_entry() => return Ok(left_out(&error.to_string())),
            Err(error) => return Err(error),
        };
        let kind = entry.kind.clone().unwrap_or_else(|| {
            if is_run(&dir) { EntryKind::Run } else { EntryKind::SuiteRun(SuiteRunFolder::case_names(&dir)) }
        });
        match kind {
            EntryKind::Run => visit(&entry.path, &dir, open_redacted_run(&dir, secrets)),
            EntryKind::SuiteRun(names) => {
                SuiteRunFolder::open(&dir, secrets).open_cases(&names, |name, opened| {
                    let id = entry.path.case_path(name);
                    if id.is_at_or_under(&self.path) {
                        visit(&id, &case_dir(&dir, name), opened);
                    }
                });
            }
        }
        Ok(None)
    }
}
