//! A skill that is a goal, as a run of its own beside the plan's.

use async_trait::async_trait;
use events::{AgentNotice, AgentNoticeKind, Body, FailureKind, Status};
use runtime::{AnswerSchema, folder_stamp};
use serde_json::{Value, json};
use skills::{Goal, Journal, Phone, Trouble};
use tokio_util::sync::CancellationToken;

use crate::commands::run::Errand;
use crate::config::Loaded;

pub(super) struct OwnPhone<'a> {
    pub loaded: &'a Loaded,
    pub cancel: &'a CancellationToken,
}

#[async_trait]
impl Phone for OwnPhone<'_> {
    async fn pursue(&self, goal: Goal<'_>, journal: &dyn Journal) -> Result<Value, Trouble> {
        let unfit = |why: String| Trouble::before_beginning(FailureKind::Setup, why);
        let (mut loaded, folder) = (self.loaded.clone(), folder_stamp());
        loaded.config.agent.timeout = goal
            .timeout
            .and_then(|limit| limit.as_secs_f64().try_into().ok())
            .or(loaded.config.agent.timeout);
        let answer = goal.answer.cloned().map(AnswerSchema::new).transpose().map_err(unfit)?;
        let errand = Errand {
            loaded: &loaded,
            farms: None,
            goal: goal.text,
            answer: answer.as_ref(),
            repeats: None,
            is_on_the_terminal: false,
            writes_html: false,
        };
        journal
            .record(Body::AgentNotice(AgentNotice { kind: AgentNoticeKind::Run, text: folder.clone() }))
            .map_err(unfit)?;
        let run = errand
            .perform_in(Some(&folder), self.cancel)
            .await
            .map_err(|failure| unfit(failure.in_one_line()))?
            .ok_or_else(Trouble::stopped)?;
        let reason = run.reason().unwrap_or("");
        match (
            run.status(),
            run.failure_kind(),
            run.finished.as_ref().and_then(|finished| finished.output.as_ref()),
        ) {
            (Status::Passed, _, Some(output)) => Ok(output.to_value()),
            (Status::Passed, _, None) if answer.is_none() => Ok(json!({})),
            (Status::Passed, _, None) => {
                Err(Trouble::midway(FailureKind::Model, "the model gave no answer that fits its output"))
            }
            (_, Some(kind), _) if run.device_actions() == 0 && kind.status() == Status::Error => {
                Err(Trouble::before_beginning(kind, reason))
            }
            (_, kind, _) => Err(kind.map_or_else(Trouble::stopped, |kind| Trouble::midway(kind, reason))),
        }
    }
}
