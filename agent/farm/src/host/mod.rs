//! The farm's host.

mod lease;
mod lease_manager;
mod operations;
mod routes;
mod tls;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::serve::ListenerExt;
use device::CaptureOptions;
use lease_manager::Lender;
pub use tls::Tls;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use remote_api::{Rack, Token};

pub struct HostSettings {
    pub token: Token,
    /// The only phones to lend; if empty, any.
    pub serials: Vec<String>,
    pub most_phones: Option<usize>,
    pub lease_ttl: Duration,
    /// How a screen is read for a client that does not read it itself.
    pub capture: CaptureOptions,
    pub archive: Archive,
    /// Canonical. Nothing outside it can be installed.
    pub install_folder: Option<PathBuf>,
}

/// What is kept of each lease, in a folder named by its id.
pub struct Archive {
    pub folder: PathBuf,
    pub keeps_screens: bool,
    pub keeps_video: bool,
}

/// Until `stop`. Every phone has its settings back when this returns.
pub async fn serve(
    rack: Rack,
    settings: HostSettings,
    listener: TcpListener,
    tls: Option<Tls>,
    stop: &CancellationToken,
) -> io::Result<()> {
    let lender = Arc::new(Lender::new(rack, settings, stop.child_token()));
    let routes = routes::routes(lender.clone());
    let serving = async {
        match tls {
            Some(tls) => axum::serve(tls.listening_on(listener), routes).await,
            None => axum::serve(listener.tap_io(remote_api::send_at_once), routes).await,
        }
    };
    let served = stop.run_until_cancelled(serving).await;
    lender.close().await;
    served.unwrap_or(Ok(()))
}

/// Why a request is not served.
#[derive(Debug)]
enum Refused {
    Unauthorized,
    Invalid(String),
    TooLarge,
    UnknownOp(String),
    NotFound(String),
    Busy(String),
    Expired,
    /// With the name of what was being read, such as `state`.
    Unreadable(&'static str, String),
    Disconnected(String),
}
