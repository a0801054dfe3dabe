//! Searches a folder for runs and suite runs, with as few system calls as possible.

use std::fs::{self, DirEntry};
use std::hash::Hasher;
use std::io::ErrorKind;
use std::path::Path;
use std::time::SystemTime;

use events::{Problem, RunFiles};
use rayon::prelude::*;
use twox_hash::XxHash64;

use crate::layout::{
    self, CASES_FOLDER, EXPORTED_FOLDER, INDEX_FOLDER, META_FILE, PRUNING_FOLDER, RECEIVER_FOLDER,
    SCREEN_TEXT_FOLDER, SUITE_LOG, SUITE_RUN_PREFIX, TRACE_LOG,
};
use crate::stamp::StampBuilder;
use crate::{Entry, EntryKind, RunId, file_of_run};

const SKIPPED_FOLDERS: [&str; 5] = [INDEX_FOLDER, RECEIVER_FOLDER, EXPORTED_FOLDER, PRUNING_FOLDER, ".git"];

/// The result of searching a folder.
#[derive(Debug, Default)]
pub struct Discovery {
    /// [`discover`] returns the entries in order of their paths.
    pub entries: Vec<Entry>,
    /// Each problem names a folder or link that could not be searched, or a run that has lost its log.
    pub problems: Vec<Problem>,
    /// These are the searched folders outside any run or suite run, each with its modification time from
    /// before it was listed.
    pub folders: Vec<(RunId, Option<SystemTime>)>,
}

impl Discovery {
    /// Returns a hash that changes when an entry is added, removed, moved or changed.
    pub fn stamp(&self) -> u64 {
        let mut hash = XxHash64::default();
        for entry in &self.entries {
            hash.write(entry.path.as_bytes());
            hash.write_u64(entry.stamp);
        }
        hash.finish()
    }

    fn merge(mut self, mut other: Self) -> Self {
        self.entries.append(&mut other.entries);
        self.problems.append(&mut other.problems);
        self.folders.append(&mut other.folders);
        self
    }
}

/// Finds every run and suite run at or under `root/below`, at any depth. `root` must be canonical.
///
/// Links are not followed. A link that stays inside the root would count runs twice or loop, and one that
/// leaves it would show files from outside.
pub fn discover(root: &Path, below: &str) -> Discovery {
    let mut found = search(root, &below.into());
    found.entries.sort_unstable_by(|left, right| left.path.cmp(&right.path));
    found.problems.sort_unstable_by(|left, right| left.file.cmp(&right.file));
    found
}

/// Finds every run and suite run at or under each of `paths`, in no particular order.
///
/// A path that does not exist, or is a link, is skipped.
pub fn discover_each(root: &Path, paths: &[RunId]) -> Discovery {
    let search_path = |path: &RunId| {
        let kind = fs::symlink_metadata(root.join(path)).ok()?.file_type();
        if kind.is_dir() { Some(search(root, path)) } else { find_run(root, path).filter(|_| kind.is_file()) }
    };
    paths.par_iter().filter_map(search_path).reduce(Discovery::default, Discovery::merge)
}

/// Returns the names in the folder `path` that may be or hold runs, and the problems of the folder itself.
///
/// Returns `None` if `path` is a run or a suite run.
pub fn list_folder(root: &Path, path: &RunId) -> Option<(Vec<String>, Vec<Problem>)> {
    let dir = root.join(path);
    if !path.is_empty() && (is_run(&dir) || is_suite_run(&dir)) {
        return None;
    }
    let FolderChildren { mut folders, possible_run_files, problems } = FolderChildren::read(root, path);
    folders.extend(possible_run_files);
    Some((folders, problems))
}

/// Returns true if `path` is a folder with a log, a file that holds runs, or the path of a run in such a file.
pub fn is_run(path: &Path) -> bool {
    fs::symlink_metadata(path.join(TRACE_LOG)).is_ok()
        || match file_of_run(path) {
            Some(file) => migrations::is_run_file(file),
            None => migrations::foreign_log_in(path).is_some(),
        }
}

/// Returns true if `dir` is the folder of a suite run, in any format.
pub fn is_suite_run(dir: &Path) -> bool {
    looks_like_suite_run(dir, dir.join(CASES_FOLDER).is_dir())
}

/// Returns the folder of the suite run that the run in `dir` is a case of.
pub fn suite_run_of(dir: &Path) -> Option<&Path> {
    let cases = dir.parent().filter(|cases| cases.ends_with(CASES_FOLDER))?;
    cases.parent().filter(|suite_run| is_suite_run(suite_run))
}

