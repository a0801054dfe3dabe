//! A client that speaks the hdc server's protocol directly. Each command opens a TCP connection, which is
//! much cheaper than starting the `hdc` program.

mod command;
mod device_list;
mod failure;
mod program;
mod shell;
mod wire;

use std::collections::HashSet;
use std::io::ErrorKind;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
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
/// How long to keep retrying for a server that was just started, or a phone that was just plugged in.
const WARM_UP_TIME: Duration = Duration::from_secs(4);
/// The default limit on an answer's length. The longest ordinary answer is a layout, which reaches a few
/// megabytes.
const MAX_ANSWER_BYTES: usize = 64 << 20;

/// The limits on the time that an answer takes and on its length.
#[derive(Clone, Copy)]
struct AnswerLimits {
    time: Duration,
    bytes: usize,
}

impl AnswerLimits {
    fn within(time: Duration) -> Self {
        Self { time, bytes: MAX_ANSWER_BYTES }
    }
}

/// A client of one hdc server. It is cheap to clone, and keeps no connection open.
#[derive(Clone, Debug)]
pub struct Hdc {
    pub(crate) settings: Arc<HdcSettings>,
    /// The serials of the phones that refused their PIN. All connections share the set, so that a
    /// long-running process does not try a wrong PIN again each time that it connects.
    refused_pins: Arc<Mutex<HashSet<String>>>,
}

impl Hdc {
    /// Creates a client. The server is not contacted until the first command.
    pub fn new(settings: HdcSettings) -> Self {
        Self { settings: Arc::new(settings), refused_pins: Arc::default() }
    }

    pub(crate) fn refused_pins(&self) -> MutexGuard<'_, HashSet<String>> {
        self.refused_pins.lock()
    }

    /// Returns the server's address as `host:port`.
    pub fn address(&self) -> String {
        format!("{}:{}", self.settings.host, self.settings.port)
    }

    /// Returns the server's version, such as `3.2.0e`, or `None` if its answer states none.
    pub(crate) async fn version(&self) -> Result<Option<String>> {
        let answer = self.request("asking for hdc's version", "", "checkserver").await?;
        Ok(answer
            .split_once("Ver:")
            .map(|(_, version)| version.trim_matches(['\0', ' ', '\r', '\n']).to_owned()))
    }

    /// Returns true if the server's address is on this computer. That includes the local end of a tunnel.
    pub(crate) fn is_loopback(&self) -> bool {
        let host = &self.settings.host;
        host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
    }

    /// Sends a command that the server itself answers. `what` names the operation in errors. `key` is the
    /// serial of the phone that the command concerns, or is empty.
    pub(crate) async fn request(&self, what: &str, key: &str, command: &str) -> Result<String> {
        self.request_within(what, key, command, self.settings.timeout).await
    }

    async fn request_within(&self, what: &str, key: &str, command: &str, time: Duration) -> Result<String> {
        let answer = self.send_request(what, key, command, time).await?;
        if answer.is_empty() { Err(self.no_server("it hung up without an answer")) } else { Ok(answer) }
    }

    /// Like [`Self::request_within`], but accepts an empty answer.
    async fn send_request(&self, what: &str, key: &str, command: &str, time: Duration) -> Result<String> {
        let answer = match self.exchange(what, key, command, AnswerLimits::within(time)).await {
            Err(DeviceError::Unanswered { reason, .. }) if command.starts_with("tconn") => {
                return Err(DeviceError::failed(what, reason));
            }
            Err(DeviceError::Unanswered { reason, .. }) if key.is_empty() => {
                return Err(self.no_server(reason));
            }
            answer => answer?,
        };
        match failure::parse_failure(what, key, &answer) {
            Some(error) => Err(error),
            None => Ok(String::from_utf8_lossy(&answer).into_owned()),
        }
    }

    /// Sends `command` and returns the raw answer. It sends the command again only if the server says that
    /// the link to the phone was not ready.
    async fn exchange(&self, what: &str, key: &str, command: &str, limits: AnswerLimits) -> Result<Vec<u8>> {
        let AnswerLimits { time, bytes } = limits;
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

    /// Connects and sends `command`. It first starts the server if none is running and that is allowed.
    async fn open(&self, key: &str, command: &str) -> Result<Channel> {
        if key.len() > wire::MAX_KEY_BYTES {
            return Err(ConnectionError::UnknownPhone(key.to_owned()).into());
        }
        if command.contains('\0') {
            return Err(DeviceError::Invalid("a NUL character cannot be sent to a phone".into()));
        }
        let mut sent = self.connect_and_send(key, command).await;
        // A command for a phone never starts a server. A new server would not have the run's port forward, so
        // the run could not go on.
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
