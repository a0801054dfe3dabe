//! Tests that a folder's index gives the answers of a new one, whatever has happened to the folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use events::{LogWriter, Redactor, ReplayOf, RunStarted, Status};
use fastrand::Rng;
use index::{FolderIndex, Freshness, ScanPolicy};
use query::Store;
use runs::retention::RetentionPolicy;
use runs::{RunId, SuiteRunFolder};

use super::{
    Answers, damage, entries_in, for_each_seed, location, no_progress, pick, random_note, rows, run_ids,
    shuffled,
};
use crate::support::dated::{self, Dated};
use crate::support::python::{self, PythonRun};
use crate::support::{Sandbox, copy_tree, files_under, native, wait_until};

const FOLDERS: [&str; 4] = ["", "nightly", "nightly/手机", "lab/old"];
const CLOCK_RESOLUTION: Duration = Duration::from_millis(20);

#[test]
fn a_small_folder_gives_the_answers_of_a_rebuild_after_any_operations() {
    for_each_seed(|rng| run_sequence(rng, FolderSize::Small));
}

#[test]
fn a_large_folder_gives_the_answers_of_a_rebuild_after_any_operations() {
    for_each_seed(|rng| run_sequence(rng, FolderSize::Large));
}

/// Says how the index treats the folder, however few runs it has.
#[derive(Clone, Copy, PartialEq)]
enum FolderSize {
    /// Every query checks every run.
    Small,
    /// A query relies on the journal and on the folders' modification times.
    Large,
}

impl FolderSize {
    fn open(self, root: &Path, scope: &str) -> Store {
        let policy = match self {
            Self::Small => ScanPolicy::default(),
            Self::Large => ScanPolicy {
                max_runs_always_scanned: 0,
                watch_period: Duration::ZERO,
                clock_resolution: CLOCK_RESOLUTION,
                ..ScanPolicy::default()
            },
        };
        Store::of_target(location(root, scope), no_progress()).with_scan_policy(policy)
    }
}

#[derive(Clone, Copy, Debug)]
enum Operation {
    Record,
    RecordReplay,
    Start,
    Stop,
    Resume,
    Review,
    ReviewRecording,
    /// Another program changes a finished run, and does not write to the journal.
    EditInPlace,
    Copy,
    CopyFolder,
    Move,
    MoveFolder,
    Delete,
    Prune,
    Compact,
    DamageIndex,
    Query,
    QueryInOtherProcess,
    QueryWhileLocked,
    Compare,
    CompareWhileLocked,
    CompareScope,
}

const OPERATIONS: [(usize, Operation); 22] = [
    (6, Operation::Record),
    (1, Operation::RecordReplay),
    (2, Operation::Start),
    (2, Operation::Stop),
    (3, Operation::Resume),
    (3, Operation::Review),
    (2, Operation::ReviewRecording),
    (2, Operation::EditInPlace),
    (3, Operation::Copy),
    (1, Operation::CopyFolder),
    (2, Operation::Move),
    (1, Operation::MoveFolder),
    (2, Operation::Delete),
    (1, Operation::Prune),
    (1, Operation::Compact),
    (2, Operation::DamageIndex),
    (10, Operation::Query),
    (3, Operation::QueryInOtherProcess),
    (2, Operation::QueryWhileLocked),
    (2, Operation::Compare),
    (1, Operation::CompareWhileLocked),
    (1, Operation::CompareScope),
];

fn run_sequence(mut rng: Rng, size: FolderSize) {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.root()).unwrap();
    let root = location(&sandbox.root(), "").root;
    let mut operations = vec![Operation::Record, Operation::Record, Operation::RecordReplay];
    operations.extend(shuffled(&OPERATIONS, &mut rng));
    operations.push(Operation::Compare);
    let [store, other_process] = [(); 2].map(|()| Arc::new(size.open(&root, "")));
    let mut folder = Folder {
        root,
        size,
        rng,
        store,
        other_process,
        number: 0,
        running: Vec::new(),
        recordings: Vec::new(),
    };
    for operation in operations {
        println!("  {operation:?}");
        folder.apply(operation);
    }
    folder.assert_only_a_large_folder_misses_an_edit_in_place();
}

