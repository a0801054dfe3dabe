//! Lists the ways in which a tool call can fail.

use config::ConfigError;
use device::{DeviceError, TargetError};
use runs::{RunId, StoreError};

use crate::BackendError;

/// Why a tool call failed. The client's model reads the message, so it names the tool to call next.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ToolError {
    #[error("wrong arguments for {tool}: {source}")]
    InvalidArguments { tool: String, source: serde_json::Error },
    #[error("the call was cancelled before it began")]
    CancelledBeforeStart,
    #[error("the call was cancelled")]
    Cancelled,
    #[error(transparent)]
    Panicked(#[from] tokio::task::JoinError),

    #[error("no phone is connected; call connect_device first")]
    NotConnected,
    #[error("{0} is in use by another MCP client or another harmonyrun; try again when that has finished")]
    PhoneInUse(String),
    #[error("you have seen no numbers yet; call get_ui_state first")]
    NoScreenShown,
    #[error("there is no element {0}")]
    InvalidIndex(i64),
    #[error("there is no key {0}")]
    InvalidKey(i64),
    #[error("the phone gave no screenshot")]
    NoScreenshot,
    #[error(transparent)]
    InvalidScreenshot(Box<dyn std::error::Error + Send + Sync>),
    #[error(transparent)]
    InvalidLayout(serde_json::Error),
    #[error(transparent)]
    Target(TargetError),
    #[error(transparent)]
    Device(#[from] DeviceError),
    #[error("{}{}", .0.message, .0.help.as_ref().map(|help| format!("; {help}")).unwrap_or_default())]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Recording(#[from] events::WriteError),

    #[error(transparent)]
    TeamStore(#[from] StoreError),
    #[error("there is no run {0}; list_runs gives the ids")]
    NoSuchRun(RunId),
    #[error("step {step} of {run_id} has no screenshot")]
    NoStepScreenshot { run_id: RunId, step: u32 },
    #[error(transparent)]
    Backend(#[from] BackendError),
}
