//! Tests that the index only makes queries faster and never changes their results.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;

use events::{Body, LogWriter, NoteAdded, Redactor, Status};
use index::TABLES;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use query::Store;
use runs::Location;
use serde_json::{Value, json};

use crate::support::python::{PythonRun, suite_files, suite_run};
use crate::support::{Output, Sandbox, assert_has, copy_tree, files_under, native, write};

const TOTALS: &str = "SELECT count(*), sum(input_tokens) FROM runs";

fn parquet_files(sandbox: &Sandbox, table: &str) -> Vec<PathBuf> {
    files_under(&sandbox.root().join(".index").join(table))
}

#[test]
fn a_run_that_is_added_grows_or_is_deleted_shows_in_the_next_query() {
    let sandbox = Sandbox::new();
    let mut first = PythonRun::new(sandbox.root().join("first"));
    first.tap_step();
    assert_eq!(sandbox.rows(TOTALS), json!([[1, 1000]]));
    native::passed(&sandbox.root().join("second"), "goal", 70);
    assert_eq!(sandbox.rows(TOTALS), json!([[2, 1070]]));
    first.tap_step();
    assert_eq!(sandbox.rows(TOTALS), json!([[2, 2070]]));
    fs::remove_dir_all(&first.dir).unwrap();
    assert_eq!(sandbox.rows(TOTALS), json!([[1, 70]]));
    assert_eq!(parquet_files(&sandbox, "runs").len(), 1, "the deleted run's rows are still on disk");
}

#[test]
fn a_run_is_running_while_its_writer_lives_and_is_indexed_only_afterwards() {
    let sandbox = Sandbox::new();
    let mut log = native::begin(&sandbox.root().join("run"), native::with_goal("goal"));
    native::step(&mut log, 1, 70, None);
    assert_eq!(sandbox.rows("SELECT status, steps FROM runs"), json!([["running", 1]]));
    assert_has(&sandbox.run(&["compact"]).exits(0).stdout, "Still running");
    assert_eq!(parquet_files(&sandbox, "runs").len(), 0);
    drop(log);
    assert_eq!(sandbox.rows("SELECT status, steps FROM runs"), json!([["interrupted", 1]]));
    assert_eq!(parquet_files(&sandbox, "runs").len(), 1);
}

#[test]
fn only_new_runs_are_read_and_small_files_are_merged() {
    let sandbox = Sandbox::new();
    for number in 1..=9 {
        native::passed(&sandbox.root().join(number.to_string()), "goal", 1);
        let before = if number == 2 { parquet_files(&sandbox, "runs") } else { Vec::new() };
        assert_eq!(sandbox.rows(TOTALS), json!([[number, number]]));
        let after = parquet_files(&sandbox, "runs");
        assert!(after.len() <= 6 && before.iter().all(|file| after.contains(file)));
    }
    sandbox.run(&["compact"]).exits(0);
    assert_eq!(parquet_files(&sandbox, "events").len(), 1);
    assert_has(&sandbox.run(&["compact"]).exits(0).stdout, "9 runs, 0 read now");
}

#[test]
fn a_damaged_index_is_rebuilt() {
    let sandbox = Sandbox::new();
    PythonRun::finished(sandbox.root().join("run"), "goal", true);
    let index = sandbox.root().join(".index");
    let runs_file = || parquet_files(&sandbox, "runs").remove(0);
    let damages: [&dyn Fn(); 7] = [
        &|| fs::remove_dir_all(&index).unwrap(),
        &|| write(files_under(&index.join("catalogue")).remove(0), "{\"segm"),
        &|| fs::remove_dir_all(index.join("catalogue")).unwrap(),
        &|| fs::remove_file(runs_file()).unwrap(),
        &|| write(runs_file(), "PAR1"),
        &|| _ = fs::copy(runs_file(), index.join("runs/stray.parquet")).unwrap(),
        // This corruption keeps the file's size and modification time, so only reading the file detects it.
        &|| {
            let (file, metadata) = (runs_file(), runs_file().metadata().unwrap());
            write(&file, vec![7; metadata.len() as usize]);
            fs::File::options()
                .write(true)
                .open(file)
                .unwrap()
                .set_modified(metadata.modified().unwrap())
                .unwrap();
        },
    ];
    sandbox.run(&["compact"]).exits(0);
    for damage in damages {
        damage();
        assert_eq!(sandbox.rows(TOTALS), json!([[1, 2000]]));
        assert_eq!(parquet_files(&sandbox, "runs").len(), 1);
    }
}

