//! The HTTP client for one address.

use std::sync::Once;
use std::time::Duration;

use reqwest::redirect::Policy;
use reqwest::{ClientBuilder, NoProxy, Proxy, Url};

use crate::ProfileError;
use crate::profile::{Settings, is_loopback};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const PROXY_SCHEMES: [&str; 6] = ["http", "https", "socks4", "socks4a", "socks5", "socks5h"];

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but is far quicker to build")]
pub fn crypto_provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// A client for `url` that follows no redirect and, on loopback, uses no proxy.
pub fn http_client(url: &Url) -> ClientBuilder {
    static CRYPTO: Once = Once::new();
    // It fails only if the program has already installed a provider, which then serves.
    CRYPTO.call_once(|| drop(crypto_provider().install_default()));

    let builder = reqwest::Client::builder()
        .user_agent(concat!("harmonyrun/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .redirect(Policy::none());
    match (is_loopback(url), url.scheme()) {
        // Spares loading the system's certificates, which a container may lack.
        (true, "http") => builder.no_proxy().tls_certs_only([]),
        (true, _) => builder.no_proxy(),
        (false, _) => builder,
    }
}

pub(crate) fn client_for(
    settings: &Settings,
    variable: &dyn Fn(&str) -> Option<String>,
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

/// The proxy that the profile or a variable names. Without one, the system's settings apply.
fn proxy_for(
    settings: &Settings,
    variable: &dyn Fn(&str) -> Option<String>,
) -> Result<Option<Proxy>, ProfileError> {
    let either_case = |name: &str| variable(&name.to_lowercase()).or_else(|| variable(&name.to_uppercase()));
    let (address, exceptions) = match &settings.proxy {
        Some(address) => (Some(address.clone()), None),
        None => {
            let for_scheme = either_case(&format!("{}_proxy", settings.base_url.scheme()));
            (for_scheme.or_else(|| either_case("all_proxy")), either_case("no_proxy"))
        }
    };
    let Some(address) = address else { return Ok(None) };
    let address = match address.split_once("://").map(|(scheme, rest)| (scheme.to_lowercase(), rest)) {
        // Desktops export `socks://` for SOCKS5. The proxy resolves names, since local DNS may be blocked.
        Some((scheme, rest)) if scheme == "socks" => format!("socks5h://{rest}"),
        Some((scheme, _)) if !PROXY_SCHEMES.contains(&scheme.as_str()) => return Err(ProfileError::BadProxy),
        _ => address,
    };
    let proxy = Proxy::all(address).map_err(|_| ProfileError::BadProxy)?;
    Ok(Some(proxy.no_proxy(exceptions.as_deref().and_then(NoProxy::from_string))))
}