/// Other programs write a `cases/` or a `report.json` too, so a folder needs a second sign that it is a suite
/// run.
fn looks_like_suite_run(dir: &Path, has_cases_folder: bool) -> bool {
    let name = dir.file_name().unwrap_or_default().to_string_lossy();
    let has_usual_name = name.starts_with(SUITE_RUN_PREFIX) && layout::split_time(&name).is_some();
    let names_a_suite =
        |file| RunFiles::new(dir).read_text(file).is_ok_and(|text| text.contains("\"suite_id\""));
    let has_two_signs = match (has_usual_name, has_cases_folder) {
        (true, true) => true,
        (true, false) => migrations::suite_run_side_files().any(|file| dir.join(file).is_file()),
        (false, true) => migrations::suite_run_side_files().any(names_a_suite),
        (false, false) => false,
    };
    has_two_signs || dir.join(SUITE_LOG).is_file()
}

fn search(root: &Path, path: &RunId) -> Discovery {
    if !path.is_empty()
        && let Some(run) = find_run(root, path)
    {
        return run;
    }
    let dir = root.join(path);
    let modified = fs::symlink_metadata(&dir).and_then(|metadata| metadata.modified()).ok();
    let FolderChildren { mut folders, mut possible_run_files, problems } = FolderChildren::read(root, path);
    let mut found = Discovery { problems, ..Discovery::default() };
    let has_cases_folder = folders.iter().any(|name| name == CASES_FOLDER);
    let is_suite_run = !path.is_empty() && looks_like_suite_run(&dir, has_cases_folder);
    if is_suite_run {
        folders.retain(|name| name != CASES_FOLDER);
        possible_run_files.clear();
        found = found.merge(search_suite_run(root, path, has_cases_folder));
    }
    let in_folders = folders.par_iter().map(|name| search(root, &path.join(name)));
    let in_files = possible_run_files.par_iter().filter_map(|name| find_run(root, &path.join(name)));
    found = found.merge(in_folders.chain(in_files).reduce(Discovery::default, Discovery::merge));
    if is_suite_run {
        found.folders.clear();
    } else {
        found.folders.push((path.clone(), modified));
    }
    found
}

/// Returns the run at `path` as a discovery of one entry, or `None` if there is no run there.
fn find_run(root: &Path, path: &RunId) -> Option<Discovery> {
    let mut stamp = StampBuilder::default();
    if !stamp.add_run(&root.join(path)) {
        return None;
    }
    Some(Discovery { entries: vec![stamp.into_entry(path.clone(), EntryKind::Run)], ..Discovery::default() })
}

/// Returns the suite run at `path`, and whatever is in those folders of its `cases/` that are not runs.
fn search_suite_run(root: &Path, path: &RunId, has_cases_folder: bool) -> Discovery {
    let dir = root.join(path);
    let mut stamp = StampBuilder::default();
    stamp.add_suite_run_files(&dir);
    let mut listing = if has_cases_folder {
        FolderChildren::read(root, &path.join(CASES_FOLDER))
    } else {
        FolderChildren::default()
    };
    listing.folders.sort_unstable();
    let mut found = Discovery { problems: listing.problems, ..Discovery::default() };
    let mut cases = Vec::new();
    for name in listing.folders {
        if stamp.add_case(&dir, &name) {
            cases.push(name);
        } else {
            found = found.merge(search(root, &path.case_path(&name)));
        }
    }
    found.entries.push(stamp.into_entry(path.clone(), EntryKind::SuiteRun(cases)));
    found
}

/// The children of one folder that are worth searching.
#[derive(Default)]
struct FolderChildren {
    folders: Vec<String>,
    possible_run_files: Vec<String>,
    problems: Vec<Problem>,
}

