//! Tests that this version can read all the data that an earlier release stored.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{Lab, Sandbox, Server, assert_has, project_file, read, shared, write};

fn unpack(sandbox: &Sandbox) {
    let mut tar = std::process::Command::new("tar");
    tar.arg("-xzf").arg(shared("data/released/d1ada42.tar.gz")).current_dir(sandbox.path(""));
    assert!(tar.status().unwrap().success());
}

#[test]
#[ignore = "needs the reference data"]
fn the_released_folder_and_store_give_the_rows_that_they_gave() {
    let sandbox = Sandbox::new();
    unpack(&sandbox);
    let expected: serde_json::Map<String, Value> =
        serde_json::from_str(&read(sandbox.path("expected.json"))).unwrap();
    assert!(!expected.is_empty());
    let check = |place: &str| {
        for (query, rows) in &expected {
            let output = sandbox.run(&["sql", query, "--from", place, "--format", "json"]).exits(0);
            assert_eq!(serde_json::from_str::<Value>(&output.stdout).unwrap(), *rows, "{query} in {place}");
        }
    };
    for place in ["trajectories", "store"] {
        check(place);
        let run =
            sandbox.rows("SELECT run_id FROM runs WHERE origin = 'test' AND status = 'passed'")[0][0].take();
        assert_has(
            &Server::view(&sandbox, &[place]).page(&format!("/runs/{}", run.as_str().unwrap())),
            "What a replay checks",
        );
        sandbox.run(&["compact", place]).exits(0);
        check(place);
    }
}

#[test]
#[ignore = "needs the reference data"]
fn the_released_recordings_still_replay() {
    let mut lab = Lab::new().impatient();
    lab.sandbox.set("SHOP_PASSWORD", "any-password");
    unpack(&lab);
    write(lab.path("suite.yaml"), read(project_file("examples/shop.yaml")));
    assert_has(&lab.run(&["test", "suite.yaml", "--replay"]).exits(0).stdout, "4 passed");
    assert_eq!(lab.model().request_count(), 0);
}

/// Starts a compaction of the store, and kills it once it has written `new_files` files, unless it ends first.
fn kill_compaction(sandbox: &Sandbox, new_files: usize) {
    let count_files = || {
        let tables = sandbox.path("store/index").read_dir().unwrap().flatten();
        tables.flat_map(|table| table.path().read_dir().into_iter().flatten()).count()
    };
    let limit = count_files() + new_files;
    let mut child = sandbox.command(&["compact", "store"]).stdout(Stdio::null()).spawn().unwrap();
    while count_files() < limit && child.try_wait().unwrap().is_none() {
        std::thread::yield_now();
    }
    child.kill().unwrap();
    child.wait().unwrap();
}

#[test]
#[ignore = "needs the reference data"]
fn compacting_the_released_store_fills_the_newer_tables_even_after_a_kill() {
    const TOOL_CALLS: &str = "SELECT * FROM tool_calls ORDER BY run_id, step, number";
    const RUNS: &str = "SELECT run_id, status FROM runs ORDER BY run_id";
    for killed_after_files in [None, Some(1), Some(6)] {
        let sandbox = Sandbox::new();
        unpack(&sandbox);
        let expected = sandbox.rows(TOOL_CALLS);
        assert_ne!(expected, json!([]));
        assert_eq!(sandbox.rows_from("store", TOOL_CALLS), json!([]));
        if let Some(new_files) = killed_after_files {
            kill_compaction(&sandbox, new_files);
            assert_eq!(sandbox.rows_from("store", RUNS), sandbox.rows(RUNS));
        }
        sandbox.run(&["compact", "store", "--grace", "0"]).exits(0);
        assert_eq!(sandbox.rows_from("store", TOOL_CALLS), expected);
        assert_eq!(sandbox.rows_from("store", RUNS), sandbox.rows(RUNS));
    }
}
