//! Checks runs that the real Python tool recorded against the expected figures that come with them.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Sandbox, Server, assert_lacks, copy_tree, files_under, read, shared};

pub fn corpus() -> (Sandbox, Value) {
    let sandbox = Sandbox::new();
    copy_tree(&shared("data/python-trajectories/trajectories"), &sandbox.root());
    (sandbox, serde_json::from_str(&read(shared("data/python-trajectories/expected.json"))).unwrap())
}

fn by(key: &str, rows: Vec<Value>) -> BTreeMap<String, Value> {
    rows.into_iter().map(|row| (row[key].as_str().unwrap().to_owned(), row)).collect()
}

fn check_runs(sandbox: &Sandbox, expected: &Value) {
    let runs = by("path", sandbox.sql("SELECT * FROM runs"));
    let expected = expected["runs"].as_object().unwrap();
    assert_eq!(runs.len(), expected.len());
    for (path, wanted) in expected {
        let run = &runs[path];
        for column in [
            "goal",
            "steps",
            "llm_calls",
            "input_tokens",
            "output_tokens",
            "cached_tokens",
            "tool_calls",
            "device_actions",
            "case_id",
        ] {
            assert_eq!(run[column], wanted[column], "{column} of {path}");
        }
        let (status, kind) = match (wanted["outcome"].as_str().unwrap(), wanted["ended_by"].as_str().unwrap())
        {
            (_, "model_error") => ("error", Some("model")),
            ("failed", "agent") => ("failed", Some("expectation")),
            ("failed", kind) => ("failed", Some(kind)),
            (status, _) => (status, None),
        };
        assert_eq!(json!([run["status"], run["failure_kind"]]), json!([status, kind]), "{path}");
        assert_eq!(run["unmetered_calls"], wanted["llm_calls_without_usage"], "{path}");
        assert_eq!(run["suite_run_id"], wanted["suite_run"], "{path}");
        assert_eq!(json!([run["problems"], run["cost_usd"]]), json!([null, null]), "{path}");
        let names_its_model =
            wanted["scenario"] == "debug-logs" || (wanted["kind"] == "case" && wanted["version"].is_string());
        assert_eq!(
            run["model"].as_str().map(|model| &model[..4]),
            names_its_model.then_some("sim-"),
            "{path}"
        );
        assert!(run["device"].as_str().unwrap().starts_with("SIM"), "{path}");
    }
}

#[test]
#[ignore = "needs ../shared"]
fn every_run_has_its_expected_figures_with_and_without_the_index() {
    let (sandbox, expected) = corpus();
    let contents = |files: &[std::path::PathBuf]| {
        files.iter().map(|file| std::fs::read(file).unwrap()).collect::<Vec<_>>()
    };
    let originals = files_under(&sandbox.root());
    let before = contents(&originals);

    // A plain file named `.index` prevents the index from being written.
    std::fs::write(sandbox.root().join(".index"), "").unwrap();
    check_runs(&sandbox, &expected);
    std::fs::remove_file(sandbox.root().join(".index")).unwrap();
    sandbox.run(&["compact"]).exits(0);
    check_runs(&sandbox, &expected);

    assert!(before == contents(&originals), "a file of the user's was changed");
}

#[test]
#[ignore = "needs ../shared"]
fn every_suite_run_has_its_expected_counts() {
    let (sandbox, expected) = corpus();
    let suite_runs = by("path", sandbox.sql("SELECT *, failed + errors AS went_wrong FROM suite_runs"));
    assert_eq!(suite_runs.len(), 9);
    for (path, wanted) in expected["suite_runs"].as_object().unwrap() {
        let found = &suite_runs[path];
        for column in ["suite_id", "total", "passed", "skipped", "interrupted", "not_run"] {
            assert_eq!(found[column], wanted[column], "{column} of {path}");
        }
        assert_eq!(found["went_wrong"], wanted["failed"], "{path}");
        assert_eq!(
            found["status"],
            if wanted["status"] == "running" { "interrupted" } else { "completed" },
            "{path}"
        );
        assert_eq!(found["devices"], wanted["devices"].to_string(), "{path}");
    }
}

#[test]
#[ignore = "needs ../shared"]
fn the_tables_agree_with_each_other() {
    let (sandbox, _) = corpus();
    let from_runs =
        sandbox.rows("SELECT sum(llm_calls), sum(input_tokens), sum(steps), sum(device_actions) FROM runs");
    let from_details = sandbox.rows(
        "SELECT (SELECT sum(calls) FROM llm_calls) AS a, (SELECT sum(input_tokens) FROM llm_calls) AS b,
                (SELECT count(*) FROM steps) AS c, (SELECT count(*) FROM device_ops WHERE acts) AS d",
    );
    assert_eq!(from_runs, from_details);
    for view in ["tokens_by_day", "tokens_by_model"] {
        assert_eq!(
            sandbox.rows(&format!("SELECT sum(input_tokens) FROM {view}"))[0][0],
            from_runs[0][1],
            "{view}"
        );
    }
    let strays =
        "SELECT count(*) FROM events JOIN runs USING (run_id) WHERE data->'args'->>'serial' <> runs.device";
    assert_eq!(sandbox.rows(strays), json!([[0]]), "a case holds another phone's commands");
}