impl FolderChildren {
    fn read(root: &Path, path: &RunId) -> Self {
        let mut listing = Self::default();
        match fs::read_dir(root.join(path)) {
            Ok(children) => {
                for child in children.flatten() {
                    listing.add(root, path, &child);
                }
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => {
                let path = if path.is_empty() { "." } else { path.as_str() };
                listing.problems.push(Problem::in_file(path, format!("cannot be searched: {error}")));
            }
        }
        let has_screens = listing.folders.iter().any(|name| name == SCREEN_TEXT_FOLDER);
        if has_screens && root.join(path).join(META_FILE).is_file() {
            listing
                .problems
                .push(Problem::in_file(&path.join(TRACE_LOG), "is missing, so this run is left out"));
        }
        listing
    }

    fn add(&mut self, root: &Path, parent: &RunId, child: &DirEntry) {
        let Ok(kind) = child.file_type() else { return };
        let mut report = |message: &str| {
            self.problems.push(Problem::in_file(&parent.join(&child.file_name().to_string_lossy()), message));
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
                Ok(name) if SKIPPED_FOLDERS.contains(&name.as_str()) => {}
                Ok(name) => self.folders.push(name),
                Err(_) => report("was not searched, as its name is not Unicode; rename it"),
            }
        } else if let Ok(name) = child.file_name().into_string()
            && migrations::has_run_file_extension(Path::new(&name))
        {
            self.possible_run_files.push(name);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_root::TestRoot;

    const TRAJECTORY: &str = r#"{"schema_version": "ATIF-v1.4"}"#;

    /// Each of `files` is a path, which may be followed by `=` and the contents.
    #[track_caller]
    fn check(files: &[&str], expected: &[&str]) {
        let root = TestRoot::new();
        for file in files {
            let (path, contents) = file.split_once('=').unwrap_or((file, ""));
            root.write(path, contents);
        }
        let found = discover(&root.path, "");
        let entries = found.entries.iter().map(|entry| match &entry.kind {
            EntryKind::Run => entry.path.to_string(),
            EntryKind::SuiteRun(cases) => format!("{} [{}]", entry.path, cases.join(" ")),
        });
        let problems = found.problems.iter().map(|problem| format!("problem in {}", problem.file));
        assert_eq!(entries.chain(problems).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn runs_are_found_at_any_depth_but_not_inside_other_runs() {
        check(&["b/trace.jsonl", "a/x/y/trace.jsonl", "b/inner/trace.jsonl"], &["a/x/y", "b"]);
        check(&[".index/a/trace.jsonl", ".pruning/trace.jsonl", ".git/a/trace.jsonl"], &[]);
        check(&[&format!("a/run.json={TRAJECTORY}"), "a/package.json={}"], &["a/run.json"]);
        check(&["a/meta.json", "a/device_state/0.txt"], &["problem in a/trace.jsonl"]);
    }

    #[test]
    fn a_suite_run_needs_its_log_or_two_other_signs() {
        check(&["s/suite.jsonl", "s/cases/b/trace.jsonl", "s/cases/a/trace.jsonl"], &["s [a b]"]);
        check(&["test_20260102_030405/cases/a/trace.jsonl"], &["test_20260102_030405 [a]"]);
        check(&["test_20260102_030405/report.json"], &["test_20260102_030405 []"]);
        check(&[r#"s/report.json={"suite_id": 1}"#, "s/cases/a/trace.jsonl"], &["s [a]"]);
        check(&["s/report.json={}", "s/cases/a/trace.jsonl"], &["s/cases/a"]);
        check(
            &["s/suite.jsonl", "s/cases/kept/a/trace.jsonl", &format!("s/run.json={TRAJECTORY}")],
            &["s []", "s/cases/kept/a"],
        );
    }

    #[test]
    fn the_stamp_changes_with_logs_notes_and_summaries_only() {
        let root = TestRoot::new();
        root.write("s/suite.jsonl", "");
        root.write("s/cases/a/trace.jsonl", "");
        for (file, changes) in [
            ("s/cases/a/trace.jsonl", true),
            ("s/cases/a/feedback.jsonl", true),
            ("s/cases/a/meta.json", true),
            ("s/report.json", true),
            ("s/cases/a/screenshots/1.jpeg", false),
        ] {
            let stamps =
                || (discover(&root.path, "").stamp(), crate::stamp_of_run(&root.path.join("s/cases/a")));
            let before = stamps();
            root.write(file, "more");
            let after = stamps();
            assert_eq!((before.0 != after.0, before.1 != after.1), (changes, changes), "{file}");
        }
    }

    #[cfg(unix)]
    #[test]
    fn links_are_not_followed() {
        let root = TestRoot::new();
        root.write("inside/a/trace.jsonl", "");
        root.write("outside/trace.jsonl", "");
        for (target, link) in
            [("a", "inside/again"), ("../outside", "inside/away"), ("absent", "inside/broken")]
        {
            std::os::unix::fs::symlink(target, root.path.join(link)).unwrap();
        }
        let found = discover(&root.path.join("inside"), "");
        assert_eq!(found.entries.iter().map(|entry| entry.path.as_str()).collect::<Vec<_>>(), ["a"]);
        assert_eq!(
            found.problems.iter().map(|problem| &problem.file).collect::<Vec<_>>(),
            ["away", "broken"]
        );
    }
}
