//! The `uinput` command, which injects touches and keys without uitest.

use super::Output;
use crate::phone::{ClickKind, PhoneState, SwipeKind};

const MAX_CHARACTERS: usize = 2000;

pub(super) fn run(state: &mut PhoneState, arguments: &[&str]) -> Output {
    let done = match arguments {
        ["-K" | "--keyboard", "-t" | "--text", _] if state.api_level() < 15 => None,
        ["-K" | "--keyboard", "-t" | "--text", text] if text.is_ascii() && text.len() <= MAX_CHARACTERS => {
            state.type_keys(text);
            Some(())
        }
        ["-K" | "--keyboard", "-t" | "--text", _] => {
            return Output::tool_error("The text is invalid: up to 2000 ASCII characters are supported.");
        }
        ["-K" | "--keyboard", rest @ ..] => steps(rest).and_then(|steps| keyboard(state, &steps)),
        ["-T" | "--touch", rest @ ..] => steps(rest).and_then(|steps| touch(state, &steps)),
        _ => None,
    };
    match done {
        Some(()) => Output::default(),
        None => Output::tool_error("Usage: uinput <option> <command> <arg>..."),
    }
}

/// Pairs each option with the numbers that follow it. Returns `None` if the arguments do not start with an
/// option.
fn steps<'a>(arguments: &[&'a str]) -> Option<Vec<(&'a str, Vec<i32>)>> {
    let mut steps: Vec<(&str, Vec<i32>)> = Vec::new();
    for argument in arguments {
        match argument.parse() {
            Ok(number) => steps.last_mut()?.1.push(number),
            Err(_) => steps.push((argument, Vec::new())),
        }
    }
    (!steps.is_empty()).then_some(steps)
}

fn keyboard(state: &mut PhoneState, steps: &[(&str, Vec<i32>)]) -> Option<()> {
    let mut held = Vec::new();
    for (option, numbers) in steps {
        match (*option, &numbers[..]) {
            ("-d" | "--down", &[code]) => held.push(code),
            ("-u" | "--up", [_]) if !held.is_empty() => state.press(&std::mem::take(&mut held)),
            ("-u" | "--up" | "-i" | "--interval", [_]) => {}
            _ => return None,
        }
    }
    Some(())
}

fn touch(state: &mut PhoneState, steps: &[(&str, Vec<i32>)]) -> Option<()> {
    // `-k` belongs to the move before it. It does not exist at API level 12.
    if let [("-m" | "--move", path), ("-k", times)] = steps
        && let (&[x1, y1, x2, y2], &[hold_millis] | &[hold_millis, _]) = (&path[..], &times[..])
    {
        return (state.api_level() > 12).then(|| state.swipe_and_hold((x1, y1), (x2, y2), hold_millis));
    }
    for (option, numbers) in steps {
        match (*option, &numbers[..]) {
            ("-d" | "--down", &[x, y]) => state.finger_down((x, y)),
            ("-u" | "--up", &[x, y]) => state.finger_up((x, y)),
            ("-c" | "--click", &[x, y] | &[x, y, _]) => state.click(ClickKind::Single, (x, y)),
            ("-m" | "--move", &[x1, y1, x2, y2] | &[x1, y1, x2, y2, _]) => {
                state.finger_down((x1, y1));
                state.finger_up((x2, y2));
            }
            // At API level 12, `uinput` reads one finger and ignores the other numbers.
            ("-m" | "--move", &[x1, y1, x2, y2, ..]) if state.api_level() == 12 => {
                state.swipe(SwipeKind::Swipe, (x1, y1), (x2, y2));
            }
            ("-m" | "--move", &[x1, y1, x2, y2, x3, y3, x4, y4] | &[x1, y1, x2, y2, x3, y3, x4, y4, _]) => {
                state.pinch(((x1, y1), (x2, y2)), ((x3, y3), (x4, y4)));
            }
            ("-g" | "--drag", &[x1, y1, x2, y2, ..]) => state.swipe(SwipeKind::Drag, (x1, y1), (x2, y2)),
            ("-k" | "--keep", [_] | [_, _]) | ("-i" | "--interval", [_]) => {}
            _ => return None,
        }
    }
    Some(())
}
