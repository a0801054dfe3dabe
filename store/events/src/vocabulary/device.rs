//! What the phone showed, did and announced.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::is_false;
use crate::{Action, ActionKind, Json};

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ScreenSeen {
    pub app: Option<String>,
    pub app_version: Option<String>,
    pub page: Option<String>,
    /// In device pixels, which every coordinate in the log uses. The image may be smaller.
    pub width: Option<u32>,
    pub height: Option<u32>,
    pub screenshot: Option<String>,
    pub text_file: Option<String>,
    pub elements_file: Option<String>,
    pub duration_ms: Option<f64>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DeviceOp {
    pub call_id: Option<String>,
    /// The tool call, or for a low-level operation the operation, that caused it.
    pub parent: Option<String>,
    pub op: String,
    #[serde(default)]
    pub args: Json,
    /// Such as `shell` or `socket`.
    pub transport: Option<String>,
    /// It acts on the phone, as against reading it or housekeeping.
    #[serde(default, skip_serializing_if = "is_false")]
    pub acts: bool,
    /// A part of another operation, which totals leave out so as not to count it twice.
    #[serde(default, skip_serializing_if = "is_false")]
    pub low_level: bool,
    pub ok: bool,
    pub error: Option<String>,
    pub duration_ms: Option<f64>,
}

impl DeviceOp {
    /// Returns the kind of action that this operation is, or `None` for any other operation, such as a screenshot.
    pub fn action_kind(&self) -> Option<ActionKind> {
        ActionKind::parse(&self.op)
    }

    /// Returns the action that was carried out, or `None` if this is no action or its arguments are incomplete.
    pub fn action(&self) -> Option<Action> {
        Action::from_logged(self.action_kind()?, &self.args.to_value())
    }

    pub fn finished<T>(
        op: &str,
        args: Json,
        acts: bool,
        transport: Option<&str>,
        result: &Result<T, impl ToString>,
        took: std::time::Duration,
    ) -> Self {
        Self {
            op: op.to_owned(),
            args,
            transport: transport.map(str::to_owned),
            acts,
            ok: result.is_ok(),
            error: result.as_ref().err().map(ToString::to_string),
            duration_ms: Some(took.as_secs_f64() * 1000.0),
            ..Self::default()
        }
    }
}
