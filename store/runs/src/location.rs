//! What a path given by a user is, and the root that it belongs to.

use std::io;
use std::path::{Path, PathBuf};

use crate::discover::{is_run, is_suite_run};
use crate::{CASES_FOLDER, INDEX_FOLDER};

#[derive(Debug, thiserror::Error)]
pub enum LocateError {
    #[error("there is no folder {}", .0.display())]
    Missing(PathBuf),
    #[error("{} is a file, not a folder of runs", .0.display())]
    NotAFolder(PathBuf),
    #[error("the name of {} is not Unicode; rename it", .0.display())]
    NotUnicode(PathBuf),
    #[error("cannot open {}: {source}", path.display())]
    Io { path: PathBuf, source: io::Error },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Root,
    Suite,
    SuiteRun,
    Run,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    /// Canonical. Every `run_id` is relative to it.
    pub root: PathBuf,
    pub target: Target,
    /// The target, relative to the root; empty if it is the root, as a suite that stands alone is.
    pub path: String,
    /// The part of the root that may be read. It is empty, for all of it, unless the target was
    /// found among other things, as in a Downloads folder, which is not ours to search or index.
    pub confined_to: String,
}

impl Location {
    /// `path` may also be a file of a run or suite run, such as its `trace.jsonl`.
    pub fn of(path: &Path) -> Result<Self, LocateError> {
        let mut dir = dunce::canonicalize(path).map_err(|source| match source.kind() {
            io::ErrorKind::NotFound => LocateError::Missing(path.to_owned()),
            _ => LocateError::Io { path: path.to_owned(), source },
        })?;
        if !dir.is_dir() && !is_run(&dir) && !(dir.pop() && (is_run(&dir) || is_suite_run(&dir))) {
            return Err(LocateError::NotAFolder(path.to_owned()));
        }
        if dir.ends_with(CASES_FOLDER) && dir.parent().is_some_and(is_suite_run) {
            dir.pop();
        }
        let target = classify(&dir);
        if target == Target::Root {
            return Ok(Self { root: dir, target, path: String::new(), confined_to: String::new() });
        }
        let whole = suite_run_of(&dir).unwrap_or(&dir);
        let top = whole.parent().filter(|parent| classify(parent) == Target::Suite).unwrap_or(whole);
        let indexed_root =
            top.ancestors().skip(1).find(|above| above.join(INDEX_FOLDER).join("manifest.json").is_file());
        let root = indexed_root.or(top.parent()).ok_or_else(|| LocateError::NotAFolder(path.to_owned()))?;
        let is_ours = indexed_root.is_some() || holds_only_runs(root);
        if !is_ours && target == Target::Suite {
            return Ok(Self { root: dir.clone(), target, path: String::new(), confined_to: String::new() });
        }
        let relative = |inner: &Path| {
            let names: Option<Vec<_>> =
                inner.iter().skip(root.iter().count()).map(|name| name.to_str()).collect();
            names.map(|names| names.join("/")).ok_or_else(|| LocateError::NotUnicode(inner.to_owned()))
        };
        let confined_to = if is_ours { String::new() } else { relative(top)? };
        Ok(Self { root: root.to_owned(), target, path: relative(&dir)?, confined_to })
    }
}

/// For paths relative to the root, in which the empty one is the root.
pub fn is_at_or_under(path: &str, folder: &str) -> bool {
    folder.is_empty()
        || path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// The suite run that the run in `dir` is a case of.
pub fn suite_run_of(dir: &Path) -> Option<&Path> {
    let cases = dir.parent().filter(|cases| cases.ends_with(CASES_FOLDER))?;
    cases.parent().filter(|suite_run| is_suite_run(suite_run))
}

fn classify(dir: &Path) -> Target {
    if is_run(dir) {
        Target::Run
    } else if is_suite_run(dir) {
        Target::SuiteRun
    } else if !dir.join(INDEX_FOLDER).is_dir() && is_suite(dir) {
        Target::Suite
    } else {
        Target::Root
    }
}

fn is_suite(dir: &Path) -> bool {
    let (suite_runs, others): (Vec<_>, Vec<_>) = some_children(dir).partition(|child| is_suite_run(child));
    suite_runs.len() > others.len() && !others.iter().any(|child| is_run(child))
}

/// An index is written above the folder that the user named only where that is beyond doubt.
fn holds_only_runs(dir: &Path) -> bool {
    let is_named_so =
        dir.file_name().is_some_and(|name| name.to_string_lossy().to_lowercase().contains("trajector"));
    is_named_so
        || (some_children(dir).count() > 1
            && some_children(dir).all(|child| classify(&child) != Target::Root))
}

/// A sample is enough, and keeps the first page of a huge folder quick.
fn some_children(dir: &Path) -> impl Iterator<Item = PathBuf> {
    let children = dir.read_dir().into_iter().flatten().flatten();
    children
        .filter(|child| !child.file_name().as_encoded_bytes().starts_with(b"."))
        .take(32)
        .map(|child| child.path())
}
