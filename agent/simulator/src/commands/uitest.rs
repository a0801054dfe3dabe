//! The `uitest` command, which dumps layouts, injects input and starts the daemon.

use super::{Output, capture, option_value};
use crate::SimulatedPhone;
use crate::phone::{ClickKind, PhoneState, Point, SwipeKind, TMP, key};
use crate::ui::layout;

const USAGE: &str =
    "usage: uitest <command> [options]\n  screenCap, dumpLayout, start-daemon, uiInput, --version, help";
const INPUT_USAGE: &str = "USAGE :\n\
    click/doubleClick/longClick <x> <y>\n\
    swipe/drag/fling <from_x> <from_y> <to_x> <to_y> [velocity]\n\
    dircFling <direction> [velocity]\n\
    keyEvent <keyID/Back/Home/Power> [keyID] [keyID]\n\
    inputText <x> <y> <text>";

const INVALID: &str = "Invalid parameters.";
const WRONG_COUNT: &str = "The number of parameters is incorrect.";

pub(super) fn run(phone: &SimulatedPhone, arguments: &[&str]) -> Output {
    match arguments {
        ["--version"] => Output::line(&phone.lock().options.uitest_version),
        ["help"] => Output::line(USAGE),
        ["start-daemon", _] => {
            phone.lock().start_daemon();
            Output::default()
        }
        ["dumpLayout", options @ ..] => dump_layout(&mut phone.lock(), options),
        ["screenCap", options @ ..] => capture::screen_cap(phone, options),
        ["uiInput", _, "help", ..] => Output::line(INPUT_USAGE),
        ["uiInput", input @ ..] => match ui_input(&mut phone.lock(), input) {
            Ok(warning) => Output::line(format!("{warning}No Error")),
            Err(reason) => Output::tool_error(format!("{reason} \n\n{INPUT_USAGE}")),
        },
        _ => Output::tool_error(format!("Illegal argument: {}\n{USAGE}", arguments.first().unwrap_or(&""))),
    }
}

fn dump_layout(state: &mut PhoneState, options: &[&str]) -> Output {
    if state.is_daemon_hung() {
        return Output::tool_error("DumpLayout failed:The uitest daemon did not reply in time");
    }
    let unmerged = options.contains(&"-i");
    if unmerged && options.contains(&"-a") {
        return Output::tool_error("The -a and -i options cannot be used together.");
    }
    let default_path = || format!("{TMP}/layout_{}.json", chrono::Utc::now().timestamp_micros());
    let path = option_value(options, "-p").map_or_else(default_path, String::from);
    let bundle = option_value(options, "-b");
    let failure = |reason: &dyn std::fmt::Display| Output::tool_error(format!("DumpLayout failed:{reason}"));
    // The file is created first, so a failed capture leaves it empty.
    if let Err(error) = state.write_file(&path, "") {
        return failure(&error);
    }
    let captured = state.capture(|screen| {
        let mut dump = layout::merged(screen);
        if let (Some(bundle), Some(windows)) = (bundle, dump["children"].as_array_mut()) {
            windows.retain(|window| window["attributes"]["bundleName"] == bundle);
        }
        if unmerged { dump["children"].take() } else { dump }
    });
    match captured.map(|json| state.write_file(&path, json)) {
        Ok(Ok(())) => Output::line(format!("DumpLayout saved to:{path}")),
        Ok(Err(error)) => failure(&error),
        Err(reason) => failure(&reason),
    }
}

/// Parses the leading digits as C's `atoi` does, and returns 0 if there are none.
fn parse_integer(text: &str) -> i32 {
    let length = text
        .char_indices()
        .take_while(|(at, digit)| digit.is_ascii_digit() || (*at, *digit) == (0, '-'))
        .count();
    text[..length].parse().unwrap_or(0)
}

fn point(x: &str, y: &str) -> Result<Point, &'static str> {
    let (x, y) = (parse_integer(x), parse_integer(y));
    if x > 0 && y > 0 { Ok((x, y)) } else { Err("Please confirm that the coordinate values are correct.") }
}

fn speed_warning(options: &[&str]) -> &'static str {
    match options.first() {
        Some(speed) if !(200..=40_000).contains(&parse_integer(speed)) => {
            "The swipe velocity out of range, the default value will be used.\n"
        }
        _ => "",
    }
}

/// Runs `uitest uiInput`. Returns a warning, which may be empty, or the reason why the input was refused.
fn ui_input(state: &mut PhoneState, input: &[&str]) -> Result<&'static str, &'static str> {
    match *input {
        ["click", x, y] => state.click(ClickKind::Single, point(x, y)?),
        ["doubleClick", x, y] => state.click(ClickKind::Double, point(x, y)?),
        ["longClick", x, y] => state.click(ClickKind::Long, point(x, y)?),
        [name @ ("swipe" | "drag" | "fling"), x1, y1, x2, y2, ref options @ ..] if options.len() <= 2 => {
            let kind = match name {
                "drag" => SwipeKind::Drag,
                "fling" => SwipeKind::Fling,
                _ => SwipeKind::Swipe,
            };
            let speed = options.first().map(|speed| parse_integer(speed));
            state.swipe_at_speed(kind, point(x1, y1)?, point(x2, y2)?, speed);
            return Ok(speed_warning(options));
        }
        ["dircFling", direction, ref options @ ..] => {
            let area = state.area().scaled(state.scale());
            let (x, y) = (area.w / 2, area.h / 2);
            let starts = [(x / 2, y), (x + x / 2, y), (x, y / 2), (x, y + y / 2)];
            let from =
                direction.parse().ok().and_then(|direction: usize| starts.get(direction)).ok_or(INVALID)?;
            state.swipe(SwipeKind::Fling, *from, (x, y));
            return Ok(speed_warning(options));
        }
        ["keyEvent", "Back"] => state.press(&[key::BACK]),
        ["keyEvent", "Home"] => state.press(&[key::HOME]),
        ["keyEvent", "Power"] => state.press(&[key::POWER]),
        ["keyEvent", _, _, _, _, ..] => return Err("Too many parameters."),
        ["keyEvent", ref codes @ ..] if !codes.is_empty() => {
            let codes: Vec<_> = codes.iter().map(|code| parse_integer(code)).collect();
            if codes.contains(&0) {
                return Err(INVALID);
            }
            state.press(&codes);
        }
        ["inputText", x, y, text] => {
            state.click_into_text(point(x, y)?);
            state.enter_text(text);
        }
        ["text", ..] if state.api_level() < 18 => return Err(INVALID),
        ["text", text] => state.enter_text(text),
        [] => return Err("Missing parameter."),
        [
            "click" | "doubleClick" | "longClick" | "swipe" | "drag" | "fling" | "dircFling" | "keyEvent"
            | "inputText" | "text",
            ..,
        ] => {
            return Err(WRONG_COUNT);
        }
        _ => return Err(INVALID),
    }
    Ok("")
}
