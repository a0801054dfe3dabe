//! Applies a retention policy to a folder of runs.

use std::collections::HashSet;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use events::{Redactor, Status, Timestamp, is_being_written};
use rayon::prelude::*;

use super::{RetentionCandidate, RetentionPlan, RetentionPolicy};
use crate::layout::{
    FEEDBACK_LOG, HTML_REPORT_FILE, HYPIUM_PROJECT_FOLDER, PRUNING_FOLDER, RAW_SCREENS_FOLDER,
    RECEIVED_SPANS, SCREENSHOTS_FOLDER, SUITE_LOG, TRACE_LOG,
};
use crate::{
    Entry, EntryKind, Location, RunId, SuiteRunFolder, open_run_redacting_own_passwords, started_at,
};

/// An HTML report counts as media, because most of it is pictures.
const MEDIA: [&str; 3] = [SCREENSHOTS_FOLDER, RAW_SCREENS_FOLDER, HTML_REPORT_FILE];

impl RetentionPolicy {
    /// Chooses what to delete at or under `location`. It deletes nothing.
    ///
    /// An entry is kept if it is running, renamed, reviewed, protected or another program's, or if it holds a Hypium project or
    /// other runs.
    pub fn plan_for_folder(&self, location: &Location) -> RetentionPlan<Entry> {
        let root = &location.root;
        let mut entries = location.entries().entries;
        entries.retain(|entry| entry.path.is_at_or_under(&location.path));
        let total_bytes = match self.max_size {
            Some(_) => entries.par_iter().map(|entry| size_of_tree(&root.join(&entry.path))).sum(),
            None => 0,
        };
        let folders_with_runs: HashSet<_> = entries.iter().flat_map(|entry| ancestors(&entry.path)).collect();
        let protected = self.protected_entries();

        let freed_bytes = |entry: &Entry| {
            let dir = root.join(&entry.path);
            let is_reviewed = || ids_within(entry).any(|id| root.join(id).join(FEEDBACK_LOG).exists());
            if (!self.reviewed_too && is_reviewed()) || is_running(root, entry) {
                return None;
            }
            let bytes = if self.media_only {
                self.unprotected_media(root, entry).iter().map(|path| size_of_tree(path)).sum()
            } else if protected.contains(&entry.path)
                || folders_with_runs.contains(entry.path.as_str())
                || dir.join(HYPIUM_PROJECT_FOLDER).exists()
            {
                return None;
            } else {
                size_of_tree(&dir)
            };
            (bytes > 0).then_some(bytes)
        };
        let to_candidate = |entry: &Entry| {
            // A run that was killed before its first line has no recorded time.
            let started_at = started_at(&root.join(&entry.path)).or(entry.modified.map(Timestamp::from))?;
            Some(RetentionCandidate { id: entry.path.clone(), started_at, entry: entry.clone() })
        };
        // droidrun names its folders as we do.
        let is_ours = |entry: &&Entry| {
            let has_file = |name: &&str| root.join(&entry.path).join(name).exists();
            entry.has_recorded_name()
                && (entry.kind != EntryKind::Run || [TRACE_LOG, RECEIVED_SPANS].iter().any(has_file))
        };
        let candidates = entries.par_iter().filter(is_ours).filter_map(to_candidate);
        self.plan(candidates.collect(), total_bytes, freed_bytes)
    }

    /// Deletes `entry`, or only its media, in such a way that no reader finds half of a run.
    ///
    /// Returns false, and deletes nothing, if the entry has been resumed or has gone since it was chosen.
    pub fn delete(&self, root: &Path, entry: &Entry) -> io::Result<bool> {
        let dir = root.join(&entry.path);
        if !dir.exists() || is_running(root, entry) {
            return Ok(false);
        }
        if self.media_only {
            for path in self.unprotected_media(root, entry) {
                remove_tree(&path)?;
            }
        } else {
            let trash = dir.with_file_name(PRUNING_FOLDER);
            // An interrupted prune may have left a run there.
            remove_tree(&trash)?;
            fs::rename(dir, &trash)?;
            remove_tree(&trash)?;
        }
        crate::journal::record_change(&root.join(&entry.path));
        Ok(true)
    }

    fn unprotected_media(&self, root: &Path, entry: &Entry) -> Vec<PathBuf> {
        let unprotected = ids_within(entry).filter(|id| !self.protected_runs.contains(id));
        unprotected.flat_map(|id| MEDIA.map(|name| root.join(&id).join(name))).collect()
    }
}

/// Returns the ids of the entry's cases, and its own id.
fn ids_within(entry: &Entry) -> impl Iterator<Item = RunId> {
    let cases = entry.case_names().iter().map(|name| entry.path.case_path(name));
    cases.chain([entry.path.clone()])
}

/// Returns the paths of the folders above `path`, without the root.
fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(end, _)| &path[..end])
}

fn is_running(root: &Path, entry: &Entry) -> bool {
    let dir = root.join(&entry.path);
    match &entry.kind {
        EntryKind::Run => {
            is_being_written(&dir.join(TRACE_LOG))
                || open_run_redacting_own_passwords(&dir, &Redactor::default()).run.status()
                    == Status::Running
        }
        EntryKind::SuiteRun(cases) => {
            is_being_written(&dir.join(SUITE_LOG))
                || SuiteRunFolder::open(&dir, &Redactor::default()).is_running(cases)
        }
    }
}

/// Returns the bytes in a file or folder. Links are not followed, and whatever cannot be read counts as
/// empty.
fn size_of_tree(path: &Path) -> u64 {
    let Ok(metadata) = path.symlink_metadata() else { return 0 };
    if !metadata.is_dir() {
        return metadata.len();
    }
    let Ok(children) = path.read_dir() else { return 0 };
    children.flatten().map(|child| size_of_tree(&child.path())).sum()
}

/// Deletes a file or folder, if it exists. A link is deleted, and is never followed.
fn remove_tree(path: &Path) -> io::Result<()> {
    let is_file = path.symlink_metadata().is_ok_and(|metadata| metadata.is_file());
    let removed = if is_file { fs::remove_file(path) } else { fs::remove_dir_all(path) };
    match removed {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        other => other,
    }
}
