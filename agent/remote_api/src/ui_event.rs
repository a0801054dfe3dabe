//! A toast, dialog or crash, as MCP and the farm both give it.

use events::{DeviceNotice, DeviceNoticeKind};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct UiEvent {
    pub event_type: String,
    /// In seconds since 1970.
    timestamp: f64,
    source_app: String,
    captured_texts: Vec<String>,
    hilog_message: String,
}

/// Returns the Python tool's name for a kind of notice.
fn event_type_of(kind: &DeviceNoticeKind) -> &str {
    match kind {
        DeviceNoticeKind::Toast => "toast_shown",
        DeviceNoticeKind::Dialog => "dialog_shown",
        DeviceNoticeKind::Crash => "app_crashed",
        DeviceNoticeKind::Freeze => "app_frozen",
        DeviceNoticeKind::Other(name) => name,
    }
}

impl UiEvent {
    pub fn now(event_type: &str, app: Option<String>) -> Self {
        Self {
            event_type: event_type.to_owned(),
            timestamp: chrono::Utc::now().timestamp_micros() as f64 / 1e6,
            source_app: app.unwrap_or_default(),
            ..Self::default()
        }
    }

    pub fn of(notice: DeviceNotice) -> Self {
        let event = Self::now(event_type_of(&notice.kind), notice.app);
        Self { captured_texts: Vec::from_iter(notice.text), ..event }
    }

    /// `None` for a pop-up, and for anything that went away.
    pub fn into_notice(self) -> Option<DeviceNotice> {
        let kind = DeviceNoticeKind::KNOWN.iter().find(|kind| event_type_of(kind) == self.event_type)?;
        let known = |text: String| Some(text).filter(|text| !text.is_empty());
        Some(DeviceNotice {
            kind: kind.clone(),
            app: known(self.source_app),
            text: known(self.captured_texts.join(" | ")),
        })
    }
}
