//! Runs seeded sequences of operations on a folder and on a team store, and compares the answers with those of a
//! new index. A test that fails has printed its seed and its operations.
//!
//! `HARMONYRUN_MODEL_SEEDS` is the number of sequences in each test, and `HARMONYRUN_MODEL_FIRST_SEED` is the first.

mod bucket;
mod bucket_model;
mod faulty_store;
mod folder;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use events::{Blame, NoteAdded, Problem, Status};
use fastrand::Rng;
use index::{Progress, TABLES};
use query::{QueryError, Snapshot, Store};
use runs::{Entry, Location, RunId};
use serde_json::Value;
use tokio::runtime::Handle;

use crate::reliability::setting;
use crate::support::{Sandbox, write};

/// Calls `run_sequence` with a generator for each seed, within a runtime.
fn for_each_seed(run_sequence: impl Fn(Rng)) {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let _entered = runtime.enter();
    let first = setting("HARMONYRUN_MODEL_FIRST_SEED", 1);
    for seed in first..first + setting("HARMONYRUN_MODEL_SEEDS", 3) {
        println!("Seed {seed}");
        run_sequence(Rng::with_seed(seed));
    }
}

/// Returns each operation as often as its count says, in a random order. So every sequence has every operation.
fn shuffled<T: Copy>(counts: &[(usize, T)], rng: &mut Rng) -> Vec<T> {
    let mut operations: Vec<T> =
        counts.iter().flat_map(|&(count, operation)| std::iter::repeat_n(operation, count)).collect();
    rng.shuffle(&mut operations);
    operations
}

/// Picks one of `options`, and prints it.
fn pick<T: Debug>(rng: &mut Rng, options: impl IntoIterator<Item = T>) -> Option<T> {
    let options: Vec<T> = options.into_iter().collect();
    rng.choice(options).inspect(|choice| println!("    {choice:?}"))
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    Handle::current().block_on(work)
}

fn no_progress() -> Progress {
    Arc::new(|_, _| {})
}

fn location(root: &Path, scope: &str) -> Location {
    Location { path: scope.into(), ..Location::of(root).unwrap() }
}

fn entries_in(root: &Path) -> Vec<Entry> {
    runs::discover(root, "").entries
}

/// Returns the id of a single run, or those of a suite run's attempts.
fn run_ids(entry: &Entry) -> Vec<RunId> {
    match &entry.kind {
        runs::EntryKind::Run => vec![entry.path.clone()],
        runs::EntryKind::SuiteRun(names) => names.iter().map(|name| entry.path.case_path(name)).collect(),
    }
}

/// Returns a note whose text sorts by `number`.
fn random_note(rng: &mut Rng, number: u32) -> NoteAdded {
    let verdict = pick(rng, [Some(Status::Failed), Some(Status::Error), Some(Status::Passed), None]).unwrap();
    let blame = rng.bool().then_some(Blame::BadTest);
    NoteAdded { text: format!("Note {number:04}"), author: None, blame, verdict }
}

#[derive(Clone, Copy, Debug)]
enum Damage {
    Delete,
    Shorten,
    /// The file keeps its size and its modification time.
    Overwrite,
}

fn damage(file: &Path, rng: &mut Rng) {
    match pick(rng, [Damage::Delete, Damage::Shorten, Damage::Overwrite]).unwrap() {
        Damage::Delete => fs::remove_file(file).unwrap(),
        Damage::Shorten => write(file, "PAR1"),
        Damage::Overwrite => {
            let metadata = file.metadata().unwrap();
            write(file, vec![7; metadata.len() as usize]);
            let opened = fs::File::options().write(true).open(file).unwrap();
            opened.set_modified(metadata.modified().unwrap()).unwrap();
        }
    }
}

fn rows(store: &Arc<Store>, sql: &str) -> Vec<Value> {
    let read = |snapshot: Snapshot| async move { snapshot.rows::<Value>(sql, &[]).await };
    block_on(store.with_snapshot(read)).unwrap()
}

/// Holds everything that a store says at one moment.
struct Answers {
    tables: BTreeMap<&'static str, Vec<Value>>,
    problems: Vec<Problem>,
}

impl Answers {
    /// Reads every table, and checks the snapshot's number of runs against them.
    fn of(store: &Arc<Store>) -> Self {
        let read = |snapshot: Snapshot| async move {
            let mut tables = BTreeMap::new();
            for table in TABLES {
                let sql = format!("SELECT * FROM {}", table.name);
                tables.insert(table.name, snapshot.rows::<Value>(&sql, &[]).await?);
            }
            // The engine may count rows without reading them.
            let counted = snapshot.rows::<Value>("SELECT count(*) AS n FROM runs", &[]).await?;
            assert_eq!(counted[0]["n"], tables["runs"].len(), "count(*) is not the number of rows");
            assert_eq!(snapshot.run_count, tables["runs"].len(), "run_count is not the number of rows");
            Ok::<_, QueryError>(Self { tables, problems: snapshot.problems.clone() })
        };
        block_on(store.with_snapshot(read)).unwrap()
    }

    /// Returns the answers of a new index of the runs in `root`.
    fn of_rebuild(root: &Path, scope: &str) -> Self {
        let fresh = Sandbox::new();
        link_without_index(root, &fresh.root());
        Self::of(&Arc::new(Store::of_target(location(&fresh.root(), scope), no_progress())))
    }

    #[track_caller]
    fn assert_same_rows(&self, expected: &Self) {
        for (table, rows) in &self.tables {
            let [found, wanted] = [rows, &expected.tables[table]]
                .map(|rows| rows.iter().map(Value::to_string).collect::<BTreeSet<_>>());
            let extra: Vec<_> = found.difference(&wanted).collect();
            let missing: Vec<_> = wanted.difference(&found).collect();
            assert!(found == wanted, "{table} has the extra rows {extra:#?} and lacks {missing:#?}");
            assert_eq!(rows.len(), expected.tables[table].len(), "{table} repeats a row");
        }
    }
}

/// Copies a folder with hard links, which share their locks, so that a running run is running in the copy too.
fn link_without_index(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for child in from.read_dir().unwrap().map(Result::unwrap) {
        let target = to.join(child.file_name());
        if child.path().is_file() {
            fs::hard_link(child.path(), target).unwrap();
        } else if child.file_name() != ".index" {
            link_without_index(&child.path(), &target);
        }
    }
}
