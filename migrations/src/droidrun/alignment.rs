//! Works out in which turn each action of `macro.json` happened, by aligning the actions with the turns' calls.

use std::sync::LazyLock;

use events::{ActionKind, find_word};
use regex::Regex;

use super::macro_file::MacroAction;
use super::turns::{AgentTurn, PYTHON_TOOL};

/// The alignment needs a table of this many cells at most. A longer run keeps its actions outside its steps.
const MAX_TABLE_CELLS: usize = 16 << 20;

static FUNCTION_CALL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(\w+)\(").expect("the pattern is valid"));

/// An action that a turn has asked for.
struct RequestedAction {
    turn: usize,
    kind: ActionKind,
    /// The text of the arguments, in lower case.
    arguments: String,
    /// The call is in code that has a loop, so it may have caused several actions.
    may_repeat: bool,
}

/// Returns the position of each action's turn, or `None` for an action that no call explains.
pub(super) fn turns_of_actions(turns: &[AgentTurn], actions: &[MacroAction]) -> Vec<Option<usize>> {
    let requested = requested_actions(turns);
    let mut matched = vec![None; actions.len()];
    if requested.len().saturating_mul(actions.len()) > MAX_TABLE_CELLS {
        return matched;
    }
    // `best[i][j]` is the highest score of an alignment of `actions[i..]` with `requested[j..]`.
    let mut best = vec![vec![0_u32; requested.len() + 1]; actions.len() + 1];
    for (i, action) in actions.iter().enumerate().rev() {
        for (j, request) in requested.iter().enumerate().rev() {
            best[i][j] =
                (best[i + 1][j + 1] + score(action, request)).max(best[i + 1][j]).max(best[i][j + 1]);
        }
    }
    let (mut i, mut j) = (0, 0);
    let mut last_turn = None;
    while i < actions.len() {
        let pair_score = requested.get(j).map_or(0, |request| score(&actions[i], request));
        if pair_score > 0 && best[i][j] == best[i + 1][j + 1] + pair_score {
            last_turn = Some(requested[j].turn);
            matched[i] = last_turn;
            i += 1;
            j += 1;
        } else if best[i][j] == best[i + 1][j] {
            let repeats = |request: &RequestedAction| {
                request.may_repeat && Some(request.turn) == last_turn && Some(request.kind) == actions[i].kind
            };
            matched[i] = last_turn.filter(|_| requested.iter().any(repeats));
            i += 1;
        } else {
            j += 1;
        }
    }
    matched
}

fn score(action: &MacroAction, request: &RequestedAction) -> u32 {
    if action.kind != Some(request.kind) {
        return 0;
    }
    let has_detail =
        action.detail.as_ref().is_some_and(|detail| find_word(&request.arguments, detail).next().is_some());
    if has_detail { 3 } else { 1 }
}

fn requested_actions(turns: &[AgentTurn]) -> Vec<RequestedAction> {
    let mut requested = Vec::new();
    for (turn, calls) in turns.iter().map(|turn| &turn.calls).enumerate() {
        let mut add = |name: &str, arguments: &str, may_repeat| {
            let request =
                |&kind| RequestedAction { turn, kind, arguments: arguments.to_lowercase(), may_repeat };
            requested.extend(actions_of_tool(name).iter().map(request));
        };
        for call in calls {
            if call.name != PYTHON_TOOL {
                if call.ok != Some(false) {
                    add(&call.name, &call.args.to_string(), false);
                }
                continue;
            }
            let code = call.args["code"].as_str().unwrap_or("");
            let lines = || code.lines().map(str::trim_start).filter(|line| !line.starts_with('#'));
            let has_loop = lines().any(|line| line.starts_with("for ") || line.starts_with("while "));
            for line in lines() {
                for found in FUNCTION_CALL.captures_iter(line) {
                    let rest = &line[found.get_match().end()..];
                    add(&found[1], &rest[..rest.floor_char_boundary(200)], has_loop);
                }
            }
        }
    }
    requested
}

/// Returns the actions that a tool records, in order. A long press is recorded as a swipe that stays in place.
fn actions_of_tool(name: &str) -> &'static [ActionKind] {
    match name {
        "click" | "click_at" | "click_area" | "tap" | "tap_by_index" | "tap_by_coordinates" => {
            &[ActionKind::Tap]
        }
        "type" | "type_text" | "type_secret" | "input_text" => &[ActionKind::Tap, ActionKind::InputText],
        "swipe" | "long_press" | "long_press_at" => &[ActionKind::Swipe],
        "drag" => &[ActionKind::Drag],
        "system_button" | "press_key" | "back" => &[ActionKind::PressKey],
        "open_app" | "start_app" | "open_bundle_id" => &[ActionKind::StartApp],
        _ => &[],
    }
}
