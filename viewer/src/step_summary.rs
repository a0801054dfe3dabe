//! Describes a step or a tool call in a few words, such as `tap “设置” #12`.

use std::fmt;

use events::{AgentNoticeKind, Step, ToolCalled, ToolName};
use serde_json::Value;

use crate::format;
use crate::page::Page;

const MAX_TEXT_CHARS: usize = 60;
/// These tools do not act on the phone, so a step is described by them only if it called nothing else.
const SECONDARY_TOOLS: [ToolName; 2] = [ToolName::Checkpoint, ToolName::Remember];

/// What was done, and to what. The pages show the verb in bold.
pub(crate) struct StepSummary {
    pub verb: String,
    pub object: String,
}

impl fmt::Display for StepSummary {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(format!("{} {}", self.verb, self.object).trim_end())
    }
}

impl StepSummary {
    /// Describes a step by its main tool call. `+2` at the end means that it made two more calls.
    pub fn of_step(step: &Step, page: &Page) -> Self {
        if let Some(name) = &step.name {
            let skill = step.tools.first().and_then(|tool| tool.call.skill.clone());
            let notice = step.agent_notices.last().map(|notice| page.label("notice", &notice.value.kind));
            return Self { verb: name.clone(), object: skill.or(notice).unwrap_or_default() };
        }
        let Some(first) = step.tools.first() else { return Self::of_step_without_tools(step, page) };
        let is_secondary =
            |call: &ToolCalled| call.tool().is_some_and(|tool| SECONDARY_TOOLS.contains(&tool));
        let main = step.tools.iter().find(|tool| !is_secondary(&tool.call)).unwrap_or(first);
        let mut summary = Self::of_call(&main.call, page);
        if step.tools.len() > 1 {
            summary.object += &format!(" +{}", step.tools.len() - 1);
        }
        summary
    }

    fn of_step_without_tools(step: &Step, page: &Page) -> Self {
        let mut notices = step.agent_notices.iter().map(|notice| &notice.value);
        let notice = notices.rfind(|notice| notice.kind != AgentNoticeKind::Plan);
        let verb = if notice.is_some_and(|notice| notice.kind == AgentNoticeKind::Answer) {
            page.t("verb.complete")
        } else if step.llm_calls.is_empty() {
            page.t("step.only_looked")
        } else if step.llm_calls.iter().any(|call| call.reply.is_some()) {
            page.t("step.no_action")
        } else {
            page.t("step.no_reply")
        };
        let text = notice.map(|notice| notice.text.as_str()).or(step.thought()).unwrap_or("");
        Self { verb: verb.into_owned(), object: shorten(text) }
    }

    pub fn of_call(call: &ToolCalled, page: &Page) -> Self {
        if let Some(skill) = &call.skill {
            return Self { verb: skill.clone(), object: String::new() };
        }
        let args = call.args.to_value();
        let Some(tool) = call.tool() else {
            return Self { verb: page.label("verb", &call.name), object: list_arguments(&args) };
        };
        let verb = if tool == ToolName::Complete && args["success"] == false {
            page.t("verb.give_up").into_owned()
        } else {
            page.label("verb", verb_key(tool))
        };
        Self { verb, object: describe_object(tool, call, &args) }
    }
}

/// Returns the key of a tool's verb in the group `verb` of the locale files. Tools that differ only in
/// how they name their target share a verb.
pub(crate) fn verb_key(tool: ToolName) -> &'static str {
    match tool {
        ToolName::Click | ToolName::ClickText | ToolName::ClickAt => "click",
        ToolName::LongPress | ToolName::LongPressAt => "long_press",
        ToolName::Type | ToolName::TypeAt => "type",
        ToolName::DoubleClick
        | ToolName::ClickArea
        | ToolName::Scroll
        | ToolName::ScrollTo
        | ToolName::Swipe
        | ToolName::Drag
        | ToolName::PinchZoom
        | ToolName::SystemButton
        | ToolName::OpenApp
        | ToolName::Wait
        | ToolName::SetRotation
        | ToolName::FoldDisplay
        | ToolName::UnlockDevice
        | ToolName::Remember
        | ToolName::Plan
        | ToolName::Checkpoint
        | ToolName::Complete => tool.as_str(),
    }
}

