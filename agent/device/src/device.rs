//! The one interface to a phone, near or far.

use std::sync::Arc;

use async_trait::async_trait;
use events::{Action, DeviceNotice, DeviceOp};
use serde::{Deserialize, Serialize};

use crate::{ActionOutcome, Result, Settle, Size};

/// Hears of each operation as it ends. `call_id` and `parent` are left for it to fill.
pub type Observer = Arc<dyn Fn(DeviceOp) + Send + Sync>;

/// A phone. Every call has a deadline, and no action is ever sent twice.
///
/// To read the screen, use [`crate::capture`]. Call [`Device::close`] when done: dropping gives nothing back.
#[async_trait]
pub trait Device: Send + Sync {
    fn facts(&self) -> &DeviceFacts;

    /// Replaces the observer.
    fn observe(&self, observer: Option<Observer>);

    async fn act(&self, action: &Action) -> Result<ActionOutcome>;

    /// The screen as the phone gives it, once it has settled after the last action.
    async fn snapshot(&self, screenshot: bool, settle: Settle) -> Result<Snapshot>;

    /// Begins a snapshot in the background, for a caller that will soon ask for one with [`Settle::may_be_recent`].
    fn read_ahead(&self, _screenshot: bool, _settle: Settle) {}

    /// Toasts, dialogs, crashes and freezes of any app since the last call. Ask after a snapshot.
    async fn take_notices(&self) -> Result<Vec<DeviceNotice>>;

    /// Every installed app.
    async fn apps(&self) -> Result<Vec<App>>;

    /// Its version name, such as `6.1.1`.
    async fn app_version(&self, package: &str) -> Result<Option<String>>;

    /// The phone's clock, as its `date` prints it.
    async fn date(&self) -> Result<String>;

    /// The last `lines` lines of the system log.
    async fn recent_log(&self, lines: usize) -> Result<Vec<LogLine>>;

    /// The report of the app's latest crash or freeze.
    async fn fault_log(&self, package: &str) -> Result<Option<String>>;

    async fn start_recording(&self) -> Result<()>;

    /// The MP4 file, which is removed from the phone.
    async fn stop_recording(&self) -> Result<Vec<u8>>;

    /// Gives back the screen time-out and posture, ends a recording, and removes our port forward.
    /// It tries all of these, and returns the first failure. A second call does nothing.
    async fn close(&self) -> Result<()>;
}

/// Read once, on connecting.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DeviceFacts {
    pub serial: String,
    /// The model number, such as `ALN-AL00`.
    pub model: Option<String>,
    /// The market name, such as `HUAWEI Mate 60 Pro`.
    pub name: Option<String>,
    /// Such as `phone`, `tablet` or `2in1`.
    pub device_type: Option<String>,
    pub os_version: Option<String>,
    pub api_level: Option<u32>,
    pub cpu: Option<String>,
    /// The name of the DevEco emulator, if it is one.
    pub emulator: Option<String>,
    pub foldable: bool,
    /// Each panel, unrotated.
    pub screens: Vec<Size>,
    /// A PIN is set, so [`Action::Unlock`] can pass a secured lock screen.
    pub has_pin: bool,
}

/// One look at the screen, as the phone gave it: what `--save-uitest-raw` keeps.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    /// uitest's JSON.
    pub layout: Vec<u8>,
    /// A JPEG, unmarked and at full size.
    pub screenshot: Option<Vec<u8>>,
    /// The bundles of the open tasks, the one in front first.
    pub back_stack: Vec<String>,
    /// `None` unless the phone folds.
    pub fold: Option<FoldState>,
    /// The screen was still changing when the wait ended.
    pub moving: bool,
    /// It is the first read after an action. See [`Settle::may_be_early`].
    #[serde(skip)]
    pub is_unconfirmed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FoldState {
    Expanded,
    HalfFolded,
    Folded,
}

impl FoldState {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Expanded => "expanded",
            Self::HalfFolded => "half_folded",
            Self::Folded => "folded",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct App {
    pub package: String,
    /// As the launcher shows it.
    pub name: Option<String>,
}

/// A line of hilog.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogLine {
    /// By the phone's clock, such as `07-17 16:54:59.204`.
    pub time: String,
    pub pid: u32,
    /// `D`, `I`, `W`, `E` or `F`.
    pub level: char,
    /// Emulators leave it out.
    pub process: Option<String>,
    pub tag: String,
    pub message: String,
}

impl std::fmt::Display for LogLine {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{} {} {} {}: {}", self.time, self.pid, self.level, self.tag, self.message)
    }
}
