//! From the config to one phone: how to connect to it, its secrets, and the right to use it.

use std::time::Duration;

use async_trait::async_trait;
use device::{Device, DeviceError, DeviceSettings, HarmonyDevice, Hdc, HdcSettings, Observer, Reservation};
use runtime::{Connector, Passwords, Secrets};

use crate::error::{ConfigError, Result};
use crate::{LoadedConfig, Variables};

pub fn hdc(variables: &Variables) -> Result<Hdc> {
    Ok(Hdc::new(HdcSettings::from_variables(&|name| variables.get(name)).map_err(ConfigError::new)?))
}

pub struct Phone {
    hdc: Hdc,
    pub serial: String,
    pub settings: DeviceSettings,
}

impl LoadedConfig {
    pub fn phone(&self, hdc: &Hdc, serial: &str) -> Result<Phone> {
        Ok(Phone { hdc: hdc.clone(), serial: serial.to_owned(), settings: self.device_settings(serial)? })
    }

    pub fn device_settings(&self, serial: &str) -> Result<DeviceSettings> {
        let device = &self.config.device;
        let found = DeviceSettings::from_variables(serial, device.harmony_sdk_path.as_deref(), &|name| {
            self.variables.get(name)
        });
        let mut settings = DeviceSettings {
            auto_wake: device.auto_wake,
            keep_awake: device
                .keep_awake
                .then(|| Duration::from(device.keep_awake_interval).max(Duration::from_secs(1))),
            stealth: self.config.tools.stealth,
            ..found.map_err(ConfigError::new)?
        };
        settings.uitest.agent_path.clone_from(&device.uitest_agent_path);
        settings.uitest.local_port = device.uitest_local_port.get(serial).copied();
        Ok(settings)
    }

    /// Those that `texts` declare, the phone's PIN, and every key.
    pub fn secrets<'a>(
        &self,
        texts: impl IntoIterator<Item = &'a str>,
        passwords: Passwords,
        serial: &str,
    ) -> Result<Secrets> {
        let texts: Vec<_> = texts.into_iter().collect();
        let mut secrets =
            Secrets::declared_in(texts.iter().copied(), passwords, serial, &|name| self.variables.get(name))
                .map_err(ConfigError::new)?;
        if let Some(pin) = &self.device_settings(serial)?.pin {
            secrets.hide_pin(pin.expose(), &texts);
        }
        self.hide_keys(&mut secrets);
        Ok(secrets)
    }
}

#[async_trait]
impl Connector for Phone {
    async fn connect(&self, observer: Observer) -> Result<Box<dyn Device>, DeviceError> {
        Ok(Box::new(
            HarmonyDevice::connect(&self.hdc, &self.serial, self.settings.clone(), Some(observer)).await?,
        ))
    }
}

impl Phone {
    /// Waits until no other harmonyrun on this computer is using the phone.
    pub async fn reserve(&self) -> Reservation {
        let say_so = || tracing::info!("Waiting for {}, which another harmonyrun is using…", self.serial);
        self.hdc.reserve(&self.serial, say_so).await
    }
}
