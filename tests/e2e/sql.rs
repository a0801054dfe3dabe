//! Tests the `sql` command.

use std::io::Write;
use std::process::Stdio;

use events::{
    Body, Case, CheckpointJudged, LogWriter, PlannedCase, Redactor, RunStarted, Status, SuiteFinished,
    SuiteStarted,
};
use serde_json::json;

use crate::support::python::{PythonRun, suite_run};
use crate::support::{
    Output, Sandbox, assert_has, assert_lacks, files_under, native, project_file, read, write,
};

const SUITE_RUN: &str = "shop/test_20260102_040000_0000000a";

fn with_runs() -> Sandbox {
    let sandbox = Sandbox::new();
    PythonRun::finished(sandbox.root().join("single"), "打开设置", true);
    suite_run(&sandbox.root().join(SUITE_RUN));
    sandbox
}

#[test]
fn a_table_aligns_chinese_shows_null_and_escapes_control_characters() {
    let sandbox = with_runs();
    let query = "SELECT goal, steps, cost_usd FROM runs WHERE run_id = 'single' UNION ALL SELECT 'a' || chr(27) || chr(10), 1234567, 0.5 ORDER BY 2";
    let expected = "\
goal         steps  cost_usd
─────────  ───────  ────────
打开设置         2      NULL
a\\u{1b}\\n  1234567       0.5
";
    assert_eq!(sandbox.run(&["sql", query]).exits(0).stdout, expected);
}

#[test]
fn csv_keeps_text_from_being_a_formula_and_leaves_numbers_alone() {
    let sandbox = Sandbox::new();
    let goals = ["=1+1", "+86 138", "-2", "@sum(A1)", " =cmd", "\t=x", "a,\"b\"\nc"];
    goals
        .iter()
        .enumerate()
        .for_each(|(number, goal)| native::passed(&sandbox.root().join(number.to_string()), goal, 5));
    let csv = sandbox
        .run(&[
            "sql",
            "SELECT goal, -input_tokens AS n, cost_usd FROM runs ORDER BY run_id",
            "--format",
            "csv",
        ])
        .exits(0)
        .stdout;
    let rows: Vec<(String, i32, String)> =
        csv::Reader::from_reader(csv.as_bytes()).deserialize().map(Result::unwrap).collect();
    let fields: Vec<_> = rows.iter().map(|(goal, ..)| goal.as_str()).collect();
    assert_eq!(fields, ["'=1+1", "'+86 138", "'-2", "'@sum(A1)", "' =cmd", "'\t=x", "a,\"b\"\nc"]);
    assert!(rows.iter().all(|(_, number, cost)| *number == -5 && cost.is_empty()));
}

#[test]
fn json_is_one_array_with_nulls_and_every_column() {
    let sandbox = with_runs();
    assert_eq!(sandbox.run(&["sql", "SELECT * FROM feedback", "--format", "json"]).exits(0).stdout, "[]\n");
    assert_eq!(
        sandbox.sql("SELECT r.run_id, s.run_id, r.cost_usd, s.args->'index' AS index FROM runs r JOIN steps s ON s.run_id = r.run_id WHERE r.run_id = 'single' AND step = 1"),
        [json!({"run_id": "single", "run_id_": "single", "cost_usd": null, "index": "3"})]
    );
}

#[test]
fn an_output_file_gets_its_format_from_its_extension_and_survives_a_bad_query() {
    let sandbox = with_runs();
    assert_eq!(sandbox.run(&["sql", "SELECT count(*) AS n FROM runs", "-o", "结果.CSV"]).exits(0).stdout, "");
    sandbox.run(&["sql", "SELECT 1 / (steps - 2) FROM runs", "-o", "结果.CSV"]).exits(2);
    assert_eq!(read(sandbox.path("结果.CSV")), "\u{feff}n\n3\n");

    assert_has(
        &sandbox.run(&["sql", "SELECT * FROM steps", "--format", "parquet", "-o", "out"]).exits(0).stderr,
        "6 rows written",
    );
    let parquet = read(sandbox.path("out"));
    assert!(parquet.starts_with("PAR1") && parquet.ends_with("PAR1") && parquet.contains("screen_text"));
    assert_has(&sandbox.run(&["sql", "SELECT 1", "-o", "out.xlsx"]).exits(2).stderr, "names no format");
    assert_has(&sandbox.run(&["sql", "SELECT 1", "-o", "no/such/folder.csv"]).exits(2).stderr, "folder.csv");
}

