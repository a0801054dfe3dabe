//! From the config to one phone: how to connect to it, its secrets, and the right to use it.

use std::fs::{File, TryLockError};
use std::path::PathBuf;
use std::time::Duration;

use agent::{Connector, Secrets};
use async_trait::async_trait;
use device::{Device, DeviceError, DeviceSettings, HarmonyDevice, Hdc, HdcSettings, Observer, serial_suffix};

use super::{Loaded, Variables};
use crate::failure::{Failure, Outcome};
use crate::terminal::tell;

pub fn hdc(variables: &Variables) -> Outcome<Hdc> {
    Ok(Hdc::new(HdcSettings::from_variables(&|name| variables.get(name)).map_err(Failure::usage)?))
}

pub struct Phone {
    hdc: Hdc,
    pub serial: String,
    pub settings: DeviceSettings,
}

impl Loaded {
    pub fn phone(&self, hdc: &Hdc, serial: &str) -> Outcome<Phone> {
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
            ..found.map_err(Failure::usage)?
        };
        settings.uitest.agent_path.clone_from(&device.uitest_agent_path);
        settings.uitest.local_port = device.uitest_local_port.get(serial).copied();
        Ok(Phone { hdc: hdc.clone(), serial: serial.to_owned(), settings })
    }

    /// Those that `texts` declare, the phone's PIN, and every key.
    pub fn secrets<'a>(&self, texts: impl IntoIterator<Item = &'a str>, phone: &Phone) -> Outcome<Secrets> {
        let texts: Vec<_> = texts.into_iter().collect();
        let mut secrets =
            Secrets::declared_in(texts.iter().copied(), &phone.serial, &|name| self.variables.get(name))
                .map_err(Failure::usage)?;
        if let Some(pin) = &phone.settings.pin {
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

/// One for all of a computer's users, which the temporary folder is not on macOS or Windows.
fn shared_folder() -> PathBuf {
    if cfg!(windows) {
        std::env::var_os("ProgramData").map_or_else(std::env::temp_dir, PathBuf::from)
    } else {
        "/tmp".into()
    }
}

impl Phone {
    /// Waits until no other harmonyrun on this computer is using the phone. It is ours while the
    /// file stays open. Where no lock can be had, the run goes on without one.
    pub async fn reserve(&self) -> Option<File> {
        let name = serial_suffix(&format!(
            "{} {}",
            self.hdc.address().replace("localhost", "127.0.0.1"),
            self.serial
        ));
        let path = shared_folder().join(format!("harmonyrun-{name}.lock"));
        // Another user's file can only be read, which is enough to lock it.
        let opened = File::create_new(&path).or_else(|_| File::open(&path));
        let file = opened
            .map_err(|error| tracing::warn!("{} cannot be locked against other runs: {error}", self.serial))
            .ok()?;
        let mut has_said_so = false;
        while matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
            if !std::mem::replace(&mut has_said_so, true) {
                tell(format_args!("Waiting for {}, which another harmonyrun is using…", self.serial));
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        Some(file)
    }
}
