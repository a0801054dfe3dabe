//! Converts between device notices and the events that MCP and the farm both send.

use events::{DeviceNotice, DeviceNoticeKind};
use serde::{Deserialize, Serialize};

/// A toast, dialog, pop-up, crash or freeze, in the Python tool's JSON format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct UiEvent {
    /// What happened, such as `toast_shown` or `dialog_dismissed`.
    pub event_type: String,
    /// When the event was noticed, in seconds since 1970.
    timestamp: f64,
    source_app: String,
    captured_texts: Vec<String>,
    /// The format has this field, but we always leave it empty.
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

impl From<DeviceNotice> for UiEvent {
    fn from(notice: DeviceNotice) -> Self {
        let mut event = Self::now(event_type_of(&notice.kind), notice.app);
        if let Some(text) = notice.text {
            event.captured_texts.push(text);
        }
        event
    }
}

impl UiEvent {
    /// Makes an event that has the current time and no text.
    pub fn now(event_type: &str, app: Option<String>) -> Self {
        Self {
            event_type: event_type.to_owned(),
            timestamp: chrono::Utc::now().timestamp_micros() as f64 / 1e6,
            source_app: app.unwrap_or_default(),
            ..Self::default()
        }
    }

    /// Returns `None` for an event that has no kind of notice, such as a pop-up or a dismissal.
    pub fn into_notice(self) -> Option<DeviceNotice> {
        let kind = DeviceNoticeKind::KNOWN.iter().find(|kind| event_type_of(kind) == self.event_type)?;
        let non_empty = |text: String| Some(text).filter(|text| !text.is_empty());
        Some(DeviceNotice {
            kind: kind.clone(),
            app: non_empty(self.source_app),
            text: non_empty(self.captured_texts.join(" | ")),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_kind_of_notice_survives_a_round_trip() {
        for kind in DeviceNoticeKind::KNOWN {
            for text in [None, Some("已保存".to_owned())] {
                let notice = DeviceNotice { kind: kind.clone(), app: Some("a.b".to_owned()), text };
                let received: UiEvent = serde_json::from_value(json!(UiEvent::from(notice.clone()))).unwrap();
                assert_eq!(received.into_notice(), Some(notice));
            }
        }
    }

    #[test]
    fn the_python_tools_events_are_read() {
        let check = |event_type: &str, expected: Option<DeviceNoticeKind>| {
            let event = json!({"event_type": event_type, "captured_texts": ["a", "b"]});
            let notice = serde_json::from_value::<UiEvent>(event).unwrap().into_notice();
            let text = Some("a | b".to_owned());
            assert_eq!(notice, expected.map(|kind| DeviceNotice { kind, app: None, text }));
        };
        check("toast_shown", Some(DeviceNoticeKind::Toast));
        check("app_crashed", Some(DeviceNoticeKind::Crash));
        check("popup_shown", None);
        check("dialog_dismissed", None);
    }
}
