//! MCP over HTTP, and who may use it.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use url::{Host, Url};

use super::handler::Handler;
use super::{Server, sse};
use remote_api::Token;

const LONGEST_BODY: usize = 256 << 10;

#[derive(Clone, Copy)]
pub enum HttpTransport {
    Streamable,
    Sse,
}

impl HttpTransport {
    pub fn path(self) -> &'static str {
        match self {
            Self::Streamable => "/mcp",
            Self::Sse => "/sse",
        }
    }
}

/// Until `stop`. Without a token it answers only requests that are addressed to loopback.
pub async fn serve_http(
    server: Server,
    transport: HttpTransport,
    listener: TcpListener,
    token: Option<Token>,
    stop: &CancellationToken,
) -> io::Result<()> {
    let (server, work) = (Arc::new(server), TaskTracker::new());
    let new_handler = {
        let (work, stop) = (work.clone(), stop.clone());
        move |has_own_channel| Handler::new(&server, &work, &stop, has_own_channel)
    };
    let routes = match transport {
        HttpTransport::Sse => sse::routes(move || new_handler(true)),
        HttpTransport::Streamable => {
            let mut config = StreamableHttpServerConfig::default().disable_allowed_hosts();
            (config.cancellation_token, config.max_request_body_bytes) = (stop.child_token(), LONGEST_BODY);
            let sessions = Arc::new(LocalSessionManager::default());
            Router::new().nest_service(
                transport.path(),
                StreamableHttpService::new(move || Ok(new_handler(false)), sessions, config),
            )
        }
    };
    let routes = routes.layer(DefaultBodyLimit::max(LONGEST_BODY)).layer(from_fn_with_state(token, guard));
    let served = stop
        .run_until_cancelled(axum::serve(listener.tap_io(remote_api::send_at_once), routes).into_future())
        .await;
    work.close();
    work.wait().await;
    served.unwrap_or(Ok(()))
}

async fn guard(State(token): State<Option<Token>>, request: Request, next: Next) -> Response {
    match refusal(token.as_ref(), request.headers()) {
        Some(refusal) => refusal.into_response(),
        None => next.run(request).await,
    }
}

fn refusal(token: Option<&Token>, headers: &HeaderMap) -> Option<(StatusCode, &'static str)> {
    let value = |name| headers.get(name).map(|value| value.to_str().unwrap_or(""));
    // A page can ask for an event stream with no Origin, as it would for a picture.
    let is_from_elsewhere = value(header::ORIGIN).map_or_else(
        || headers.get("sec-fetch-site").is_some_and(|site| site == "cross-site"),
        |origin| !is_loopback(origin),
    );
    match token {
        _ if is_from_elsewhere => {
            Some((StatusCode::FORBIDDEN, "This server does not answer other sites' pages.\n"))
        }
        Some(token) => (!token.is_in(headers))
            .then_some((StatusCode::UNAUTHORIZED, "This server needs its bearer token.\n")),
        // A name that an attacker points at 127.0.0.1 still arrives here as the Host.
        None => (!value(header::HOST).is_some_and(|host| is_loopback(&format!("http://{host}"))))
            .then_some((StatusCode::FORBIDDEN, "Without a token, this server answers only at localhost.\n")),
    }
}

fn is_loopback(address: &str) -> bool {
    Url::parse(address).is_ok_and(|url| match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => IpAddr::from(address).is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    })
}
