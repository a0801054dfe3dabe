//! The farm's client.

mod lease;
mod phone;
mod python_host;

use std::fmt;
use std::time::Duration;

pub use lease::Loan;
use reqwest::{Certificate, Method, RequestBuilder, StatusCode, Url};
use serde::de::DeserializeOwned;
use tokio_util::task::TaskTracker;

use super::wire::{ListedPhone, Phones, Refusal};
use remote_api::Token;

/// Of a request that names no other.
const USUAL_TIMEOUT: Duration = Duration::from_secs(90);
/// Of one that does nothing on a phone.
const QUICK_TIMEOUT: Duration = Duration::from_secs(10);
/// The Python tool's host closes an idle connection after five seconds. An action sent into that would be in doubt.
const LONGEST_IDLE: Duration = Duration::from_secs(3);
const LONGEST_REPLY: usize = 512 << 20;

#[derive(Clone, Debug, thiserror::Error)]
pub enum FarmError {
    /// The request did not leave this computer.
    #[error("it cannot be reached ({0})")]
    Unreachable(String),
    /// It may or may not have been carried out.
    #[error("it did not answer ({0})")]
    NoReply(String),
    #[error("it does not accept the token")]
    Unauthorized,
    #[error("{0}")]
    Busy(String),
    /// The phone is not there, or no longer ours.
    #[error("{0}")]
    Gone(String),
    #[error("{0}")]
    Refused(String),
}

impl FarmError {
    pub fn is_an_outage(&self) -> bool {
        matches!(self, Self::Unreachable(_) | Self::NoReply(_))
    }
}

/// A host. It prints as its address.
#[derive(Clone)]
pub struct Farm {
    url: Url,
    token: Token,
    http: reqwest::Client,
    /// A task a lease, from asking for it to releasing it.
    leases: TaskTracker,
}

impl fmt::Display for Farm {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}{}", self.url.origin().ascii_serialization(), self.url.path().trim_end_matches('/'))
    }
}

impl Farm {
    /// `authority` holds PEM certificates, which are then the only ones trusted.
    pub fn new(address: &str, token: Token, authority: Option<&[u8]>) -> Result<Self, String> {
        let url = Url::parse(address.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("a farm's address begins with http:// or https://")?;
        let mut http = llm::http_client(&url).pool_idle_timeout(LONGEST_IDLE).timeout(USUAL_TIMEOUT);
        if let Some(pem) = authority {
            let certificates = Certificate::from_pem_bundle(pem).ok().filter(|all| !all.is_empty());
            http = http.tls_certs_only(certificates.ok_or("the authority's file holds no PEM certificate")?);
        }
        Ok(Self {
            http: http.build().map_err(|error| root_cause(&error))?,
            url,
            token,
            leases: TaskTracker::new(),
        })
    }

    pub async fn phones(&self) -> Result<Vec<ListedPhone>, FarmError> {
        Ok(parse::<Phones>(&send(self.request(Method::GET, "devices").timeout(QUICK_TIMEOUT)).await?)?
            .devices)
    }

    /// Waits until the leases of all loans that were dropped have been released.
    pub async fn close(&self) {
        self.leases.close();
        self.leases.wait().await;
    }

    fn request(&self, method: Method, route: &str) -> RequestBuilder {
        self.http.request(method, format!("{self}/v1/{route}")).bearer_auth(self.token.expose())
    }
}

/// reqwest's own words would hold the address, and so a lease's id.
fn root_cause(error: &reqwest::Error) -> String {
    let causes = std::iter::successors(std::error::Error::source(error), |cause| cause.source());
    causes.last().map_or_else(|| "no reason is known".to_owned(), ToString::to_string)
}

/// Sends it once, and returns the body of a success.
async fn send(request: RequestBuilder) -> Result<Vec<u8>, FarmError> {
    let mishap = |error: reqwest::Error| {
        if error.is_connect() {
            FarmError::Unreachable(root_cause(&error))
        } else {
            FarmError::NoReply(root_cause(&error))
        }
    };
    let mut response = request.send().await.map_err(mishap)?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(mishap)? {
        if body.len() + chunk.len() > LONGEST_REPLY {
            return Err(FarmError::Refused(format!("its reply is over {} MiB", LONGEST_REPLY >> 20)));
        }
        body.extend(chunk);
    }
    let status = response.status();
    if status.is_success() {
        return Ok(body);
    }
    Err(match (status, serde_json::from_slice::<Refusal>(&body)) {
        (StatusCode::UNAUTHORIZED, _) => FarmError::Unauthorized,
        (StatusCode::CONFLICT, Ok(refusal)) => FarmError::Busy(refusal.detail),
        (StatusCode::NOT_FOUND | StatusCode::GONE | StatusCode::BAD_GATEWAY, Ok(refusal)) => {
            FarmError::Gone(refusal.detail)
        }
        (_, Ok(refusal)) => FarmError::Refused(refusal.detail),
        // A proxy's, which says nothing of what the host did.
        (_, Err(_)) if status.is_server_error() => FarmError::NoReply(format!("HTTP {status}")),
        (_, Err(_)) => FarmError::Refused(format!("it answered HTTP {status}, as no farm does")),
    })
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, FarmError> {
    serde_json::from_slice(body)
        .map_err(|error| FarmError::Refused(format!("its answer is not a farm's: {error}")))
}
