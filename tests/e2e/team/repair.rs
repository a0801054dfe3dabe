//! Tests that a team store can be completed, corrected and repaired, and loses nothing to a later push.

use std::fs;
use std::path::{Path, PathBuf};

use chrono::{SubsecRound, TimeDelta, Utc};
use events::{RunStarted, Status};
use runs::RunId;
use serde_json::json;

use crate::support::dated::{self, Dated};
use crate::support::{
    Output, Sandbox, Server, assert_has, assert_lacks, copy_tree, files_under, read, unzipped, write,
};

const STORE: &str = "store";
const FIRST: Dated = Dated { number: 1, day: 0 };
/// Nothing about this text shows that it is a secret.
const KEY: &str = "quince7351marmalade";

fn push(sandbox: &Sandbox, path: &str) -> String {
    sandbox.run(&["push", path, STORE]).exits(0).stdout
}

fn compact(sandbox: &Sandbox) {
    sandbox.run(&["compact", STORE, "--grace", "0"]).exits(0);
}

fn files_of_runs_table(sandbox: &Sandbox) -> Vec<PathBuf> {
    files_under(&sandbox.path(STORE).join("index/runs"))
}

fn id_of(root: &Path, dir: &Path) -> RunId {
    RunId::from_path(root, dir).unwrap()
}

#[test]
fn a_log_that_was_pushed_half_copied_is_completed_by_the_next_push() {
    let sandbox = Sandbox::new();
    let log = FIRST.suite_run(&sandbox.root()).join("cases/cart_00000001/trace.jsonl");
    let whole = fs::read(&log).unwrap();
    let cart =
        || sandbox.rows_from(STORE, "SELECT status, problems IS NULL FROM runs WHERE case_id = 'cart'");
    write(&log, &whole[..whole.len() / 2]);
    push(&sandbox, "trajectories");
    assert_eq!(cart()[0][0], "interrupted");

    write(&log, &whole);
    assert_has(&push(&sandbox, "trajectories"), "2 runs and");
    assert_eq!(cart(), json!([["passed", true]]));
    sandbox.assert_same_totals(STORE, "trajectories");
}

fn push_run_with_key(sandbox: &Sandbox) -> PathBuf {
    let started = RunStarted { goal: Some(format!("Order {KEY} now")), ..FIRST.started() };
    let dir = FIRST.run_from(&sandbox.root(), started);
    push(sandbox, "trajectories");
    assert_has(&stored_text(sandbox), KEY);
    dir
}

/// Returns the store's rows and logs. The sandbox must have no secret set, or a query would hide it.
fn stored_text(sandbox: &Sandbox) -> String {
    let tables = ["runs", "events"].map(|table| sandbox.rows_from(STORE, &format!("SELECT * FROM {table}")));
    let mut zips = files_under(&sandbox.path(STORE));
    zips.retain(|file| file.extension().is_some_and(|ending| ending == "zip"));
    format!("{tables:?} {:?}", zips.iter().map(|zip| unzipped(zip)).collect::<Vec<_>>())
}

#[test]
fn a_corrected_log_replaces_the_stored_one_and_an_uncorrected_copy_does_not_undo_that() {
    let sandbox = Sandbox::new();
    let log = push_run_with_key(&sandbox).join("trace.jsonl");
    let files_with_key = files_of_runs_table(&sandbox);
    copy_tree(&sandbox.root(), &sandbox.path("other-lab"));
    write(&log, read(&log).replace(KEY, "REMOVED"));
    assert_has(&push(&sandbox, "trajectories"), "1 run and");
    assert_has(&push(&sandbox, "other-lab"), "0 runs and");
    compact(&sandbox);
    assert_has(&push(&sandbox, "other-lab"), "0 runs and");

    assert_eq!(sandbox.rows_from(STORE, "SELECT goal FROM runs"), json!([["Order REMOVED now"]]));
    assert_lacks(&stored_text(&sandbox), KEY);
    assert!(files_with_key.iter().all(|file| !file.exists()));
}

#[test]
fn a_log_that_was_corrected_before_its_first_push_is_not_replaced_by_another_labs_copy() {
    let sandbox = Sandbox::new();
    let log = push_run_with_key(&sandbox).join("trace.jsonl");
    std::fs::remove_dir_all(sandbox.path(STORE)).unwrap();
    copy_tree(&sandbox.root(), &sandbox.path("other-lab"));
    write(&log, read(&log).replace(KEY, "REMOVED"));
    assert_has(&push(&sandbox, "trajectories"), "1 run and");

    let conflict = sandbox.run(&["push", "other-lab", STORE]).exits(0);
    assert_has(&conflict.stdout, "0 runs and");
    assert_has(&conflict.stderr, "differs from the copy that the store has");
    assert_lacks(&stored_text(&sandbox), KEY);

    sandbox.run(&["push", "other-lab", STORE, "--again"]).exits(0);
    assert_has(&stored_text(&sandbox), KEY);
}

