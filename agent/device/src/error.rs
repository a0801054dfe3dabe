//! What can go wrong, and whether the phone is still there afterwards.

use std::path::PathBuf;
use std::time::Duration;

use thiserror::Error;

use crate::LayoutError;

pub type Result<T, E = DeviceError> = std::result::Result<T, E>;

#[derive(Clone, Debug, Error, PartialEq)]
pub enum DeviceError {
    /// The phone is out of reach: further operations will fail too.
    #[error("{}. {}", .0, .0.remedy())]
    Lost(ConnectionError),
    /// Refused before anything was sent to the phone.
    #[error("{0}")]
    Invalid(String),
    /// The phone tried and said no, or the screen afterwards shows that it did not work.
    #[error("{what} failed: {reason}")]
    Failed { what: String, reason: String },
    /// Sent, but not answered, by a phone that is still there. It is not sent again.
    #[error(
        "{what} got no answer ({reason}) and may have taken effect; look at the screen before repeating it"
    )]
    Unanswered { what: String, reason: String },
    #[error("the screen is locked; unlock the phone, or set its PIN in HARMONYRUN_DEVICE_UNLOCK_PASSWORD")]
    Locked,
    #[error(
        "the phone did not accept the PIN, which is not tried again; check HARMONYRUN_DEVICE_UNLOCK_PASSWORD"
    )]
    PinRefused,
    #[error("the app {0} is not installed")]
    NotInstalled(String),
    #[error(transparent)]
    Layout(#[from] LayoutError),
}

impl DeviceError {
    /// The phone is gone, as against one operation having failed.
    pub fn is_lost(&self) -> bool {
        matches!(self, Self::Lost(_))
    }

    pub fn failed(what: impl Into<String>, reason: impl ToString) -> Self {
        Self::Failed { what: what.into(), reason: reason.to_string() }
    }
}

impl From<ConnectionError> for DeviceError {
    fn from(lost: ConnectionError) -> Self {
        Self::Lost(lost)
    }
}

/// Lets an operation that is not essential fail, unless the phone itself is gone.
pub(crate) fn ignore_unless_lost<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.is_lost() => Err(error),
        Err(error) => {
            tracing::debug!("going on without it: {error}");
            Ok(None)
        }
    }
}

/// Why a phone is out of reach.
#[derive(Clone, Debug, Error, PartialEq)]
pub enum ConnectionError {
    #[error("no hdc server listens at {address}, and the hdc program that would start one was not found")]
    NoProgram { address: String },
    #[error("no hdc server answers at {address} ({reason})")]
    NoServer { address: String, reason: String },
    #[error("what listens at {address} is not an hdc server")]
    NotHdc { address: String },
    #[error("no phone is connected")]
    NoPhone,
    #[error("hdc knows no phone called {0}")]
    UnknownPhone(String),
    #[error("the phone {0} is offline")]
    Offline(String),
    #[error("the phone {0} does not trust this computer")]
    Unauthorized(String),
    #[error("hdc is too old for the phone {0}")]
    HdcTooOld(String),
    #[error("hdc could not connect to {address} ({reason})")]
    Unreachable { address: String, reason: String },
    #[error("the phone {serial} did not answer within {waited:?}")]
    Unresponsive { serial: String, waited: Duration },
    /// For a phone that is reached by other means than hdc.
    #[error("{0}")]
    Remote(String),
}

impl ConnectionError {
    /// The next thing for a person to try.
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
    #[error("{name} is {value:?}, which is not a port from 1 to 65535")]
    NotAPort { name: &'static str, value: String },
    #[error("{name} names {}, which is not a file; correct or unset it", path.display())]
    NoSuchProgram { name: &'static str, path: PathBuf },
}

impl From<events::UnknownKey> for DeviceError {
    fn from(error: events::UnknownKey) -> Self {
        Self::Invalid(error.to_string())
    }
}
