//! Builds the settings for a phone that is attached to this computer, and connects to it.

use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use device::{
    Device, DeviceError, DeviceSettings, HarmonyDevice, Hdc, HdcSettings, OperationObserver, Reservation,
};
use runtime::Connector;

use crate::error::{ConfigError, Result};
use crate::{EnvVariables, LoadedConfig};

const MIN_KEEP_AWAKE_INTERVAL: Duration = Duration::from_secs(1);
const SDK_VARIABLES: [&str; 4] = ["OHOS_SDK_HOME", "HARMONYOS_SDK_HOME", "DEVECO_SDK_HOME", "HARMONY_HOME"];
/// The folders in which the SDK is usually installed. A relative one starts at the home folder.
const SDK_FOLDERS: [&str; 4] =
    ["Library/Huawei/Sdk", "Library/OpenHarmony/Sdk", "Huawei/Sdk", "/Applications/DevEco-Studio.app"];

/// Returns the hdc client that the variables describe. It fails if one of them is invalid.
pub fn hdc(variables: &EnvVariables) -> Result<Hdc> {
    Ok(Hdc::new(HdcSettings::from_variables(&|name| variables.get(name)).map_err(ConfigError::new)?))
}

/// A phone that is reached through hdc, as opposed to a farm. It is not connected yet.
pub struct LocalPhone {
    hdc: Hdc,
    /// The phone's serial, or its `address:port`.
    pub serial: String,
    /// The settings with which it will be connected.
    pub settings: DeviceSettings,
}

impl LocalPhone {
    /// Waits until no other harmonyrun on this computer is using the phone.
    pub async fn reserve(&self) -> Reservation {
        let on_wait = || tracing::info!("Waiting for {}, which another harmonyrun is using…", self.serial);
        self.hdc.reserve(&self.serial, on_wait).await
    }
}

#[async_trait]
impl Connector for LocalPhone {
    async fn connect(&self, observer: OperationObserver) -> Result<Box<dyn Device>, DeviceError> {
        let settings = self.settings.clone();
        Ok(Box::new(HarmonyDevice::connect(&self.hdc, &self.serial, settings, Some(observer)).await?))
    }
}

impl LoadedConfig {
    /// Returns the phone `serial` with its settings. It does not check that the phone is attached.
    pub fn phone(&self, hdc: &Hdc, serial: &str) -> Result<LocalPhone> {
        Ok(LocalPhone {
            hdc: hdc.clone(),
            serial: serial.to_owned(),
            settings: self.device_settings(serial)?,
        })
    }

    /// Returns the settings of the phone `serial`, from the `device` keys and the variables.
    pub fn device_settings(&self, serial: &str) -> Result<DeviceSettings> {
        let device = &self.config.device;
        let lookup = |name: &str| self.variables.get(name);
        let mut settings =
            DeviceSettings::from_variables(serial, device.harmony_sdk_path.as_deref(), &lookup)
                .map_err(ConfigError::new)?;
        let interval = Duration::from(device.keep_awake_interval).max(MIN_KEEP_AWAKE_INTERVAL);
        settings.auto_wake = device.auto_wake;
        settings.keep_awake = device.keep_awake.then_some(interval);
        settings.stealth = self.config.tools.stealth;
        settings.uitest.agent_path.clone_from(&device.uitest_agent_path);
        settings.uitest.local_port = device.uitest_local_port.get(serial).copied();
        Ok(settings)
    }

    /// Looks for the HarmonyOS SDK: first where the config and the variables say, then in the usual folders.
    pub fn find_sdk(&self) -> Option<PathBuf> {
        let home = std::env::home_dir().unwrap_or_default();
        let mut folders = Vec::from_iter(self.config.device.harmony_sdk_path.clone());
        folders.extend(SDK_VARIABLES.iter().filter_map(|name| self.variables.get(name)).map(PathBuf::from));
        folders.extend(SDK_FOLDERS.map(|folder| home.join(folder)));
        if let Some(programs) = self.variables.get("ProgramFiles") {
            folders.push(PathBuf::from(programs).join("Huawei/DevEco Studio"));
        }
        folders.into_iter().find(|folder| folder.is_dir())
    }
}
