//! Tests the `prune` command.

use std::path::PathBuf;

use chrono::{TimeDelta, Utc};
use serde_json::json;

use crate::support::python::{PythonRun, suite_run};
use crate::support::{Sandbox, Server, assert_has, assert_lacks, files_under, native, read, write};

fn stamp(days_ago: i64) -> String {
    format!("{}_0000000a", (Utc::now() - TimeDelta::days(days_ago)).format("%Y%m%d_%H%M%S"))
}

/// Creates three single runs that are 40, 20 and 1 days old, each with a megabyte of media. Also creates two
/// runs of the suite `shop` (50 and 30 days old) and one of the suite `rare` (60 days old).
fn folder() -> Sandbox {
    let sandbox = Sandbox::new();
    let ago = |days| Utc::now() - TimeDelta::days(days);
    for days in [40, 20, 1] {
        let mut run = PythonRun::new(sandbox.root().join(stamp(days)));
        run.clock = ago(days).timestamp() as f64;
        run.tap_step().closing_step(true, "Done.").meta(&format!("{days} days"), true, "Done.");
        write(run.dir.join("screenshots/recording.mp4"), vec![0; 1_000_000]);
    }
    for (suite, days) in [("shop", 50), ("shop", 30), ("rare", 60)] {
        let dir = sandbox.root().join(format!("{suite}/test_{}", stamp(days)));
        suite_run(&dir);
        let report = dir.join("report.json");
        write(&report, read(&report).replace("2026-01-01", &ago(days).format("%Y-%m-%d").to_string()));
    }
    sandbox
}

/// Returns the files under the root, without the index, which is only a cache.
fn stored(sandbox: &Sandbox) -> Vec<PathBuf> {
    let index = sandbox.root().join(".index");
    files_under(&sandbox.root()).into_iter().filter(|file| !file.starts_with(&index)).collect()
}

/// Lists what remains: the goal of each single run, and the number of case runs of each suite.
fn remaining_runs(sandbox: &Sandbox) -> String {
    let rows = sandbox.rows("SELECT CASE WHEN case_id IS NULL THEN goal ELSE split_part(path, '/', 1) END, count(*) FROM runs GROUP BY 1 ORDER BY 1");
    rows.as_array()
        .unwrap()
        .iter()
        .map(|row| format!("{} x{}", row[0].as_str().unwrap(), row[1]))
        .collect::<Vec<_>>()
        .join(", ")
}

#[test]
fn each_rule_deletes_the_oldest_runs_and_one_matching_rule_is_enough() {
    let cases: [(&[&str], &str); 5] = [
        (&["--older-than", "35d"], "1 days x1, 20 days x1, shop x2"),
        (&["--max-runs", "1"], "1 days x1, rare x2, shop x2"),
        (&["--max-size", "1.5MB"], "1 days x1"),
        (&["--max-runs", "2", "--older-than", "55d"], "1 days x1, 20 days x1, shop x4"),
        (&["trajectories/shop", "--max-runs", "0"], "1 days x1, 20 days x1, 40 days x1, rare x2"),
    ];
    for (options, wanted) in cases {
        let sandbox = folder();
        sandbox.run(&["compact"]).exits(0);
        sandbox.run(&[&["prune", "--yes", "--baselines-too"], options].concat()).exits(0);
        assert_has(&sandbox.run(&["compact"]).exits(0).stdout, ", 0 read now");
        assert_eq!(remaining_runs(&sandbox), wanted, "{options:?}");
    }
}

#[test]
fn nothing_is_deleted_without_a_rule_a_unit_and_confirmation() {
    let sandbox = folder();
    let before = stored(&sandbox);
    sandbox.run(&["prune", "--yes"]).exits(2);
    assert_has(&sandbox.run(&["prune", "--yes", "--max-size", "20"]).exits(2).stderr, "its unit");
    for age in ["30", "6M", "6m"] {
        assert_has(&sandbox.run(&["prune", "--yes", "--older-than", age]).exits(2).stderr, "days or hours");
    }
    for (option, code) in [("--dry-run", 0), ("--max-runs=9", 2)] {
        let preview =
            sandbox.run(&["prune", "--baselines-too", "--older-than", "35d", option]).exits(code).stdout;
        ["rare/test_", ": 5 runs, "].iter().for_each(|text| assert_has(&preview, text));
    }
    assert_eq!(stored(&sandbox), before);
}

