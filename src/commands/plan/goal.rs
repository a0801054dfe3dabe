//! A skill that is a goal, as a run of its own beside the plan's.

use async_trait::async_trait;
use events::{AgentNotice, AgentNoticeKind, Body, FailureKind, Status};
use runtime::{AnswerSchema, folder_stamp};
use serde_json::{Value, json};
use skills::{Goal, Journal, Phone, Trouble};
use tokio_util::sync::CancellationToken;

use crate::commands::run::RunOutput;
use config::LoadedConfig;
use runner::RunRequest;

pub(super) struct OwnPhone<'a> {
    pub loaded: &'a LoadedConfig,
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
        let request = RunRequest {
            answer: answer.as_ref(),
            folder: Some(&folder),
            ..RunRequest::new(&loaded, goal.text)
        };
        journal
            .record(Body::AgentNotice(AgentNotice { kind: AgentNoticeKind::Run, text: folder.clone() }))
            .map_err(unfit)?;
        let run = RunOutput::default()
            .perform(&request, self.cancel)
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
