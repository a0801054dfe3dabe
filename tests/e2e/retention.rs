//! Tests which runs `prune` always keeps, and how runs are ordered to find the newest.

use chrono::TimeDelta;
use serde_json::{Value, json};

use crate::support::native::shift;
use crate::support::suite::{failing, passing};
use crate::support::{Lab, Server, assert_has, assert_lacks, copy_tree};

impl Lab {
    fn origins_in(&self, place: &str) -> String {
        let query = "SELECT string_agg(origin || ' ' || case_id, ', ' ORDER BY started_at) FROM runs";
        let rows: Vec<Value> = serde_json::from_str(
            &self.run(&["sql", query, "--from", place, "--format", "json"]).exits(0).stdout,
        )
        .unwrap();
        rows[0].as_object().unwrap().values().next().unwrap().as_str().unwrap_or("").to_owned()
    }
}

#[test]
fn every_rule_keeps_the_recording_and_the_last_pass_in_a_folder_and_in_a_store() {
    for rule in [["--max-runs", "0"], ["--max-size", "1KB"], ["--older-than", "1h"]] {
        let lab = Lab::new().impatient();
        lab.write_suite([passing("cart")]);
        for (options, days_ago) in [(&[][..], 50), (&[], 45), (&["--replay"], 3), (&["--replay"], 2)] {
            lab.test(options).exits(0);
            shift(&lab.suite_dir(), -TimeDelta::days(days_ago));
        }
        lab.run(&["push", "trajectories", "store"]).exits(0);
        for place in ["trajectories", "store"] {
            lab.run(&[&["prune", place, "--yes"], &rule[..]].concat()).exits(0);
            assert_eq!(lab.origins_in(place), "test cart, replay cart", "{rule:?} in {place}");
        }
        let asked = lab.model().request_count();
        lab.test(&["--replay"]).exits(0);
        assert_eq!(lab.model().request_count(), asked);
        lab.run(&["prune", "store", "--yes", "--max-runs", "0", "--baselines-too"]).exits(0);
        assert_eq!(lab.origins_in("store"), "");
    }
}

#[test]
fn a_cases_last_pass_is_kept_while_the_case_is_in_its_suite_file() {
    let lab = Lab::new();
    lab.write_suite(["kept", "removed", "rerun"].map(passing));
    for id in ["kept", "removed", "rerun"] {
        lab.test(&["--case", id]).exits(0);
    }
    lab.write_suite(["kept", "rerun"].map(passing));
    lab.test(&["--case", "rerun"]).exits(0);
    lab.run(&["prune", "--yes", "--max-runs", "1"]).exits(0);
    assert_eq!(lab.origins_in("trajectories"), "test kept, test rerun");
}

#[test]
fn only_the_protected_cases_of_a_suite_run_keep_their_screenshots() {
    let lab = Lab::new();
    lab.write_suite([passing("green"), failing("red")]);
    lab.test(&[]).exits(1);
    lab.run(&["prune", "--yes", "--max-runs", "0", "--media-only"]).exits(0);
    let has_pictures = |id| lab.run_dir(&format!("case_id = '{id}'")).join("screenshots").exists();
    assert_eq!(["green", "red"].map(has_pictures), [true, false]);
}

#[test]
fn runs_from_two_time_zones_are_ordered_by_their_recorded_time() {
    let mut lab = Lab::new();
    lab.write_suite([failing("one")]);
    for zone in ["CST-8", "PST8"] {
        lab.sandbox.set("TZ", zone);
        lab.test(&[]).exits(1);
    }
    lab.sandbox.set("TZ", "CST-8");
    let newest = lab.suite_dir();
    assert_has(
        &Server::view(&lab, &["trajectories/shop"]).first_page,
        &newest.file_name().unwrap().to_string_lossy(),
    );
    assert_has(&lab.run(&["prune", "--older-than", "12h", "--dry-run"]).exits(0).stdout, "Nothing to prune");
    lab.run(&["prune", "--yes", "--max-runs", "1"]).exits(0);
    assert_eq!((lab.suite_dir(), lab.rows("SELECT count(*) FROM suite_runs")), (newest, json!([[1]])));
}

#[test]
fn a_run_that_is_dated_in_the_future_is_reported_and_hides_nothing() {
    let lab = Lab::new();
    lab.write_suite([passing("one")]);
    lab.test(&[]).exits(0);
    lab.write_suite([failing("one")]);
    let green = lab.suite_dir();
    lab.test(&[]).exits(1);
    shift(&green, TimeDelta::days(400));

    let shown = lab.run(&["show"]).exits(0);
    assert!(shown.stdout.starts_with("FAILED"), "{}", shown.stdout);
    assert_has(&shown.stderr, "is dated in the future");
    assert_has(&lab.run(&["export", "junit"]).exits(0).stdout, "<failure");
    assert_eq!(lab.rows("SELECT results FROM case_history"), json!([["PF"]]));
    assert_has(&Server::view(&lab, &[]).page("/"), "is dated in the future");
    assert_lacks(&lab.test(&["--rerun-failed"]).exits(1).stdout, "nothing to run again");
    lab.run(&["prune", "--yes", "--max-runs", "1", "--baselines-too"]).exits(0);
    assert_eq!(
        lab.rows("SELECT verdict FROM suite_runs ORDER BY started_at"),
        json!([["failed"], ["passed"]])
    );
}

#[test]
fn a_replay_still_finds_its_recording_when_the_index_prefers_a_copy_or_a_deeply_nested_run() {
    for is_copied in [true, false] {
        let lab = Lab::new().impatient();
        lab.write_suite([passing("cart")]);
        lab.test(&[]).exits(0);
        let recording = lab.suite_dir();
        if is_copied {
            copy_tree(&lab.root().join("shop"), &lab.root().join("bak"));
        } else {
            lab.test(&[]).exits(0);
            let (newer, nested) = (lab.suite_dir(), lab.root().join("a/b/c"));
            std::fs::create_dir_all(&nested).unwrap();
            std::fs::rename(&newer, nested.join(newer.file_name().unwrap())).unwrap();
        }
        lab.run(&["prune", "--yes", "--max-runs", "0"]).exits(0);
        assert!(recording.is_dir(), "copied: {is_copied}");
        let asked = lab.model().request_count();
        lab.test(&["--replay"]).exits(0);
        assert_eq!(lab.model().request_count(), asked);
    }
}
