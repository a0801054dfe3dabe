//! Finds and connects the phones that are attached to this computer.

use config::{ConfigError, LoadedConfig};
use device::{ConnectionState, Device, DeviceError, DeviceFacts, DeviceSettings, HarmonyDevice, Hdc};

/// The phones that this computer's hdc can reach, with the settings that the config gives each one.
pub struct LocalDevices {
    /// The hdc client, which lists and reserves phones.
    pub hdc: Hdc,
    loaded: LoadedConfig,
}

impl LocalDevices {
    /// Checks the config first, so that a mistake in it stops a server at startup and not at its first client.
    pub fn new(loaded: &LoadedConfig) -> Result<Self, ConfigError> {
        loaded.check()?;
        loaded.device_settings("")?;
        Ok(Self { hdc: config::hdc(&loaded.variables)?, loaded: loaded.clone() })
    }

    fn settings(&self, serial: &str) -> Result<DeviceSettings, DeviceError> {
        self.loaded.device_settings(serial).map_err(|error| DeviceError::Invalid(error.in_one_line()))
    }

    /// Asks hdc which phones are connected now.
    pub async fn online_serials(&self) -> Result<Vec<String>, DeviceError> {
        let mut targets = self.hdc.list_devices().await?;
        targets.retain(|target| target.state == ConnectionState::Connected);
        Ok(targets.into_iter().map(|target| target.serial).collect())
    }

    /// Returns true if a PIN for the phone's lock screen is configured.
    pub fn has_pin(&self, serial: &str) -> bool {
        self.settings(serial).is_ok_and(|settings| settings.pin.is_some())
    }

    /// Reads a phone's model and versions, or returns `None` if that fails. This changes nothing on the
    /// phone, so it is safe while somebody else uses it.
    pub async fn read_facts(&self, serial: &str) -> Option<DeviceFacts> {
        let settings = self.settings(serial).ok()?.changing_nothing();
        let device = HarmonyDevice::connect(&self.hdc, serial, settings, None).await.ok()?;
        Some(device.facts().clone())
    }

    /// Connects to a phone in order to use it. The caller must have reserved the phone, and must close it later.
    pub async fn connect(&self, serial: &str) -> Result<HarmonyDevice, DeviceError> {
        HarmonyDevice::connect(&self.hdc, serial, self.settings(serial)?, None).await
    }
}