#[test]
fn running_renamed_reviewed_and_unrecognised_runs_are_kept() {
    let sandbox = Sandbox::new();
    let _writing = native::begin(&sandbox.root().join(stamp(9)), native::with_goal("ours, running"));
    let mut python = PythonRun::new(sandbox.root().join(stamp(8)));
    python.clock = Utc::now().timestamp() as f64;
    python.tap_step();
    native::passed(&sandbox.root().join(format!("{}-the-bug", stamp(7))), "renamed", 1);
    native::passed(&sandbox.root().join("some-project"), "not ours", 1);
    let holder = sandbox.root().join(format!("shop/test_{}", stamp(6)));
    suite_run(&holder);
    native::passed(&holder.join("kept-here"), "inside", 1);
    let [renamed, reviewed] = [5, 4].map(|days| sandbox.root().join(format!("shop/test_{}", stamp(days))));
    suite_run(&renamed);
    suite_run(&reviewed);
    std::fs::rename(renamed.join("cases/bad_0000000a"), renamed.join("cases/bad_0000000a_keep")).unwrap();
    sandbox.run(&["review", reviewed.join("cases/bad_0000000a").to_str().unwrap(), "Seen"]).exits(0);
    let before = stored(&sandbox);
    let output =
        sandbox.run(&["prune", "--max-runs", "0", "--max-size", "1kB", "--baselines-too", "--yes"]).exits(0);
    assert_has(&output.stdout, "Nothing to prune");
    assert_has(&output.stderr, "over --max-size");
    assert_eq!(stored(&sandbox), before);
    sandbox.run(&["prune", "--max-runs", "0", "--reviewed-too", "--baselines-too", "--yes"]).exits(0);
    assert!(renamed.exists() && !reviewed.exists());
}

#[test]
fn each_folder_keeps_its_own_newest() {
    let sandbox = Sandbox::new();
    for (folder, days) in [("a", 1), ("a", 2), ("b", 3), ("b", 4)] {
        let dir = sandbox.root().join(folder).join(stamp(days));
        native::passed(&dir, &days.to_string(), 1);
        native::shift(&dir, -TimeDelta::days(days));
    }
    sandbox.run(&["prune", "--max-runs", "1", "--yes"]).exits(0);
    assert_eq!(remaining_runs(&sandbox), "1 x1, 3 x1");
}

#[test]
fn media_only_keeps_every_row_and_page() {
    let sandbox = folder();
    let everything = || {
        json!(
            ["runs", "steps", "events"]
                .map(|table| sandbox.sql(&format!("SELECT * FROM {table} ORDER BY 1, 2")))
        )
    };
    let before = everything();
    assert_has(
        &sandbox
            .run(&["prune", "--media-only", "--baselines-too", "--older-than", "10d", "--yes"])
            .exits(0)
            .stdout,
        "Deleted the media of 8 runs",
    );
    let media: Vec<_> = files_under(&sandbox.root())
        .into_iter()
        .filter(|file| file.parent().unwrap().ends_with("screenshots"))
        .collect();
    assert_eq!(media.len(), 3);
    std::fs::remove_dir_all(sandbox.root().join(".index")).unwrap();
    assert_eq!(everything(), before);
    let path =
        sandbox.rows("SELECT path FROM runs WHERE goal = '40 days'")[0][0].as_str().unwrap().to_owned();
    assert_lacks(&Server::view(&sandbox, &[]).page(&format!("/runs/{path}")), "class=\"problems\"");
    assert_has(
        &sandbox.run(&["prune", "--media-only", "--older-than", "10d"]).exits(0).stdout,
        "Nothing to prune",
    );
}

#[test]
#[cfg(unix)]
fn a_link_is_deleted_and_not_followed() {
    for mode in [&["--media-only"][..], &[]] {
        let (sandbox, dir) = (Sandbox::new(), format!("trajectories/{}", stamp(9)));
        native::passed(&sandbox.path(&dir), "goal", 1);
        write(sandbox.path("photos/holiday.jpeg"), "mine");
        std::os::unix::fs::symlink(sandbox.path("photos"), sandbox.path(&dir).join("screenshots")).unwrap();
        assert_has(
            &sandbox.run(&[&["prune", "--max-runs", "0", "--yes"], mode].concat()).exits(0).stdout,
            "1 run",
        );
        assert!(
            sandbox.path("photos/holiday.jpeg").exists() && !sandbox.path(&dir).join("screenshots").exists()
        );
    }
}
