//! The farm's host, which lends this computer's phones.
//!
//! `routes` handles each request. It gets a `Lease` from the `LeaseManager`, and works on that lease's
//! `LeasedPhone`.

mod error;
mod event_buffer;
mod install_folder;
mod lease;
mod lease_manager;
mod lease_table;
mod leased_phone;
mod operations;
mod routes;
mod tls;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use device::{CaptureOptions, DeviceError, PerceptionMode};
pub use install_folder::{InstallFolder, NotAFolder};
use lease_manager::LeaseManager;
use remote_api::{LocalDevices, Token};
pub use tls::{TlsConfig, TlsError};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

/// The Python tool's client sends heartbeats at this interval, whatever TTL the host reports.
const PYTHON_HEARTBEAT_INTERVAL: Duration = Duration::from_secs(60);

/// The options of `farm serve`.
pub struct HostSettings {
    /// Every request except the health check must carry this token.
    pub token: Token,
    /// The only phones that may be lent. If the list is empty, any phone may be.
    pub serials: Vec<String>,
    /// The largest number of phones to offer, or `None` for no limit.
    pub max_phones: Option<usize>,
    /// How long a lease lasts after its last heartbeat. A client may ask for less.
    pub lease_ttl: Duration,
    /// How the host reads a screen for the Python tool's client. Our own client gets the raw layout instead.
    pub capture: CaptureOptions,
    /// What the host saves of each lease.
    pub archive: ArchiveSettings,
    /// The folder from which clients may install packages. With `None`, they may install nothing.
    pub install_folder: Option<InstallFolder>,
}

/// What the host saves of each lease. Nothing in the archive is redacted.
pub struct ArchiveSettings {
    /// Each lease gets a subfolder here, which is named by its id.
    pub folder: PathBuf,
    /// If true, every layout and screenshot is saved.
    pub saves_screens: bool,
    /// If true, a video of the whole lease is saved. The client then cannot fetch a video of its own.
    pub saves_video: bool,
}

/// A host that is ready to serve.
pub struct FarmHost {
    devices: LocalDevices,
    settings: HostSettings,
    listener: TcpListener,
    tls: Option<TlsConfig>,
}

impl FarmHost {
    /// Connects the phones that `settings` names, and warns about risky settings.
    pub async fn prepare(
        devices: LocalDevices,
        mut settings: HostSettings,
        listener: TcpListener,
        tls: Option<TlsConfig>,
    ) -> Self {
        // An observation holds only the tree, so the host never prepares a picture for a model.
        settings.capture.perceive.mode = PerceptionMode::A11y;
        for serial in &mut settings.serials {
            // This connects a phone that is named by its network address, and returns hdc's spelling of the name.
            match devices.hdc.choose(Some(serial.as_str())).await {
                Ok(chosen) => *serial = chosen,
                Err(error) => tracing::warn!("{error}"),
            }
        }
        if settings.lease_ttl <= PYTHON_HEARTBEAT_INTERVAL {
            tracing::warn!(
                "the Python tool's clients send a heartbeat only once a minute, so they will lose a lease this short"
            );
        }
        if tls.is_none() && !listener.local_addr().is_ok_and(|address| address.ip().is_loopback()) {
            tracing::warn!("the token, screens and typed text cross the network unencrypted; see --tls-cert");
        }
        Self { devices, settings, listener, tls }
    }

    /// Returns how many phones hdc lists, including those that are offline or will not be lent.
    pub async fn count_known_phones(&self) -> Result<usize, DeviceError> {
        Ok(self.devices.hdc.list_devices().await?.len())
    }

    /// Serves clients until `stop` is cancelled. Every phone's settings have been restored when this returns.
    pub async fn serve(self, stop: &CancellationToken) {
        let Self { devices, settings, listener, tls } = self;
        let manager = Arc::new(LeaseManager::new(devices, settings, stop.child_token()));
        let routes = routes::routes(manager.clone());
        let serving = async {
            match tls {
                Some(tls) => http_server::serve_connections(tls.into_listener(listener), routes).await,
                None => http_server::serve(listener, routes).await,
            }
        };
        stop.run_until_cancelled(serving).await;
        manager.close().await;
    }
}
