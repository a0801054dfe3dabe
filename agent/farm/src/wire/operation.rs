//! Defines the operations that are not actions, and the reply to any operation.

use device::{ActionOutcome, DeviceError};
use events::string_enum;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// An operation that is not an [`events::Action`]. Most of these only read from the phone.
#[derive(Serialize, Deserialize)]
#[serde(tag = "op", content = "args", rename_all = "snake_case")]
pub(crate) enum DeviceQuery {
    GetApps {
        include_system: Option<bool>,
    },
    ListPackages {
        include_system: Option<bool>,
    },
    GetDate {},
    // Extension: all the variants below.
    GetAppVersion {
        package: String,
    },
    GetLog {
        lines: usize,
    },
    GetFaultLog {
        package: String,
    },
    GetEvents {
        /// How many of the lease's events the client has already received.
        #[serde(rename = "heard")]
        events_received: usize,
    },
    StartScreenRecording {},
    Wake {},
    RestorePosture {},
}

string_enum! {
    /// The `op` of a [`DeviceQuery`].
    QueryKind {
        GetApps = "get_apps",
        ListPackages = "list_packages",
        GetDate = "get_date",
        GetAppVersion = "get_app_version",
        GetLog = "get_log",
        GetFaultLog = "get_fault_log",
        GetEvents = "get_events",
        StartScreenRecording = "start_screen_recording",
        Wake = "wake",
        RestorePosture = "restore_posture",
    }
}

impl DeviceQuery {
    pub fn kind(&self) -> QueryKind {
        match self {
            Self::GetApps { .. } => QueryKind::GetApps,
            Self::ListPackages { .. } => QueryKind::ListPackages,
            Self::GetDate {} => QueryKind::GetDate,
            Self::GetAppVersion { .. } => QueryKind::GetAppVersion,
            Self::GetLog { .. } => QueryKind::GetLog,
            Self::GetFaultLog { .. } => QueryKind::GetFaultLog,
            Self::GetEvents { .. } => QueryKind::GetEvents,
            Self::StartScreenRecording {} => QueryKind::StartScreenRecording,
            Self::Wake {} => QueryKind::Wake,
            Self::RestorePosture {} => QueryKind::RestorePosture,
        }
    }
}

/// An item in the result of [`DeviceQuery::GetApps`].
#[derive(Serialize, Deserialize)]
pub(crate) struct ListedApp {
    pub package: String,
    /// The name that the launcher shows. The host repeats `package` if it does not know that name.
    pub label: Option<String>,
}

/// The response to `POST /v1/sessions/{id}/action`.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct OperationReply {
    pub ok: bool,
    #[serde(default)]
    pub result: Value,
    pub error: Option<String>,
    /// Extension: the typed result of an action that succeeded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<ActionOutcome>,
    /// Extension: the typed error of an operation that failed.
    #[serde(rename = "fault", skip_serializing_if = "Option::is_none")]
    pub device_error: Option<WireDeviceError>,
}

/// A [`DeviceError`] of a phone that is still connected. A lost phone is reported by HTTP status 502 instead.
#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum WireDeviceError {
    Invalid { why: String },
    Failed { what: String, reason: String },
    Unanswered { what: String, reason: String },
    Locked,
    PinRefused,
    NotInstalled { package: String },
}

impl From<DeviceError> for WireDeviceError {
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

impl From<WireDeviceError> for DeviceError {
    fn from(error: WireDeviceError) -> Self {
        match error {
            WireDeviceError::Invalid { why } => Self::Invalid(why),
            WireDeviceError::Failed { what, reason } => Self::Failed { what, reason },
            WireDeviceError::Unanswered { what, reason } => Self::Unanswered { what, reason },
            WireDeviceError::Locked => Self::Locked,
            WireDeviceError::PinRefused => Self::PinRefused,
            WireDeviceError::NotInstalled { package } => Self::NotInstalled(package),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_kind_of_query_is_named_as_on_the_wire() {
        for &kind in QueryKind::ALL {
            let request = json!({"op": kind, "args": {"package": "a.b", "lines": 5, "heard": 2}});
            assert_eq!(serde_json::from_value::<DeviceQuery>(request).unwrap().kind(), kind);
        }
    }

    #[test]
    fn device_errors_survive_a_round_trip() {
        let check = |error: DeviceError, expected: Value| {
            let reply =
                json!(OperationReply { device_error: Some(error.clone().into()), ..Default::default() });
            assert_eq!(reply, json!({"ok": false, "result": null, "error": null, "fault": expected}));
            let received: OperationReply = serde_json::from_value(reply).unwrap();
            assert_eq!(received.device_error.map(DeviceError::from), Some(error));
        };
        check(DeviceError::Invalid("x".into()), json!({"kind": "invalid", "why": "x"}));
        check(DeviceError::failed("tap", "x"), json!({"kind": "failed", "what": "tap", "reason": "x"}));
        check(
            DeviceError::Unanswered { what: "tap".into(), reason: "x".into() },
            json!({"kind": "unanswered", "what": "tap", "reason": "x"}),
        );
        check(DeviceError::Locked, json!({"kind": "locked"}));
        check(DeviceError::PinRefused, json!({"kind": "pin_refused"}));
        check(DeviceError::NotInstalled("a.b".into()), json!({"kind": "not_installed", "package": "a.b"}));
    }
}