fn describe_object(tool: ToolName, call: &ToolCalled, args: &Value) -> String {
    let short_text = |name: &str| shorten(args[name].as_str().unwrap_or(""));
    match tool {
        ToolName::Click
        | ToolName::ClickText
        | ToolName::ClickAt
        | ToolName::LongPress
        | ToolName::LongPressAt => describe_target(call, args),
        ToolName::Type | ToolName::TypeAt => {
            format!("{} → {}", quote(&to_plain_text(&args["text"])), describe_target(call, args))
        }
        ToolName::Swipe => swipe_arrow(args).to_owned(),
        ToolName::OpenApp => quote(&to_plain_text(&args["text"])),
        ToolName::Checkpoint => format!("{}: {}", to_plain_text(&args["number"]), short_text("evidence")),
        ToolName::Complete => short_text("message"),
        ToolName::DoubleClick
        | ToolName::ClickArea
        | ToolName::Scroll
        | ToolName::ScrollTo
        | ToolName::Drag
        | ToolName::PinchZoom
        | ToolName::SystemButton
        | ToolName::Wait
        | ToolName::SetRotation
        | ToolName::FoldDisplay
        | ToolName::UnlockDevice
        | ToolName::Remember
        | ToolName::Plan => list_arguments(args),
    }
}

/// Gives the label of the target element, followed by its index or the point, as far as they are known.
fn describe_target(call: &ToolCalled, args: &Value) -> String {
    let mut parts = Vec::new();
    if let Some(target) = &call.target {
        parts.push(quote(target.label()));
    }
    if let Some(index) = args.get("index") {
        parts.push(format!("#{}", to_plain_text(index)));
    } else if let Some(x) = args.get("x") {
        parts.push(format!("({}, {})", to_plain_text(x), to_plain_text(&args["y"])));
    }
    parts.join(" ")
}

/// Returns an arrow for the main direction of a swipe, or an empty string if its points are missing.
fn swipe_arrow(args: &Value) -> &'static str {
    let distance =
        |axis: usize| Some(args["coordinate2"][axis].as_f64()? - args["coordinate"][axis].as_f64()?);
    let (Some(right), Some(down)) = (distance(0), distance(1)) else { return "" };
    let is_horizontal = right.abs() > down.abs();
    match is_horizontal {
        true if right > 0.0 => "→",
        true => "←",
        false if down > 0.0 => "↓",
        false => "↑",
    }
}

fn list_arguments(args: &Value) -> String {
    let Some(fields) = args.as_object() else { return String::new() };
    let values: Vec<_> = fields.values().map(to_plain_text).collect();
    shorten(&values.join(", "))
}

/// Returns a string without its JSON quotes, and any other value as JSON.
fn to_plain_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn quote(text: &str) -> String {
    format!("“{}”", shorten(text))
}

fn shorten(text: &str) -> String {
    format::truncate(text, MAX_TEXT_CHARS)
}

#[cfg(test)]
mod tests {
    use events::Json;
    use serde_json::json;

    use super::*;

    #[track_caller]
    fn check(name: &str, args: Value, expected: &str) {
        let call = ToolCalled {
            call_id: String::new(),
            parent: None,
            name: name.to_owned(),
            args: Json::of(&args),
            target: None,
            into_password_field: false,
            skill: None,
        };
        assert_eq!(StepSummary::of_call(&call, &Page::at("/")).to_string(), expected);
    }

    #[test]
    fn a_call_is_a_verb_and_its_object() {
        check("click", json!({"index": 12}), "tap #12");
        check("click_at", json!({"x": 1, "y": 2}), "tap (1, 2)");
        check("type", json!({"text": "牛奶", "index": 3}), "type “牛奶” → #3");
        check("open_app", json!({"text": "Shop"}), "open “Shop”");
        check("checkpoint", json!({"number": 2, "evidence": "Paid"}), "judge checkpoint 2: Paid");
        check("complete", json!({"success": true, "message": "Done"}), "finish Done");
        check("complete", json!({"success": false, "message": "No"}), "report failure No");
        check("system_button", json!({"button": "back"}), "press back");
        check("unlock_device", json!({}), "unlock");
        check("bash", json!({"command": "ls", "timeout": 5}), "bash ls, 5");
    }

    #[test]
    fn a_swipe_shows_its_main_direction() {
        for (to, expected) in
            [([9, 6], "swipe →"), ([0, 6], "swipe ←"), ([6, 9], "swipe ↓"), ([6, 0], "swipe ↑")]
        {
            check("swipe", json!({"coordinate": [5, 5], "coordinate2": to}), expected);
        }
        check("swipe", json!({}), "swipe");
    }
}
