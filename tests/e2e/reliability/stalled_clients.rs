//! Tests that every server drops the clients that stall. The crate `http_server` tests the exact times.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;

use http_server::STALL_LIMIT;

use crate::support::farm::TOKEN;
use crate::support::{Lab, Server, assert_has, native, wait_until};

fn send(server: &Server, request: &str) -> TcpStream {
    let mut stream = TcpStream::connect(&server.host).unwrap();
    stream.set_read_timeout(Some(STALL_LIMIT * 4)).unwrap();
    stream.write_all(request.as_bytes()).unwrap();
    stream
}

/// Returns what the server sent before it closed the connection.
fn read_until_closed(mut stream: TcpStream) -> String {
    let mut bytes = Vec::new();
    if let Err(error) = stream.read_to_end(&mut bytes) {
        assert_eq!(error.kind(), ErrorKind::ConnectionReset, "the connection is still open");
    }
    String::from_utf8(bytes).unwrap()
}

#[test]
fn every_server_drops_stalled_clients_and_keeps_an_event_stream() {
    let lab = Lab::new();
    native::passed(&lab.root().join("run"), "a goal", 7);
    let viewer = Server::view(&lab, &[]);
    let mcp = Server::start(&lab, &["mcp", "serve", "--transport", "sse", "--bind", "127.0.0.1:0"]);
    let farm = lab.farm(&[]);
    let headers =
        format!("Host: localhost\r\nAuthorization: Bearer {TOKEN}\r\nContent-Type: application/json");
    let get = |server, path: &str| send(server, &format!("GET {path} HTTP/1.1\r\n{headers}\r\n\r\n"));

    let mut events = get(&mcp, "/sse");
    // Each result is larger than the system's buffers for a connection. Together they take every turn to download.
    let unread = [(); 4].map(|()| get(&viewer, "/sql.csv?q=SELECT+repeat('x',1000000)+FROM+range(40)"));
    for download in &unread {
        assert_eq!(download.peek(&mut [0]).unwrap(), 1);
    }
    let mut stalled = Vec::new();
    for (server, path) in
        [(&viewer, "/api/feedback"), (&mcp, "/messages/?session_id=1"), (&farm, "/v1/sessions")]
    {
        let half_body = format!("POST {path} HTTP/1.1\r\n{headers}\r\nContent-Length: 9\r\n\r\n{{");
        stalled.extend(["", "GET / HTTP/1.1\r\nHost: loc", &half_body].map(|request| send(server, request)));
    }
    let idle = [get(&viewer, "/api/version"), get(&mcp, "/"), get(&farm, "/v1/health")];

    assert_eq!(viewer.page("/sql.csv?q=SELECT+goal+FROM+runs"), "\u{feff}goal\na goal\n");
    for stream in stalled {
        assert_eq!(read_until_closed(stream), "");
    }
    for stream in idle {
        assert_has(&read_until_closed(stream), "HTTP/1.1 ");
    }
    // Reading a download would revive it, so the test finds out by writing that the viewer has closed it.
    for mut download in unread {
        wait_until(|| download.write_all(b"\r\n").is_err());
    }

    // The stream sends a comment every 15 s, so the third one comes after the limit.
    let mut received = String::new();
    while received.matches(":\n\n").count() < 3 {
        assert_eq!((&mut events).take(1).read_to_string(&mut received).unwrap(), 1, "{received}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_server_that_runs_out_of_file_descriptors_recovers() {
    let sandbox = crate::support::Sandbox::new();
    native::passed(&sandbox.root().join("run"), "a goal", 7);
    let command = super::limits::with_ulimits(&sandbox, "ulimit -n 64", &["view", "--no-open"]);
    let viewer = Server::from_command(&sandbox, command);
    assert_has(&viewer.page("/"), "a goal");
    let _stalled: Vec<_> = (0..64).map(|_| send(&viewer, "GET / HTTP/1.1\r\nHost: loc")).collect();
    let waiting = send(&viewer, "GET /static/sql.js HTTP/1.0\r\nHost: localhost\r\n\r\n");
    assert_has(&read_until_closed(waiting), "200 OK");
}
