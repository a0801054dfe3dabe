//! What passes between a host and a client. "Ours" marks what the Python tool neither sends nor reads.

use std::io::{self, Read, Write};
use std::path::PathBuf;

use device::{DeviceError, DeviceFacts, Fold, Outcome};
use events::{Action, Key, Orientation, Point, Text};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use remote_api::UiEvent;

/// Twice the limit of a layout, which is quoted within it.
const LONGEST_STATE: u64 = 32 << 20;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Refusal {
    #[serde(rename = "type")]
    pub kind: String,
    pub detail: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ListedPhone {
    pub serial: String,
    #[serde(default)]
    pub(super) platform: String,
    pub in_use: bool,
    #[serde(default)]
    pub can_unlock: bool,
    /// Ours.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub facts: Option<DeviceFacts>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Phones {
    pub devices: Vec<ListedPhone>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct LeaseRequest {
    pub serial: Option<String>,
    /// Ours: a shorter time than the host's own.
    pub ttl_seconds: Option<f64>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Granted {
    pub id: String,
    pub serial: String,
    pub expires_at: f64,
    /// Ours, both.
    pub ttl_seconds: Option<f64>,
    pub facts: Option<DeviceFacts>,
}

/// The Python tool's client may send a fraction.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(from = "f64")]
pub(super) struct Whole(i32);

impl From<f64> for Whole {
    fn from(number: f64) -> Self {
        Self(number as i32)
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct At {
    x: Whole,
    y: Whole,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Stroke {
    x1: Whole,
    y1: Whole,
    x2: Whole,
    y2: Whole,
}

impl At {
    fn of(point: Point) -> Self {
        Self { x: Whole(point.x), y: Whole(point.y) }
    }

    fn point(&self) -> Point {
        Point::new(self.x.0, self.y.0)
    }
}

impl Stroke {
    fn of(from: Point, to: Point) -> Self {
        Self { x1: Whole(from.x), y1: Whole(from.y), x2: Whole(to.x), y2: Whole(to.y) }
    }

    fn ends(&self) -> (Point, Point) {
        (Point::new(self.x1.0, self.y1.0), Point::new(self.x2.0, self.y2.0))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "op", content = "args", rename_all = "snake_case")]
pub(super) enum Deed {
    Tap(At),
    LongPress(At),
    Swipe {
        #[serde(flatten)]
        stroke: Stroke,
        duration_ms: Option<Whole>,
        #[serde(default)]
        fast: bool,
    },
    Drag {
        #[serde(flatten)]
        stroke: Stroke,
        /// In seconds.
        duration: Option<f64>,
    },
    PinchZoom {
        #[serde(flatten)]
        centre: At,
        scale_percent: Whole,
    },
    InputText {
        text: String,
        #[serde(default)]
        clear: bool,
        /// Ours: where to tap first, and what stands for a secret in errors.
        into: Option<At>,
        shown: Option<String>,
    },
    PressKey {
        keycode: u32,
    },
    StartApp {
        package: String,
        activity: Option<String>,
    },
    StopApp {
        package: String,
    },
    InstallApp {
        path: PathBuf,
    },
    Unlock {},
    SetFoldDisplay {
        expanded: Option<bool>,
    },
    SetDisplayRotation {
        orientation: Orientation,
    },
    // Ours, from here on.
    DoubleTap(At),
    ClearAppData {
        package: String,
    },
}

/// The operations that are not an [`Action`].
#[derive(Serialize, Deserialize)]
#[serde(tag = "op", content = "args", rename_all = "snake_case")]
pub(super) enum Errand {
    GetApps { include_system: Option<bool> },
    ListPackages { include_system: Option<bool> },
    GetDate {},
    // Ours, from here on.
    GetAppVersion { package: String },
    GetLog { lines: usize },
    GetFaultLog { package: String },
    GetEvents { heard: usize },
    StartScreenRecording {},
    Wake {},
    RestorePosture {},
}

impl From<&Action> for Deed {
    fn from(action: &Action) -> Self {
        match action.clone() {
            Action::Tap(point) => Self::Tap(At::of(point)),
            Action::DoubleTap(point) => Self::DoubleTap(At::of(point)),
            Action::LongPress(point) => Self::LongPress(At::of(point)),
            Action::Swipe { from, to, duration_ms, fast } => Self::Swipe {
                stroke: Stroke::of(from, to),
                duration_ms: Some(f64::from(duration_ms).into()),
                fast,
            },
            Action::Drag { from, to, duration_ms } => {
                Self::Drag { stroke: Stroke::of(from, to), duration: Some(f64::from(duration_ms) / 1000.0) }
            }
            Action::Pinch { centre, scale_percent } => {
                Self::PinchZoom { centre: At::of(centre), scale_percent: f64::from(scale_percent).into() }
            }
            Action::InputText { text, into, clear } => {
                let shown = Some(text.shown().to_owned()).filter(|shown| shown != text.expose());
                Self::InputText { text: text.expose().to_owned(), clear, into: into.map(At::of), shown }
            }
            Action::PressKey(key) => Self::PressKey { keycode: key.0 },
            Action::StartApp { package, ability } => Self::StartApp { package, activity: ability },
            Action::StopApp { package } => Self::StopApp { package },
            Action::ClearAppData { package } => Self::ClearAppData { package },
            Action::InstallApp { path } => Self::InstallApp { path },

            Action::Rotate(orientation) => Self::SetDisplayRotation { orientation },
            Action::Fold { expanded } => Self::SetFoldDisplay { expanded: Some(expanded) },
            Action::Unlock => Self::Unlock {},
        }
    }
}

impl From<Deed> for Action {
    fn from(deed: Deed) -> Self {
        let positive = |number: Whole| number.0.max(0) as u32;
        match deed {
            Deed::Tap(at) => Self::Tap(at.point()),
            Deed::DoubleTap(at) => Self::DoubleTap(at.point()),
            Deed::LongPress(at) => Self::LongPress(at.point()),
            Deed::Swipe { stroke, duration_ms, fast } => {
                let (from, to) = stroke.ends();
                Self::Swipe { from, to, duration_ms: duration_ms.map_or(1000, positive), fast }
            }
            Deed::Drag { stroke, duration } => {
                let (from, to) = stroke.ends();
                Self::Drag { from, to, duration_ms: (duration.unwrap_or(3.0) * 1000.0).round() as u32 }
            }
            Deed::PinchZoom { centre, scale_percent } => {
                Self::Pinch { centre: centre.point(), scale_percent: positive(scale_percent) }
            }
            Deed::InputText { text, clear, into, shown } => {
                let text = Text::shown_as(&text, shown.as_ref().unwrap_or(&text));
                Self::InputText { text, into: into.as_ref().map(At::point), clear }
            }
            Deed::PressKey { keycode } => Self::PressKey(Key(keycode)),
            Deed::StartApp { package, activity } => {
                Self::StartApp { package, ability: activity.filter(|ability| !ability.is_empty()) }
            }
            Deed::StopApp { package } => Self::StopApp { package },
            Deed::ClearAppData { package } => Self::ClearAppData { package },
            Deed::InstallApp { path } => Self::InstallApp { path },

            Deed::SetDisplayRotation { orientation } => Self::Rotate(orientation),
            Deed::SetFoldDisplay { expanded } => Self::Fold { expanded: expanded.unwrap_or(true) },
            Deed::Unlock {} => Self::Unlock,
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Reply {
    pub ok: bool,
    #[serde(default)]
    pub result: Value,
    pub error: Option<String>,
    /// Ours, both.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fault: Option<Fault>,
}

/// A [`DeviceError`] of a phone that is still there.
#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(super) enum Fault {
    Invalid { why: String },
    Failed { what: String, reason: String },
    Unanswered { what: String, reason: String },
    Locked,
    PinRefused,
    NotInstalled { package: String },
}

impl From<DeviceError> for Fault {
    fn from(error: DeviceError) -> Self {
        match error {
            DeviceError::Invalid(why) => Self::Invalid { why },
            DeviceError::Failed { what, reason } => Self::Failed { what, reason },
            DeviceError::Unanswered { what, reason } => Self::Unanswered { what, reason },
            DeviceError::Locked => Self::Locked,
            DeviceError::PinRefused => Self::PinRefused,
            DeviceError::NotInstalled(package) => Self::NotInstalled { package },
            DeviceError::Layout(_) | DeviceError::Lost(_) => {
                Self::Failed { what: "reading the screen".to_owned(), reason: error.to_string() }
            }
        }
    }
}

impl From<Fault> for DeviceError {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Invalid { why } => Self::Invalid(why),
            Fault::Failed { what, reason } => Self::Failed { what, reason },
            Fault::Unanswered { what, reason } => Self::Unanswered { what, reason },
            Fault::Locked => Self::Locked,
            Fault::PinRefused => Self::PinRefused,
            Fault::NotInstalled { package } => Self::NotInstalled(package),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct ListedApp {
    pub package: String,
    pub label: Option<String>,
}

/// Ours: it asks for the layout as the phone gave it, in place of an observation.
#[derive(Serialize, Deserialize)]
pub(super) struct RawQuery {
    /// How many events the client has had. Those in a reply that was lost are then sent again.
    pub heard: usize,
    pub interval_ms: u32,
    pub patience_ms: u32,
    pub limit_ms: u32,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct State {
    #[serde(skip_serializing_if = "Value::is_null")]
    pub observation: Value,
    pub events: Vec<UiEvent>,
    /// Ours, both.
    pub heard: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub raw: Option<RawScreen>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct RawScreen {
    pub layout: String,
    pub back_stack: Vec<String>,
    pub fold: Option<Fold>,
    pub moving: bool,
}

impl State {
    pub fn gzipped(&self) -> io::Result<Vec<u8>> {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
        gzip.write_all(&serde_json::to_vec(self)?)?;
        gzip.finish()
    }

    pub fn from_gzipped(bytes: &[u8]) -> io::Result<Self> {
        let mut json = Vec::new();
        GzDecoder::new(bytes).take(LONGEST_STATE).read_to_end(&mut json)?;
        Ok(serde_json::from_slice(&json)?)
    }

    /// The body of `/state`: the length of the gzipped state, that state, and the screenshot.
    pub fn framed_with(&self, jpeg: &[u8]) -> io::Result<Vec<u8>> {
        let state = self.gzipped()?;
        Ok([&(state.len() as u32).to_be_bytes(), &state[..], jpeg].concat())
    }

    pub fn from_frame(frame: &[u8]) -> io::Result<(Self, &[u8])> {
        let parts = frame
            .split_first_chunk()
            .and_then(|(length, rest)| rest.split_at_checked(u32::from_be_bytes(*length) as usize));
        let (state, jpeg) = parts.ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok((Self::from_gzipped(state)?, jpeg))
    }
}