struct Folder {
    root: PathBuf,
    size: FolderSize,
    rng: Rng,
    store: Arc<Store>,
    /// This store shares nothing with `store` but the files.
    other_process: Arc<Store>,
    number: u32,
    running: Vec<(PathBuf, LogWriter)>,
    /// The runs that have a replay.
    recordings: Vec<PathBuf>,
}

impl Folder {
    /// Returns `None` if the folder has nothing that the operation could act on.
    fn apply(&mut self, operation: Operation) -> Option<()> {
        match operation {
            Operation::Record => self.record(),
            Operation::RecordReplay => self.record_replay(),
            Operation::Start => self.start(),
            Operation::Stop => self.stop()?,
            Operation::Resume => {
                let dir = self.pick_entry(|dir| !is_from_python(dir))?;
                if runs::is_suite_run(&dir) {
                    dated::resume(&dir, self.next_number(), Status::Passed);
                } else {
                    add_step(&dir);
                    runs::journal::record_change(&dir);
                }
            }
            Operation::Review => {
                let ids: Vec<_> = entries_in(&self.root).iter().flat_map(run_ids).collect();
                let dir = self.root.join(pick(&mut self.rng, ids)?);
                self.review(&dir);
            }
            Operation::ReviewRecording => {
                let dir = pick(&mut self.rng, self.recordings.iter().filter(|dir| dir.exists()))?.clone();
                self.review(&dir);
            }
            Operation::EditInPlace => self.edit_in_place()?,
            Operation::Copy => {
                let dir = self.pick_entry(|_| true)?;
                copy_tree(&dir, &self.new_place_for(&dir));
            }
            Operation::CopyFolder => {
                let folder = self.pick_subfolder()?;
                let name = format!("backup{}", self.next_number());
                copy_tree(&folder, &self.root.join(name));
            }
            Operation::Move => {
                let dir = self.pick_entry(|_| true)?;
                fs::rename(&dir, self.new_place_for(&dir)).unwrap();
            }
            Operation::MoveFolder => {
                let folder = self.pick_subfolder()?;
                let name = format!("moved{}", self.next_number());
                fs::rename(folder, self.root.join(name)).unwrap();
            }
            Operation::Delete => fs::remove_dir_all(self.pick_entry(|_| true)?).unwrap(),
            Operation::Prune => {
                let policy = RetentionPolicy {
                    max_runs: Some(1),
                    reviewed_too: self.rng.bool(),
                    ..RetentionPolicy::default()
                };
                for deletion in policy.plan_for_folder(&location(&self.root, "")).deletions {
                    policy.delete(&self.root, &deletion.entry).unwrap();
                }
            }
            Operation::Compact => self.compact(),
            Operation::DamageIndex => {
                let index = Some(self.root.join(".index")).filter(|index| index.exists())?;
                let file = pick(&mut self.rng, files_under(&index))?;
                damage(&file, &mut self.rng);
            }
            Operation::Query | Operation::QueryWhileLocked | Operation::QueryInOtherProcess => {
                // A query that comes at once must not trust the modification times, so that is tested too.
                if self.rng.u8(..4) > 0 {
                    self.wait_for_clock();
                }
                match operation {
                    Operation::QueryInOtherProcess => _ = self.other_process.snapshot().unwrap(),
                    Operation::QueryWhileLocked => self.while_locked(|| _ = self.store.snapshot().unwrap()),
                    _ => _ = self.store.snapshot().unwrap(),
                }
            }
            Operation::Compare => self.compare(&self.store, ""),
            Operation::CompareWhileLocked => self.while_locked(|| self.compare(&self.other_process, "")),
            Operation::CompareScope => {
                let paths = entries_in(&self.root).into_iter().map(|entry| entry.path);
                let scopes = paths.flat_map(|path| [RunId::from(path.parent()), path]);
                let scope = pick(&mut self.rng, scopes.filter(|scope| !scope.is_empty()))?;
                self.compare(&Arc::new(self.size.open(&self.root, &scope)), &scope);
            }
        }
        Some(())
    }

