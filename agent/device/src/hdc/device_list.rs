//! The server's phones: list them, connect to one on the network, and choose one.

use serde::Serialize;
use tokio::time::{Instant, sleep};

use super::{Hdc, RETRY_PAUSE, WARM_UP_TIME};
use crate::{ConnectionError, DeviceError, Result};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ListedDevice {
    /// A USB serial, or `address:port`.
    pub serial: String,
    /// Such as `USB` or `TCP`.
    pub link: String,
    pub state: ConnectionState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ConnectionState {
    Connected,
    /// The server has found the phone, and their handshake has not ended.
    Connecting,
    Unauthorized,
    Offline,
}

impl ConnectionState {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Connected => "connected",
            Self::Connecting => "connecting",
            Self::Unauthorized => "unauthorized",
            Self::Offline => "offline",
        }
    }
}

impl ListedDevice {
    fn into_ready_serial(&self) -> Result<String> {
        let serial = self.serial.clone();
        match self.state {
            ConnectionState::Connected => Ok(serial),
            ConnectionState::Unauthorized => Err(ConnectionError::Unauthorized(serial).into()),
            ConnectionState::Connecting | ConnectionState::Offline => {
                Err(ConnectionError::Offline(serial).into())
            }
        }
    }
}

impl Hdc {
    /// Every phone that the server knows, offline ones too.
    pub async fn list_devices(&self) -> Result<Vec<ListedDevice>> {
        Ok(parse_device_list(&self.request("listing phones", "", "list targets -v").await?))
    }

    /// Connects to a phone or emulator at `address:port`. Being connected already is fine.
    pub async fn connect(&self, address: &str) -> Result<()> {
        let address = network_serial(address)?;
        let reason = match self.request("connecting", "", &format!("tconn {address}")).await {
            Ok(answer) if answer.contains("Connect OK") || answer.contains("Target is connected") => {
                return Ok(());
            }
            Ok(reason) | Err(DeviceError::Failed { reason, .. }) => reason.trim().to_owned(),
            Err(error) => return Err(error),
        };
        Err(ConnectionError::Unreachable { address, reason }.into())
    }

    pub async fn disconnect(&self, address: &str) -> Result<()> {
        let address = network_serial(address)?;
        if !self.list_devices().await?.iter().any(|device| device.serial == address) {
            return Err(ConnectionError::UnknownPhone(address).into());
        }
        let command = format!("tconn {address} -remove");
        match self.send_request("disconnecting", "", &command, self.settings.timeout).await {
            // An address that was never reached stays in the list, but has no session to end.
            Err(DeviceError::Failed { reason, .. }) if reason.contains("No target available") => Ok(()),
            answer => answer.map(drop),
        }
    }

    /// The serial of a phone that is ready: `wanted`, which is connected first if it is an address,
    /// or else the first one. A phone that is still connecting is given a few seconds.
    pub async fn choose(&self, wanted: Option<&str>) -> Result<String> {
        let mut device = self.find_device(wanted).await?;
        let deadline = Instant::now() + WARM_UP_TIME.min(self.settings.timeout);
        while device.state == ConnectionState::Connecting && Instant::now() < deadline {
            sleep(RETRY_PAUSE).await;
            device = self.find_device(wanted).await?;
        }
        device.into_ready_serial()
    }

    async fn find_device(&self, wanted: Option<&str>) -> Result<ListedDevice> {
        let mut devices = self.list_devices().await?;
        let Some(wanted) = wanted else {
            return Ok(devices
                .into_iter()
                .min_by_key(|device| device.state as u8)
                .ok_or(ConnectionError::NoPhone)?);
        };
        let is_online =
            |device: &ListedDevice| device.serial == wanted && device.state != ConnectionState::Offline;
        let mut serial = wanted.to_owned();
        if wanted.contains(':') && !devices.iter().any(is_online) {
            serial = network_serial(wanted)?;
            self.connect(&serial).await?;
            devices = self.list_devices().await?;
        }
        Ok(devices
            .into_iter()
            .find(|device| device.serial == serial)
            .ok_or(ConnectionError::UnknownPhone(serial))?)
    }
}

/// hdc takes no host name but `localhost`, which it lists by its number.
fn network_serial(address: &str) -> Result<String> {
    let parsed = address.replacen("localhost:", "127.0.0.1:", 1).parse::<std::net::SocketAddrV4>();
    parsed.map(|address| address.to_string()).map_err(|_| {
        DeviceError::Invalid(format!(
            "{address:?} is not an IPv4 address and port, such as 192.168.1.20:5555"
        ))
    })
}

pub(crate) fn parse_device_list(answer: &str) -> Vec<ListedDevice> {
    let device = |line: &str| {
        let mut columns = line.split('\t').map(str::trim).filter(|column| !column.is_empty());
        let (serial, link) = (columns.next()?.to_owned(), columns.next()?.to_owned());
        let state = match columns.next()? {
            "Connected" => ConnectionState::Connected,
            "Unauthorized" => ConnectionState::Unauthorized,
            // The computer's own serial ports are listed as `Ready`.
            _ if link == "UART" => return None,
            "Ready" => ConnectionState::Connecting,
            _ => ConnectionState::Offline,
        };
        Some(ListedDevice { serial, link, state })
    };
    answer.lines().filter_map(device).collect()
}
