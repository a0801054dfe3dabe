//! Deleting one run or suite run, or its media, so that no reader meets half of it.

use std::collections::HashSet;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use events::{Mask, SUITE_LOG, Status, TRACE_LOG, is_being_written};
use runs::{Entry, EntryKind, PRUNING_FOLDER, SuiteFolder, open_run_alone};

use super::choice::Rules;

pub fn is_running(root: &Path, entry: &Entry) -> bool {
    let dir = root.join(&entry.path);
    match &entry.kind {
        EntryKind::Run => {
            is_being_written(&dir.join(TRACE_LOG))
                || open_run_alone(&dir, &Mask::default()).run.status() == Status::Running
        }
        EntryKind::SuiteRun(cases) => {
            is_being_written(&dir.join(SUITE_LOG))
                || SuiteFolder::open(&dir, &Mask::default()).is_running(cases)
        }
    }
}

/// Returns its own path and those of its cases, from the root.
fn paths_of(entry: &Entry) -> impl Iterator<Item = String> {
    let cases = if let EntryKind::SuiteRun(names) = &entry.kind { &names[..] } else { &[] };
    cases.iter().map(|name| SuiteFolder::case_path(&entry.path, name)).chain([entry.path.clone()])
}

pub fn folders_of(root: &Path, entry: &Entry) -> impl Iterator<Item = PathBuf> {
    paths_of(entry).map(|path| root.join(path))
}

/// Returns the media of its runs that are not `spared`. A saved report is mostly its pictures.
pub fn media_of(root: &Path, entry: &Entry, spared: &HashSet<String>) -> Vec<PathBuf> {
    let media = |path: String| {
        ["screenshots", "uitest_raw", viewer::REPORT_FILE].map(|name| root.join(&path).join(name))
    };
    paths_of(entry).filter(|path| !spared.contains(path)).flat_map(media).collect()
}

/// A link is deleted, and never followed.
fn delete(path: &Path) -> io::Result<()> {
    let deleted = if path.symlink_metadata().is_ok_and(|found| found.is_file()) {
        fs::remove_file(path)
    } else {
        fs::remove_dir_all(path)
    };
    deleted.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

/// False if it has been resumed, or has gone, since it was chosen.
pub fn remove(root: &Path, entry: &Entry, rules: &Rules) -> io::Result<bool> {
    let dir = root.join(&entry.path);
    if !dir.exists() || is_running(root, entry) {
        return Ok(false);
    }
    if rules.media_only {
        return media_of(root, entry, &rules.spared).iter().try_for_each(|path| delete(path)).map(|()| true);
    }
    // Whatever an interrupted prune left there goes too.
    let bin = dir.with_file_name(PRUNING_FOLDER);
    delete(&bin)?;
    fs::rename(dir, &bin)?;
    delete(&bin).map(|()| true)
}
