//! Splits the events of `trajectory.json` into the agent's turns. Each version names the events differently.

use events::Usage;
use serde_json::{Value, json};

use crate::event_list::{count_of, text_of, text_or_json};

/// Each of these events begins a turn, in which the agent looks at the screen once.
pub(super) const TURN_STARTS: [&str; 5] =
    ["TaskInputEvent", "CodeActInputEvent", "FastAgentInputEvent", "ManagerContextEvent", "PlanInputEvent"];
/// A block of Python code is a call of this tool.
pub(super) const PYTHON_TOOL: &str = "python";

#[derive(Default)]
pub(super) struct DroidrunTrajectory<'a> {
    pub turns: Vec<AgentTurn<'a>>,
    /// The agent's last claim about its success, and its reason.
    pub verdict: Option<(bool, Option<&'a str>)>,
}

#[derive(Default)]
pub(super) struct AgentTurn<'a> {
    pub replies: Vec<ModelReply<'a>>,
    pub calls: Vec<TurnCall<'a>>,
}

pub(super) struct ModelReply<'a> {
    pub role: &'static str,
    pub text: Option<&'a str>,
    pub usage: Usage,
}

pub(super) struct TurnCall<'a> {
    pub name: String,
    pub args: Value,
    pub ok: Option<bool>,
    pub result: Option<&'a str>,
    pub has_returned: bool,
}

pub(super) fn split(events: &[Value]) -> DroidrunTrajectory<'_> {
    let mut trajectory = DroidrunTrajectory::default();
    for event in events {
        let kind = event["type"].as_str().unwrap_or("");
        let is_start = TURN_STARTS.contains(&kind);
        if is_start {
            trajectory.turns.push(AgentTurn::default());
        }
        let is_end = matches!(kind, "ManagerPlanDetailsEvent" | "FinalizeEvent" | "ResultEvent")
            || kind.ends_with("EndEvent");
        if let Some(success) = event["success"].as_bool().filter(|_| is_end) {
            trajectory.verdict = Some((success, first_text(event, &["reason", "answer", "manager_answer"])));
        } else if is_start {
            // The earlier end was that of a subtask.
            trajectory.verdict = None;
        }
        if let Some(turn) = trajectory.turns.last_mut() {
            turn.add(kind, event);
        }
    }
    trajectory
}

/// Returns the first of the fields `names` that has a text.
fn first_text<'a>(event: &'a Value, names: &[&str]) -> Option<&'a str> {
    names.iter().find_map(|name| text_of(&event[name]))
}

impl<'a> AgentTurn<'a> {
    fn add(&mut self, kind: &str, event: &'a Value) {
        match kind {
            "TaskThinkingEvent" | "CodeActResponseEvent" => self.add_reply("codeact", event),
            "FastAgentResponseEvent" => self.add_reply("fast_agent", event),
            "ManagerResponseEvent" => self.add_reply("manager", event),
            "ExecutorResponseEvent" => self.add_reply("executor", event),
            "PlanThinkingEvent" => self.add_reply("planner", event),
            "TaskExecutionEvent" | "CodeActCodeEvent" => {
                self.add_call(PYTHON_TOOL, json!({"code": event["code"]}))
            }
            "ExecutorActionEvent" => {
                let text = text_or_json(&event["action_json"]).unwrap_or_default();
                let mut args: serde_json::Map<_, _> = serde_json::from_str(&text).unwrap_or_default();
                let name = args.shift_remove("action").unwrap_or_default();
                self.add_call(name.as_str().unwrap_or("action"), args.into());
            }
            // Inside a block of code or an executor's action, this event repeats a call that is known already.
            "ToolExecutionEvent" if self.open_call().is_none() => {
                self.add_call(event["tool_name"].as_str().unwrap_or(""), event["tool_args"].clone());
                self.end_call(event["success"].as_bool(), text_of(&event["summary"]));
            }
            "ExecutorActionResultEvent" => {
                self.end_call(
                    event["success"].as_bool().or(event["outcome"].as_bool()),
                    first_text(event, &["error", "summary"]),
                );
            }
            "TaskExecutionResultEvent" | "CodeActOutputEvent" => {
                let output = text_of(&event["output"]);
                // The output of code that went well says nothing about its actions.
                let has_raised =
                    output.is_some_and(|output| output.contains("Traceback (most recent call last)"));
                self.end_call(has_raised.then_some(false), output);
            }
            "TaskEndEvent" | "CodeActEndEvent" => self.end_call(None, None),
            _ if event["usage"].is_object() => self.add_reply("agent", event),
            _ => {}
        }
    }

    fn add_reply(&mut self, role: &'static str, event: &'a Value) {
        let usage = Usage {
            input_tokens: count_of(&event["usage"]["request_tokens"]),
            output_tokens: count_of(&event["usage"]["response_tokens"]),
            ..Usage::default()
        };
        let text =
            first_text(event, &["thought", "thoughts", "response", "response_text", "output_planning"]);
        self.replies.push(ModelReply { role, text, usage });
    }

    fn add_call(&mut self, name: &str, args: Value) {
        let args = if args.is_object() { args } else { json!({}) };
        self.calls.push(TurnCall {
            name: name.to_owned(),
            args,
            ok: None,
            result: None,
            has_returned: false,
        });
    }

    fn open_call(&mut self) -> Option<&mut TurnCall<'a>> {
        self.calls.last_mut().filter(|call| !call.has_returned)
    }

    fn end_call(&mut self, ok: Option<bool>, result: Option<&'a str>) {
        if let Some(call) = self.open_call() {
            call.ok = ok;
            call.result = result;
            call.has_returned = true;
        }
    }
}
