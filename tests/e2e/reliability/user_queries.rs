//! Tests that any query that a user writes can be stopped, and cannot harm the process that was asked.

use std::fs;
use std::io::Write;
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::json;

use crate::support::mcp::McpClient;
use crate::support::{Output, Sandbox, Server, assert_has, assert_lacks, native, read, wait_until};

/// The engine spends hours in this one call of a function, where it cannot be interrupted.
const UNINTERRUPTIBLE: &str = "SELECT levenshtein(repeat('a', 3000000), repeat('b', 3000000))";
/// This query writes temporary files until it is stopped.
const SPILLING: &str = "SELECT repeat('x', 1000) || value AS text FROM range(9000000000) ORDER BY text";
/// The engine does not count the memory of this query, which is one allocation of 800 GB.
const HUGE_ALLOCATION: &str = "SELECT range(100000000000)";
/// Arrow panics, because a batch of these texts overflows its 32-bit offsets.
const PANICKING: &str = "SELECT repeat('x', 1000000) FROM range(100000)";
const OUT_OF_MEMORY: &str = "more memory than it may use";

fn with_a_run() -> Sandbox {
    let sandbox = Sandbox::new();
    native::passed(&sandbox.root().join("run"), "use sk-a-made-up-key", 7);
    sandbox
}

fn url(path: &str, query: &str) -> String {
    let address = reqwest::Url::parse_with_params("http://viewer", [("q", query)]).unwrap();
    format!("{path}?{}", address.query().unwrap())
}

fn entries(folder: PathBuf) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

#[track_caller]
fn assert_no_file_is_left(sandbox: &Sandbox) {
    assert_eq!((entries(sandbox.path("")), entries(sandbox.path("../temp"))), (vec![sandbox.root()], vec![]));
}

fn signal(name: &str, process: u32) {
    assert!(Command::new("sh").args(["-c", &format!("kill -{name} {process}")]).status().unwrap().success());
}

/// Returns the id of the parent of a process, or `None` if the process has ended.
fn parent_of(process: u32) -> Option<u32> {
    let status = fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
    let mut fields = status.rsplit_once(") ")?.1.split(' ');
    fields.next().filter(|state| *state != "Z")?;
    fields.next()?.parse().ok()
}

/// Sends a query to the console without waiting for the answer. Returns the connection and the worker's id.
fn start_query(sandbox: &Sandbox, viewer: &Server, query: &str) -> (TcpStream, u32) {
    let mut stream = TcpStream::connect(&viewer.host).unwrap();
    write!(stream, "GET {} HTTP/1.0\r\nHost: localhost\r\n\r\n", url("/sql", query)).unwrap();
    let is_worker = |id: &u32| {
        parent_of(*id) == Some(viewer.process_id())
            && fs::read_to_string(format!("/proc/{id}/cmdline"))
                .is_ok_and(|line| line.contains("__query-worker"))
    };
    let find_worker = || {
        let processes = entries("/proc".into());
        processes.iter().filter_map(|path| path.file_name()?.to_str()?.parse::<u32>().ok()).find(is_worker)
    };
    wait_until(|| find_worker().is_some());
    assert_eq!(entries(sandbox.path("../temp")).len(), 1);
    (stream, find_worker().unwrap())
}

#[test]
fn the_command_reports_a_query_that_it_gave_up_and_leaves_no_file() {
    let sandbox = with_a_run();
    let aggregate = "SELECT length(string_agg(repeat('x', 1000) || value, '')) FROM range(90000000)";
    for (query, seconds, code, message) in [
        (UNINTERRUPTIBLE, "1", 2, "took longer than 1 s"),
        ("SELECT * FROM range(9000000000000)", "1", 2, "took longer than 1 s"),
        (HUGE_ALLOCATION, "600", 2, OUT_OF_MEMORY),
        (aggregate, "600", 2, OUT_OF_MEMORY),
        (PANICKING, "600", 3, "overflow"),
    ] {
        let stderr = sandbox.run(&["sql", query, "--timeout", seconds, "-o", "out.csv"]).exits(code).stderr;
        assert_has(&stderr, message);
        assert_lacks(&stderr, "panicked");
        assert_no_file_is_left(&sandbox);
    }
}

#[test]
fn a_signal_ends_the_command_and_leaves_no_file() {
    let sandbox = with_a_run();
    for name in ["INT", "TERM"] {
        let mut command = sandbox.command(&["sql", UNINTERRUPTIBLE, "--timeout", "600", "-o", "out.csv"]);
        let mut child = command.spawn().unwrap();
        wait_until(|| entries(sandbox.path("")).len() == 2);
        signal(name, child.id());
        assert_eq!(child.wait().unwrap().code(), Some(130));
        assert_no_file_is_left(&sandbox);
    }
}

#[test]
fn a_signal_while_a_bucket_is_connecting_leaves_no_file() {
    let mut sandbox = with_a_run();
    let silent_bucket = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    silent_bucket.set_nonblocking(true).unwrap();
    sandbox.set("AWS_ENDPOINT_URL", format!("http://{}", silent_bucket.local_addr().unwrap()));
    sandbox.set("AWS_ACCESS_KEY_ID", "made-up-id");
    sandbox.set("AWS_SECRET_ACCESS_KEY", "made-up-secret");
    sandbox.set("AWS_REGION", "us-east-1");
    let mut child = sandbox.command(&["sql", "SELECT 1", "--from", "s3://runs/shop"]).spawn().unwrap();
    let mut connection = None;
    wait_until(|| {
        connection = silent_bucket.accept().ok();
        connection.is_some()
    });
    signal("INT", child.id());
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert_no_file_is_left(&sandbox);
}

