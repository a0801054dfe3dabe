//! Refuses requests from other websites, and adds security headers. The viewer has no login to do that.

use std::net::Ipv4Addr;

use axum::extract::Request;
use axum::http::header::{self, HeaderMap, HeaderName, HeaderValue};
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self'; media-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; \
    frame-ancestors 'none'";

#[derive(Debug, PartialEq, thiserror::Error)]
enum ForeignRequest {
    #[error("This viewer can be reached only as localhost or 127.0.0.1.")]
    ForeignHost,
    #[error("This viewer does not accept requests from other websites.")]
    ForeignSite,
}

/// The middleware around every route. It also sets the language cookie on the requests that it accepts.
pub(crate) async fn guard_request(request: Request, next: Next) -> Response {
    let mut response = match check_source(request.method(), request.headers()) {
        Err(refusal) => (StatusCode::FORBIDDEN, format!("{refusal}\n")).into_response(),
        Ok(()) => {
            let cookie = crate::language::cookie_to_set(request.uri());
            let mut response = next.run(request).await;
            if let Some(cookie) = cookie {
                response.headers_mut().insert(header::SET_COOKIE, cookie);
            }
            response
        }
    };
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

fn check_source(method: &Method, headers: &HeaderMap) -> Result<(), ForeignRequest> {
    let header = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or("?"));
    // This stops DNS rebinding: a name that an attacker points at 127.0.0.1 still arrives as the Host.
    let host = header("host").filter(|host| is_loopback(host)).ok_or(ForeignRequest::ForeignHost)?;
    let is_foreign_origin =
        header("origin").is_some_and(|origin| origin.strip_prefix("http://") != Some(host));
    let is_from_other_site = matches!(header("sec-fetch-site"), Some("cross-site" | "same-site"));
    let is_followed_link = method == Method::GET && header("sec-fetch-dest") == Some("document");
    if is_foreign_origin || (is_from_other_site && !is_followed_link) {
        return Err(ForeignRequest::ForeignSite);
    }
    Ok(())
}

/// Accepts any port, because an SSH tunnel changes the port.
fn is_loopback(host: &str) -> bool {
    let name = match host.rsplit_once(':') {
        Some((name, port)) if port.parse::<u16>().is_ok() => name,
        _ => host,
    };
    name.eq_ignore_ascii_case("localhost")
        || name == "[::1]"
        || name.parse().is_ok_and(|address: Ipv4Addr| address.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(method: Method, headers: &[(&'static str, &'static str)], expected: Result<(), ForeignRequest>) {
        let mut map = HeaderMap::new();
        for (name, value) in headers {
            map.insert(*name, HeaderValue::from_static(value));
        }
        assert_eq!(check_source(&method, &map), expected);
    }

    #[test]
    fn only_the_viewers_own_pages_and_followed_links_are_accepted() {
        let host = ("host", "localhost:8417");
        let cross_site = ("sec-fetch-site", "cross-site");
        let document = ("sec-fetch-dest", "document");
        check(Method::GET, &[("host", "[::1]")], Ok(()));
        check(Method::POST, &[host, ("origin", "http://localhost:8417")], Ok(()));
        check(Method::GET, &[host, cross_site, document], Ok(()));
        check(Method::GET, &[], Err(ForeignRequest::ForeignHost));
        check(Method::GET, &[("host", "localhost.example:8417")], Err(ForeignRequest::ForeignHost));
        check(Method::POST, &[host, ("origin", "http://localhost:9000")], Err(ForeignRequest::ForeignSite));
        check(Method::GET, &[host, cross_site], Err(ForeignRequest::ForeignSite));
        check(Method::POST, &[host, cross_site, document], Err(ForeignRequest::ForeignSite));
    }
}
