//! Tests that the index only makes queries faster and never changes their results.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;

use query::Store;
use runs::Location;
use serde_json::{Value, json};

use crate::support::dated::Dated;
use crate::support::python::PythonRun;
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

#[test]
fn screen_files_that_were_indexed_half_written_are_read_again() {
    const SCREENS: &str =
        "SELECT screen_text, content, problems FROM steps JOIN runs USING (run_id) ORDER BY step";
    for is_compacted in [false, true] {
        let sandbox = Sandbox::new();
        let whole = PythonRun::finished(sandbox.path("lab/run"), "goal", true).dir;
        let (copy, expected) = (sandbox.root().join("run"), sandbox.rows_from("lab", SCREENS));
        copy_tree(&whole, &copy);
        let cut_files = [("ui_states/0001.json", 20), ("device_state/0001.txt", 0)];
        for (name, length) in cut_files {
            write(copy.join(name), &fs::read(whole.join(name)).unwrap()[..length]);
        }
        assert_ne!(sandbox.rows(SCREENS), expected);

        // The log stays untouched, so only the screen's files show that the copy has finished.
        for (name, _) in cut_files {
            fs::copy(whole.join(name), copy.join(name)).unwrap();
        }
        if is_compacted {
            sandbox.run(&["compact"]).exits(0);
        }
        assert_eq!(sandbox.rows(SCREENS), expected);
    }
}

#[test]
fn a_copied_suite_run_counts_once_but_shows_by_itself_and_when_the_original_is_gone() {
    const BY_SUITE_RUN: &str = "SELECT suite_run_id, count(*), sum(input_tokens) FROM runs GROUP BY 1";
    let (sandbox, suite_run) = (Sandbox::new(), Dated { number: 1, day: 0 });
    let original = suite_run.suite_run(&sandbox.root());
    let original_id = format!("shop/test_{}", suite_run.name());
    let copy_id = format!("{original_id} (copy)");
    let summaries = || {
        ["case_history", "tokens_by_suite"].map(|view| {
            let mut rows: Vec<_> =
                sandbox.sql(&format!("SELECT * FROM {view}")).iter().map(Value::to_string).collect();
            rows.sort();
            rows
        })
    };
    let before = summaries();

    copy_tree(&original, &sandbox.root().join(&copy_id));
    assert_eq!(sandbox.rows(BY_SUITE_RUN), json!([[original_id, 2, 200]]));
    assert_eq!(summaries(), before);
    sandbox.run(&["compact"]).exits(0);
    assert_eq!(
        sandbox.rows_from(&format!("trajectories/{copy_id}"), BY_SUITE_RUN),
        json!([[copy_id, 2, 200]])
    );
    fs::remove_dir_all(original).unwrap();
    assert_eq!(sandbox.rows(BY_SUITE_RUN), json!([[copy_id, 2, 200]]));
}

#[test]
fn a_review_rewrites_no_table_file_until_a_compaction() {
    const REVIEW: &str = "SELECT reviewed_status, (SELECT count(*) FROM feedback) FROM runs";
    let sandbox = Sandbox::new();
    native::passed(&sandbox.root().join("run"), "goal", 5);
    sandbox.run(&["compact"]).exits(0);
    let table_files = || {
        let files = index::TABLES.iter().flat_map(|table| parquet_files(&sandbox, table.name));
        files.map(|file| (file.metadata().unwrap().modified().unwrap(), file)).collect::<Vec<_>>()
    };
    let (before, runs_before) = (table_files(), parquet_files(&sandbox, "runs"));

    sandbox.run(&["review", "run", "The total is wrong", "--verdict", "failed"]).exits(0);
    assert_eq!(sandbox.rows(REVIEW), json!([["failed", 1]]));
    assert_eq!(table_files(), before);

    sandbox.run(&["compact"]).exits(0);
    assert!(runs_before.iter().all(|file| !file.exists()));
    assert_eq!(parquet_files(&sandbox, "feedback").len(), 1);
    assert_eq!(sandbox.rows(REVIEW), json!([["failed", 1]]));
}