#[test]
fn pushing_again_removes_a_secret_that_was_set_after_the_first_push() {
    let mut sandbox = Sandbox::new();
    push_run_with_key(&sandbox);
    let files_with_key = files_of_runs_table(&sandbox);
    copy_tree(&sandbox.root(), &sandbox.path("other-lab"));
    sandbox.set("OPENAI_API_KEY", KEY);
    assert_has(&sandbox.run(&["push", "trajectories", STORE, "--again"]).exits(0).stdout, "1 run and");

    sandbox.variables.clear();
    assert_has(&push(&sandbox, "other-lab"), "0 runs and");
    compact(&sandbox);
    assert_eq!(sandbox.rows_from(STORE, "SELECT goal LIKE 'Order % now' FROM runs"), json!([[true]]));
    assert_lacks(&stored_text(&sandbox), KEY);
    assert!(files_with_key.iter().all(|file| !file.exists()));
}

fn push_three_times(sandbox: &Sandbox) {
    for number in 1..=3 {
        Dated { number, day: 0 }.run(&sandbox.root());
        push(sandbox, "trajectories");
    }
}

#[track_caller]
fn assert_three_goals(sandbox: &Sandbox) -> Output {
    let query = "SELECT goal FROM runs ORDER BY goal";
    let output = sandbox.run(&["sql", query, "--format", "csv", "--from", STORE]).exits(0);
    assert_eq!(output.stdout, "goal\nGoal 1\nGoal 2\nGoal 3\n");
    output
}

#[test]
fn a_lost_table_file_hides_no_run_and_a_compaction_replaces_it() {
    let sandbox = Sandbox::new();
    push_three_times(&sandbox);
    fs::remove_file(&files_of_runs_table(&sandbox)[0]).unwrap();
    let before = files_under(&sandbox.path(STORE));
    assert_has(&assert_three_goals(&sandbox).stderr, "compact --verify");
    Server::view(&sandbox, &[STORE]).page("/");
    assert_eq!(files_under(&sandbox.path(STORE)), before, "a reader has changed the store");

    push(&sandbox, "trajectories");
    compact(&sandbox);
    assert_lacks(&assert_three_goals(&sandbox).stderr, "damaged");
    sandbox.assert_same_totals(STORE, "trajectories");
}

#[test]
fn a_verifying_compaction_replaces_a_damaged_table_file_of_the_right_size() {
    let sandbox = Sandbox::new();
    push_three_times(&sandbox);
    compact(&sandbox);
    let file = files_of_runs_table(&sandbox).remove(0);
    write(&file, vec![7; file.metadata().unwrap().len() as usize]);
    assert_has(&assert_three_goals(&sandbox).stderr, "compact --verify");

    sandbox.run(&["compact", STORE, "--verify", "--grace", "0"]).exits(0);
    assert!(!file.exists());
    assert_lacks(&assert_three_goals(&sandbox).stderr, "damaged");
    sandbox.assert_same_totals(STORE, "trajectories");
}

#[test]
fn a_later_review_overrules_one_from_a_clock_that_was_ahead() {
    for is_pushed_in_between in [false, true] {
        let sandbox = Sandbox::new();
        let ahead = Utc::now().trunc_subsecs(0) + TimeDelta::hours(8);
        let note = json!({"v": 2, "seq": 0, "ts": ahead, "type": "note_added", "text": "Offline", "verdict": "error"});
        write(FIRST.run(&sandbox.root()).join("feedback.jsonl"), format!("{note}\n"));
        let verdict = |place: &str| sandbox.rows_from(place, "SELECT reviewed_status FROM runs");
        if is_pushed_in_between {
            push(&sandbox, "trajectories");
            assert_eq!(verdict(STORE), json!([["error"]]));
        }
        sandbox.run(&["review", &FIRST.name(), "It is a bug", "--verdict", "failed"]).exits(0);
        push(&sandbox, "trajectories");
        assert_eq!(verdict("trajectories"), json!([["failed"]]));
        assert_eq!(verdict(STORE), json!([["failed"]]));
        compact(&sandbox);
        assert_eq!(verdict(STORE), json!([["failed"]]));
    }
}

#[test]
fn the_attempts_of_two_labs_that_resumed_one_suite_run_are_all_kept() {
    for order in [["one", "two"], ["two", "one"]] {
        let sandbox = Sandbox::new();
        let (one, two) = (sandbox.path("one"), sandbox.path("two"));
        FIRST.suite_run(&one);
        copy_tree(&one, &two);
        let failed = id_of(&one, &dated::resume(&FIRST.suite_run_dir(&one), 2, Status::Failed));
        let passed = id_of(&two, &dated::resume(&FIRST.suite_run_dir(&two), 3, Status::Passed));
        for lab in order {
            push(&sandbox, lab);
        }
        let assert_both_are_kept = || {
            assert_eq!(
                sandbox.rows_from(STORE, "SELECT status FROM runs WHERE case_id = 'pay' ORDER BY run_id"),
                json!([["error"], ["failed"], ["passed"]])
            );
            assert_eq!(sandbox.rows_from(STORE, "SELECT count(*) FROM suite_runs"), json!([[1]]));
            let viewer = Server::view(&sandbox, &[STORE]);
            for id in [&failed, &passed] {
                assert_has(&viewer.page(&format!("/runs/{id}")), &format!("Goal {}", id.name()));
            }
        };
        assert_both_are_kept();
        compact(&sandbox);
        assert_both_are_kept();
    }
}
