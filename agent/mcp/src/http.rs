//! Serves MCP over HTTP, and decides which requests may use it.

use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use remote_api::Token;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use url::{Host, Url};

use crate::handler::ProtocolHandler;
use crate::{Server, sse};

const MAX_BODY_BYTES: usize = 256 << 10;

/// The two ways of carrying MCP over HTTP.
#[derive(Clone, Copy)]
pub enum HttpTransport {
    /// The current transport, which has one endpoint.
    Streamable,
    /// The transport of protocol version 2024-11-05, which older clients use.
    Sse,
}

impl HttpTransport {
    /// Returns the path of the URL that a client is configured with.
    pub fn path(self) -> &'static str {
        match self {
            Self::Streamable => "/mcp",
            Self::Sse => "/sse",
        }
    }
}

/// Serves clients until `stop` is cancelled. Every phone's settings have been restored when this returns.
///
/// Without a token, the server answers only requests that are addressed to loopback.
pub async fn serve_http(
    server: Server,
    transport: HttpTransport,
    listener: TcpListener,
    token: Option<Token>,
    stop: &CancellationToken,
) {
    let tasks = TaskTracker::new();
    let new_handler = {
        let server = Arc::new(server);
        let tasks = tasks.clone();
        let stop = stop.clone();
        move |has_own_channel| ProtocolHandler::new(&server, &tasks, &stop, has_own_channel)
    };
    let routes = match transport {
        HttpTransport::Sse => sse::routes(move || new_handler(true)),
        HttpTransport::Streamable => {
            // `check_access` checks the Host header, for both transports.
            let mut config = StreamableHttpServerConfig::default().disable_allowed_hosts();
            config.cancellation_token = stop.child_token();
            config.max_request_body_bytes = MAX_BODY_BYTES;
            let sessions = Arc::new(LocalSessionManager::default());
            let service = StreamableHttpService::new(move || Ok(new_handler(false)), sessions, config);
            Router::new().nest_service(transport.path(), service)
        }
    };
    let routes =
        routes.layer(DefaultBodyLimit::max(MAX_BODY_BYTES)).layer(from_fn_with_state(token, authorize));
    stop.run_until_cancelled(http_server::serve(listener, routes)).await;
    tasks.close();
    tasks.wait().await;
}

async fn authorize(State(token): State<Option<Token>>, request: Request, next: Next) -> Response {
    match check_access(token.as_ref(), request.headers()) {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    }
}

/// Fails with the status and body of the response that refuses the request.
fn check_access(token: Option<&Token>, headers: &HeaderMap) -> Result<(), (StatusCode, &'static str)> {
    let value = |name| headers.get(name).map(|value| value.to_str().unwrap_or(""));
    let is_cross_site = match value(header::ORIGIN) {
        Some(origin) => !is_loopback(origin),
        // A web page can request an event stream without an Origin, in the way that it requests an image.
        None => headers.get("sec-fetch-site").is_some_and(|site| site == "cross-site"),
    };
    if is_cross_site {
        return Err((StatusCode::FORBIDDEN, "This server does not answer other sites' pages.\n"));
    }
    match token {
        Some(token) if token.authorizes(headers) => Ok(()),
        Some(_) => Err((StatusCode::UNAUTHORIZED, "This server needs its bearer token.\n")),
        // This stops DNS rebinding: a name that an attacker points at 127.0.0.1 still shows in the Host header.
        None if value(header::HOST).is_some_and(|host| is_loopback(&format!("http://{host}"))) => Ok(()),
        None => Err((StatusCode::FORBIDDEN, "Without a token, this server answers only at localhost.\n")),
    }
}

fn is_loopback(address: &str) -> bool {
    Url::parse(address).is_ok_and(|url| match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(token: Option<&str>, headers: &[(&'static str, &str)], expected_status: u16) {
        let token: Option<Token> = token.map(|text| text.parse().unwrap());
        let mut map = HeaderMap::new();
        for (name, value) in headers {
            map.insert(*name, value.parse().unwrap());
        }
        let status = check_access(token.as_ref(), &map).err().map_or(200, |(status, _)| status.as_u16());
        assert_eq!(status, expected_status, "{headers:?}");
    }

    #[test]
    fn access_needs_the_token_or_loopback_and_never_comes_from_another_site() {
        check(None, &[("host", "localhost:8000")], 200);
        check(None, &[("host", "[::1]:8000"), ("origin", "http://127.0.0.1:3000")], 200);
        check(None, &[("host", "lab.example")], 403);
        check(None, &[], 403);
        check(None, &[("host", "localhost"), ("sec-fetch-site", "cross-site")], 403);
        check(Some("t"), &[("host", "lab.example"), ("authorization", "Bearer t")], 200);
        check(Some("t"), &[("host", "localhost")], 401);
        check(Some("t"), &[("authorization", "Bearer t"), ("origin", "https://site.example")], 403);
    }
}