fn leaves<'a>(value: &'a Value, all: &mut Vec<&'a Value>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| leaves(item, all)),
        Value::Object(fields) => fields.values().for_each(|field| leaves(field, all)),
        Value::String(text) if text.is_empty() => {}
        Value::String(_) | Value::Number(_) => all.push(value),
        _ => {}
    }
}

#[test]
#[ignore = "needs ../shared"]
fn every_value_of_a_trace_is_in_its_events() {
    let (sandbox, _) = corpus();
    let runs = by("run_id", sandbox.sql("SELECT run_id, device, string_agg(data, ',') AS events FROM events JOIN runs USING (run_id) GROUP BY 1, 2"));
    for (path, run) in runs {
        let events = run["events"].as_str().unwrap().replace("\"test\"", "\"test_execution\"");
        let events: Value = serde_json::from_str(&format!("[{events}]")).unwrap();
        let mut kept = Vec::new();
        leaves(&events, &mut kept);
        for line in read(sandbox.root().join(&path).join("trace.jsonl")).lines() {
            let mut line: Value = serde_json::from_str(line).unwrap();
            if line["args"]["serial"].is_string() && line["args"]["serial"] != run["device"] {
                continue;
            }
            line.as_object_mut()
                .unwrap()
                .retain(|key, _| !["type", "ts_unix", "ts_iso", "idx"].contains(&key.as_str()));
            let mut written = Vec::new();
            leaves(&line, &mut written);
            written.retain(|value| !PASSWORDS.iter().any(|password| value.to_string().contains(password)));
            assert_eq!(
                written.iter().find(|value| !kept.contains(value)),
                None,
                "dropped from {path}: {line}"
            );
        }
    }
}

const PASSWORDS: [&str; 2] = ["S3cret!pw", "guess1234"];

#[test]
#[ignore = "needs ../shared"]
fn no_table_page_or_file_shows_a_typed_password() {
    let (sandbox, expected) = corpus();
    let mut shown: Vec<_> = index::TABLES
        .iter()
        .map(|table| json!(sandbox.sql(&format!("SELECT * FROM {}", table.name))).to_string())
        .collect();
    let server = Server::view(&sandbox, &[]);
    let mut runs_with_one = 0;
    for (path, run) in expected["runs"].as_object().unwrap() {
        let trace = read(sandbox.root().join(path).join("trace.jsonl"));
        if PASSWORDS.iter().any(|password| trace.contains(password)) {
            runs_with_one += 1;
            shown.extend(
                (1..=run["steps"].as_u64().unwrap())
                    .map(|step| server.page(&format!("/runs/{path}?step={step}"))),
            );
            shown.extend(
                ["events&kind=all", "calls", "console", "details"]
                    .map(|tab| server.page(&format!("/runs/{path}?tab={tab}"))),
            );
            shown.push(server.page(&format!("/files/{path}/trace.jsonl")));
        }
    }
    assert_eq!(runs_with_one, 8);
    for (text, password) in shown.iter().flat_map(|text| PASSWORDS.map(|password| (text, password))) {
        assert_lacks(text, password);
    }
    // Text that was typed into other fields is not redacted.
    assert_eq!(sandbox.rows("SELECT count(*) FROM steps WHERE args->>'text' = 'alice'"), json!([[6]]));
}

#[test]
#[ignore = "needs ../shared, and Python with duckdb"]
fn duckdb_gets_the_same_totals_from_the_index() {
    let (sandbox, _) = corpus();
    sandbox.run(&["compact"]).exits(0);
    let query = "SELECT (SELECT sum(input_tokens) FROM runs) AS a, (SELECT count(input_tokens) FROM runs) AS b,
        (SELECT sum(output_tokens) FROM llm_calls) AS c, (SELECT count(DISTINCT screen) FROM steps) AS d, (SELECT count(*) FROM device_ops) AS e,
        (SELECT count(*) FROM events WHERE (data->>'op') = 'tap') AS f, (SELECT sum(passed) FROM suite_runs) AS g, (SELECT count(*) FROM feedback) AS h";
    let script = "import duckdb, json, sys
for table in sys.argv[2:]: duckdb.sql(f\"CREATE VIEW {table} AS FROM '{table}/*.parquet'\")
print(json.dumps(duckdb.sql(sys.argv[1]).fetchall()))";
    let mut python = Command::new("python3");
    python
        .args(["-c", script, query])
        .args(index::TABLES.map(|table| table.name))
        .current_dir(sandbox.root().join(".index"));
    let output = crate::support::Output::from(python.output().unwrap()).exits(0);
    assert_eq!(serde_json::from_str::<Value>(&output.stdout).unwrap(), sandbox.rows(query));
}
