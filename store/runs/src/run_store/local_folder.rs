//! The [`RunStore`] of a folder on this computer.

use std::path::{Path, PathBuf};

use events::{NoteAdded, RunFiles};

use super::{
    EntryListing, FetchedPath, ListedEntry, ListedSuiteRun, MediaChoice, OpenError, RunStore, StoreError,
};
use crate::location::entries_at;
use crate::{Entry, LocationKind, NoteError, OpenedRun, RunId, is_suite_run, started_at, target_of};

/// A folder of runs. Its files are read in place.
#[derive(Debug)]
pub struct LocalFolder {
    root: PathBuf,
    confined_to: RunId,
}

impl LocalFolder {
    /// Opens the canonical path `root`. Only what is at or under `confined_to` can be fetched from it.
    pub fn new(root: PathBuf, confined_to: RunId) -> Self {
        Self { root, confined_to }
    }

    /// Returns `None` if `path` does not exist or leads outside the folder, even through a symbolic link.
    fn resolve(&self, path: &str) -> Option<PathBuf> {
        if !path.is_empty() && !RunFiles::is_plain_name(path) {
            return None;
        }
        // The root is canonicalized too, because on Windows it has the prefix `\\?\` only if it is long.
        let canonical_root = self.root.canonicalize().ok()?;
        let canonical = self.root.join(path).canonicalize().ok()?;
        let relative = canonical.strip_prefix(canonical_root).ok()?;
        relative
            .starts_with(&self.confined_to)
            .then(|| self.root.components().chain(relative.components()).collect())
    }
}

impl RunStore for LocalFolder {
    fn address_of(&self, path: &str) -> String {
        // Collecting the components removes a trailing slash, and gives Windows its own separator.
        self.root.join(path).components().collect::<PathBuf>().display().to_string()
    }

    fn locate(&self, path: &str) -> Result<(RunId, LocationKind), OpenError> {
        let target = self.resolve(path).and_then(target_of);
        target
            .and_then(|(dir, kind)| Some((self.id_of(&dir)?, kind)))
            .ok_or_else(|| OpenError::NotFound(path.to_owned()))
    }

    fn fetch(&self, path: &str, _: MediaChoice) -> Result<FetchedPath, OpenError> {
        let resolved = self.resolve(path).ok_or_else(|| OpenError::NotFound(path.to_owned()))?;
        Ok(FetchedPath { path: resolved, _owner: None })
    }

    fn id_of(&self, fetched: &Path) -> Option<RunId> {
        RunId::from_path(&self.root, fetched)
    }

    fn entries(&self, path: &str) -> Result<EntryListing, StoreError> {
        let Some(id) = self.resolve(path).and_then(|dir| self.id_of(&dir)) else {
            return Ok(EntryListing::default());
        };
        let found = entries_at(&self.root, &id);
        let describe = |entry: Entry| ListedEntry {
            run_count: entry.run_count(),
            path: entry.path,
            kind: Some(entry.kind),
            stamp: entry.stamp,
            modified: entry.modified,
        };
        Ok(EntryListing {
            entries: found.entries.into_iter().map(describe).collect(),
            problems: found.problems,
        })
    }

    fn suite_runs_in(&self, folder: &str) -> Result<Vec<ListedSuiteRun>, StoreError> {
        // The folder may be above the part that can be fetched, so each child is checked instead.
        let is_plain = folder.is_empty() || RunFiles::is_plain_name(folder);
        let children = is_plain.then(|| self.root.join(folder).read_dir().ok()).flatten();
        let mut suite_runs = Vec::new();
        for child in children.into_iter().flatten().flatten() {
            let dir = child.path();
            if child.file_type().is_ok_and(|kind| kind.is_dir())
                && let Some(path) = self.id_of(&dir).filter(|path| path.is_at_or_under(&self.confined_to))
                && is_suite_run(&dir)
            {
                suite_runs.push(ListedSuiteRun { path, started_at: started_at(&dir), outline: None });
            }
        }
        Ok(suite_runs)
    }

    fn add_note(
        &self,
        path: &str,
        opened: &OpenedRun,
        step: Option<u32>,
        note: NoteAdded,
    ) -> Result<(), NoteError> {
        opened.add_note(&self.fetch(path, MediaChoice::None)?, step, note).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_root::TestRoot;

    #[test]
    fn nothing_outside_the_readable_part_is_found() {
        let top = TestRoot::new();
        for suite_run in ["root/shop", "root/other", "outside"] {
            top.write(&format!("{suite_run}/suite.jsonl"), "");
            top.write_run(&format!("{suite_run}/cases/a"), 1);
        }
        #[cfg(unix)]
        std::os::unix::fs::symlink("../../outside", top.path.join("root/shop/link")).unwrap();
        let folder = LocalFolder::new(top.path.join("root"), "shop".into());

        let located = folder.locate("shop/cases/a/trace.jsonl").unwrap();
        assert_eq!(located, ("shop/cases/a".into(), LocationKind::Run));
        assert_eq!(folder.entries("shop/cases/a").unwrap().entries[0].path, "shop");
        let absolute = top.path.join("outside");
        for path in ["other", "shop/absent", "../outside", "shop/link", absolute.to_str().unwrap()] {
            assert!(matches!(folder.fetch(path, MediaChoice::None), Err(OpenError::NotFound(_))), "{path}");
            assert!(folder.entries(path).unwrap().entries.is_empty(), "{path}");
        }
        let listed = |path| folder.suite_runs_in(path).unwrap().into_iter().map(|listed| listed.path);
        assert_eq!(listed("").chain(listed("..")).collect::<Vec<_>>(), ["shop"]);
    }
}
