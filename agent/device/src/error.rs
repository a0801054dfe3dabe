//! The crate's errors. They tell a failed operation from a lost connection to the phone.

use std::path::PathBuf;
use std::time::Duration;

use thiserror::Error;

use crate::LayoutError;

/// A result whose default error type is [`DeviceError`].
pub type Result<T, E = DeviceError> = std::result::Result<T, E>;

/// The reason why an operation on a phone did not succeed.
#[derive(Clone, Debug, Error, PartialEq)]
pub enum DeviceError {
    /// The phone cannot be reached, so further operations will fail too.
    #[error("{}. {}", .0, .0.remedy())]
    Lost(ConnectionError),
    /// The request was rejected before anything was sent to the phone.
    #[error("{0}")]
    Invalid(String),
    /// The phone reported a failure, or the screen afterwards shows that the operation did not work.
    #[error("{what} failed: {reason}")]
    Failed {
        /// The operation, such as `typing`.
        what: String,
        /// The phone's message, or a description of what was seen.
        reason: String,
    },
    /// The operation was sent but not answered, although the phone is still connected. It is not sent again.
    #[error(
        "{what} got no answer ({reason}) and may have taken effect; look at the screen before repeating it"
    )]
    Unanswered {
        /// The operation, such as `the tap`.
        what: String,
        /// How the wait for the answer ended.
        reason: String,
    },
    /// The lock screen prevents the operation.
    #[error("the screen is locked; unlock the phone, or set its PIN in HARMONYRUN_DEVICE_UNLOCK_PASSWORD")]
    Locked,
    #[error(
        "the phone did not accept the PIN, which is not tried again; check HARMONYRUN_DEVICE_UNLOCK_PASSWORD"
    )]
    /// The phone stayed locked after its PIN was entered.
    PinRefused,
    /// No app with this bundle name is installed.
    #[error("the app {0} is not installed")]
    NotInstalled(String),
    /// The phone returned a layout that cannot be used.
    #[error(transparent)]
    Layout(#[from] LayoutError),
}

impl DeviceError {
    /// Returns true if the phone cannot be reached, and false if only one operation failed.
    pub fn is_lost(&self) -> bool {
        matches!(self, Self::Lost(_))
    }

    /// Creates a [`DeviceError::Failed`], which prints as "`what` failed: `reason`".
    pub fn failed(what: impl Into<String>, reason: impl ToString) -> Self {
        Self::Failed { what: what.into(), reason: reason.to_string() }
    }
}

impl From<ConnectionError> for DeviceError {
    fn from(lost: ConnectionError) -> Self {
        Self::Lost(lost)
    }
}

/// Turns the failure of a non-essential operation into `None`. A lost connection is still an error.
pub(crate) fn ignore_unless_lost<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.is_lost() => Err(error),
        Err(error) => {
            tracing::debug!("ignoring the failure of an optional operation: {error}");
            Ok(None)
        }
    }
}

/// The reason why a phone cannot be reached.
#[derive(Clone, Debug, Error, PartialEq)]
pub enum ConnectionError {
    /// No hdc server is running, and there is no `hdc` program to start one.
    #[error("no hdc server listens at {address}, and the hdc program that would start one was not found")]
    NoProgram {
        /// The server's `host:port`.
        address: String,
    },
    /// The hdc server cannot be reached, or does not answer.
    #[error("no hdc server answers at {address} ({reason})")]
    NoServer {
        /// The server's `host:port`.
        address: String,
        /// The underlying error.
        reason: String,
    },
    /// Another kind of program listens at the server's address.
    #[error("what listens at {address} is not an hdc server")]
    NotHdc {
        /// The server's `host:port`.
        address: String,
    },
    /// The server lists no phones.
    #[error("no phone is connected")]
    NoPhone,
    /// The server lists no phone with this serial.
    #[error("hdc knows no phone called {0}")]
    UnknownPhone(String),
    /// The server lists the phone with this serial, but has no connection to it.
    #[error("the phone {0} is offline")]
    Offline(String),
    /// The phone with this serial has not allowed USB debugging from this computer.
    #[error("the phone {0} does not trust this computer")]
    Unauthorized(String),
    /// The phone with this serial needs a newer hdc.
    #[error("hdc is too old for the phone {0}")]
    HdcTooOld(String),
    /// The server could not connect to a phone on the network.
    #[error("hdc could not connect to {address} ({reason})")]
    Unreachable {
        /// The phone's `address:port`.
        address: String,
        /// The server's message.
        reason: String,
    },
    /// The phone is connected, but does not answer even a trivial command.
    #[error("the phone {serial} did not answer within {waited:?}")]
    Unresponsive {
        /// The phone's serial.
        serial: String,
        /// How long the phone was given to answer.
        waited: Duration,
    },
    /// The connection to a phone that is not reached through hdc, such as a farm's phone, has failed.
    #[error("{0}")]
    Remote(String),
}

impl ConnectionError {
    /// Returns advice on what the user should try next.
    pub fn remedy(&self) -> &'static str {
        match self {
            Self::NoProgram { .. } => HDC_INSTALL_HINT,
            Self::NoServer { .. } => {
                "Run `hdc kill -r`; for a remote server, check HDC_SERVER_HOST, HDC_SERVER_PORT and the tunnel"
            }
            Self::NotHdc { .. } => "Check HDC_SERVER_HOST and HDC_SERVER_PORT",
            Self::NoPhone => {
                "Plug in a phone with USB debugging on (under Developer options), or start an emulator"
            }
            Self::UnknownPhone(_) => "Check its cable, and its serial against `harmonyrun devices`",
            Self::Offline(_) => "Plug it in again, or run `harmonyrun connect` for a phone on the network",
            Self::Unauthorized(_) => {
                "Unlock it and accept the USB debugging prompt; plug it in again if none shows"
            }
            Self::HdcTooOld(_) => "Install the hdc of a newer SDK, then run `hdc kill -r`",
            Self::Unreachable { .. } => {
                "Check the address, and that wireless debugging is on or the emulator runs"
            }
            Self::Unresponsive { .. } => "Plug it in again or restart it",
            Self::Remote(_) => "Check the connection to the computer that has the phone",
        }
    }
}

pub(crate) const HDC_INSTALL_HINT: &str = "Install DevEco Studio or its command line tools, and put the SDK's \
     `toolchains` folder on PATH or name the program in HARMONYRUN_HDC_PATH";

/// An environment variable that cannot be used.
#[derive(Clone, Debug, Error, PartialEq)]
pub enum VariableError {
    /// The variable should hold a port number, but does not.
    #[error("{name} is {value:?}, which is not a port from 1 to 65535")]
    NotAPort {
        /// The variable's name.
        name: &'static str,
        /// The variable's value.
        value: String,
    },
    /// The variable should hold the path of a program, but there is no such file.
    #[error("{name} names {}, which is not a file; correct or unset it", path.display())]
    NoSuchProgram {
        /// The variable's name.
        name: &'static str,
        /// The variable's value.
        path: PathBuf,
    },
}

impl From<events::UnknownKey> for DeviceError {
    fn from(error: events::UnknownKey) -> Self {
        Self::Invalid(error.to_string())
    }
}
