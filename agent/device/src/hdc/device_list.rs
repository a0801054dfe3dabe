//! Lists the server's phones, connects to a phone on the network, and chooses the phone to use.

use serde::Serialize;
use tokio::time::{Instant, sleep};

use super::{Hdc, RETRY_PAUSE, WARM_UP_TIME};
use crate::{ConnectionError, DeviceError, Result};

/// A phone in the hdc server's list. hdc calls it a target.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ListedDevice {
    /// The USB serial, or `address:port` for a phone on the network.
    pub serial: String,
    /// The kind of connection, such as `USB` or `TCP`.
    pub link: String,
    /// Whether the phone can be used.
    pub state: ConnectionState,
}

events::string_enum! {
    /// The state of the hdc server's connection to a phone, ordered from most to least usable.
    #[derive(PartialOrd, Ord)]
    ConnectionState {
        /// The phone is ready for commands.
        Connected = "connected",
        /// The server has found the phone, but their handshake has not ended.
        Connecting = "connecting",
        /// The phone has not allowed debugging from this computer.
        Unauthorized = "unauthorized",
        /// The server remembers the phone, but has no connection to it.
        Offline = "offline",
    }
}

impl ListedDevice {
    /// Returns the serial if the phone is connected, and otherwise the reason why it cannot be used.
    fn into_ready_serial(self) -> Result<String> {
        let serial = self.serial;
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
    /// Lists every phone that the server knows, including those that are offline.
    pub async fn list_devices(&self) -> Result<Vec<ListedDevice>> {
        Ok(parse_device_list(&self.request("listing phones", "", "list targets -v").await?))
    }

    /// Connects to a phone or emulator at `address:port`. It also succeeds if the phone is already connected.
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

    /// Disconnects the phone at `address:port`. It fails if the server does not list that address.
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

    /// Returns the serial of a phone that is ready: the phone `wanted`, or the first ready phone if `wanted`
    /// is `None`.
    ///
    /// If `wanted` is a network address, it is connected first. A phone that is still connecting is given a
    /// few seconds.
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
                .min_by_key(|device| device.state)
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

/// Returns the serial under which hdc lists the phone at `address`. hdc accepts no host name except
/// `localhost`, which it lists as `127.0.0.1`.
fn network_serial(address: &str) -> Result<String> {
    let parsed = address.replacen("localhost:", "127.0.0.1:", 1).parse::<std::net::SocketAddrV4>();
    parsed.map(|address| address.to_string()).map_err(|_| {
        DeviceError::Invalid(format!(
            "{address:?} is not an IPv4 address and port, such as 192.168.1.20:5555"
        ))
    })
}

/// Parses the answer to `list targets -v`.
pub(crate) fn parse_device_list(answer: &str) -> Vec<ListedDevice> {
    let device = |line: &str| {
        let mut columns = line.split('\t').map(str::trim).filter(|column| !column.is_empty());
        let serial = columns.next()?.to_owned();
        let link = columns.next()?.to_owned();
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
