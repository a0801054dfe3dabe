//! The phones of this computer.

use device::{DeviceError, DeviceSettings, HarmonyDevice, Hdc};

type SettingsBySerial = Box<dyn Fn(&str) -> Result<DeviceSettings, String> + Send + Sync>;

pub struct Rack {
    pub hdc: Hdc,
    pub settings: SettingsBySerial,
}

impl Rack {
    pub(crate) async fn connect(&self, serial: &str) -> Result<HarmonyDevice, DeviceError> {
        HarmonyDevice::connect(
            &self.hdc,
            serial,
            (self.settings)(serial).map_err(DeviceError::Invalid)?,
            None,
        )
        .await
    }
}