#[cfg(unix)]
#[test]
fn a_read_only_folder_can_be_queried_without_writing() {
    use std::os::unix::fs::{MetadataExt, PermissionsExt};
    use std::os::unix::process::CommandExt;
    use std::process::Command;

    let sandbox = Sandbox::new();
    native::passed(&sandbox.root().join("deleted"), "goal", 5);
    native::passed(&sandbox.root().join("kept"), "goal", 70);
    sandbox.run(&["compact"]).exits(0);
    fs::remove_dir_all(sandbox.root().join("deleted")).unwrap();
    native::passed(&sandbox.root().join("new"), "goal", 900);
    let chmod = |mode: &str| {
        assert!(Command::new("chmod").args(["-R", mode]).arg(sandbox.root()).status().unwrap().success())
    };
    chmod("a-w,a+rX");
    let before = files_under(&sandbox.root());

    // Root can write to read-only folders. As root, the test runs a link to the program as user `nobody`.
    let is_root = sandbox.root().metadata().unwrap().uid() == 0;
    let (program, link) = (env!("CARGO_BIN_EXE_harmonyrun"), sandbox.path("harmonyrun"));
    fs::hard_link(program, &link).or_else(|_| fs::copy(program, &link).map(drop)).unwrap();
    fs::set_permissions(sandbox.path(".."), fs::Permissions::from_mode(0o755)).unwrap();
    let run = |arguments: &[&str]| {
        let mut command = Command::new(&link);
        if is_root {
            command.uid(65534);
        }
        Output::from(command.args(arguments).arg(sandbox.root()).output().unwrap())
    };
    assert_has(&run(&["sql", TOTALS, "--format", "csv", "--from"]).exits(0).stdout, "\n2,970\n");
    assert_has(&run(&["compact"]).exits(3).stderr, "cannot write the index");
    assert_eq!(files_under(&sandbox.root()), before);
    chmod("u+w");
}

#[test]
fn a_query_answers_while_another_process_holds_the_index() {
    let sandbox = Sandbox::new();
    native::passed(&sandbox.root().join("first"), "goal", 5);
    sandbox.run(&["compact"]).exits(0);
    let lock = fs::File::open(sandbox.root().join(".index/lock")).unwrap();
    lock.lock().unwrap();
    native::passed(&sandbox.root().join("second"), "goal", 70);
    assert_eq!(sandbox.rows(TOTALS), json!([[2, 75]]));
    assert_eq!(parquet_files(&sandbox, "runs").len(), 1);
}

