//! Serves HTTP/2 without TLS beside HTTP/1, on one port. gRPC clients need it.

use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::Request;
use hyper::body::Incoming;
use hyper::header::{HOST, HeaderValue};
use hyper::server::conn::http2;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::{STALL_LIMIT, serve_connection, set_no_delay};

/// An HTTP/2 client begins with these bytes, which are not the start of any HTTP/1 method.
const PREFACE: [u8; 3] = *b"PRI";
/// After this time a client is asked to open a new connection. It then has [`STALL_LIMIT`] to finish its requests.
pub(crate) const MAX_CONNECTION_AGE: Duration = Duration::from_secs(60);

/// Works like [`crate::serve`], but also answers clients that begin with HTTP/2.
pub async fn serve_with_http2(mut listener: TcpListener, routes: Router) -> Infallible {
    let stopped = CancellationToken::new();
    let _stop_on_drop = stopped.clone().drop_guard();
    loop {
        let (mut socket, _) = Listener::accept(&mut listener).await;
        set_no_delay(&mut socket);
        tokio::spawn(serve_either_version(socket, routes.clone(), stopped.clone()));
    }
}

async fn serve_either_version(socket: TcpStream, routes: Router, stopped: CancellationToken) {
    let mut start = [0; PREFACE.len()];
    let Ok(Ok(_)) = timeout(STALL_LIMIT, socket.peek(&mut start)).await else { return };
    if start == PREFACE {
        serve_http2_connection(socket, routes, stopped).await;
    } else {
        serve_connection(socket, routes, stopped).await;
    }
}

/// One limit on the age of the connection covers every way in which an HTTP/2 client can stall.
pub(crate) async fn serve_http2_connection(
    connection: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    routes: Router,
    stopped: CancellationToken,
) {
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(move |request| routes.call(with_host_header(request)));
    let mut serving =
        pin!(http2::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(connection), service));
    let has_closed = timeout(MAX_CONNECTION_AGE, stopped.run_until_cancelled(serving.as_mut())).await;
    if !matches!(has_closed, Ok(Some(_))) {
        serving.as_mut().graceful_shutdown();
        _ = timeout(STALL_LIMIT, serving).await;
    }
}

/// HTTP/2 puts the host in the URI. Routes read it from the `Host` header in both versions.
fn with_host_header(mut request: Request<Incoming>) -> Request<Incoming> {
    if let Some(Ok(host)) = request.uri().authority().map(|host| HeaderValue::from_str(host.as_str())) {
        request.headers_mut().insert(HOST, host);
    }
    request
}
