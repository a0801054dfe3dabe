//! A toast, dialog or crash, as MCP and the farm both give it.

use events::DeviceNotice;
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

const KINDS: [(&str, &str); 4] = [
    ("toast", "toast_shown"),
    ("dialog", "dialog_shown"),
    ("crash", "app_crashed"),
    ("freeze", "app_frozen"),
];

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
        let known = KINDS.iter().find(|(kind, _)| *kind == notice.kind);
        let event = Self::now(known.map_or(&notice.kind, |(_, event_type)| event_type), notice.app);
        Self { captured_texts: Vec::from_iter(notice.text), ..event }
    }

    /// `None` for a pop-up, and for anything that went away.
    pub fn into_notice(self) -> Option<DeviceNotice> {
        let (kind, _) = KINDS.iter().find(|(_, event_type)| *event_type == self.event_type)?;
        let known = |text: String| Some(text).filter(|text| !text.is_empty());
        Some(DeviceNotice {
            kind: (*kind).to_owned(),
            app: known(self.source_app),
            text: known(self.captured_texts.join(" | ")),
        })
    }
}
