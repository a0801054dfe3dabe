//! The [`Device`] trait, which local and remote phones implement, and the data that it returns.

use std::sync::Arc;

use async_trait::async_trait;
use events::{Action, DeviceNotice, DeviceOp};
use serde::{Deserialize, Serialize};

use crate::{ActionOutcome, Result, SettleOptions, Size};

/// A callback that receives each operation when it ends. The callback is responsible for filling in `call_id`
/// and `parent`.
pub type OperationObserver = Arc<dyn Fn(DeviceOp) + Send + Sync>;

/// A connected phone. Every call has a time limit, and no action is ever sent twice.
///
/// To read the screen, pass a snapshot to [`crate::ScreenCapture::of`]. Call [`Device::close`] at the end, because
/// dropping the value does not restore the phone's settings.
#[async_trait]
pub trait Device: Send + Sync {
    /// Returns the facts that were read on connecting.
    fn facts(&self) -> &DeviceFacts;

    /// Replaces the observer, or removes it if `observer` is `None`.
    fn observe(&self, observer: Option<OperationObserver>);

    /// Performs one action. It does not wait for the screen to settle; the next snapshot does that.
    async fn act(&self, action: &Action) -> Result<ActionOutcome>;

    /// Waits for the screen to settle after the last action, and returns the raw screen data.
    async fn snapshot(&self, screenshot: bool, settle: SettleOptions) -> Result<ScreenSnapshot>;

    /// Starts a snapshot in the background, for a caller that will soon ask for one with
    /// [`SettleOptions::may_be_recent`].
    fn read_ahead(&self, _screenshot: bool, _settle: SettleOptions) {}

    /// Returns the toasts, dialogs, crashes and freezes of all apps since the last call. Call it after a
    /// snapshot.
    async fn take_notices(&self) -> Result<Vec<DeviceNotice>>;

    /// Lists every installed app.
    async fn apps(&self) -> Result<Vec<App>>;

    /// Returns the app's version name, such as `6.1.1`, or `None` if the app states none.
    async fn app_version(&self, package: &str) -> Result<Option<String>>;

    /// Returns the phone's time, as its `date` command prints it.
    async fn date(&self) -> Result<String>;

    /// Returns the last `lines` lines of the system log.
    async fn recent_log(&self, lines: usize) -> Result<Vec<LogLine>>;

    /// Returns the report of the app's latest crash or freeze, if there is one.
    async fn fault_log(&self, package: &str) -> Result<Option<String>>;

    /// Starts recording the screen. It fails if this connection is already recording.
    async fn start_recording(&self) -> Result<()>;

    /// Stops recording, returns the MP4 file, and deletes the file from the phone.
    async fn stop_recording(&self) -> Result<Vec<u8>>;

    /// Restores the screen timeout and the posture, ends any recording, and removes the port forward. It
    /// tries all of these steps, and returns the first failure. A second call does nothing.
    async fn close(&self) -> Result<()>;
}

/// The properties of a phone, which are read once on connecting. A field is `None` if the phone does not
/// report it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DeviceFacts {
    /// The USB serial, or `address:port` for a phone on the network.
    pub serial: String,
    /// The model number, such as `ALN-AL00`.
    pub model: Option<String>,
    /// The market name, such as `HUAWEI Mate 60 Pro`.
    pub name: Option<String>,
    /// The kind of device, such as `phone`, `tablet` or `2in1`.
    pub device_type: Option<String>,
    /// The software version, as the phone reports it.
    pub os_version: Option<String>,
    /// The OpenHarmony API level.
    pub api_level: Option<u32>,
    /// The processor's ABIs, such as `arm64-v8a`.
    pub cpu: Option<String>,
    /// The name of the DevEco emulator, or `None` for a real phone.
    pub emulator: Option<String>,
    /// Whether the phone can fold.
    pub foldable: bool,
    /// The size of each panel when it is not rotated.
    pub screens: Vec<Size>,
    /// Whether a PIN is configured, so that [`Action::Unlock`] can pass a secured lock screen.
    pub has_pin: bool,
}

/// The raw data of one read of the screen. `--save-uitest-raw` saves it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ScreenSnapshot {
    /// The UI tree, as the JSON that uitest produces.
    pub layout: Vec<u8>,
    /// The screenshot as a JPEG, at full size and without boxes, if one was requested.
    pub screenshot: Option<Vec<u8>>,
    /// The bundle names of the open tasks, starting with the one in front.
    pub back_stack: Vec<String>,
    /// The fold state, or `None` if the phone cannot fold.
    pub fold: Option<FoldState>,
    /// Whether the screen was still changing when the wait ended.
    pub moving: bool,
    /// Whether this is the first read after an action, so that the screen may not have settled. See
    /// [`SettleOptions::may_be_early`].
    #[serde(skip)]
    pub is_unconfirmed: bool,
}

events::string_enum! {
    /// How far a foldable phone is open.
    FoldState {
        /// The phone is fully open.
        Expanded = "expanded",
        /// The phone is partly open.
        HalfFolded = "half_folded",
        /// The phone is closed.
        Folded = "folded",
    }
}

/// An installed app.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct App {
    /// The bundle name, such as `com.example.shop`.
    pub package: String,
    /// The name that the launcher shows, if the phone reports it.
    pub name: Option<String>,
}

/// One line of hilog, the phone's system log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogLine {
    /// The time by the phone's clock, such as `07-17 16:54:59.204`.
    pub time: String,
    /// The id of the process that wrote the line.
    pub pid: u32,
    /// The log level, which is `D`, `I`, `W`, `E` or `F`.
    pub level: char,
    /// The name of the process. Emulators leave it out.
    pub process: Option<String>,
    /// The tag of the component that wrote the line, such as `AceOverlay`.
    pub tag: String,
    /// The text after the tag.
    pub message: String,
}

impl std::fmt::Display for LogLine {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{} {} {} {}: {}", self.time, self.pid, self.level, self.tag, self.message)
    }
}
