//! The farm's client, which lists a host's phones and leases them.

mod error;
mod lease;
mod phone;
mod python_host;
mod requests;

use std::fmt;
use std::time::Duration;

pub use error::FarmError;
pub use lease::LeaseHandle;
use remote_api::Token;
use reqwest::{Certificate, Method, RequestBuilder, Url};
use serde::de::DeserializeOwned;
use tokio_util::task::TaskTracker;

use crate::FarmSetupError;
use crate::wire::{ListedPhone, PhoneList};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(90);
/// The timeout for requests that do nothing on a phone.
const SHORT_TIMEOUT: Duration = Duration::from_secs(10);
/// The timeout for installing an app, typing a long text or fetching a video.
const LONG_TIMEOUT: Duration = Duration::from_secs(600);
/// The Python tool's host closes a connection after five idle seconds. The client closes it sooner, because
/// it could not know whether an action that it sent into a closing connection was carried out.
const IDLE_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_RESPONSE_BYTES: usize = 512 << 20;

/// The HTTP client for one host. It is displayed as the host's address.
#[derive(Clone)]
pub struct FarmClient {
    url: Url,
    token: Token,
    http: reqwest::Client,
    /// Each lease has one task, which runs from requesting the lease until releasing it.
    lease_tasks: TaskTracker,
}

impl fmt::Display for FarmClient {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}{}", self.url.origin().ascii_serialization(), self.url.path().trim_end_matches('/'))
    }
}

impl FarmClient {
    /// If `ca_pem` is given, only the certificates in it are trusted.
    pub(crate) fn new(address: &str, token: Token, ca_pem: Option<&[u8]>) -> Result<Self, FarmSetupError> {
        let url = Url::parse(address.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or(FarmSetupError::InvalidAddress)?;
        let mut builder = llm::http_client(&url).pool_idle_timeout(IDLE_TIMEOUT).timeout(DEFAULT_TIMEOUT);
        if let Some(pem) = ca_pem {
            let certificates = Certificate::from_pem_bundle(pem).ok().filter(|all| !all.is_empty());
            builder = builder.tls_certs_only(certificates.ok_or(FarmSetupError::InvalidCertificate)?);
        }
        let http = builder.build().map_err(|error| FarmSetupError::HttpClient(error::root_cause(&error)))?;
        Ok(Self { url, token, http, lease_tasks: TaskTracker::new() })
    }

    pub(crate) async fn list_phones(&self) -> Result<Vec<ListedPhone>, FarmError> {
        let list: PhoneList = fetch_json(self.request(Method::GET, "devices").timeout(SHORT_TIMEOUT)).await?;
        Ok(list.devices)
    }

    /// Waits until every lease has been released. The caller must first drop all handles.
    pub(crate) async fn close(&self) {
        self.lease_tasks.close();
        self.lease_tasks.wait().await;
    }

    fn request(&self, method: Method, route: &str) -> RequestBuilder {
        self.http.request(method, format!("{self}/v1/{route}")).bearer_auth(self.token.expose())
    }
}

/// Sends a request once, and returns the body of a successful response.
async fn send(request: RequestBuilder) -> Result<Vec<u8>, FarmError> {
    let mut response = request.send().await.map_err(FarmError::from_transport)?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(FarmError::from_transport)? {
        if body.len() + chunk.len() > MAX_RESPONSE_BYTES {
            return Err(FarmError::Refused(format!("its reply is over {} MiB", MAX_RESPONSE_BYTES >> 20)));
        }
        body.extend(chunk);
    }
    let status = response.status();
    if status.is_success() { Ok(body) } else { Err(FarmError::from_response(status, &body)) }
}

async fn fetch_json<T: DeserializeOwned>(request: RequestBuilder) -> Result<T, FarmError> {
    serde_json::from_slice(&send(request).await?)
        .map_err(|error| FarmError::Refused(format!("its reply does not follow the farm protocol: {error}")))
}