#[test]
fn statements_that_write_or_read_files_are_refused() {
    let sandbox = with_runs();
    write(sandbox.path("private.csv"), "diary\nmy secret\n");
    sandbox.run(&["compact"]).exits(0);
    let before = files_under(&sandbox.path(""));
    let statements = [
        "CREATE TABLE t AS SELECT 1",
        "CREATE VIEW v AS SELECT 1",
        "CREATE EXTERNAL TABLE t STORED AS CSV LOCATION 'private.csv'",
        "SELECT 1 INTO t",
        "INSERT INTO feedback (text) VALUES ('x')",
        "WITH t AS (SELECT 1) INSERT INTO feedback (step) SELECT * FROM t",
        "UPDATE runs SET status = 'passed'",
        "DELETE FROM runs",
        "DROP TABLE runs",
        "COPY runs TO 'out.csv'",
        "EXPLAIN ANALYZE COPY runs TO 'out.csv'",
        "SET datafusion.catalog.information_schema = false",
        "SELECT 1; DROP TABLE runs",
        "SELECT * FROM 'private.csv'",
        "SELECT * FROM \"private.csv\"",
        "SELECT * FROM read_csv('private.csv')",
    ];
    for statement in statements {
        let output = sandbox.run(&["sql", statement]);
        assert_eq!((output.code, output.stdout.as_str()), (2, ""), "{statement}: {}", output.stderr);
        assert_lacks(&output.stderr, "my secret");
    }
    assert_eq!(files_under(&sandbox.path("")), before);
}

#[test]
fn an_sql_error_shows_its_position_and_suggests_the_nearest_name() {
    let sandbox = with_runs();
    let error = sandbox.run(&["sql", "SELECT '设置', stauts FROM runs"]).exits(2).stderr;
    assert_has(
        &error,
        "there is no column stauts\n  SELECT '设置', stauts FROM runs\n                 ^\nhelp: did you mean status?",
    );
    assert_has(&sandbox.run(&["sql", "SELECT * FROM step"]).exits(2).stderr, "did you mean steps?");
    assert_has(&sandbox.run(&["sql", "SELEC 1"]).exits(2).stderr, "  SELEC 1\n  ^");
}