#[test]
fn waiting_for_a_slow_reader_does_not_count_towards_the_time_limit() {
    let sandbox = with_a_run();
    let query = "SELECT repeat('x', 1000) FROM range(1000)";
    let mut command = sandbox.command(&["sql", query, "--format", "csv", "--timeout", "3"]);
    let child = command.stdout(Stdio::piped()).spawn().unwrap();
    std::thread::sleep(Duration::from_secs(6));
    assert_eq!(Output::from(child.wait_with_output().unwrap()).exits(0).stdout.lines().count(), 1001);
}

#[test]
fn the_viewer_and_the_mcp_server_refuse_a_harmful_query_and_answer_the_next() {
    let sandbox = with_a_run();
    let (viewer, mut mcp) = (Server::view(&sandbox, &[]), McpClient::start(&sandbox));
    for (query, message) in [
        (HUGE_ALLOCATION, OUT_OF_MEMORY),
        (PANICKING, "overflow"),
        ("SELECT repeat('x', 34000000)", "a row is larger than 32 MiB"),
    ] {
        assert_has(&viewer.page(&url("/sql", query)), message);
        let download = viewer.get(&url("/sql.csv", query));
        assert_eq!(download.status, 400);
        assert_has(&download.body, message);
        assert_has(&mcp.error("run_sql", json!({"query": query})), message);
    }
    let query = "SELECT input_tokens + value AS n FROM runs, range(20000) ORDER BY n";
    assert_has(&viewer.page(&url("/sql", query)), "Rows: 20,000");
    assert_eq!(viewer.page(&url("/sql.csv", query)).lines().last(), Some("20006"));
    let result = mcp.call("run_sql", json!({"query": query}));
    assert_eq!((&result["rows"][0], &result["total_rows"]), (&json!([7]), &json!(20000)));
    assert_lacks(&read(sandbox.server_log()), "panicked");
    assert_no_file_is_left(&sandbox);
}

#[test]
fn a_worker_ends_when_its_client_disconnects_or_its_parent_is_killed() {
    let sandbox = with_a_run();
    let viewer = Server::view(&sandbox, &[]);
    // The worker's own time limit would end it later anyway, so the test must not wait that long.
    let assert_ends = |worker| {
        let began = std::time::Instant::now();
        wait_until(|| parent_of(worker).is_none());
        assert!(began.elapsed() < Duration::from_secs(15));
        wait_until(|| entries(sandbox.path("../temp")).is_empty());
        assert_no_file_is_left(&sandbox);
    };

    let (connection, worker) = start_query(&sandbox, &viewer, UNINTERRUPTIBLE);
    assert_has(&viewer.page("/"), "made-up");
    drop(connection);
    assert_ends(worker);

    let (connection, worker) = start_query(&sandbox, &viewer, SPILLING);
    wait_until(|| entries(sandbox.path("../temp")).into_iter().any(|folder| !entries(folder).is_empty()));
    drop(connection);
    assert_ends(worker);

    let (_connection, worker) = start_query(&sandbox, &viewer, UNINTERRUPTIBLE);
    drop(viewer);
    assert_ends(worker);
}

#[test]
fn the_viewer_kills_a_worker_that_does_not_react_and_reports_one_that_died() {
    let answer_after = |name: &str| {
        let sandbox = with_a_run();
        let viewer = Server::view(&sandbox, &[]);
        let (connection, worker) = start_query(&sandbox, &viewer, UNINTERRUPTIBLE);
        signal(name, worker);
        let page = std::io::read_to_string(connection).unwrap();
        wait_until(|| parent_of(worker).is_none() && entries(sandbox.path("../temp")).is_empty());
        page
    };
    assert_has(&answer_after("KILL"), "its process ended unexpectedly");
    assert_has(&answer_after("STOP"), "took longer than 30 s");
}

#[test]
fn a_worker_redacts_secrets_that_are_in_neither_its_arguments_nor_its_environment() {
    let mut sandbox = with_a_run();
    // The index is written before the key is known, so only the query can redact it.
    assert_eq!(sandbox.rows("SELECT goal FROM runs"), json!([["use sk-a-made-up-key"]]));
    sandbox.set("OPENAI_API_KEY", "sk-a-made-up-key");
    let viewer = Server::view(&sandbox, &[]);
    let csv = viewer.page(&url("/sql.csv", "SELECT upper(goal) FROM runs"));
    assert_has(&csv, "USE ");
    assert_lacks(&csv, "MADE-UP");

    let (_connection, worker) = start_query(&sandbox, &viewer, UNINTERRUPTIBLE);
    let visible = read(format!("/proc/{worker}/cmdline")) + &read(format!("/proc/{worker}/environ"));
    assert_has(&visible, "TZ=UTC");
    assert_lacks(&visible, "made-up");
}

#[test]
fn a_worker_sees_only_the_run_that_was_opened_among_other_files() {
    let sandbox = Sandbox::new();
    for name in ["opened", "other"] {
        native::passed(&sandbox.path("downloads").join(name), name, 7);
    }
    crate::support::write(sandbox.path("downloads/letters/private.txt"), "private");
    let viewer = Server::view(&sandbox, &["downloads/opened"]);
    assert_eq!(viewer.page(&url("/sql.csv", "SELECT goal FROM runs")), "\u{feff}goal\nopened\n");
    assert!(!sandbox.path("downloads/.index").exists());
}
