//! Walking a folder for runs and suite runs.

use std::fs::{self, Metadata};
use std::hash::Hasher;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use chrono::NaiveDateTime;
use events::{FEEDBACK_LOG, Problem, RunFiles, SUITE_LOG, TRACE_LOG};
use rayon::prelude::*;
use twox_hash::XxHash64;

use crate::open::notes_of;
use crate::{CASES_FOLDER, EXPORTED_FOLDER, INDEX_FOLDER, PRUNING_FOLDER};
use migrations::{META_FILE, REPORT_FILE, atif};

/// A single run, or a suite run with its cases, whose rows depend on each other.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Relative to the root, with `/`.
    pub path: String,
    pub kind: EntryKind,
    /// Changes with the size or time of any file that its rows come from.
    pub stamp: u64,
    /// The size of its logs, as a measure of the work of opening it.
    pub bytes: u64,
    /// The latest time of those files.
    pub modified: Option<SystemTime>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EntryKind {
    Run,
    /// With the names of the folders under `cases/` that hold a run.
    SuiteRun(Vec<String>),
}

impl Entry {
    /// Returns true if its folders still have the names that they were recorded under.
    ///
    /// Any other has been kept on purpose, or is not ours at all.
    pub fn has_its_recorded_name(&self) -> bool {
        let name = self.path.rsplit('/').next().unwrap_or("").trim_start_matches("test_");
        let Ok((_, id)) = NaiveDateTime::parse_and_remainder(name, "%Y%m%d_%H%M%S_") else { return false };
        let cases = if let EntryKind::SuiteRun(names) = &self.kind { &names[..] } else { &[] };
        let mut ids = cases.iter().map(|name| name.rsplit('_').next().unwrap_or(name)).chain([id]);
        ids.all(|id| id.len() == 8 && id.bytes().all(|digit| digit.is_ascii_hexdigit()))
    }

    pub fn case_names(&self) -> &[String] {
        if let EntryKind::SuiteRun(names) = &self.kind { names } else { &[] }
    }

    pub fn run_count(&self) -> usize {
        match &self.kind {
            EntryKind::Run => 1,
            EntryKind::SuiteRun(cases) => cases.len(),
        }
    }

    /// Returns the `YYYYMMDD_HHMMSS` in its folder's name, for keeping runs of about the same time together.
    ///
    /// It is in the time zone of the computer that recorded it. To order runs, use [`crate::started_at`].
    pub fn named_time(&self) -> &str {
        self.path.rsplit('/').next().and_then(named_time).unwrap_or("")
    }
}

#[derive(Debug, Default)]
pub struct Discovery {
    /// In order of path.
    pub entries: Vec<Entry>,
    /// Folders that could not be searched.
    pub problems: Vec<Problem>,
}

impl Discovery {
    /// Changes with any of its entries.
    pub fn stamp(&self) -> u64 {
        let mut hash = XxHash64::default();
        for entry in &self.entries {
            hash.write(entry.path.as_bytes());
            hash.write_u64(entry.stamp);
        }
        hash.finish()
    }

    fn merged(mut self, mut other: Self) -> Self {
        self.entries.append(&mut other.entries);
        self.problems.append(&mut other.problems);
        self
    }
}

/// Everything at or under `root/below`, at any depth. `root` must be canonical.
///
/// Links are not followed: one that stays inside would count runs twice or loop, and one that
/// leaves would show files from outside the folder.
pub fn discover(root: &Path, below: &str) -> Discovery {
    let mut found = walk(root, below);
    found.entries.sort_unstable_by(|left, right| left.path.cmp(&right.path));
    found.problems.sort_unstable_by(|left, right| left.file.cmp(&right.file));
    found
}

fn walk(root: &Path, path: &str) -> Discovery {
    let dir = root.join(path);
    let mut stamp = Stamp::default();
    if !path.is_empty() && stamp.add_run(&dir) {
        return Discovery { entries: vec![stamp.entry(path, EntryKind::Run)], problems: Vec::new() };
    }
    let listing = Listing::of(root, path);
    let mut found = Discovery { entries: Vec::new(), problems: listing.problems };
    let (mut folders, mut documents) = (listing.folders, listing.documents);
    if folders.iter().any(|name| name == "device_state") && dir.join(META_FILE).is_file() {
        found.problems.push(Problem::in_file(&join(path, TRACE_LOG), "is missing, so this run is left out"));
    }
    let has_cases = folders.iter().any(|name| name == CASES_FOLDER);
    if !path.is_empty() && is_suite_run_given(&dir, has_cases) {
        folders.retain(|name| name != CASES_FOLDER);
        documents.clear();
        found = found.merged(suite_run(root, path, has_cases));
    }
    let in_files = documents.par_iter().map(|name| {
        let (mut stamp, path) = (Stamp::default(), join(path, name));
        let entry = stamp.add_run(&root.join(&path)).then(|| stamp.entry(&path, EntryKind::Run));
        Discovery { entries: Vec::from_iter(entry), problems: Vec::new() }
    });
    let below = folders.par_iter().map(|name| walk(root, &join(path, name))).chain(in_files);
    found.merged(below.reduce(Discovery::default, Discovery::merged))
}

fn suite_run(root: &Path, path: &str, has_cases: bool) -> Discovery {
    let dir = root.join(path);
    let mut stamp = Stamp::default();
    stamp.add_suite_files(&dir);
    let cases_path = join(path, CASES_FOLDER);
    let listing = if has_cases { Listing::of(root, &cases_path) } else { Listing::default() };
    let (mut cases, mut others) = (Vec::new(), Discovery { entries: Vec::new(), problems: listing.problems });
    for name in listing.folders {
        if stamp.add_run(&dir.join(CASES_FOLDER).join(&name)) {
            stamp.hash.write(name.as_bytes());
            cases.push(name);
        } else {
            others = others.merged(walk(root, &join(&cases_path, &name)));
        }
    }
    others.entries.push(stamp.entry(path, EntryKind::SuiteRun(cases)));
    others
}

