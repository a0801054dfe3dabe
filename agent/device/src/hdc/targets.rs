//! The server's phones: list them, connect to one on the network, and choose one.

use serde::Serialize;
use tokio::time::{Instant, sleep};

use super::{Hdc, RETRY_PAUSE, WARM_UP};
use crate::{DeviceError, Lost, Result};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Target {
    /// A USB serial, or `address:port`.
    pub serial: String,
    /// Such as `USB` or `TCP`.
    pub link: String,
    pub state: TargetState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TargetState {
    Connected,
    /// The server has found the phone, and their handshake has not ended.
    Connecting,
    Unauthorized,
    Offline,
}

impl TargetState {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Connected => "connected",
            Self::Connecting => "connecting",
            Self::Unauthorized => "unauthorized",
            Self::Offline => "offline",
        }
    }
}

impl Target {
    fn usable(&self) -> Result<String> {
        let serial = self.serial.clone();
        match self.state {
            TargetState::Connected => Ok(serial),
            TargetState::Unauthorized => Err(Lost::Unauthorized(serial).into()),
            TargetState::Connecting | TargetState::Offline => Err(Lost::Offline(serial).into()),
        }
    }
}

impl Hdc {
    /// Every phone that the server knows, offline ones too.
    pub async fn targets(&self) -> Result<Vec<Target>> {
        Ok(parse_targets(&self.request("listing phones", "", "list targets -v").await?))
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
        Err(Lost::Unreachable { address, reason }.into())
    }

    pub async fn disconnect(&self, address: &str) -> Result<()> {
        let address = network_serial(address)?;
        if !self.targets().await?.iter().any(|target| target.serial == address) {
            return Err(Lost::UnknownPhone(address).into());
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
        let mut target = self.find(wanted).await?;
        let deadline = Instant::now() + WARM_UP.min(self.settings.timeout);
        while target.state == TargetState::Connecting && Instant::now() < deadline {
            sleep(RETRY_PAUSE).await;
            target = self.find(wanted).await?;
        }
        target.usable()
    }

    async fn find(&self, wanted: Option<&str>) -> Result<Target> {
        let mut targets = self.targets().await?;
        let Some(wanted) = wanted else {
            return Ok(targets.into_iter().min_by_key(|target| target.state as u8).ok_or(Lost::NoPhone)?);
        };
        let is_online = |target: &Target| target.serial == wanted && target.state != TargetState::Offline;
        let mut serial = wanted.to_owned();
        if wanted.contains(':') && !targets.iter().any(is_online) {
            serial = network_serial(wanted)?;
            self.connect(&serial).await?;
            targets = self.targets().await?;
        }
        Ok(targets.into_iter().find(|target| target.serial == serial).ok_or(Lost::UnknownPhone(serial))?)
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

pub(crate) fn parse_targets(answer: &str) -> Vec<Target> {
    let target = |line: &str| {
        let mut columns = line.split('\t').map(str::trim).filter(|column| !column.is_empty());
        let (serial, link) = (columns.next()?.to_owned(), columns.next()?.to_owned());
        let state = match columns.next()? {
            "Connected" => TargetState::Connected,
            "Unauthorized" => TargetState::Unauthorized,
            // The computer's own serial ports are listed as `Ready`.
            _ if link == "UART" => return None,
            "Ready" => TargetState::Connecting,
            _ => TargetState::Offline,
        };
        Some(Target { serial, link, state })
    };
    answer.lines().filter_map(target).collect()
}
