//! Keeping other web sites out of a server that has no login.

use axum::extract::Request;
use axum::http::header::{self, HeaderMap, HeaderName, HeaderValue};
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; media-src 'self'; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub async fn guard(request: Request, next: Next) -> Response {
    let mut response = match refusal(request.method(), request.headers()) {
        Some(why) => (StatusCode::FORBIDDEN, why).into_response(),
        None => {
            let cookie = crate::page::language_cookie(request.uri());
            let mut response = next.run(request).await;
            response.headers_mut().extend(cookie.map(|cookie| (header::SET_COOKIE, cookie)));
            response
        }
    };
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

fn refusal(method: &Method, headers: &HeaderMap) -> Option<&'static str> {
    let value = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or("?"));
    // A name that an attacker points at 127.0.0.1 still arrives here as the Host.
    let Some(host) = value("host").filter(|host| is_loopback(host)) else {
        return Some("This viewer answers only at localhost or 127.0.0.1.\n");
    };
    let is_foreign_origin =
        value("origin").is_some_and(|origin| origin.strip_prefix("http://") != Some(host));
    let is_followed_link = method == Method::GET && value("sec-fetch-dest") == Some("document");
    let is_foreign_page =
        matches!(value("sec-fetch-site"), Some("cross-site" | "same-site")) && !is_followed_link;
    (is_foreign_origin || is_foreign_page).then_some("This viewer answers only its own pages.\n")
}

/// Any port will do, since an SSH tunnel changes it.
fn is_loopback(host: &str) -> bool {
    let name =
        host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(name, _)| name);
    matches!(name.to_ascii_lowercase().as_str(), "localhost" | "127.0.0.1" | "[::1]")
}
