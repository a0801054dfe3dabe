//! These tests use connections in memory and a paused clock, so they never really wait.

use axum::body::Body;
use axum::routing::{get, post};
use futures::StreamExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use super::*;

const BUFFER_BYTES: usize = 1 << 10;
const LARGE_BYTES: usize = 20 * BUFFER_BYTES;

async fn answer_late() -> &'static str {
    sleep(STALL_LIMIT * 5).await;
    "late"
}

async fn rare_events() -> Body {
    let events = futures::stream::iter(0..3).then(|_| async { Ok::<_, Infallible>(answer_late().await) });
    Body::from_stream(events)
}

/// Sends `request` on a new connection. Returns the client's end, and the task that serves the other end.
async fn send(request: &str, stopped: CancellationToken) -> (DuplexStream, JoinHandle<()>) {
    let routes = Router::new()
        .route("/echo", post(async |body: String| body))
        .route("/large", get(async || "#".repeat(LARGE_BYTES)))
        .route("/slow", get(answer_late))
        .route("/events", get(rare_events));
    let (mut client, server) = tokio::io::duplex(BUFFER_BYTES);
    client.write_all(request.as_bytes()).await.unwrap();
    (client, tokio::spawn(serve_connection(server, routes, stopped)))
}

#[tokio::test(start_paused = true)]
async fn a_client_is_dropped_wherever_it_stalls() {
    for request in [
        "",
        "GET /large HTTP/1.1\r\nHost: loc",
        "POST /echo HTTP/1.1\r\nContent-Length: 5\r\n\r\nab",
        "POST /echo HTTP/1.1\r\nContent-Length: 2\r\n\r\nab",
        "GET /large HTTP/1.1\r\n\r\n",
    ] {
        let began = Instant::now();
        let (_client, serving) = send(request, CancellationToken::new()).await;
        timeout(STALL_LIMIT * 2, serving).await.expect(request).unwrap();
        assert_eq!(began.elapsed().as_secs(), STALL_LIMIT.as_secs(), "{request}");
    }
}

#[tokio::test(start_paused = true)]
async fn sending_one_byte_at_a_time_does_not_extend_the_limit() {
    for start in ["GET /large HTTP/1.1\r\nHost: ", "POST /echo HTTP/1.1\r\nContent-Length: 100\r\n\r\n"] {
        let (mut client, _) = send(start, CancellationToken::new()).await;
        let mut sent = 0;
        while sent < 50 && client.write_all(b"x").await.is_ok() {
            sent += 1;
            sleep(STALL_LIMIT.mul_f64(0.4)).await;
        }
        assert_eq!(sent, 3, "{start}");
    }
}

#[tokio::test(start_paused = true)]
async fn slow_handlers_event_streams_and_slow_readers_are_served_to_the_end() {
    for (path, text, count) in [("slow", "late", 1), ("events", "late", 3), ("large", "#", LARGE_BYTES)] {
        let (mut client, _) = send(&format!("GET /{path} HTTP/1.1\r\n\r\n"), CancellationToken::new()).await;
        let mut response = String::new();
        while (&mut client).take(BUFFER_BYTES as u64).read_to_string(&mut response).await.unwrap() > 0 {
            sleep(STALL_LIMIT / 2).await;
        }
        assert_eq!(response.matches(text).count(), count, "{path}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_stopped_server_answers_the_request_in_progress_and_no_other() {
    let stopped = CancellationToken::new();
    let (mut client, _) = send(&"GET /slow HTTP/1.1\r\n\r\n".repeat(2), stopped.clone()).await;
    sleep(STALL_LIMIT).await;
    stopped.cancel();
    let mut response = String::new();
    client.read_to_string(&mut response).await.unwrap();
    assert_eq!(response.matches("late").count(), 1, "{response}");
}

#[tokio::test(start_paused = true)]
async fn an_http2_client_that_stalls_is_dropped() {
    for start in ["PRI", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"] {
        let (mut client, server) = tokio::io::duplex(BUFFER_BYTES);
        client.write_all(start.as_bytes()).await.unwrap();
        let serving = http2::serve_http2_connection(server, Router::new(), CancellationToken::new());
        timeout(http2::MAX_CONNECTION_AGE + STALL_LIMIT * 2, serving).await.expect(start);
    }
}
