//! The `hidumper` command, which reports power, the lock, display panels, the battery and fault logs. It also
//! rotates and folds the display.

use super::{Output, option_value};
use crate::FoldMode;
use crate::phone::{FAULT_LOGS, LockState, PhoneState};

pub(super) fn run(state: &mut PhoneState, arguments: &[&str]) -> Output {
    let options: Vec<_> = option_value(arguments, "-a").unwrap_or_default().split_whitespace().collect();
    let (service, body) = match option_value(arguments, "-s") {
        Some("PowerManagerService" | "3301") => {
            ("PowerManagerService", options.contains(&"-s").then(|| power(state)))
        }
        Some("ScreenlockService" | "3704") => {
            ("ScreenlockService", (options == ["-all"]).then(|| lock(state)))
        }
        Some("RenderService" | "10") => ("RenderService", (options == ["screen"]).then(|| panels(state))),
        Some("DisplayManagerService" | "4607") => ("DisplayManagerService", display(state, &options)),
        Some("BatteryService" | "3302") => {
            ("BatteryService", (options == ["-i"]).then(|| "capacity: 100 \nchargingStatus: 1 ".into()))
        }
        Some("HiviewService" | "1201") => ("HiviewService", faults(state, &options)),
        Some(_) => return Output::default(),
        None => return Output::tool_error("usage: hidumper -s <service> -a <options>"),
    };
    let short = "-".repeat(31);
    let long = "-".repeat(34);
    let body = body.unwrap_or_else(|| "The arguments are illegal and you can enter '-h' for help.".into());
    Output::line(format!("\n{short}[ability]{short}\n\n\n{long}{service}{long}\n{body}"))
}

fn power(state: &PhoneState) -> String {
    let current = if state.awake { "AWAKE" } else { "SLEEP" };
    let overridden =
        state.timeout_override.map(|millis| format!("  OverrideTimeout={millis}ms")).unwrap_or_default();
    let history = ["AWAKE", "INACTIVE", "SLEEP", "DIM"].map(|name| {
        format!(
            "State: {name}   Reason: INIT   Time: 0\n   Failure: INIT   Reason:    From: AWAKE   Time: 0\n"
        )
    });
    format!(
        "POWER STATE DUMP:\nCurrent State: {current}  Reason: 1  Time: 900000\nScreenOffTime: Timeout=30000ms{overridden}\nDUMP EACH STATES:\n{}",
        history.join("\n")
    )
}

fn lock(state: &PhoneState) -> String {
    let locked = state.lock != LockState::Open;
    format!(
        "\n Screenlock system state\t\tValue\t\tDescription\n * screenState  \t\t{}\t\tscreen on / off\n * screenLocked  \t\t{locked}\t\t100",
        state.awake
    )
}

fn panels(state: &PhoneState) -> String {
    let lines = state.panels().into_iter().enumerate().map(|(index, ((w, h), in_use))| {
        let size = format!("{}x{}", w * state.scale(), h * state.scale());
        let power = if in_use && state.awake { "POWER_STATUS_ON" } else { "POWER_STATUS_OFF" };
        let facts = match state.is_legacy() {
            true => format!("powerstatus={power}, backlight=80, screenType=EXTERNAL_TYPE, render size: {size}, physical screen resolution: {size}, isvirtual=false"),
            false => format!("powerStatus={power}, backlight=8000, screenType=EXTERNAL_TYPE, render resolution={size}, physical resolution={size}, isVirtual=false"),
        };
        format!("\nscreen[{index}]: id={}, {facts}\nactiveMode: {size}, refreshRate=60", index * 5)
    });
    format!("-- ScreenInfo{}", lines.collect::<String>())
}

fn fold_name(fold: Option<FoldMode>) -> &'static str {
    match fold {
        None => "UNKNOWN",
        Some(FoldMode::Folded) => "FOLDED",
        Some(FoldMode::Half) => "HALF_FOLD",
        Some(FoldMode::Expanded) => "EXPAND",
    }
}

/// Serves `DisplayManagerService`. The options `-f` and `-m` switch only the display. The options `-y`, `-p`
/// and `-z` move the hinge, and the display follows. Returns `None` for illegal options.
fn display(state: &mut PhoneState, options: &[&str]) -> Option<String> {
    let is_debugging = state.params.get("dms.hidumper.supportdebug").is_some_and(|value| value == "true");
    let (fold, moves_hinge) = match *options {
        [option] if option.starts_with("-motion,") && state.api_level() == 12 => return Some(String::new()),
        [option] if state.is_legacy() && !is_debugging && !["-a", "-f", "-m"].contains(&option) => {
            return Some("dms.hidumper.supportdebug false".into());
        }
        ["-a"] => return Some(describe_display(state)),
        ["-f"] => (FoldMode::Expanded, false),
        ["-m"] => (FoldMode::Folded, false),
        ["-y"] => (FoldMode::Expanded, true),
        ["-p"] => (FoldMode::Folded, true),
        ["-z"] => (FoldMode::Half, true),
        [option] => {
            state.body_rotation = option.strip_prefix("-motion,")?.parse().ok().filter(|turns| *turns < 4)?;
            return Some(String::new());
        }
        _ => return None,
    };
    if state.options.foldable {
        state.fold = Some(fold);
        if moves_hinge {
            state.hinge = state.fold;
        }
    }
    Some(if options == ["-f"] {
        format!("{:<30}{}", "FoldStatus:", fold_name(state.hinge))
    } else {
        String::new()
    })
}

fn describe_display(state: &PhoneState) -> String {
    let area = state.area().scaled(state.scale());
    let degrees = (u32::from(state.rotation()) * 90).to_string();
    let orientation = state.rotation().to_string();
    let bounds = format!("0, 0, {}, {}, ", area.w, area.h);
    let mut rows = match state.is_legacy() {
        true => vec![("FoldStatus:", fold_name(state.fold))],
        false => vec![
            ("PhysicalFoldStatus:", fold_name(state.hinge)),
            ("DisplayFoldStatus:", fold_name(state.fold)),
            ("FoldLockStatus:", "UNLOCKED"),
        ],
    };
    rows.extend([
        ("[SCREEN SESSION]", ""),
        ("Orientation:", "0"),
        ("Rotation:", "0"),
        ("[SCREEN PROPERTY]", ""),
        ("Rotation:", &degrees),
        ("ScreenRotation:", &degrees),
        ("Orientation:", "0"),
        ("DisplayOrientation:", &orientation),
        ("Bounds<L,T,W,H>:", &bounds),
        ("PhyBounds<L,T,W,H>:", &bounds),
    ]);
    let rows = rows.iter().map(|(name, value)| format!("\n{}", format!("{name:<30}{value}").trim_end()));
    format!("---------------- Screen ID: 0 ----------------{}", rows.collect::<String>())
}

fn faults(state: &PhoneState, options: &[&str]) -> Option<String> {
    option_value(options, "-p").filter(|plugin| *plugin == "Faultlogger")?;
    if let Some(name) = option_value(options, "-f") {
        let report = state.files.read(&format!("{FAULT_LOGS}/{name}"));
        return Some(report.map_or_else(
            |_| "Fail to dump the log.".into(),
            |report| String::from_utf8_lossy(&report).into(),
        ));
    }
    let names: String = state.log.faults.iter().rev().map(|name| format!("{name}\n")).collect();
    Some(if names.is_empty() {
        "No fault log exist.".into()
    } else {
        format!("Fault log list:\n******\n{names}******")
    })
}
