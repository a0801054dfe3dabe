//! Carrying out `{op, args}`.

use std::path::{Component, Path, PathBuf};

use device::{App, Device, DeviceError};
use events::Action;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Refused;
use super::lease::LentPhone;
use crate::wire::{Deed, Errand, ListedApp, Reply, State};

const MOST_LOG_LINES: usize = 10_000;
const SYSTEM_PREFIXES: [&str; 3] = ["com.huawei.", "com.ohos.", "ohos."];

pub(super) enum Operation {
    Act(Action),
    Errand(Errand),
    /// Its arguments are wrong, which is an operation's failure and not a request's.
    Malformed(String),
}

impl Operation {
    pub fn parse(body: &[u8]) -> Result<Self, Refused> {
        #[derive(Deserialize)]
        struct Request {
            op: String,
            args: Option<serde_json::Map<String, Value>>,
        }
        let Request { op, args } =
            serde_json::from_slice(body).map_err(|error| Refused::Invalid(error.to_string()))?;
        let request = json!({"op": op, "args": args.unwrap_or_default()});
        let is_unknown =
            |error: &serde_json::Error| error.to_string().starts_with(&format!("unknown variant `{op}`"));
        let parsed = match Deed::deserialize(&request) {
            Err(error) if is_unknown(&error) => Errand::deserialize(&request).map(Self::Errand),
            deed => deed.map(|deed| Self::Act(deed.into())),
        };
        match parsed {
            Err(error) if is_unknown(&error) => Err(Refused::UnknownOp(op)),
            parsed => {
                Ok(parsed
                    .unwrap_or_else(|error| Self::Malformed(format!("wrong arguments for {op}: {error}"))))
            }
        }
    }

    /// The only error is a phone that is lost.
    pub async fn carry_out(
        self,
        phone: &mut LentPhone,
        install_folder: Option<&Path>,
    ) -> Result<Reply, DeviceError> {
        let fails_in_words = matches!(
            self,
            Self::Act(
                Action::StartApp { .. } | Action::StopApp { .. } | Action::InstallApp { .. } | Action::Unlock
            )
        );
        let outcome = match self {
            Self::Act(action) => act(phone, action, install_folder).await,
            Self::Errand(errand) => {
                run(phone, errand).await.map(|result| Reply { ok: true, result, ..Reply::default() })
            }
            Self::Malformed(why) => Err(DeviceError::Invalid(why)),
        };
        match outcome {
            Err(error) if error.is_lost() => Err(error),
            // That is how the Python tool's client learns of these.
            Err(error) if fails_in_words => Ok(Reply {
                ok: true,
                result: format!("Failed: {error}").into(),
                fault: Some(error.into()),
                ..Reply::default()
            }),
            Err(error) => {
                Ok(Reply { error: Some(error.to_string()), fault: Some(error.into()), ..Reply::default() })
            }
            done => done,
        }
    }
}

async fn act(
    phone: &LentPhone,
    mut action: Action,
    install_folder: Option<&Path>,
) -> Result<Reply, DeviceError> {
    if let Action::InstallApp { path } = &mut action {
        *path = package_in(install_folder, path).map_err(|why| DeviceError::Invalid(why.to_owned()))?;
    }
    let outcome = Some(phone.device.act(&action).await?);
    let result = match action {
        Action::Tap(_)
        | Action::LongPress(_)
        | Action::Swipe { .. }
        | Action::Drag { .. }
        | Action::PressKey(_) => Value::Null,
        Action::InputText { .. } => true.into(),
        _ => format!("Done: {}", action.kind().as_str()).into(),
    };
    Ok(Reply { ok: true, result, outcome, ..Reply::default() })
}

/// The refusal is the same for every path outside, and none of those is looked at.
fn package_in(folder: Option<&Path>, named: &Path) -> Result<PathBuf, &'static str> {
    let folder =
        folder.ok_or("this farm installs nothing; its owner can name a folder with --install-dir")?;
    let within = named.strip_prefix(folder).unwrap_or(named);
    let goes_down = within.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    let real = goes_down.then(|| dunce::canonicalize(folder.join(within)).ok()).flatten();
    real.filter(|real| real.starts_with(folder) && real.is_file())
        .ok_or("the farm's --install-dir has no such package")
}

async fn run(phone: &mut LentPhone, errand: Errand) -> Result<Value, DeviceError> {
    let device = &phone.device;
    let apps = async |includes_system: bool| {
        let is_wanted = move |app: &App| {
            includes_system || !SYSTEM_PREFIXES.iter().any(|prefix| app.package.starts_with(prefix))
        };
        Ok::<_, DeviceError>(device.apps().await?.into_iter().filter(is_wanted))
    };
    Ok(match errand {
        Errand::GetApps { include_system } => {
            let listed =
                |App { package, name }| json!(ListedApp { label: name.or(Some(package.clone())), package });
            apps(include_system.unwrap_or(true)).await?.map(listed).collect()
        }
        Errand::ListPackages { include_system } => {
            apps(include_system.unwrap_or(false)).await?.map(|app| app.package).collect()
        }
        Errand::GetDate {} => device.date().await?.into(),
        Errand::GetAppVersion { package } => device.app_version(&package).await?.into(),
        Errand::GetLog { lines } => json!(device.recent_log(lines.min(MOST_LOG_LINES)).await?),
        Errand::GetFaultLog { package } => device.fault_log(&package).await?.into(),
        Errand::StartScreenRecording {} => device.start_recording().await?.into(),
        Errand::Wake {} => device.wake().await?.into(),
        Errand::RestorePosture {} => device.restore_posture().await?.into(),
        Errand::GetEvents { heard } => {
            let (events, heard) = phone.events(Some(heard)).await?;
            json!(State { events, heard, ..State::default() })
        }
    })
}