    fn next_number(&mut self) -> u32 {
        self.number += 1;
        self.number
    }

    /// The days are few, so that runs share them, and they span five months.
    fn next_run(&mut self) -> Dated {
        Dated { number: self.next_number(), day: self.rng.u32(..7) * 20 }
    }

    fn pick_folder(&mut self) -> PathBuf {
        self.root.join(pick(&mut self.rng, FOLDERS).unwrap()).components().collect()
    }

    fn has_running(&self, dir: &Path) -> bool {
        self.running.iter().any(|(running, _)| running.starts_with(dir))
    }

    /// Picks a run or suite run that has no writer.
    fn pick_entry(&mut self, is_wanted: impl Fn(&Path) -> bool) -> Option<PathBuf> {
        let dirs = entries_in(&self.root).into_iter().map(|entry| self.root.join(entry.path));
        let dirs: Vec<_> = dirs.filter(|dir| !self.has_running(dir) && is_wanted(dir)).collect();
        pick(&mut self.rng, dirs)
    }

    fn pick_subfolder(&mut self) -> Option<PathBuf> {
        let folders = FOLDERS[1..].iter().map(|name| self.root.join(name));
        let folders: Vec<_> = folders.filter(|folder| folder.exists() && !self.has_running(folder)).collect();
        pick(&mut self.rng, folders)
    }

    /// Returns an unused path for the entry in `dir`, which may keep its name.
    fn new_place_for(&mut self, dir: &Path) -> PathBuf {
        let mut folder = self.pick_folder();
        if runs::is_suite_run(dir) {
            folder.push("shop");
        }
        fs::create_dir_all(&folder).unwrap();
        let name = dir.file_name().unwrap().to_str().unwrap();
        let number = self.next_number();
        let names = [name.to_owned(), format!("{name} ({number})"), format!("kept{number}")];
        pick(&mut self.rng, names.map(|name| folder.join(name)).into_iter().filter(|path| !path.exists()))
            .unwrap()
    }

    fn record(&mut self) {
        let (run, folder) = (self.next_run(), self.pick_folder());
        let (goal, renamed) = (format!("Goal {}", run.number), folder.join(format!("named{}", run.number)));
        match self.rng.u8(..8) {
            0..2 => _ = run.run(&folder),
            2..5 => _ = run.suite_run(&folder),
            5 => native::passed(&renamed, &goal, 70),
            6 => _ = PythonRun::finished(renamed, &goal, self.rng.bool()),
            _ => python::suite_run(&run.suite_run_dir(&folder)),
        }
    }

    fn record_replay(&mut self) {
        let (recording, replay, folder) = (self.next_run(), self.next_run(), self.pick_folder());
        self.recordings.push(recording.run(&folder));
        let replay_of = ReplayOf {
            run_uid: recording.started().run_uid,
            run_id: Some(recording.name()),
            ..ReplayOf::default()
        };
        replay.run_from(&folder, RunStarted { replay_of: Some(replay_of), ..replay.started() });
    }

    fn start(&mut self) {
        let (run, folder) = (self.next_run(), self.pick_folder());
        if self.rng.bool() {
            let dir = folder.join(run.name());
            let mut log = native::begin(&dir, run.started());
            native::step(&mut log, 1, 70, None);
            self.running.push((dir, log));
        } else {
            let dir = run.suite_run_dir(&folder);
            let log = dated::begin_suite_log(&dir);
            dated::add_attempt(&dir, "cart", run.number, Status::Passed);
            self.running.push((dir, log));
        }
    }

