//! The `aa` command, which starts and stops apps and lists their missions. It exits with 0 even when a start
//! fails.

use super::{Output, option_value};
use crate::apps::system::SystemDialog;
use crate::apps::{Bundle, RECORDER};
use crate::phone::{LockState, PhoneState, Video};

/// An error code of `aa` and its message.
type AaError = (u32, &'static str);

const NO_SUCH_ABILITY: AaError = (10_104_001, "The specified ability does not exist.");
const NO_MATCH: AaError = (10_103_101, "Failed to find a matching application for implicit launch.");
const NOT_EXPORTED: AaError = (10_103_001, "Failed to verify the visibility of the target ability.");
const LOCKED: AaError =
    (10_106_102, "The device screen is locked during the application launch, unlock screen failed.");
const NOT_INSTALLED: AaError = (10_104_002, "Failed to retrieve specified package information.");

pub(super) fn run(state: &mut PhoneState, arguments: &[&str]) -> Output {
    let (operation, result) = match arguments {
        ["start", options @ ..] => ("start ability", start(state, options)),
        ["force-stop", bundle, ..] => ("force stop process", force_stop(state, bundle)),
        ["dump", "-l" | "--mission-list"] => return Output::line(missions(state)),
        ["dump", "-a" | "--all"] => return Output::line(format!("{}\n{EXTENSIONS}", missions(state))),
        _ => return Output::tool_error("usage: aa <command> <options>\n  start, force-stop, dump"),
    };
    Output::line(match result {
        Ok(()) => format!("{operation} successfully."),
        Err((code, message)) => {
            format!("error: failed to {operation}.\nError Code:{code}  Error Message:{message}")
        }
    })
}

fn start(state: &mut PhoneState, options: &[&str]) -> Result<(), AaError> {
    let name = option_value(options, "-b");
    let ability = option_value(options, "-a");
    if name == Some(RECORDER) && ability == Some("com.huawei.hmos.screenrecorder.ServiceExtAbility") {
        toggle_recorder(state, option_value(options, "CustomizedFileName"));
        return Ok(());
    }
    if state.lock != LockState::Open {
        return Err(LOCKED);
    }
    let Some(ability) = ability else {
        let dialled = option_value(options, "-U").is_some_and(|address| address.starts_with("tel:"));
        state.focus = None;
        state.system_dialog = Some(if dialled { SystemDialog::Chooser } else { SystemDialog::CannotOpen });
        state.log_dialog();
        return if dialled { Ok(()) } else { Err(NO_MATCH) };
    };
    let bundle = name.and_then(Bundle::named).ok_or(NO_SUCH_ABILITY)?;
    if bundle.private_ability == Some(ability) {
        return Err(NOT_EXPORTED);
    }
    let in_module = option_value(options, "-m").is_none_or(|module| module == bundle.module);
    let app = bundle.app.filter(|_| in_module && ability == bundle.main_ability).ok_or(NO_SUCH_ABILITY)?;
    state.user_input(|state| state.bring_to_front(Some(app)));
    Ok(())
}

fn toggle_recorder(state: &mut PhoneState, name: Option<&str>) {
    if std::mem::take(&mut state.is_recorder_ending) {
        return;
    }
    match state.recording.take() {
        Some(name) => {
            let id = state.gallery.last().map_or(1, |video| video.id + 1);
            state.gallery.push(Video { id, name, missed_queries_left: 1 });
        }
        None => state.recording = Some(name.unwrap_or("SVID_1.mp4").into()),
    }
}

fn force_stop(state: &mut PhoneState, name: &str) -> Result<(), AaError> {
    if let Some(app) = Bundle::named(name).ok_or(NOT_INSTALLED)?.app {
        state.user_input(|state| state.stop(app));
    } else if name == RECORDER {
        state.is_recorder_ending = state.recording.take().is_some();
    }
    Ok(())
}

fn missions(state: &PhoneState) -> String {
    let mut text = String::from("User ID #100\n  current mission lists:{\n");
    for (age, app) in state.missions.iter().enumerate() {
        let Bundle { name, module, main_ability, uid, .. } = app.bundle();
        let ability_state = if state.app_shown() == Some(*app) { "FOREGROUND" } else { "BACKGROUND" };
        let id = uid % 1000;
        let started = 900_000 - 1000 * age;
        text += &format!(
            "    Mission ID #{id}  mission name #[#{name}:{module}:{main_ability}]  lockedState #0  mission affinity #[]
      AbilityRecord ID #{id}
        app name [{name}]
        main name [{main_ability}]
        bundle name [{name}]
        ability type [PAGE]
        state #{ability_state}  start time [{started}]
        app state #{ability_state}
        ready #1  window attached #0  launcher #0
        callee connections: 
        isKeepAlive: false\n"
        );
    }
    text + " }"
}

/// `aa dump -a` lists this extension as `#FOREGROUND`, although it is not the foreground app.
const EXTENSIONS: &str = "  ExtensionRecords:
    uri [/com.ohos.sceneboard/phone_sceneboard/WidgetHostAbility]
      AbilityRecord ID #3   state #FOREGROUND   start time [4100]
      main name [WidgetHostAbility]
      bundle name [com.ohos.sceneboard]
      ability type [UIEXTENSION]
      app state #BACKGROUND";
