//! Tests the viewer's stream of changes, and its timings of requests.

use std::io::{BufRead, BufReader, Lines, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::json;

use crate::support::{Sandbox, Server, assert_has, assert_lacks, native, read, wait_until};

/// The stream that an open page receives.
struct Changes(Lines<BufReader<TcpStream>>);

impl Changes {
    fn of(viewer: &Server, path: &str) -> Self {
        let mut stream = TcpStream::connect(&viewer.host).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        write!(stream, "GET /api/changes?path={path} HTTP/1.0\r\nHost: {}\r\n\r\n", viewer.host).unwrap();
        Self(BufReader::new(stream).lines())
    }

    /// Returns the next version. It gives up after a few keep-alive comments, so that a test cannot hang.
    fn next_version(&mut self) -> String {
        let mut lines = self.0.by_ref().take(30).map(Result::unwrap);
        assert_eq!(lines.find(|line| line.starts_with("event:")).as_deref(), Some("event: version"));
        lines.next().unwrap().strip_prefix("data: ").unwrap().to_owned()
    }

    /// Reads the stream until it announces the version that the page at `url` has now, and returns that page.
    fn catch_up(&mut self, viewer: &Server, url: &str) -> String {
        loop {
            let version = self.next_version();
            let page = viewer.page(url);
            if page.contains(&format!("data-version=\"{version}\"")) {
                return page;
            }
        }
    }
}

#[test]
fn home_and_a_runs_page_are_told_of_a_step_a_kill_and_a_note() {
    let sandbox = Sandbox::new();
    let mut log = native::begin(&sandbox.root().join("live"), native::with_goal("A live run"));
    let viewer = Server::view(&sandbox, &[]);
    let mut pages = [("", "/"), ("live", "/runs/live")].map(|(path, url)| (Changes::of(&viewer, path), url));
    let mut wait_for = |text: &str| {
        for (changes, url) in &mut pages {
            while !changes.catch_up(&viewer, url).contains(text) {}
        }
    };
    wait_for("badge is-running");
    native::step(&mut log, 1, 100, None);
    wait_for("m-1");
    drop(log);
    wait_for("badge is-interrupted");
    viewer.post("/api/feedback", json!({"run_id": "live", "text": "It was killed"}));
    let [_, (changes, url)] = &mut pages;
    while !changes.catch_up(&viewer, url).contains("It was killed") {}
}

#[test]
fn debug_lines_say_where_a_requests_time_went_but_not_what_was_typed() {
    let sandbox = Sandbox::new();
    native::passed(&sandbox.root().join("one"), "Buy oolong", 1);
    let viewer = Server::view(&sandbox, &["--debug"]);
    assert_has(&viewer.page("/search?q=oolong"), "<mark>oolong</mark>");
    viewer.page("/runs/one");
    let log = || read(sandbox.server_log());
    wait_until(|| log().contains("debug: request route=\"/runs/{*path}\" took "));
    for span in ["snapshot", "query name=\"hits\"", "render"] {
        assert_has(&log(), &format!("debug: request route=\"/search\" > {span} took "));
    }
    assert_has(&log(), "debug: request route=\"/runs/{*path}\" > open_run took ");
    assert_lacks(&log(), "oolong");
}

#[cfg(unix)]
#[test]
fn ctrl_c_deletes_the_downloads_of_a_team_store_even_while_a_page_is_open() {
    let sandbox = Sandbox::new();
    let run = "20260102_040000_0000000a";
    let address = format!("store/{run}");
    native::passed(&sandbox.root().join(run), "A run", 7);
    sandbox.run(&["push", "trajectories", "store"]).exits(0);
    let temporary_folders = || sandbox.path("../temp").read_dir().unwrap().count();

    let mut viewer = Server::view(&sandbox, &[&address]);
    viewer.page(&viewer.first_page);
    let mut changes = Changes::of(&viewer, run);
    changes.next_version();
    assert_eq!(temporary_folders(), 1);
    assert_eq!((viewer.interrupt(), temporary_folders()), (Some(0), 0));

    let serve = ["mcp", "serve", "--transport", "sse", "--bind", "127.0.0.1:0", "--from", &address];
    let mut mcp = Server::start(&sandbox, &serve);
    let mut client = TcpStream::connect(&mcp.host).unwrap();
    write!(client, "GET {} HTTP/1.0\r\nHost: {}\r\n\r\n", mcp.first_page, mcp.host).unwrap();
    BufReader::new(&client).read_line(&mut String::new()).unwrap();
    assert_eq!((mcp.interrupt(), temporary_folders()), (Some(0), 0));
}