    /// Finishes a running run or suite run, or kills its writer.
    fn stop(&mut self) -> Option<()> {
        let position = pick(&mut self.rng, 0..self.running.len())?;
        let (dir, log) = self.running.remove(position);
        if self.rng.bool() {
            drop(log);
        } else if runs::is_suite_run(&dir) {
            dated::add_attempt(&dir, "pay", self.next_number(), Status::Failed);
            dated::finish_suite_log(log);
        } else {
            native::finish(log, Status::Failed);
        }
        // A process that another test is starting may share the writer's lock for a moment.
        wait_until(|| !is_running(&dir));
        Some(())
    }

    fn review(&mut self, dir: &Path) {
        let number = self.next_number();
        let mut note = random_note(&mut self.rng, number);
        if is_running(dir) {
            note.verdict = None;
        }
        dated::review(dir, note);
    }

    fn edit_in_place(&mut self) -> Option<()> {
        let dir = self.pick_entry(|_| true)?;
        let number = self.next_number();
        match (runs::is_suite_run(&dir), is_from_python(&dir)) {
            (true, true) => python::suite_files(&dir, "aborted", &[(&"x".repeat(number as usize), None)]),
            (true, false) => _ = dated::add_attempt(&dir, "pay", number, Status::Failed),
            (false, true) => _ = PythonRun::continuing(dir).response("More.", ""),
            (false, false) => add_step(&dir),
        }
        if self.size == FolderSize::Large {
            self.scan_everything();
        }
        Some(())
    }

    fn scan_everything(&self) {
        self.size.open(&self.root, "").with_freshness(Freshness::FullScan).snapshot().unwrap();
    }

    fn compact(&self) {
        FolderIndex::new(location(&self.root, ""), no_progress()).compact(&Redactor::default()).unwrap();
    }

    /// Waits until the index may trust the modification times of the changes so far.
    fn wait_for_clock(&self) {
        if self.size == FolderSize::Large {
            std::thread::sleep(CLOCK_RESOLUTION + Duration::from_millis(5));
        }
    }

    fn while_locked(&self, work: impl FnOnce()) {
        let lock = fs::File::open(self.root.join(".index/lock")).inspect(|lock| lock.lock().unwrap());
        work();
        if let Ok(lock) = lock {
            lock.unlock().unwrap();
        }
    }

    fn compare(&self, store: &Arc<Store>, scope: &str) {
        self.wait_for_clock();
        let (found, expected) = (Answers::of(store), Answers::of_rebuild(&self.root, scope));
        found.assert_same_rows(&expected);
        assert_eq!(found.problems, expected.problems);
    }

    /// Shows that the policy has had its effect, so that a large folder was not simply scanned each time.
    fn assert_only_a_large_folder_misses_an_edit_in_place(&mut self) {
        let run = self.next_run();
        let dir = run.run(&self.root.join("last"));
        self.compact();
        let sql = format!("SELECT steps FROM runs WHERE run_id = 'last/{}'", run.name());
        let steps = || rows(&self.store, &sql)[0]["steps"].as_u64().unwrap();
        self.wait_for_clock();
        assert_eq!(steps(), 1);
        add_step(&dir);
        assert_eq!(steps(), if self.size == FolderSize::Large { 1 } else { 2 });
        self.scan_everything();
        assert_eq!(steps(), 2);
    }
}

fn is_from_python(dir: &Path) -> bool {
    dir.join("meta.json").exists()
}

fn is_running(dir: &Path) -> bool {
    if runs::is_suite_run(dir) {
        return SuiteRunFolder::open(dir, &Redactor::default()).is_running(&[]);
    }
    runs::open_redacted_run(dir, &Redactor::default()).run.status() == Status::Running
}

fn add_step(dir: &Path) {
    let steps = runs::open_redacted_run(dir, &Redactor::default()).run.steps.len();
    let mut log = LogWriter::open(&dir.join("trace.jsonl"), Redactor::default()).unwrap();
    native::step(&mut log, steps as u32 + 1, 7, Some(0.5));
    native::finish(log, Status::Failed);
}
