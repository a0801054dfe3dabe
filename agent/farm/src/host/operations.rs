//! Parses and executes the `{op, args}` that a client posts to `/action`.

use std::path::{Path, PathBuf};

use device::{App, Device, DeviceError, HarmonyDevice};
use events::{Action, ActionKind};
use serde::Deserialize;
use serde_json::{Value, json};

use super::InstallFolder;
use super::error::HostError;
use super::leased_phone::LeasedPhone;
use crate::wire::action::{FAILED_PREFIX, WireAction, reports_failure_in_result, success_result};
use crate::wire::{DeviceQuery, ListedApp, OperationReply, QueryKind};

const MAX_LOG_LINES: usize = 10_000;
const SYSTEM_APP_PREFIXES: [&str; 3] = ["com.huawei.", "com.ohos.", "ohos."];

pub(super) enum DeviceOperation {
    Action(Action),
    Query(DeviceQuery),
    /// The `op` is known but its arguments are wrong. The protocol reports this as a failed operation, with
    /// HTTP status 200.
    InvalidArguments(String),
}

impl DeviceOperation {
    pub fn parse(body: &[u8]) -> Result<Self, HostError> {
        #[derive(Deserialize)]
        struct OperationRequest {
            op: String,
            args: Option<serde_json::Map<String, Value>>,
        }
        let OperationRequest { op, args } =
            serde_json::from_slice(body).map_err(HostError::InvalidRequest)?;
        let request = json!({"op": op, "args": args.unwrap_or_default()});
        let parsed = if ActionKind::parse(&op).is_some() {
            WireAction::deserialize(&request).map(|action| Self::Action(action.into()))
        } else if QueryKind::parse(&op).is_some() {
            DeviceQuery::deserialize(&request).map(Self::Query)
        } else {
            return Err(HostError::UnknownOp(op));
        };
        Ok(parsed
            .unwrap_or_else(|error| Self::InvalidArguments(format!("wrong arguments for {op}: {error}"))))
    }

    /// Fails only if the phone is lost. Any other failure is described in the reply.
    pub async fn execute(
        self,
        phone: &mut LeasedPhone,
        install_folder: Option<&InstallFolder>,
    ) -> Result<OperationReply, DeviceError> {
        let fails_in_result =
            matches!(&self, Self::Action(action) if reports_failure_in_result(action.kind()));
        let result = match self {
            Self::Action(action) => perform_action(&phone.device, action, install_folder).await,
            Self::Query(query) => answer_query(phone, query).await.map(ok_reply),
            Self::InvalidArguments(message) => Err(DeviceError::Invalid(message)),
        };
        let error = match result {
            Err(error) if !error.is_lost() => error,
            succeeded_or_lost => return succeeded_or_lost,
        };
        let reply = if fails_in_result {
            ok_reply(format!("{FAILED_PREFIX}: {error}").into())
        } else {
            OperationReply { error: Some(error.to_string()), ..OperationReply::default() }
        };
        Ok(OperationReply { device_error: Some(error.into()), ..reply })
    }
}

fn ok_reply(result: Value) -> OperationReply {
    OperationReply { ok: true, result, ..OperationReply::default() }
}

async fn perform_action(
    device: &HarmonyDevice,
    mut action: Action,
    install_folder: Option<&InstallFolder>,
) -> Result<OperationReply, DeviceError> {
    if let Action::InstallApp { path } = &mut action {
        *path = resolve_package(install_folder, path)?;
    }
    let outcome = device.act(&action).await?;
    Ok(OperationReply { outcome: Some(outcome), ..ok_reply(success_result(action.kind())) })
}

fn resolve_package(folder: Option<&InstallFolder>, requested: &Path) -> Result<PathBuf, DeviceError> {
    let invalid = |message: &str| DeviceError::Invalid(message.to_owned());
    let Some(folder) = folder else {
        return Err(invalid("this farm installs nothing; its owner can name a folder with --install-dir"));
    };
    folder.find_package(requested).ok_or_else(|| invalid("the farm's --install-dir has no such package"))
}

async fn answer_query(phone: &mut LeasedPhone, query: DeviceQuery) -> Result<Value, DeviceError> {
    let device = &phone.device;
    Ok(match query {
        DeviceQuery::GetApps { include_system } => {
            let apps = list_apps(device, include_system.unwrap_or(true)).await?;
            let describe =
                |App { package, name }| json!(ListedApp { label: name.or(Some(package.clone())), package });
            apps.into_iter().map(describe).collect()
        }
        DeviceQuery::ListPackages { include_system } => {
            let apps = list_apps(device, include_system.unwrap_or(false)).await?;
            apps.into_iter().map(|app| app.package).collect()
        }
        DeviceQuery::GetDate {} => device.date().await?.into(),
        DeviceQuery::GetAppVersion { package } => device.app_version(&package).await?.into(),
        DeviceQuery::GetLog { lines } => json!(device.recent_log(lines.min(MAX_LOG_LINES)).await?),
        DeviceQuery::GetFaultLog { package } => device.fault_log(&package).await?.into(),
        DeviceQuery::StartScreenRecording {} => device.start_recording().await?.into(),
        DeviceQuery::Wake {} => device.wake().await?.into(),
        DeviceQuery::RestorePosture {} => device.restore_posture().await?.into(),
        DeviceQuery::GetEvents { events_received } => json!(phone.read_events(Some(events_received)).await?),
    })
}

async fn list_apps(device: &HarmonyDevice, include_system: bool) -> Result<Vec<App>, DeviceError> {
    let mut apps = device.apps().await?;
    if !include_system {
        apps.retain(|app| !SYSTEM_APP_PREFIXES.iter().any(|prefix| app.package.starts_with(prefix)));
    }
    Ok(apps)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(body: &str, expected: &str) {
        let parsed = match DeviceOperation::parse(body.as_bytes()) {
            Ok(DeviceOperation::Action(action)) => format!("action {}", action.kind()),
            Ok(DeviceOperation::Query(query)) => format!("query {}", query.kind()),
            Ok(DeviceOperation::InvalidArguments(message)) => message,
            Err(error) => format!("refused: {error}"),
        };
        assert_eq!(parsed, expected);
    }

    #[test]
    fn an_unknown_op_is_refused_but_wrong_arguments_only_fail() {
        check(r#"{"op": "tap", "args": {"x": 1, "y": 2}}"#, "action tap");
        check(r#"{"op": "unlock"}"#, "action unlock");
        check(r#"{"op": "get_date", "args": null}"#, "query get_date");
        check(r#"{"op": "tap", "args": {"x": 1}}"#, "wrong arguments for tap: missing field `y`");
        check(r#"{"op": "get_events"}"#, "wrong arguments for get_events: missing field `heard`");
        check(r#"{"op": "screenshot"}"#, r#"refused: there is no op "screenshot""#);
        check("{}", "refused: missing field `op` at line 1 column 2");
    }
}
