//! The source of the pool's phones, and its implementation for this computer's phones.

use std::any::Any;
use std::sync::Arc;

use async_trait::async_trait;
use config::{ConfigError, LoadedConfig};
use device::{ConnectionState, Device, DeviceError, DeviceFacts, HarmonyDevice, Hdc};
use farm::FarmError;
use runtime::Connector;

use crate::error::{Result, RunnerError};

/// A connected phone that nobody else can use.
pub(crate) struct ReservedDevice {
    pub device: Box<dyn Device>,
    /// Dropping this value lets others use the phone again.
    pub reservation: Box<dyn Any + Send>,
}

/// Why a phone cannot join the pool.
#[derive(Debug, thiserror::Error)]
pub(crate) enum PrepareError {
    /// The phone's settings are invalid.
    #[error("{}", .0.clone().in_one_line())]
    Config(#[from] ConfigError),
    /// The phone cannot be reached, or a package cannot be installed on it.
    #[error(transparent)]
    Device(#[from] DeviceError),
    /// The phone's farm refused the lease, or did not answer for too long.
    #[error("the farm {farm}: {source}")]
    Farm { farm: String, source: FarmError },
}

/// A source of phones: this computer's hdc, or farms.
#[async_trait]
pub(crate) trait DeviceProvider: Send + Sync {
    /// Returns the serials of the phones that are online.
    async fn list_online(&self) -> Result<Vec<String>>;
    /// Returns the serial of the phone that the user calls `name`. A network address is connected first.
    async fn resolve(&self, name: &str) -> Result<String, DeviceError>;
    /// Returns what is known about a phone before it is reserved.
    fn facts(&self, _serial: &str) -> Option<DeviceFacts> {
        None
    }
    /// Sets how many phones may be leased at once. It must be called once, before `reserve`.
    fn limit_phones(&self, _max_phones: usize) {}
    /// Waits until the phone is free, and connects to it. The future may be dropped at any point.
    async fn reserve(&self, loaded: &LoadedConfig, serial: &str) -> Result<ReservedDevice, PrepareError>;
    /// Returns false if the lease of a reserved phone has ended.
    fn is_reserved(&self, _serial: &str) -> bool {
        true
    }
    /// Returns the connector with which a case connects to a reserved phone.
    fn connector(&self, loaded: &LoadedConfig, serial: &str) -> Result<Arc<dyn Connector>>;
    /// Returns true if a phone that a case has just lost is worth trying again.
    async fn may_recover(&self, serial: &str) -> bool;
}

#[async_trait]
impl DeviceProvider for Hdc {
    async fn list_online(&self) -> Result<Vec<String>> {
        let targets = self.list_devices().await.map_err(RunnerError::unavailable)?;
        let online = targets.into_iter().filter(|target| target.state != ConnectionState::Offline);
        Ok(online.map(|target| target.serial).collect())
    }

    async fn resolve(&self, name: &str) -> Result<String, DeviceError> {
        self.choose(Some(name)).await
    }

    async fn reserve(&self, loaded: &LoadedConfig, serial: &str) -> Result<ReservedDevice, PrepareError> {
        let phone = loaded.phone(self, serial)?;
        let reservation = phone.reserve().await;
        let serial = self.choose(Some(serial)).await?;
        let device = HarmonyDevice::connect(self, &serial, phone.settings.changing_nothing(), None).await?;
        Ok(ReservedDevice { device: Box::new(device), reservation: Box::new(reservation) })
    }

    fn connector(&self, loaded: &LoadedConfig, serial: &str) -> Result<Arc<dyn Connector>> {
        Ok(Arc::new(loaded.phone(self, serial)?))
    }

    async fn may_recover(&self, serial: &str) -> bool {
        self.choose(Some(serial)).await.is_ok()
    }
}
