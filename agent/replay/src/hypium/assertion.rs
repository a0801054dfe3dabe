//! The assertions in a case's `verify`, as far as a Hypium script needs to tell them apart.

use events::DeviceNoticeKind;
use serde::Deserialize;
use serde_json::Value;

/// One entry of `verify`.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum VerifyEntry {
    TextPresent {
        text: String,
    },
    TextAbsent {
        text: String,
    },
    ToastShown {
        text_contains: Option<String>,
    },
    DialogShown {
        text_contains: Option<String>,
    },
    ForegroundApp {
        package: String,
    },
    ForegroundAbility {
        ability: String,
    },
    ElementPresent(ElementQuery),
    ElementAbsent(ElementQuery),
    /// Hypium has no call for this assertion, or the entry is malformed.
    #[serde(other)]
    Unsupported,
}

/// The properties that an element must have. One that is `None` may have any value.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ElementQuery {
    pub resource_id: Option<String>,
    pub class_name: Option<String>,
    pub text: Option<String>,
}

/// A toast or a dialog that a case expects.
#[derive(PartialEq)]
pub(super) struct ExpectedNotice {
    pub kind: DeviceNoticeKind,
    /// The words that its text must contain. If this is empty, any text will do.
    pub words: String,
}

impl VerifyEntry {
    pub fn from_json(entry: &Value) -> Self {
        Self::deserialize(entry).unwrap_or(Self::Unsupported)
    }

    /// Returns the toast or dialog that the assertion expects, if it is about one.
    pub fn expected_notice(&self) -> Option<ExpectedNotice> {
        let (kind, words) = match self {
            Self::ToastShown { text_contains } => (DeviceNoticeKind::Toast, text_contains),
            Self::DialogShown { text_contains } => (DeviceNoticeKind::Dialog, text_contains),
            Self::TextPresent { .. }
            | Self::TextAbsent { .. }
            | Self::ForegroundApp { .. }
            | Self::ForegroundAbility { .. }
            | Self::ElementPresent(_)
            | Self::ElementAbsent(_)
            | Self::Unsupported => return None,
        };
        Some(ExpectedNotice { kind, words: words.clone().unwrap_or_default() })
    }
}
