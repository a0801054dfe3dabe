//! Builds HTTP clients, with their TLS and proxy settings.

use std::sync::Once;
use std::time::Duration;

use reqwest::redirect::Policy;
use reqwest::{ClientBuilder, NoProxy, Proxy, Url};

use crate::ProfileError;
use crate::profile::{ProfileSettings, VariableLookup, is_loopback};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const PROXY_SCHEMES: [&str; 6] = ["http", "https", "socks4", "socks4a", "socks5", "socks5h"];

/// Returns the cryptography that every TLS client and server in the program uses.
#[expect(deprecated, reason = "ring has no post-quantum key exchange, but is far quicker to build")]
pub fn crypto_provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Starts building an HTTP client for `url`. The client follows no redirects, and uses no proxy if `url` is a
/// loopback address.
pub fn http_client(url: &Url) -> ClientBuilder {
    static CRYPTO: Once = Once::new();
    // Installing fails only if the program already has a provider, and that provider is then used.
    CRYPTO.call_once(|| drop(crypto_provider().install_default()));

    let builder = reqwest::Client::builder()
        .user_agent(concat!("harmonyrun/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .redirect(Policy::none());
    match (is_loopback(url), url.scheme()) {
        // Plain HTTP does not need the system's certificates, and a container may have none to load.
        (true, "http") => builder.no_proxy().tls_certs_only([]),
        (true, _) => builder.no_proxy(),
        (false, _) => builder,
    }
}

/// Builds the HTTP client for a model, with its proxy.
pub(crate) fn client_for(
    settings: &ProfileSettings,
    variable: VariableLookup,
) -> Result<reqwest::Client, ProfileError> {
    let mut builder = http_client(&settings.base_url);
    if !is_loopback(&settings.base_url)
        && let Some(proxy) = proxy_for(settings, variable)?
    {
        builder = builder.proxy(proxy);
    }
    builder.build().map_err(|error| {
        let cause = std::error::Error::source(&error);
        ProfileError::Http(cause.map_or_else(|| error.to_string(), ToString::to_string))
    })
}

/// Returns the proxy that the profile or an environment variable names. With `None`, the system's settings
/// apply.
fn proxy_for(settings: &ProfileSettings, variable: VariableLookup) -> Result<Option<Proxy>, ProfileError> {
    if let Some(address) = &settings.proxy {
        return parse_proxy(address).map(Some);
    }
    let either_case = |name: &str| variable(&name.to_lowercase()).or_else(|| variable(&name.to_uppercase()));
    let for_scheme = either_case(&format!("{}_proxy", settings.base_url.scheme()));
    let Some(address) = for_scheme.or_else(|| either_case("all_proxy")) else { return Ok(None) };
    let exceptions = either_case("no_proxy").and_then(|hosts| NoProxy::from_string(&hosts));
    Ok(Some(parse_proxy(&address)?.no_proxy(exceptions)))
}

fn parse_proxy(address: &str) -> Result<Proxy, ProfileError> {
    let address = match address.split_once("://").map(|(scheme, rest)| (scheme.to_lowercase(), rest)) {
        // Desktops write SOCKS5 as `socks://`. With `socks5h` the proxy resolves names, as local DNS may be
        // blocked.
        Some((scheme, rest)) if scheme == "socks" => format!("socks5h://{rest}"),
        Some((scheme, _)) if !PROXY_SCHEMES.contains(&scheme.as_str()) => return Err(ProfileError::BadProxy),
        _ => address.to_owned(),
    };
    Proxy::all(address).map_err(|_| ProfileError::BadProxy)
}
