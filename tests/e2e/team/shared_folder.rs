//! Tests the behaviour that is the same for every kind of store, using a shared folder.

use events::Status;
use serde_json::json;

use crate::support::python::{PythonRun, login_form};
use crate::support::suite::{failing, passing};
use crate::support::{
    Lab, Sandbox, Server, assert_has, assert_lacks, copy_tree, files_under, native, python, read, shared,
    unzipped, write,
};

const STORE: &str = "团队";
/// These texts mark the lines of a page that differ between a local folder and a store.
const LOCAL_ONLY_LINES: [&str; 4] =
    ["This note is shared with the whole team", "data-version", "data-open-folder", "data-command"];

fn push(sandbox: &Sandbox) -> String {
    sandbox.run(&["push", "trajectories", STORE]).exits(0).stdout
}

#[test]
fn only_finished_runs_are_pushed_and_copies_are_not_pushed_again() {
    let sandbox = Sandbox::new();
    native::passed(&sandbox.root().join("one"), "First", 10);
    python::suite_run(&sandbox.root().join("shop/20260101_200000"));
    let mut running = native::begin(&sandbox.root().join("two"), native::with_goal("Second"));
    native::step(&mut running, 1, 5, None);
    let printed = push(&sandbox);
    assert_has(&printed, "3 runs and 0 notes pushed");
    assert_has(&printed, "1 still running");
    native::finish(running, Status::Failed);
    assert_has(&push(&sandbox), "1 run and 0 notes pushed");

    copy_tree(&sandbox.root(), &sandbox.path("copy/elsewhere"));
    assert_has(&sandbox.run(&["push", "copy", STORE]).exits(0).stdout, "4 there already");
    sandbox.assert_same_totals(STORE, "trajectories");

    // A run from another lab is a different run, even if it has the same name.
    native::passed(&sandbox.path("lab/one"), "Theirs", 7);
    sandbox.run(&["push", "lab", STORE]).exits(0);
    assert_eq!(sandbox.rows_from(STORE, "SELECT count(DISTINCT run_id) FROM runs"), json!([[5]]));
}