#[test]
fn an_endless_query_is_stopped_and_an_overlong_one_refused() {
    let sandbox = with_runs();
    let endless = "SELECT sum(value % 7) FROM generate_series(1, 9000000000000000)";
    assert_has(&sandbox.run(&["sql", endless, "--timeout", "1"]).exits(2).stderr, "took longer than 1 s");

    let from_standard_input = |query: &str| {
        let mut child = sandbox
            .command(&["sql", "-"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdin.take().unwrap().write_all(query.as_bytes()).unwrap();
        Output::from(child.wait_with_output().unwrap())
    };
    assert_has(&from_standard_input("\u{feff}-- a comment\r\nSELECT 42;\r\n").exits(0).stdout, "42");
    assert_has(
        &from_standard_input(&format!("SELECT 1{}", " + 1".repeat(70_000))).exits(2).stderr,
        "longer than",
    );
}

#[test]
fn from_narrows_the_tables_to_a_suite_a_suite_run_or_a_run() {
    let sandbox = with_runs();
    PythonRun::finished(sandbox.root().join("single2"), "another goal", true);
    let count = |from: &str| {
        let query = "SELECT (SELECT count(*) FROM runs) AS a, (SELECT count(*) FROM steps) AS b, (SELECT count(*) FROM suite_runs) AS c";
        let from = format!("trajectories/{from}");
        sandbox.run(&["sql", query, "--from", &from, "--format", "csv"]).exits(0).stdout
    };
    assert_eq!(count(""), "a,b,c\n4,8,1\n");
    assert_eq!(count("shop"), "a,b,c\n2,4,1\n");
    assert_eq!(count(&format!("{SUITE_RUN}/cases/bad_0000000a")), "a,b,c\n1,2,0\n");
    assert_eq!(count("single/trace.jsonl"), "a,b,c\n1,2,0\n");
}

#[test]
fn a_run_among_other_files_is_read_alone_and_nothing_is_written_there() {
    let sandbox = Sandbox::new();
    PythonRun::finished(sandbox.path("Downloads/run"), "goal", true);
    PythonRun::finished(sandbox.path("Downloads/projects/other"), "goal", true);
    PythonRun::finished(sandbox.path("Downloads/second"), "goal", true);
    PythonRun::finished(sandbox.path("Downloads/third"), "goal", true);
    write(sandbox.path("Downloads/invoice.pdf"), "");
    let before = files_under(&sandbox.path(""));
    assert_eq!(
        sandbox
            .run(&["sql", "SELECT run_id FROM runs", "--from", "Downloads/run", "--format", "csv"])
            .exits(0)
            .stdout,
        "run_id\nrun\n"
    );
    assert_eq!(files_under(&sandbox.path("")), before);
}

#[test]
fn the_default_folder_is_the_configured_one() {
    let sandbox = Sandbox::new();
    native::passed(&sandbox.path("记录/run"), "goal", 5);
    write(sandbox.home().join(".config/harmonyrun/config.yaml"), "logging:\n  trajectory_path: 记录\n");
    assert_eq!(sandbox.rows("SELECT run_id FROM runs"), json!([["run"]]));
}

#[cfg(unix)]
#[test]
fn days_use_the_local_time_zone() {
    let mut sandbox = with_runs();
    assert_eq!(
        sandbox.rows("SELECT day, runs, input_tokens FROM tokens_by_day"),
        json!([["2026-01-01", 3, 6000]])
    );
    sandbox.set("TZ", "CST-8");
    assert_eq!(sandbox.rows("SELECT day FROM tokens_by_day"), json!([["2026-01-02"]]));
}

#[test]
fn verdicts_count_final_attempts_and_tokens_count_all() {
    let sandbox = Sandbox::new();
    let dir = sandbox.root().join(SUITE_RUN);
    let mut suite_log = LogWriter::open(&dir.join("suite.jsonl"), Redactor::default()).unwrap();
    let cases = ["pay", "search"]
        .map(|id| PlannedCase { title: None, case: Case { case_id: id.into(), ..Case::default() } })
        .into();
    suite_log
        .append(
            None,
            Body::SuiteStarted(Box::new(SuiteStarted {
                suite_id: "shop".into(),
                cases,
                ..SuiteStarted::default()
            })),
        )
        .unwrap();
    for (id, attempt, status, cost) in [
        ("pay", 1, Status::Failed, Some(0.25)),
        ("pay", 2, Status::Passed, Some(0.5)),
        ("search", 1, Status::Failed, None),
    ] {
        let case = Some(Case { case_id: id.into(), attempt: Some(attempt), ..Case::default() });
        let labels = [("build".to_owned(), "412".to_owned())].into();
        let mut log = native::begin(
            &dir.join(format!("cases/{id}_{attempt}")),
            RunStarted { case, labels, ..native::with_goal(id) },
        );
        native::step(&mut log, 1, 100, cost);
        native::finish(log, status);
    }
    assert_eq!(sandbox.rows("SELECT status FROM suite_runs"), json!([["running"]]));
    suite_log.append(None, Body::SuiteFinished(SuiteFinished::default())).unwrap();

    assert_eq!(
        sandbox.rows("SELECT status, total, passed, failed, input_tokens, cost_usd FROM suite_runs"),
        json!([["completed", 2, 1, 1, 300, null]])
    );
    assert_eq!(
        sandbox.rows("SELECT case_id, runs, input_tokens, cost_usd FROM tokens_by_case"),
        json!([["pay", 2, 200, 0.75], ["search", 1, 100, null]])
    );
    assert_eq!(
        sandbox.rows("SELECT model, input_tokens, cost_usd FROM tokens_by_model"),
        json!([["m-1", 300, null]])
    );
    assert_eq!(
        sandbox.rows("SELECT case_id, failed, failure_rate FROM failures_by_case"),
        json!([["search", 1, 1.0]])
    );
    assert_eq!(sandbox.rows("SELECT status, runs FROM failures_by_kind"), json!([["failed", 1]]));
    assert_eq!(
        sandbox.rows("SELECT count(*) FROM runs WHERE labels->>'build' = '412' AND is_final"),
        json!([[2]])
    );
}

#[test]
fn every_query_in_the_manual_finds_rows() {
    let sandbox = with_runs();
    let mut troubled =
        PythonRun::new(sandbox.root().join("shop/test_20260103_040000_0000000b/cases/good_0000000b"));
    troubled.tap_step().tap_step().tap_step().hdc("PHONE1", "fport", "[Fail]No port").tool(
        "click",
        json!({"index": 9}),
        false,
    );
    troubled.case_meta("good", Some((false, "No luck.")));
    for (night, status) in [Status::Passed, Status::Failed, Status::Passed].into_iter().enumerate() {
        let case = Some(Case { case_id: "moody".into(), ..Case::default() });
        let dir = sandbox.root().join(format!("night{night}"));
        let mut log = native::begin(&dir, RunStarted { case, ..native::with_goal("moody") });
        let judged = CheckpointJudged::by_rule("It works".into(), status == Status::Passed, "Seen".into());
        log.append(None, Body::CheckpointJudged(judged)).unwrap();
        native::finish(log, status);
    }
    let manual = read(project_file("docs/sql.md"));
    let queries: Vec<_> =
        manual.split("```sql\n").skip(1).map(|rest| rest.split("\n```").next().unwrap()).collect();
    assert!(queries.len() >= 12);
    for query in &queries {
        assert!(!sandbox.sql(query).is_empty(), "{query}");
    }
    assert_eq!(
        query::EXAMPLES.iter().find(|example| !queries.contains(&example.sql)).map(|example| example.sql),
        None
    );
}

#[test]
fn the_manual_and_the_help_list_every_table_view_and_column() {
    let sandbox = with_runs();
    let (manual, help) = (read(project_file("docs/sql.md")), sandbox.run(&["sql", "--help"]).exits(0).stdout);
    let listed = sandbox.run(&["sql", "SHOW TABLES"]).exits(0).stdout;
    for table in index::TABLES {
        let rows: String = table
            .columns
            .iter()
            .map(|column| {
                format!("| `{}` | {} | {} |\n", column.name, column.kind.name(), column.description)
            })
            .collect();
        assert_has(&manual, &rows);
        [&help, &listed].into_iter().for_each(|text| assert_has(text, table.name));
    }
    for view in &query::VIEWS {
        [&manual, &help, &listed].into_iter().for_each(|text| assert_has(text, view.name));
    }
}

#[test]
fn misleading_or_too_complex_sql_is_refused_with_advice() {
    let sandbox = with_runs();
    let endless_sum = format!("SELECT 1{}", "+1".repeat(4000));
    for (query, advice) in [
        ("SELECT to_char(started_at, 'YYYY-MM-DD') FROM runs", "%Y-%m-%d"),
        ("SELECT data #>> '{args,x}' FROM events", "data->'args'->>'x'"),
        ("SELECT data->>'$.op' FROM events", "data->'args'->>'x'"),
        ("SELECT sum((data->'duration_ms')::bigint) FROM events", "->>"),
        ("SELECT sum(data->>'duration_ms') FROM events", "::double"),
        ("SELECT date(started_at) FROM runs", "local_day"),
        ("SELECT goal FROM runs WHERE status = \"failed\"", "single quotes"),
        ("SELECT goal，status FROM runs", "full-width"),
        ("SELECT 1; SELECT 2", "one statement"),
        (&endless_sum, "IN ("),
    ] {
        let error = sandbox.run(&["sql", query]).exits(2).stderr;
        assert_has(&error, advice);
        assert_lacks(&error, "bug in DataFusion");
    }
    assert_eq!(sandbox.rows(&format!("SELECT 1{} AS n", "+1".repeat(390))), json!([[391]]));
}

#[cfg(unix)]
#[test]
fn current_date_uses_the_local_time_zone() {
    for zone in ["AAA-14", "BBB+11"] {
        let mut sandbox = with_runs();
        sandbox.set("TZ", zone);
        assert_eq!(sandbox.rows("SELECT local_day(now()) = current_date"), json!([[true]]));
    }
}
