//! Says what a team store must hold, by keeping a plain folder of those runs.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use events::Timestamp;
use runs::{Entry, EntryKind, RunId};
use serde_json::Value;

use super::{Answers, entries_in, run_ids};
use crate::support::{read, write};

/// The store takes these from one version of a suite run, but the model's folder has the attempts of all versions.
const COLUMNS_OF_ONE_VERSION: [&str; 2] = ["is_final", "is_flaky"];
/// These columns of `suite_runs` do not count attempts. The duration shows which version the row is from.
const COLUMNS_WITHOUT_ATTEMPTS: [&str; 4] = ["suite_run_id", "status", "started_at", "duration_ms"];

pub struct BucketModel {
    root: PathBuf,
    entries: BTreeMap<RunId, StoredEntry>,
    pruned: BTreeSet<RunId>,
}

#[derive(Default)]
struct StoredEntry {
    /// Every log that a run has had in the store.
    known_logs: BTreeSet<String>,
    /// The lab that pushed the entry first. No other lab can correct a log without `--again`.
    first_lab: Option<PathBuf>,
    /// The runs of the version that was resumed last, in order of name. The last of them is the newest.
    best_version: Vec<RunId>,
    /// The runs of all versions.
    runs: BTreeSet<RunId>,
    /// The notes on each run, by their texts, which sort by time.
    notes: BTreeMap<RunId, BTreeMap<String, Value>>,
}

impl BucketModel {
    pub fn new(root: PathBuf) -> Self {
        fs::create_dir_all(&root).unwrap();
        Self { root, entries: BTreeMap::new(), pruned: BTreeSet::new() }
    }

    pub fn run_ids(&self) -> BTreeSet<String> {
        self.entries.values().flat_map(|entry| &entry.runs).map(RunId::to_string).collect()
    }

    /// A push adds every attempt and note, and restores nothing that was pruned or corrected.
    pub fn push(&mut self, lab: &Path) {
        for entry in entries_in(lab) {
            if !self.pruned.contains(&entry.path) {
                self.entries.entry(entry.path.clone()).or_default().add(&entry, lab, &self.root);
            }
        }
    }

    /// Pruning deletes whatever began before `cutoff`, unless it has a note.
    pub fn prune(&mut self, cutoff: Timestamp) {
        self.entries.retain(|path, entry| {
            let dir = self.root.join(path);
            let is_kept = !entry.notes.is_empty() || runs::started_at(&dir).unwrap() >= cutoff;
            if !is_kept {
                fs::remove_dir_all(dir).unwrap();
                self.pruned.insert(path.clone());
            }
            is_kept
        });
    }

    #[track_caller]
    pub fn assert_matches(&self, mut found: Answers) {
        let mut expected = Answers::of_rebuild(&self.root, "");
        self.drop_columns_that_depend_on_the_version(&mut found);
        self.drop_columns_that_depend_on_the_version(&mut expected);
        found.assert_same_rows(&expected);
    }

    /// This changes only the rows of suite runs that the two labs have resumed differently.
    fn drop_columns_that_depend_on_the_version(&self, answers: &mut Answers) {
        let has_diverged = |row: &Value| {
            let entry = row["suite_run_id"].as_str().and_then(|path| self.entries.get(&RunId::from(path)));
            entry.is_some_and(|entry| entry.runs.len() > entry.best_version.len())
        };
        for (table, rows) in &mut answers.tables {
            for row in rows.iter_mut().filter(|row| has_diverged(row)) {
                row.as_object_mut().unwrap().retain(|column, _| match *table {
                    "suite_runs" => COLUMNS_WITHOUT_ATTEMPTS.contains(&column.as_str()),
                    _ => !COLUMNS_OF_ONE_VERSION.contains(&column.as_str()),
                });
            }
        }
    }
}

impl StoredEntry {
    fn add(&mut self, entry: &Entry, lab: &Path, root: &Path) {
        let version = run_ids(entry);
        let may_correct = self.first_lab.get_or_insert_with(|| lab.to_owned()) == lab;
        for id in &version {
            let log = read(lab.join(id).join("trace.jsonl"));
            if (may_correct || !self.runs.contains(id)) && self.known_logs.insert(log.clone()) {
                write(root.join(id).join("trace.jsonl"), log);
            }
            self.add_notes(id, lab, root);
        }
        self.runs.extend(version.iter().cloned());
        if version.last() > self.best_version.last() {
            if entry.kind != EntryKind::Run {
                let log = entry.path.join("suite.jsonl");
                write(root.join(&log), read(lab.join(&log)));
            }
            self.best_version = version;
        }
    }

    fn add_notes(&mut self, id: &RunId, lab: &Path, root: &Path) {
        let file = id.join("feedback.jsonl");
        let Ok(lines) = fs::read_to_string(lab.join(&file)) else { return };
        let notes = self.notes.entry(id.clone()).or_default();
        for line in lines.lines() {
            let note: Value = serde_json::from_str(line).unwrap();
            notes.insert(note["text"].as_str().unwrap().to_owned(), note);
        }
        let mut merged = String::new();
        for (position, note) in notes.values_mut().enumerate() {
            note["seq"] = position.into();
            merged += &format!("{note}\n");
        }
        write(root.join(&file), merged);
    }
}