#[test]
fn a_folder_with_other_files_or_a_newer_format_is_not_changed() {
    let sandbox = Sandbox::new();
    native::passed(&sandbox.root().join("one"), "First", 10);
    write(sandbox.path("papers/index/thesis.parquet"), "mine");
    assert_has(&sandbox.run(&["push", "trajectories", "papers"]).exits(2).stderr, "holds other things");
    assert_eq!(files_under(&sandbox.path("papers")).len(), 1);
    assert_has(&sandbox.run(&["push", "trajectories", "unmounted/share"]).exits(2).stderr, "does not exist");
    let printed = sandbox.run(&["push", "trajectories", "https://me:hunter2@example.com/b"]).exits(2).stderr;
    assert_has(&printed, "s3://BUCKET/PREFIX");
    assert_lacks(&printed, "hunter2");
    write(sandbox.path("newer/harmonyrun-store.json"), r#"{"format": 3}"#);
    assert_has(&sandbox.run(&["compact", "newer"]).exits(2).stderr, "upgrade harmonyrun");
}

#[test]
fn no_password_reaches_the_store() {
    let mut sandbox = Sandbox::new();
    sandbox.set("OPENAI_API_KEY", "sk-of-this-computer");
    let mut run = PythonRun::new(sandbox.root().join("run"));
    run.typing_step(&login_form(), 2, "Zq7pass密Wx9")
        .closing_step(false, "Zq7pass密Wx9 and sk-of-this-computer were refused");
    run.meta("用密码Zq7pass密Wx9登录", false, "Refused");
    let local = Server::view(&sandbox, &[]);
    assert_eq!(
        local.post("/api/feedback", json!({"run_id": "run", "text": "Was it Zq7pass密Wx9?"})).status,
        200
    );
    push(&sandbox);

    sandbox.variables.clear();
    let tables = ["runs", "steps", "device_ops", "events", "feedback"]
        .map(|table| sandbox.rows_from(STORE, &format!("SELECT * FROM {table}")));
    let zips = files_under(&sandbox.path(STORE))
        .into_iter()
        .filter(|file| file.extension().is_some_and(|ending| ending == "zip"));
    let stored = format!("{tables:?} {:?}", zips.map(|zip| unzipped(&zip)).collect::<Vec<_>>());
    ["Zq7", "Wx9", "of-this-computer"].iter().for_each(|secret| assert_lacks(&stored, secret));
    ["用密码••••••登录", "Was it ••••••?", "trace.jsonl"].iter().for_each(|kept| assert_has(&stored, kept));
    assert_has(&read(run.dir.join("trace.jsonl")), "Zq7");
}

#[test]
fn the_viewer_on_a_store_has_history_comparison_and_shared_reviews() {
    let lab = Lab::new();
    for (case, code) in [(passing("cart"), 0), (failing("cart"), 1)] {
        lab.write_suite([case]);
        lab.test(&[]).exits(code);
    }
    push(&lab);
    let runs = lab.rows_from(STORE, "SELECT run_id, suite_run_id FROM runs ORDER BY started_at");
    assert_eq!(runs, lab.rows("SELECT run_id, suite_run_id FROM runs ORDER BY started_at"));
    let [passed, failed, suite_run] = [&runs[0][0], &runs[1][0], &runs[1][1]].map(|id| id.as_str().unwrap());
    let (here, there) = (Server::view(&lab, &[]), Server::view(&lab, &[STORE]));
    let main_part = |page: String| {
        page[page.find("<main").unwrap()..page.find("</main>").unwrap()]
            .lines()
            .filter(|line| {
                !line.trim().is_empty() && !LOCAL_ONLY_LINES.iter().any(|part| line.contains(part))
            })
            .map(str::to_owned)
            .collect::<Vec<_>>()
    };
    for path in [
        format!("/runs/{failed}"),
        format!("/suites/{suite_run}"),
        format!("/compare?run={passed}&run={failed}"),
        "/search?q=cart".to_owned(),
    ] {
        let (expected, found) = (main_part(here.page(&path)), main_part(there.page(&path)));
        assert_eq!(found.iter().zip(&expected).find(|(found, expected)| found != expected), None, "{path}");
    }
    let divergence = "SELECT run_id, step, kind FROM divergences";
    assert_eq!(lab.rows_from(STORE, divergence), lab.rows(divergence));

    assert_eq!(
        there
            .post("/api/feedback", json!({"run_id": failed, "text": "礼物下周才有", "verdict": "passed"}))
            .status,
        200
    );
    assert_eq!(here.post("/api/feedback", json!({"run_id": failed, "blame": "bad_test"})).status, 200);
    assert_has(&push(&lab), "0 runs and 1 note pushed");
    let review =
        "SELECT reviewed_status, blame, (SELECT count(*) FROM feedback) FROM runs WHERE status = 'failed'";
    assert_eq!(lab.rows_from(STORE, review), json!([["passed", "bad_test", 2]]));
    lab.run(&["compact", STORE, "--grace", "0"]).exits(0);
    assert_eq!(lab.rows_from(STORE, review), json!([["passed", "bad_test", 2]]));
    assert_has(&Server::view(&lab, &[STORE]).page(&format!("/runs/{failed}")), "礼物下周才有");
}

#[test]
fn pruning_frees_space_keeps_reviewed_runs_and_is_not_undone_by_the_next_push() {
    let lab = Lab::new();
    lab.write_suite([passing("cart")]);
    (0..3).for_each(|_| _ = lab.test(&[]).exits(0));
    let ids = lab.rows("SELECT run_id FROM runs ORDER BY started_at");
    Server::view(&lab, &[]).post("/api/feedback", json!({"run_id": ids[0][0], "text": "Keep this"}));
    push(&lab);
    let count = |part: &str| {
        files_under(&lab.path(STORE).join("runs"))
            .iter()
            .filter(|file| file.to_string_lossy().contains(part))
            .count()
    };
    let (pictures, left) =
        (count("media"), || lab.rows_from(STORE, "SELECT run_id FROM runs ORDER BY started_at"));

    lab.run(&["prune", STORE, "--max-runs", "1", "--media-only", "--yes"]).exits(0);
    assert_eq!((count("media"), count("logs-"), left()), (pictures / 3 * 2, 3, ids.clone()));
    Server::view(&lab, &[STORE]).page(&format!("/runs/{}", ids[1][0].as_str().unwrap()));
    lab.run(&["prune", STORE, "--max-runs", "1", "--yes"]).exits(0);
    assert_has(&push(&lab), "0 runs");
    assert_eq!((count("logs-"), left()), (2, json!([ids[0], ids[2]])));
    assert_eq!(lab.rows_from(STORE, "SELECT count(DISTINCT run_id) FROM events"), json!([[2]]));
}

#[test]
fn a_suite_run_that_was_resumed_replaces_what_was_pushed_of_it() {
    let lab = Lab::new();
    lab.write_suite([passing("a"), passing("b")]);
    let child = lab.start_until(&["test", "suite.json"], || lab.was_asked_about("b"));
    crate::support::lab::interrupt(child);
    push(&lab);
    lab.test(&["--resume"]).exits(0);
    push(&lab);
    lab.assert_same_totals(STORE, "trajectories");
    lab.run(&["compact", STORE, "--grace", "0"]).exits(0);
    lab.assert_same_totals(STORE, "trajectories");
}

#[test]
fn a_store_that_cannot_be_reached_does_not_change_a_suites_verdict() {
    let lab = Lab::new();
    write(lab.path("unmounted/.keep"), "");
    lab.configure(json!({"team": {"url": lab.path("unmounted/share"), "push": true}}));
    lab.write_suite([passing("cart")]);
    assert_has(&lab.test(&[]).exits(0).stderr, "to create it, run: harmonyrun push");
}

#[test]
#[ignore = "needs ../shared"]
fn the_python_tools_real_runs_give_the_same_totals() {
    let (sandbox, corpus) = (Sandbox::new(), shared("data/python-trajectories/trajectories"));
    copy_tree(&corpus, &sandbox.root());
    push(&sandbox);
    sandbox.assert_same_totals(STORE, "trajectories");
}
