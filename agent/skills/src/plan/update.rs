//! Selects the events of a plan that a user wants to see while it runs.

use events::{AgentNoticeKind, Body, Event, Run};

/// News about one step of a running plan.
pub enum StepUpdate<'a> {
    /// A call returned its output.
    Succeeded {
        /// The skill's name and version. It is empty if the user supplied the output.
        skill: &'a str,
        /// How long the call took. It is `None` if the user supplied the output.
        duration_ms: Option<f64>,
    },
    /// A call failed. The text is the first line of its error.
    Failed(&'a str),
    /// Something else happened, such as a retry or a skip.
    Notice {
        /// The kind of notice, in words.
        kind: String,
        /// The explanation for the user.
        text: &'a str,
    },
}

impl<'a> StepUpdate<'a> {
    /// Returns the name of the event's step and the news about it, if there is any. `run` includes `event`.
    pub fn from_event(event: &'a Event, run: &'a Run) -> Option<(&'a str, Self)> {
        let step = run.step(event.step?)?;
        let update = match &event.body {
            Body::ToolReturned(returned) if returned.has_succeeded() => {
                let tool = step.tools.iter().find(|tool| tool.call.call_id == returned.call_id);
                let skill = tool.and_then(|tool| tool.call.skill.as_deref()).unwrap_or("");
                Self::Succeeded { skill, duration_ms: returned.duration_ms }
            }
            Body::ToolReturned(returned) => {
                Self::Failed(returned.result.as_deref().and_then(|error| error.lines().next()).unwrap_or(""))
            }
            Body::SkillPending(_) => {
                Self::Notice { kind: "pending".to_owned(), text: "it will be called again later" }
            }
            Body::AgentNotice(notice) => {
                // An error is shown as the reason of the whole run instead.
                if notice.kind == AgentNoticeKind::Error {
                    return None;
                }
                Self::Notice { kind: notice.kind.as_str().replace('_', " "), text: &notice.text }
            }
            _ => return None,
        };
        Some((step.name.as_deref().unwrap_or(""), update))
    }
}
