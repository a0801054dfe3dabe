//! The phones of this computer.

use device::{Device, DeviceError, DeviceFacts, DeviceSettings, HarmonyDevice, Hdc};

type SettingsBySerial = Box<dyn Fn(&str) -> Result<DeviceSettings, String> + Send + Sync>;

pub struct Rack {
    pub hdc: Hdc,
    pub settings: SettingsBySerial,
}

impl Rack {
    /// It disturbs nobody who is using the phone.
    pub async fn facts(&self, serial: &str) -> Option<DeviceFacts> {
        let settings = (self.settings)(serial).ok()?.changing_nothing();
        Some(HarmonyDevice::connect(&self.hdc, serial, settings, None).await.ok()?.facts().clone())
    }

    pub async fn connect(&self, serial: &str) -> Result<HarmonyDevice, DeviceError> {
        HarmonyDevice::connect(
            &self.hdc,
            serial,
            (self.settings)(serial).map_err(DeviceError::Invalid)?,
            None,
        )
        .await
    }
}
