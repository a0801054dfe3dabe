//! Tests damaged run folders. Queries must return all readable data and report what could not be read.

use std::fs;

use serde_json::json;

use crate::support::python::{PythonRun, suite_run};
use crate::support::{
    Sandbox, Server, assert_has, assert_lacks, copy_tree, files_under, native, read, write,
};

const SUMMARY: &str = "SELECT status, steps, llm_calls, input_tokens FROM runs ORDER BY run_id";

#[track_caller]
fn assert_reported(sandbox: &Sandbox, run: &str, problem: &str) {
    // The second answer comes from the index.
    for _ in 0..2 {
        assert_has(
            &sandbox.run(&["sql", "SELECT count(*) FROM runs"]).exits(0).stderr,
            &format!("{run}/{problem}"),
        );
    }
    assert_has(
        sandbox.sql(&format!("SELECT problems FROM runs WHERE run_id = '{run}'"))[0]["problems"]
            .as_str()
            .unwrap(),
        problem,
    );
    assert_has(&Server::view(sandbox, &[]).page(&format!("/runs/{run}")), &problem.replace('"', "&#34;"));
}

#[test]
fn a_missing_folder_is_named_and_an_empty_one_has_no_rows() {
    let sandbox = Sandbox::new();
    for command in
        [&["sql", "SELECT 1", "--from", "nowhere"][..], &["view", "nowhere"], &["compact", "nowhere"]]
    {
        assert_has(&sandbox.run(command).exits(2).stderr, "there is no folder nowhere");
    }
    assert_has(&sandbox.run(&["sql", "SELECT 1"]).exits(2).stderr, "logging.trajectory_path");

    fs::create_dir(sandbox.root()).unwrap();
    assert_eq!(sandbox.rows("SELECT count(*), sum(input_tokens) FROM runs"), json!([[0, null]]));
    assert_has(&sandbox.run(&["sql", "SELECT * FROM tokens_by_day"]).exits(0).stderr, "there are no runs in");
    assert_has(&Server::view(&sandbox, &["--latest"]).page("/"), "No runs yet");
    assert_eq!(files_under(&sandbox.root()), Vec::<std::path::PathBuf>::new());
}

