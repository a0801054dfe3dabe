//! A client of the hdc server's own protocol, so that a command costs a connection, not a process.

mod command;
mod device_list;
mod failure;
mod program;
mod shell;
mod wire;

use std::collections::HashSet;
use std::io::ErrorKind;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, timeout};

pub(crate) use self::command::Command;
#[cfg(any(test, fuzzing))]
pub(crate) use self::device_list::parse_device_list;
pub use self::device_list::{ConnectionState, ListedDevice};
#[cfg(fuzzing)]
pub(crate) use self::failure::parse_failure;
pub(crate) use self::program::TRANSFER_TIMEOUT;
pub(crate) use self::shell::Shell;
pub(crate) use self::wire::Channel;
use crate::{ConnectionError, DeviceError, HdcSettings, Result};

const RETRY_PAUSE: Duration = Duration::from_millis(200);
/// For a server that was just started, or a phone that was just plugged in.
const WARM_UP_TIME: Duration = Duration::from_secs(4);
/// The longest usual answer is a layout, which reaches a few megabytes.
const MAX_ANSWER_BYTES: usize = 64 << 20;

/// How long an answer may take, and how long it may be.
#[derive(Clone, Copy)]
struct Limits {
    time: Duration,
    bytes: usize,
}

impl Limits {
    fn within(time: Duration) -> Self {
        Self { time, bytes: MAX_ANSWER_BYTES }
    }
}

/// An hdc server. It is cheap to clone, and holds no connection.
#[derive(Clone, Debug)]
pub struct Hdc {
    pub(crate) settings: Arc<HdcSettings>,
    /// By serial, and for all connections: a server that connects again and again must not guess again and again.
    refused_pins: Arc<Mutex<HashSet<String>>>,
}

impl Hdc {
    pub fn new(settings: HdcSettings) -> Self {
        Self { settings: Arc::new(settings), refused_pins: Arc::default() }
    }

    pub(crate) fn refused_pins(&self) -> MutexGuard<'_, HashSet<String>> {
        self.refused_pins.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// As `host:port`.
    pub fn address(&self) -> String {
        format!("{}:{}", self.settings.host, self.settings.port)
    }

    /// The server's version, such as `3.2.0e`.
    pub async fn version(&self) -> Result<Option<String>> {
        let answer = self.request("asking for hdc's version", "", "checkserver").await?;
        Ok(answer
            .split_once("Ver:")
            .map(|(_, version)| version.trim_matches(['\0', ' ', '\r', '\n']).to_owned()))
    }

    /// True of the near end of a tunnel too.
    pub(crate) fn is_loopback(&self) -> bool {
        let host = &self.settings.host;
        host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
    }

    /// A command that the server itself answers. `key` names the phone that it concerns, or is empty.
    pub(crate) async fn request(&self, what: &str, key: &str, command: &str) -> Result<String> {
        self.request_within(what, key, command, self.settings.timeout).await
    }

    async fn request_within(&self, what: &str, key: &str, command: &str, time: Duration) -> Result<String> {
        let answer = self.send_request(what, key, command, time).await?;
        if answer.is_empty() { Err(self.no_server("it hung up without an answer")) } else { Ok(answer) }
    }

    async fn send_request(&self, what: &str, key: &str, command: &str, time: Duration) -> Result<String> {
        let answer = match self.exchange(what, key, command, Limits::within(time)).await {
            Err(DeviceError::Unanswered { reason, .. }) if command.starts_with("tconn") => {
                return Err(DeviceError::failed(what, reason));
            }
            Err(DeviceError::Unanswered { reason, .. }) if key.is_empty() => {
                return Err(self.no_server(reason));
            }
            answer => answer?,
        };
        failure::parse_failure(what, key, &answer)
            .map_or_else(|| Ok(String::from_utf8_lossy(&answer).into_owned()), Err)
    }

    async fn exchange(&self, what: &str, key: &str, command: &str, limits: Limits) -> Result<Vec<u8>> {
        let Limits { time, bytes } = limits;
        let warm_up_deadline = Instant::now() + WARM_UP_TIME.min(time);
        let too_slow =
            |_| DeviceError::Unanswered { what: what.into(), reason: format!("waited {time:.0?}") };
        let too_long =
            || DeviceError::failed(what, format!("its output passed the limit of {} MiB", bytes >> 20));
        loop {
            let reading = self.open(key, command).await?.read_to_end(bytes);
            let answer = timeout(time, reading).await.map_err(too_slow)?.ok_or_else(too_long)?;
            if !failure::is_not_ready(&answer) || Instant::now() >= warm_up_deadline {
                return Ok(answer);
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    async fn open(&self, key: &str, command: &str) -> Result<Channel> {
        if key.len() > wire::MAX_KEY_BYTES {
            return Err(ConnectionError::UnknownPhone(key.to_owned()).into());
        }
        if command.contains('\0') {
            return Err(DeviceError::Invalid("a NUL character cannot be sent to a phone".into()));
        }
        let mut sent = self.connect_and_send(key, command).await;
        // A command for a phone never starts a server: it would have lost our forward, and so the run.
        let may_start = self.settings.start_server && self.is_loopback() && key.is_empty();
        if may_start && sent.as_ref().is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused) {
            self.start_server().await?;
            let warm_up_deadline = Instant::now() + WARM_UP_TIME.min(self.settings.timeout);
            while sent.is_err() && Instant::now() < warm_up_deadline {
                // A new server also needs a moment to find the phones.
                sleep(RETRY_PAUSE * 5).await;
                sent = self.connect_and_send(key, command).await;
            }
        }
        sent.map_err(|error| match error.kind() {
            ErrorKind::InvalidData => ConnectionError::NotHdc { address: self.address() }.into(),
            _ => self.no_server(error),
        })
    }

    async fn connect_and_send(&self, key: &str, command: &str) -> std::io::Result<Channel> {
        let connecting = async {
            let stream = TcpStream::connect((self.settings.host.as_str(), self.settings.port)).await?;
            let mut channel = Channel::accept_greeting(stream).await?;
            channel.send(key, command).await;
            Ok(channel)
        };
        timeout(self.settings.timeout, connecting).await?
    }

    fn no_server(&self, reason: impl ToString) -> DeviceError {
        ConnectionError::NoServer { address: self.address(), reason: reason.to_string() }.into()
    }
}
