//! Serves an axum [`Router`], and drops the clients that stall.
//!
//! `axum::serve` waits for a client for ever, so stalled clients can use up a server's file descriptors. Here a
//! client may keep the server waiting for at most [`STALL_LIMIT`]. The server's own time is not limited, so slow
//! handlers and event streams work.
//!
//! The viewer, the MCP server and the farm all use this crate, so it uses no other crate of ours.

#![deny(missing_docs)]

mod http2;
mod request_body;
#[cfg(test)]
mod tests;
mod write_timeout;

use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use axum::Router;
use axum::serve::{Listener, ListenerExt};
pub use http2::serve_with_http2;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use request_body::BodyWithDeadline;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;
use write_timeout::WriteTimeout;

/// A client has this long to send the head of its next request, to send the body, and to read more of a response.
pub const STALL_LIMIT: Duration = Duration::from_secs(30);

/// Serves `routes` until the future is dropped. Requests that are in progress at that moment are still answered.
pub async fn serve(listener: TcpListener, routes: Router) -> Infallible {
    serve_connections(listener.tap_io(set_no_delay), routes).await
}

/// Works like [`serve`] for any kind of connection, such as TLS.
pub async fn serve_connections(mut listener: impl Listener, routes: Router) -> Infallible {
    let stopped = CancellationToken::new();
    let _stop_on_drop = stopped.clone().drop_guard();
    loop {
        // If the process has no free file descriptor, `accept` sleeps for a second and tries again.
        let (connection, _) = listener.accept().await;
        tokio::spawn(serve_connection(connection, routes.clone(), stopped.clone()));
    }
}

/// Turns off Nagle's algorithm. With it, a body that is written after its headers would wait 40 ms for
/// the headers to be acknowledged.
pub fn set_no_delay(socket: &mut TcpStream) {
    _ = socket.set_nodelay(true);
}

async fn serve_connection(
    connection: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    routes: Router,
    stopped: CancellationToken,
) {
    let body_is_late = CancellationToken::new();
    let service = {
        let (routes, body_is_late) = (TowerToHyperService::new(routes), body_is_late.clone());
        service_fn(move |request: Request<Incoming>| {
            routes.call(request.map(|body| BodyWithDeadline::new(body, body_is_late.clone())))
        })
    };
    // The limit on the head also runs while a connection is idle between requests.
    let serving = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(STALL_LIMIT)
        .serve_connection(TokioIo::new(WriteTimeout::new(connection)), service);
    let until_closed = async {
        let mut serving = pin!(serving);
        // An error concerns only this client, and closes its connection.
        if stopped.run_until_cancelled(serving.as_mut()).await.is_none() {
            serving.as_mut().graceful_shutdown();
            _ = serving.await;
        }
    };
    body_is_late.run_until_cancelled(until_closed).await;
}