#[test]
fn processes_that_race_all_get_the_right_answer() {
    let sandbox = Sandbox::new();
    for round in 1..=3 {
        (0..10)
            .for_each(|number| native::passed(&sandbox.root().join(format!("{round}-{number}")), "goal", 1));
        let commands = [&["sql", TOTALS, "--format", "csv"][..], &["compact"]].repeat(3);
        let spawn = |arguments: &&[&str]| {
            sandbox.command(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
        };
        let children: Vec<_> = commands.iter().map(spawn).collect();
        for child in children {
            let stdout = Output::from(child.wait_with_output().unwrap()).exits(0).stdout;
            assert!(
                stdout.ends_with(&format!("\n{round}0,{round}0\n"))
                    || stdout.starts_with(&format!("{round}0 runs")),
                "{stdout}"
            );
        }
    }
}

#[test]
fn a_query_whose_files_are_compacted_away_starts_again() {
    let sandbox = Sandbox::new();
    native::passed(&sandbox.root().join("first"), "goal", 5);
    let (store, raced) = (open(&sandbox.root()), std::cell::Cell::new(false));
    let answer = store.with_snapshot(|snapshot| {
        if !raced.replace(true) {
            native::passed(&sandbox.root().join("second"), "goal", 70);
            sandbox.run(&["compact"]).exits(0);
        }
        async move { snapshot.rows::<Value>("SELECT sum(input_tokens) AS tokens FROM runs", &[]).await }
    });
    assert_eq!(tokio::runtime::Runtime::new().unwrap().block_on(answer).unwrap(), [json!({"tokens": 75})]);
}

fn open(root: &Path) -> Arc<Store> {
    Arc::new(Store::of_root(Location::of(root).unwrap(), Arc::new(|_, _| {})))
}

#[derive(Clone, Debug)]
enum Change {
    AddPython(u8),
    AddNative(u8),
    AddSuite(u8),
    Append(usize),
    Note(usize),
    Delete(usize),
    Move(usize),
    RewriteReport(u8),
    Compact,
    /// Updates the index, as every query does.
    Refresh,
    /// Tries to update the index while another process holds the lock.
    RefreshLockedOut,
}

fn changes() -> impl Strategy<Value = Vec<Change>> {
    let change = prop_oneof![
        2 => (0..5u8).prop_map(Change::AddPython),
        2 => (0..5u8).prop_map(Change::AddNative),
        1 => (0..2u8).prop_map(Change::AddSuite),
        3 => (0..99usize).prop_map(Change::Append),
        1 => (0..99usize).prop_map(Change::Note),
        2 => (0..99usize).prop_map(Change::Delete),
        1 => (0..99usize).prop_map(Change::Move),
        1 => (0..2u8).prop_map(Change::RewriteReport),
        1 => Just(Change::Compact),
        5 => Just(Change::Refresh),
        1 => Just(Change::RefreshLockedOut),
    ];
    prop::collection::vec(change, 8..40)
}

fn apply(change: &Change, turn: usize, root: &Path, store: &Store) {
    let traces: Vec<_> = files_under(root).into_iter().filter(|file| file.ends_with("trace.jsonl")).collect();
    let run = |choice: &usize| {
        traces.get(choice % traces.len().max(1)).map(|trace| trace.parent().unwrap().to_owned())
    };
    let suite = |number: &u8| root.join(format!("shop/test_2026010{number}_040000_0000000a"));
    match change {
        Change::AddPython(slot) => {
            _ = PythonRun::finished(
                root.join(format!("python{slot}")),
                &"goal".repeat(turn),
                turn.is_multiple_of(2),
            )
        }
        Change::AddNative(slot) => native::passed(&root.join(format!("native{slot}")), "goal", turn as u64),
        Change::AddSuite(number) => suite_run(&suite(number)),
        Change::RewriteReport(number) => suite_files(&suite(number), "aborted", &[(&"x".repeat(turn), None)]),
        Change::Append(choice) => match run(choice) {
            Some(dir) if dir.join("trace.lock").exists() => {
                let mut log = LogWriter::open(&dir.join("trace.jsonl"), Redactor::default()).unwrap();
                native::step(&mut log, turn as u32 + 1, 7, Some(0.5));
                native::finish(log, Status::Failed);
            }
            Some(dir) => _ = PythonRun::continuing(dir).response("More.", ""),
            None => {}
        },
        Change::Note(choice) => run(choice).into_iter().for_each(|dir| {
            let note = Body::NoteAdded(NoteAdded {
                text: turn.to_string(),
                author: None,
                blame: None,
                verdict: None,
            });
            LogWriter::open(&dir.join("feedback.jsonl"), Redactor::default())
                .unwrap()
                .append(None, note)
                .unwrap();
        }),
        Change::Delete(choice) => run(choice).into_iter().for_each(|dir| fs::remove_dir_all(dir).unwrap()),
        Change::Move(choice) => run(choice)
            .into_iter()
            .for_each(|dir| fs::rename(dir, root.join(format!("moved{turn}"))).unwrap()),
        Change::Compact => {
            _ = index::FolderIndex::new(Location::of(root).unwrap(), Arc::new(|_, _| {}))
                .compact(&Redactor::default())
                .unwrap()
        }
        Change::Refresh => _ = store.snapshot().unwrap(),
        Change::RefreshLockedOut => {
            let _lock = fs::File::open(root.join(".index/lock")).inspect(|lock| lock.lock().unwrap());
            store.snapshot().unwrap();
        }
    }
}

#[test]
fn the_index_matches_a_fresh_rebuild_after_any_sequence_of_changes() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let everything = |store: &Store| {
        let snapshot = store.snapshot().unwrap();
        let tables = TABLES.map(|table| {
            let rows: Vec<Value> =
                runtime.block_on(snapshot.rows(&format!("SELECT * FROM {}", table.name), &[])).unwrap();
            let mut rows: Vec<_> = rows.iter().map(Value::to_string).collect();
            rows.sort();
            rows
        });
        (tables, snapshot.problems, snapshot.run_count)
    };
    let config = Config {
        cases: 24,
        rng_seed: RngSeed::Fixed(2),
        failure_persistence: None,
        max_shrink_iters: 60,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&changes(), |changes| {
        let (sandbox, fresh) = (Sandbox::new(), Sandbox::new());
        fs::create_dir(sandbox.root()).unwrap();
        let store = open(&sandbox.root());
        changes
            .iter()
            .enumerate()
            .for_each(|(turn, change)| apply(change, turn + 1, &sandbox.root(), &store));
        copy_tree(&sandbox.root(), &fresh.root());
        _ = fs::remove_dir_all(fresh.root().join(".index"));
        prop_assert_eq!(everything(&store), everything(&open(&fresh.root())));
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn a_run_that_was_indexed_while_being_copied_is_read_again() {
    let sandbox = Sandbox::new();
    let whole = PythonRun::finished(sandbox.path("elsewhere"), "goal", true).dir;
    for name in ["trace.jsonl", "meta.json"] {
        write(sandbox.root().join("run").join(name), fs::read(whole.join(name)).unwrap());
    }
    assert_eq!(sandbox.rows("SELECT count(screen_text) FROM steps"), json!([[0]]));
    copy_tree(&whole.join("device_state"), &sandbox.root().join("run/device_state"));
    assert_eq!(sandbox.rows("SELECT count(screen_text) FROM steps"), json!([[2]]));
}
