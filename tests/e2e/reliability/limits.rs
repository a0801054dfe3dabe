//! Tests input that is just over each limit, in a process with limited memory and CPU time.

use std::process::Command;

use serde_json::json;

use crate::support::suite::{passing, suite};
use crate::support::{Output, Sandbox, Server, assert_has, assert_lacks, native, read, write};

const MIB: usize = 1 << 20;

/// Returns a command that runs the program after the shell commands `ulimits`.
pub(super) fn with_ulimits(sandbox: &Sandbox, ulimits: &str, arguments: &[&str]) -> Command {
    let plain = sandbox.command(arguments);
    let mut command = Command::new("/bin/sh");
    command.args(["-c", &format!("{ulimits} && exec \"$@\""), "sh"]);
    command.arg(plain.get_program()).args(plain.get_args()).current_dir(sandbox.path("")).env_clear();
    command.envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command
}

/// Runs the command. The system kills it if it uses over `mebibytes` of data or 30 s of CPU time.
fn capped(sandbox: &Sandbox, mebibytes: usize, arguments: &[&str]) -> Output {
    let mut command =
        with_ulimits(sandbox, &format!("ulimit -d {} && ulimit -t 30", mebibytes << 10), arguments);
    // Thread stacks count towards the limit, and by default the allocator would reserve a gigabyte.
    command.envs([
        ("TOKIO_WORKER_THREADS", "2"),
        ("RAYON_NUM_THREADS", "2"),
        ("MIMALLOC_ARENA_RESERVE", "32MiB"),
    ]);
    command.output().unwrap().into()
}

#[test]
fn an_oversized_line_or_log_is_skipped_and_the_rest_is_read() {
    let sandbox = Sandbox::new();
    for (name, line) in [
        ("ours", r#"{"v":2,"seq":6,"ts":"2026-01-01T00:00:00Z","type":"x","list":["#),
        ("python", r#"{"type":"x","list":["#),
    ] {
        let log = sandbox.root().join(name).join("trace.jsonl");
        native::passed(log.parent().unwrap(), "goal", 7);
        let before = if name == "ours" { read(&log) } else { String::new() };
        write(&log, format!("{before}{line}{}0]}}\n", "0,".repeat(8 * MIB)));
    }
    write(sandbox.root().join("vast/trace.jsonl"), "");
    std::fs::File::options()
        .write(true)
        .open(sandbox.root().join("vast/trace.jsonl"))
        .unwrap()
        .set_len(512 * MIB as u64 + 1)
        .unwrap();
    let output = capped(
        &sandbox,
        400,
        &["sql", "SELECT input_tokens, problems FROM runs ORDER BY run_id", "--format", "csv"],
    )
    .exits(0);
    let lines = [
        "7,trace.jsonl:7: skipped a line that is over the limit of 16 MiB",
        "trace.jsonl:1: skipped a line that is over",
        "over the limit of 512 MiB",
    ];
    lines.iter().for_each(|line| assert_has(&output.stdout, line));
}

#[test]
fn a_layout_is_read_up_to_its_size_nodes_and_depth_and_no_further() {
    let sandbox = Sandbox::new();
    let open = r#"{"attributes":{"type":"Row","text":"t","bounds":"[0,0][99,99]"},"children":["#;
    let deep = |levels: usize| open.repeat(levels) + &"]}".repeat(levels);
    let wide = |nodes: usize| format!("{open}{}]}}", vec![format!("{open}]}}"); nodes - 1].join(","));
    let layouts = [
        (deep(256), ""),
        (deep(257), "256"),
        (wide(20_000), ""),
        (wide(20_001), "20000"),
        (deep(1) + &" ".repeat(16 * MIB), "16 MiB"),
    ];
    for (layout, limit) in layouts {
        write(sandbox.path("layout.json"), layout);
        assert_has(
            &capped(&sandbox, 400, &["perceive", "layout.json"])
                .exits(if limit.is_empty() { 0 } else { 2 })
                .stderr,
            limit,
        );
    }
}

#[test]
fn an_oversized_suite_or_a_yaml_alias_bomb_is_refused() {
    let sandbox = Sandbox::new();
    let cases =
        |count: usize| suite("shop", (0..count).map(|number| passing(&format!("case{number}")))).to_string();
    let levels: String = (1..12)
        .map(|level| format!("a{level}: &a{level} [{}]\n", vec![format!("*a{}", level - 1); 9].join(", ")))
        .collect();
    let files = [
        ("most.json", cases(10_000), ""),
        ("large.json", cases(1) + &" ".repeat(16 * MIB), "over the limit of 16 MiB"),
        ("laughs.yaml", format!("suite: {{}}\na0: &a0 [ha]\n{levels}"), "budget breached"),
    ];
    for (name, text, refusal) in files {
        write(sandbox.path(name), text);
        assert_has(
            &capped(&sandbox, 700, &["test", "--check", name])
                .exits(if refusal.is_empty() { 0 } else { 2 })
                .stderr,
            refusal,
        );
    }
}

#[test]
fn a_query_past_its_memory_or_time_is_stopped() {
    let sandbox = Sandbox::new();
    native::passed(&sandbox.root().join("run"), "goal", 7);
    let greedy = "WITH texts AS (SELECT repeat('x', 1000) || value AS text FROM generate_series(1, 1000000)) \
        SELECT count(*) FROM texts AS a JOIN texts AS b USING (text)";
    assert_has(&capped(&sandbox, 1500, &["sql", greedy]).exits(2).stderr, "more memory than it may use");
    let joined = "SELECT length(string_agg(repeat('x', 1000) || value, '')) FROM generate_series(1, 10000)";
    assert_has(&capped(&sandbox, 1000, &["sql", joined]).exits(0).stdout, "10038894");
    let endless = "SELECT sum(value % 7) FROM generate_series(1, 9000000000000000)";
    assert_has(
        &capped(&sandbox, 400, &["sql", endless, "--timeout", "1"]).exits(2).stderr,
        "longer than 1 s",
    );
}

#[test]
fn the_viewer_refuses_a_large_body_and_shows_only_so_many_rows() {
    let sandbox = Sandbox::new();
    native::passed(&sandbox.root().join("run"), "goal", 7);
    let viewer = Server::view(&sandbox, &[]);
    let note = json!({"run_id": "run", "text": "x"}).to_string();
    let status = |bytes: usize| {
        viewer.request("POST", "/api/feedback", &[], &(" ".repeat(bytes - note.len()) + &note)).status
    };
    assert_eq!([status(256 << 10), status((256 << 10) + 1)], [200, 413]);
    assert_eq!(sandbox.rows("SELECT count(*) FROM feedback"), json!([[1]]));
    let page = viewer.page("/sql?q=SELECT+concat('row',value,'.')+FROM+generate_series(1,1001)");
    assert_has(&page, "row1000.");
    assert_lacks(&page, "row1001.");
    assert_has(
        &viewer.get("/sql.csv?q=SELECT+repeat('x',1048576)+FROM+generate_series(1,128)").body,
        "larger than 128 MiB",
    );
}
