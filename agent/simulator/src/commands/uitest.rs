//! `uitest`: layout dumps, input and the daemon.

use super::{Outcome, capture, value_of};
use crate::Phone;
use crate::phone::{Point, State, TMP, key};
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

pub(super) fn run(phone: &Phone, arguments: &[&str]) -> Outcome {
    match arguments {
        ["--version"] => Outcome::line(&phone.lock().options.uitest_version),
        ["help"] => Outcome::line(USAGE),
        ["start-daemon", _] => {
            phone.lock().start_daemon();
            Outcome::default()
        }
        ["dumpLayout", options @ ..] => dump_layout(&mut phone.lock(), options),
        ["screenCap", options @ ..] => capture::screen_cap(phone, options),
        ["uiInput", _, "help", ..] => Outcome::line(INPUT_USAGE),
        ["uiInput", input @ ..] => match ui_input(&mut phone.lock(), input) {
            Ok(warning) => Outcome::line(format!("{warning}No Error")),
            Err(reason) => Outcome::refusal(format!("{reason} \n\n{INPUT_USAGE}")),
        },
        _ => Outcome::refusal(format!("Illegal argument: {}\n{USAGE}", arguments.first().unwrap_or(&""))),
    }
}

fn dump_layout(state: &mut State, options: &[&str]) -> Outcome {
    if state.is_daemon_hung() {
        return Outcome::refusal("DumpLayout failed:The uitest daemon did not reply in time");
    }
    let unmerged = options.contains(&"-i");
    if unmerged && options.contains(&"-a") {
        return Outcome::refusal("The -a and -i options cannot be used together.");
    }
    let fresh = || format!("{TMP}/layout_{}.json", chrono::Utc::now().timestamp_micros());
    let path = value_of(options, "-p").map_or_else(fresh, String::from);
    let bundle = value_of(options, "-b");
    let saved = state.write_file(&path, "").and_then(|()| {
        let json = state.capture(|screen| {
            let mut dump = layout::merged(screen);
            if let (Some(bundle), Some(windows)) = (bundle, dump["children"].as_array_mut()) {
                windows.retain(|window| window["attributes"]["bundleName"] == bundle);
            }
            if unmerged { dump["children"].take() } else { dump }
        })?;
        state.write_file(&path, json)
    });
    match saved {
        Ok(()) => Outcome::line(format!("DumpLayout saved to:{path}")),
        Err(reason) => Outcome::refusal(format!("DumpLayout failed:{reason}")),
    }
}

/// As C's `atoi`: the leading digits, or 0.
fn integer(text: &str) -> i32 {
    let length = text
        .char_indices()
        .take_while(|(at, digit)| digit.is_ascii_digit() || (*at, *digit) == (0, '-'))
        .count();
    text[..length].parse().unwrap_or(0)
}

fn point(x: &str, y: &str) -> Result<Point, &'static str> {
    let (x, y) = (integer(x), integer(y));
    if x > 0 && y > 0 { Ok((x, y)) } else { Err("Please confirm that the coordinate values are correct.") }
}

fn speed_warning(options: &[&str]) -> &'static str {
    match options.first() {
        Some(speed) if !(200..=40_000).contains(&integer(speed)) => {
            "The swipe velocity out of range, the default value will be used.\n"
        }
        _ => "",
    }
}

/// Returns a warning, which may be empty, or the reason for refusing.
fn ui_input(state: &mut State, input: &[&str]) -> Result<&'static str, &'static str> {
    match *input {
        [kind @ ("click" | "doubleClick" | "longClick"), x, y] => state.click(kind, point(x, y)?),
        [kind @ ("swipe" | "drag" | "fling"), x1, y1, x2, y2, ref options @ ..] if options.len() <= 2 => {
            state.stroke(kind, point(x1, y1)?, point(x2, y2)?, options.first().map(|speed| integer(speed)));
            return Ok(speed_warning(options));
        }
        ["dircFling", direction, ref options @ ..] => {
            let area = state.area().scaled(state.scale());
            let (x, y) = (area.w / 2, area.h / 2);
            let starts = [(x / 2, y), (x + x / 2, y), (x, y / 2), (x, y + y / 2)];
            let from =
                direction.parse().ok().and_then(|direction: usize| starts.get(direction)).ok_or(INVALID)?;
            state.swipe("fling", *from, (x, y));
            return Ok(speed_warning(options));
        }
        ["keyEvent", "Back"] => state.press(&[key::BACK]),
        ["keyEvent", "Home"] => state.press(&[key::HOME]),
        ["keyEvent", "Power"] => state.press(&[key::POWER]),
        ["keyEvent", _, _, _, _, ..] => return Err("Too many parameters."),
        ["keyEvent", ref codes @ ..] if !codes.is_empty() => {
            let codes: Vec<_> = codes.iter().map(|code| integer(code)).collect();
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