#[test]
fn a_truncated_last_line_is_skipped() {
    let sandbox = Sandbox::new();
    PythonRun::new(sandbox.root().join("old")).tap_step().raw(r#"{"type": "FastAgentInp"#);
    native::step(&mut native::begin(&sandbox.root().join("new"), native::with_goal("goal")), 1, 70, None);
    let trace = sandbox.root().join("new/trace.jsonl");
    write(&trace, read(&trace) + r#"{"v":2,"seq":5,"ts":"20"#);
    assert_eq!(sandbox.rows(SUMMARY), json!([["interrupted", 1, 1, 70], ["interrupted", 1, 1, 1000]]));
    assert_reported(&sandbox, "old", "trace.jsonl:10: skipped a line that was cut short");
    assert_reported(&sandbox, "new", "trace.jsonl:6: skipped a line that was cut short");
}

#[test]
fn a_damaged_line_does_not_affect_the_other_lines() {
    let sandbox = Sandbox::new();
    let whole = Sandbox::new();
    let trace = read(PythonRun::finished(whole.root().join("run"), "goal", true).dir.join("trace.jsonl"));
    for damaged in 0..trace.lines().count() {
        let dir = sandbox.root().join(format!("{damaged:02}"));
        copy_tree(&whole.root().join("run"), &dir);
        // Each log gets another size, so that it is not taken for a copy of the others.
        let garbage = format!("\0\0{{{}", "x".repeat(trace.len() * damaged));
        let lines = trace
            .lines()
            .enumerate()
            .map(|(number, line)| if number == damaged { garbage.as_str() } else { line });
        write(dir.join("trace.jsonl"), lines.collect::<Vec<_>>().join("\n"));
    }
    let rows = sandbox.rows(SUMMARY);
    for (line, row) in trace.lines().zip(rows.as_array().unwrap()) {
        let calls = if line.contains("ResponseEvent") { 1 } else { 2 };
        assert_eq!(*row, json!(["passed", 2, calls, calls * 1000]), "without {line}");
    }
    assert_reported(&sandbox, "03", "trace.jsonl:4: skipped a line that is damaged");
}

#[test]
fn invalid_utf8_is_replaced_and_the_line_still_counts() {
    let sandbox = Sandbox::new();
    let trace = PythonRun::finished(sandbox.root().join("run"), "goal", true).dir.join("trace.jsonl");
    let bytes: Vec<_> = read(&trace)
        .replace("I tap", "I ~")
        .bytes()
        .map(|byte| if byte == b'~' { 0xff } else { byte })
        .collect();
    write(&trace, bytes);
    assert_eq!(
        sandbox.rows("SELECT thought, input_tokens FROM steps WHERE step = 1"),
        json!([["I \u{fffd} the button.", 1000]])
    );
    assert_reported(&sandbox, "run", "trace.jsonl: bytes that are not UTF-8");
}

#[test]
fn files_that_went_through_windows_read_the_same() {
    let (plain, windows) = (Sandbox::new(), Sandbox::new());
    suite_run(&plain.root().join("shop/test_20260102_040000_0000000a"));
    copy_tree(&plain.root(), &windows.root());
    for file in files_under(&windows.root()).iter().filter(|file| file.extension().unwrap() != "jpeg") {
        let blank_lines = if file.ends_with("trace.jsonl") { "\r\n\r\n" } else { "\r\n" };
        write(file, format!("\u{feff}{}", read(file).replace('\n', blank_lines)));
    }
    for table in ["runs", "steps", "suite_runs"] {
        let query = format!("SELECT * FROM {table} ORDER BY started_at");
        assert_eq!(windows.sql(&query), plain.sql(&query));
    }
}

#[test]
fn a_run_is_readable_with_missing_or_damaged_side_files() {
    let sandbox = Sandbox::new();
    let run = |name: &str| {
        let mut run = PythonRun::later(sandbox.root().join(name), name.as_bytes()[0].into());
        run.tap_step().closing_step(true, "Done.").meta("the goal", true, "Done.");
        run.dir
    };
    fs::remove_file(run("a").join("meta.json")).unwrap();
    write(run("b").join("meta.json"), "{\"outcome\": {\"succ");
    fs::remove_file(run("c").join("device_state/0000.txt")).unwrap();
    fs::remove_file(run("d").join("screenshots/0001.jpeg")).unwrap();

    assert_eq!(
        sandbox.rows("SELECT DISTINCT status, goal, steps, input_tokens FROM runs"),
        json!([["passed", "the goal", 2, 2000]])
    );
    assert_reported(&sandbox, "a", "meta.json: is missing");
    assert_reported(&sandbox, "b", "meta.json:1: is cut short");
    assert_reported(&sandbox, "c", "device_state/0000.txt: is missing");
    let page = Server::view(&sandbox, &[]).page("/runs/d");
    assert_has(&page, "screenshots/0001.jpeg: is missing");
    assert_lacks(&page, "src=\"/files/d/screenshots/0001.jpeg");
}

#[test]
fn cases_are_readable_with_a_half_written_report() {
    let sandbox = Sandbox::new();
    let dir = sandbox.root().join("shop/test_20260102_040000_0000000a");
    suite_run(&dir);
    write(dir.join("report.json"), "{\"results\": [");
    assert_eq!(
        sandbox.rows("SELECT suite_id, passed, failed, problems FROM suite_runs"),
        json!([["shop", 1, 1, "report.json:1: is cut short"]])
    );
}

#[test]
fn an_unknown_event_is_kept() {
    let sandbox = Sandbox::new();
    PythonRun::finished(sandbox.root().join("old"), "goal", true)
        .line("WeatherEvent", json!({"sky": "clear"}));
    native::passed(&sandbox.root().join("new"), "goal", 70);
    let trace = sandbox.root().join("new/trace.jsonl");
    write(
        &trace,
        read(&trace) + r#"{"v":2,"seq":6,"ts":"2026-01-01T00:00:00Z","type":"weather","sky":"grey"}"#,
    );
    assert_eq!(
        sandbox.rows("SELECT type, data FROM events WHERE type ILIKE 'weather%' ORDER BY run_id"),
        json!([["weather", r#"{"sky":"grey"}"#], ["WeatherEvent", r#"{"sky":"clear"}"#]])
    );
    assert_eq!(sandbox.rows("SELECT DISTINCT status FROM runs"), json!([["passed"]]));
    assert_reported(&sandbox, "new", "trace.jsonl:7: the event type \"weather\" is unknown");
}

#[test]
fn a_newer_format_is_named_and_not_half_read() {
    let sandbox = Sandbox::new();
    native::passed(&sandbox.root().join("a"), "goal", 70);
    write(sandbox.root().join("b/trace.jsonl"), "{\"v\":3,\"at\":17,\"typed\":\"hunter22\"}\n");
    write(sandbox.root().join("c/trace.jsonl"), read(sandbox.root().join("a/trace.jsonl")) + "{\"v\":3}\n");
    assert_eq!(
        sandbox.rows(SUMMARY),
        json!([["passed", 1, 1, 70], ["error", null, null, null], ["error", null, null, null]])
    );
    assert_reported(&sandbox, "b", "trace.jsonl: it is in format 3");
    let server = Server::view(&sandbox, &[]);
    assert_has(&server.page("/"), "upgrade harmonyrun");
    assert_eq!(server.get("/files/b/trace.jsonl").status, 403);
}

#[test]
fn a_moved_run_keeps_its_uid_and_its_copy_counts_once_but_has_a_page() {
    let sandbox = Sandbox::new();
    let dir = PythonRun::finished(sandbox.root().join("run"), "goal", true).dir;
    let uid = sandbox.rows("SELECT run_uid FROM runs")[0][0].clone();
    copy_tree(&dir, &sandbox.root().join("备份/run"));
    fs::create_dir(sandbox.root().join("moved")).unwrap();
    fs::rename(&dir, sandbox.root().join("moved/run")).unwrap();
    assert_eq!(sandbox.rows("SELECT run_id, run_uid FROM runs ORDER BY 1"), json!([["moved/run", uid]]));
    assert_has(&Server::view(&sandbox, &[]).page("/runs/%E5%A4%87%E4%BB%BD/run"), "I am done.");
}

#[test]
fn a_log_cannot_name_a_file_outside_its_run() {
    let sandbox = Sandbox::new();
    write(sandbox.path("private.txt"), "my diary");
    let mut run = PythonRun::new(sandbox.root().join("run"));
    for path in ["../../private.txt", sandbox.path("private.txt").to_str().unwrap()] {
        run.raw(format!("{}\n", json!({"type": "DeviceStateRef", "idx": 0, "path": path})));
    }
    assert_eq!(sandbox.rows("SELECT screen_text FROM steps"), json!([[null], [null]]));
    assert_has(&sandbox.run(&["sql", "SELECT 1"]).stderr, "leads outside the run's folder");
}

#[cfg(unix)]
#[test]
fn links_neither_loop_nor_count_twice_nor_lead_outside() {
    use std::os::unix::fs::symlink;
    let sandbox = Sandbox::new();
    let run = PythonRun::finished(sandbox.root().join("run"), "goal", true).dir;
    let elsewhere = PythonRun::finished(sandbox.path("elsewhere/run"), "secret goal", true).dir;
    symlink(sandbox.root(), sandbox.root().join("back")).unwrap();
    symlink(&run, sandbox.root().join("latest")).unwrap();
    symlink("itself", sandbox.root().join("itself")).unwrap();
    symlink(&elsewhere, sandbox.root().join("away")).unwrap();
    fs::remove_file(run.join("device_state/0000.txt")).unwrap();
    symlink(elsewhere.join("meta.json"), run.join("device_state/0000.txt")).unwrap();

    assert_eq!(sandbox.rows("SELECT run_id, count(screen_text) FROM steps GROUP BY 1"), json!([["run", 1]]));
    let warnings = sandbox.run(&["compact"]).exits(0).stderr;
    assert_has(&warnings, "itself: is a link that loops");
    assert_has(&warnings, "away: is a link that leaves this folder");
    let server = Server::view(&sandbox, &[]);
    for path in ["/runs/away", "/files/away/meta.json", "/files/run/device_state/0000.txt"] {
        assert_eq!(server.get(path).status, 404, "{path}");
    }
}

#[test]
fn a_suite_run_keeps_its_verdicts_when_a_case_is_deleted_or_copied() {
    let sandbox = Sandbox::new();
    let dir = sandbox.root().join("shop/test_20260102_040000_0000000a");
    suite_run(&dir);
    copy_tree(&dir.join("cases/good_0000000a"), &dir.join("cases/good copy"));
    fs::remove_dir_all(dir.join("cases/bad_0000000a")).unwrap();
    assert_eq!(
        sandbox.rows("SELECT total, passed, failed, not_run, input_tokens FROM suite_runs"),
        json!([[2, 1, 1, 0, null]])
    );
    assert_eq!(
        sandbox.rows("SELECT count(*), count(*) FILTER (WHERE is_final) AS final FROM runs"),
        json!([[2, 1]])
    );
    assert_has(
        &Server::view(&sandbox, &[]).page("/suites/shop/test_20260102_040000_0000000a"),
        "From the report",
    );
}

#[test]
fn a_lost_trace_is_named_and_other_tools_folders_are_not_suite_runs() {
    let sandbox = Sandbox::new();
    fs::remove_file(PythonRun::finished(sandbox.root().join("run"), "goal", true).dir.join("trace.jsonl"))
        .unwrap();
    for file in ["other/meta.json", "other/cases/a.txt", "test_2fa/report.json"] {
        write(sandbox.root().join(file), "{}");
    }
    let output = sandbox.run(&["sql", "SELECT count(*) AS n FROM suite_runs", "--format", "csv"]).exits(0);
    assert_eq!(output.stdout, "n\n0\n");
    assert_has(&output.stderr, "run/trace.jsonl: is missing");
}

#[test]
fn an_absurd_token_count_is_unknown() {
    let sandbox = Sandbox::new();
    native::passed(&sandbox.root().join("run"), "goal", i64::MAX as u64);
    assert_eq!(sandbox.rows("SELECT input_tokens, unmetered_calls FROM runs"), json!([[null, 1]]));
}