/// Changes with any file that opening the run in `dir` depends on.
pub fn stamp_of_run(dir: &Path) -> u64 {
    let mut stamp = Stamp::default();
    stamp.add_run(dir);
    if let Some(suite_run) = crate::suite_run_of(dir) {
        stamp.add_suite_files(suite_run);
    }
    stamp.hash.finish()
}

/// A run is a folder with a log, or an ATIF file.
pub fn is_run(path: &Path) -> bool {
    fs::symlink_metadata(path.join(TRACE_LOG)).is_ok() || atif::is_trajectory(path)
}

pub fn is_suite_run(dir: &Path) -> bool {
    is_suite_run_given(dir, dir.join(CASES_FOLDER).is_dir())
}

/// Other tools have a `cases/` or a `report.json` too, so a renamed suite run must say what it is.
fn is_suite_run_given(dir: &Path, has_cases: bool) -> bool {
    let name = dir.file_name().unwrap_or_default().to_string_lossy();
    let is_named_so = name.starts_with("test_") && named_time(&name).is_some();
    let own_files = [META_FILE, REPORT_FILE];
    let names_a_suite =
        |file: &&str| RunFiles::new(dir).read_text(file).is_ok_and(|text| text.contains("\"suite_id\""));
    match (is_named_so, has_cases) {
        (true, true) => true,
        (true, false) if own_files.iter().any(|file| dir.join(file).is_file()) => true,
        (false, true) if own_files.iter().any(names_a_suite) => true,
        _ => dir.join(SUITE_LOG).is_file(),
    }
}

fn named_time(name: &str) -> Option<&str> {
    let time = name.strip_prefix("test_").unwrap_or(name).get(..15);
    time.filter(|time| time.bytes().all(|byte| byte.is_ascii_digit() || byte == b'_'))
}

pub(crate) fn join(path: &str, name: &str) -> String {
    if path.is_empty() { name.to_owned() } else { format!("{path}/{name}") }
}

#[derive(Default)]
struct Listing {
    folders: Vec<String>,
    /// Files that may be runs.
    documents: Vec<String>,
    problems: Vec<Problem>,
}

impl Listing {
    fn of(root: &Path, path: &str) -> Self {
        let mut listing = Self::default();
        let children = match fs::read_dir(root.join(path)) {
            Ok(children) => children,
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return listing,
            Err(error) => {
                let path = if path.is_empty() { "." } else { path };
                listing.problems.push(Problem::in_file(path, format!("cannot be searched: {error}")));
                return listing;
            }
        };
        for child in children.flatten() {
            let Ok(kind) = child.file_type() else { continue };
            let mut report = |message: &str| {
                listing
                    .problems
                    .push(Problem::in_file(&join(path, &child.file_name().to_string_lossy()), message));
            };
            if kind.is_symlink() {
                match dunce::canonicalize(child.path()) {
                    Ok(target) if target.starts_with(root) || !target.is_dir() => {}
                    Ok(_) => {
                        report("is a link that leaves this folder, so it was not followed; open it by itself")
                    }
                    Err(_) => report("is a link that loops or leads nowhere"),
                }
            } else if kind.is_dir() {
                match child.file_name().into_string() {
                    Ok(name)
                        if [INDEX_FOLDER, EXPORTED_FOLDER, PRUNING_FOLDER, ".git"]
                            .contains(&name.as_str()) => {}
                    Ok(name) => listing.folders.push(name),
                    Err(_) => report("was not searched, as its name is not Unicode; rename it"),
                }
            } else if atif::has_its_ending(child.file_name().as_ref()) {
                listing.documents.extend(child.file_name().into_string());
            }
        }
        listing.folders.sort_unstable();
        listing
    }
}

#[derive(Default)]
struct Stamp {
    hash: XxHash64,
    bytes: u64,
    modified: Option<SystemTime>,
}

impl Stamp {
    /// Whether `path` is a run.
    fn add_run(&mut self, path: &Path) -> bool {
        let log = match self.add_file(path, TRACE_LOG) {
            Some(trace) => {
                self.add_file(path, META_FILE);
                self.add_file(path, FEEDBACK_LOG);
                Some(trace)
            }
            None if atif::is_trajectory(path) => {
                self.add("", &notes_of(path));
                self.add("", path)
            }
            None => None,
        };
        log.map(|log| self.bytes += log.len()).is_some()
    }

    fn add_suite_files(&mut self, dir: &Path) {
        for file in [SUITE_LOG, REPORT_FILE, META_FILE] {
            self.add_file(dir, file);
        }
    }

    fn add_file(&mut self, dir: &Path, name: &str) -> Option<Metadata> {
        self.add(name, &dir.join(name))
    }

    fn add(&mut self, name: &str, path: &Path) -> Option<Metadata> {
        let metadata = fs::symlink_metadata(path).ok()?;
        self.modified = self.modified.max(metadata.modified().ok());
        let modified = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        self.hash.write(name.as_bytes());
        self.hash.write(&metadata.len().to_le_bytes());
        self.hash.write(&modified.unwrap_or_default().as_nanos().to_le_bytes());
        Some(metadata)
    }

    fn entry(self, path: &str, kind: EntryKind) -> Entry {
        let Self { hash, bytes, modified } = self;
        Entry { path: path.to_owned(), kind, stamp: hash.finish(), bytes, modified }
    }
}
