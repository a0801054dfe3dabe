//! Tests when a team store treats two local runs as copies of the same run.

use std::fs;
use std::process::Stdio;

use serde_json::json;

use crate::support::python::{self, PythonRun};
use crate::support::suite::{failing, passing};
use crate::support::{Lab, Sandbox, assert_has, copy_tree, files_under, native, write};

const STORE: &str = "store";

fn push(sandbox: &Sandbox, path: &str) -> String {
    sandbox.run(&["push", path, STORE]).exits(0).stdout
}

#[test]
fn runs_with_the_same_name_stay_separate_and_a_renamed_run_is_not_duplicated_or_pruned() {
    let sandbox = Sandbox::new();
    for lab in ["a", "b"] {
        native::passed(&sandbox.path(&format!("{lab}/nightly_20261231")), lab, 10);
        let step = json!({"step_id": 1, "source": "agent", "message": lab});
        let atif = json!({"schema_version": "ATIF-v1.4", "session_id": "s", "agent": {"name": "n", "version": "1"}, "steps": [step]});
        write(sandbox.path(&format!("{lab}/trajectory.json")), atif.to_string());
        assert_has(&push(&sandbox, lab), "2 runs and");
    }
    PythonRun::finished(sandbox.path("a/20260101_200000_0000000a"), "Old", true);
    assert_has(&push(&sandbox, "a"), "1 run and");
    for (old, new) in
        [("20260101_200000_0000000a", "bug"), ("trajectory.json", "t.json"), ("nightly_20261231", "good")]
    {
        fs::rename(sandbox.path("a").join(old), sandbox.path("a").join(new)).unwrap();
    }
    assert_has(&push(&sandbox, "a"), "0 runs and");
    assert_has(&sandbox.run(&["prune", STORE, "--max-runs", "0", "--yes"]).exits(0).stdout, "Deleted 1 run");
    assert_eq!(
        sandbox.rows_from(STORE, "SELECT count(*), count(DISTINCT run_id) FROM runs"),
        json!([[4, 4]])
    );
}

#[test]
fn a_fuller_copy_completes_one_that_lacked_cases_or_pictures() {
    let lab = Lab::new();
    lab.write_suite([passing("a"), passing("b")]);
    lab.test(&[]).exits(0);
    python::suite_run(&lab.root().join("old/test_20260101_200000_0000000b"));
    copy_tree(&lab.root(), &lab.path("half"));
    lab.run(&["prune", "half", "--max-runs", "0", "--media-only", "--baselines-too", "--yes"]).exits(0);
    fs::remove_dir_all(lab.path("half/old/test_20260101_200000_0000000b/cases/bad_0000000a")).unwrap();
    push(&lab, "half");
    assert_has(&push(&lab, "trajectories"), "4 runs and");
    assert_has(&push(&lab, "half"), "0 runs and");
    lab.assert_same_totals(STORE, "trajectories");
    assert!(files_under(&lab.path(STORE)).iter().any(|file| file.parent().unwrap().ends_with("media")));
}

#[test]
fn pushing_a_suite_folder_extends_its_history_and_a_rows_only_run_has_no_divergence() {
    let lab = Lab::new();
    for (case, code) in [(passing("cart"), 0), (failing("cart"), 1)] {
        lab.write_suite([case]);
        lab.test(&[]).exits(code);
        if code == 0 {
            push(&lab, "trajectories");
        }
    }
    let divergences = || lab.rows_from(STORE, "SELECT baseline_run_id IS NOT NULL FROM divergences");
    lab.run(&["push", "trajectories/shop", STORE, "--rows-only"]).exits(0);
    assert_eq!(divergences(), json!([[false]]));
    push(&lab, "trajectories/shop");
    assert_eq!(divergences(), json!([[true]]));
    let mut temporary = lab.path("../temp").read_dir().unwrap().flatten();
    assert!(!temporary.any(|left| left.file_name().to_string_lossy().starts_with("harmonyrun-store")));
}

#[test]
#[cfg(target_os = "linux")]
fn a_run_reviewed_while_prune_waits_for_confirmation_is_kept() {
    use std::io::{BufRead, BufReader, Write};
    let sandbox = Sandbox::new();
    native::passed(&sandbox.root().join("20260101_200000_0000000a"), "One", 10);
    push(&sandbox, "trajectories");
    // `prune` asks for confirmation only on a terminal, so the test uses `script` to provide one.
    let mut asking = std::process::Command::new("script");
    asking
        .args(["-qec", r#""$PROGRAM" prune store --max-runs 0"#, "/dev/null"])
        .env("PROGRAM", sandbox.command(&[]).get_program());
    let mut asking = asking
        .env("HOME", sandbox.home())
        .current_dir(sandbox.path(""))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut said = BufReader::new(asking.stdout.take().unwrap());
    said.read_until(b'?', &mut Vec::new()).unwrap();
    sandbox.run(&["review", "20260101_200000_0000000a", "Keep this"]).exits(0);
    assert_has(&push(&sandbox, "trajectories"), "1 note");
    asking.stdin.take().unwrap().write_all(b"y\n").unwrap();
    assert_has(&std::io::read_to_string(said).unwrap(), "Deleted 0 runs");
    assert!(asking.wait().unwrap().success());
    assert_eq!(
        sandbox.rows_from(STORE, "SELECT count(*) FROM runs JOIN feedback USING (run_id)"),
        json!([[1]])
    );
}
