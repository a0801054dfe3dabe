//! The tools with which the model judges: `checkpoint` and `complete`.

use events::FailureKind;

use super::StepLoop;
use super::calls::{ReplyScreens, ToolOutput};
use crate::case::Judgement;
use crate::tools::{CheckpointArguments, CompleteArguments, ToolError};
use crate::verdict::Verdict;

fn not_seen_yet() -> ToolError {
    ToolError::Refused("not accepted, as you have not yet seen what your action did".to_owned())
}

impl StepLoop<'_> {
    /// Returns the number of the checkpoint that the call passes, if the program can check it without the model.
    pub(super) fn checkpoint_to_check_unseen(
        &self,
        arguments: &CheckpointArguments,
        screens: &ReplyScreens,
    ) -> Option<usize> {
        if arguments.judgement != Judgement::Yes {
            return None;
        }
        let number = usize::try_from(arguments.number).ok()?;
        let checkpoints = &self.task.case.as_ref()?.checkpoints;
        let allows = |before| checkpoints.can_be_checked_unseen(self.session.recorder, number, before);
        if screens.acted_on.as_ref().is_none_or(allows) && allows(&screens.shown.perception) {
            Some(number)
        } else {
            None
        }
    }

    pub(super) async fn judge_checkpoint(
        &mut self,
        arguments: &CheckpointArguments,
        screens: &ReplyScreens<'_>,
    ) -> Result<ToolOutput, ToolError> {
        let unseen = self.checkpoint_to_check_unseen(arguments, screens).zip(screens.recorded.as_ref());
        let Some(case) = &mut self.task.case else {
            return Err(ToolError::Invalid("this task has no checkpoints".to_owned()));
        };
        if screens.has_acted {
            let (number, now) = unseen.ok_or_else(not_seen_yet)?;
            case.checkpoints.check_unseen(self.session.recorder, number, &now.perception)?;
            return Ok(ToolOutput::new("The text is on the new screen, so it holds."));
        }
        let verdict = case.checkpoints.judge(self.session, arguments, screens.shown).await?;
        Ok(ToolOutput { text: "Recorded.".to_owned(), verdict })
    }

    pub(super) async fn complete(
        &mut self,
        arguments: &CompleteArguments,
        screens: &ReplyScreens<'_>,
    ) -> Result<ToolOutput, ToolError> {
        let claims_success = arguments.judgement == Judgement::Yes;
        // After an action, only the program's own check of the expected result can replace a look by the model.
        let is_checked = claims_success
            && screens.recorded.is_some()
            && self.task.case.as_ref().is_some_and(|case| case.checkpoints.has_expected_result_passed());
        if screens.has_acted && !is_checked {
            return Err(not_seen_yet());
        }
        let message = &arguments.message;
        let verdict = match arguments.judgement {
            Judgement::Yes => Verdict::passed(message),
            Judgement::No => Verdict::failure(FailureKind::Expectation, message),
            Judgement::CannotTell => {
                Verdict::failure(FailureKind::Unconfirmed, format!("The model cannot tell: {message}"))
            }
        };
        if let Some(case) = &mut self.task.case {
            let screen = screens.recorded.as_ref().unwrap_or(screens.shown);
            case.checkpoints.recheck_expected_result(self.session.recorder, &screen.perception);
            case.check_completion(self.session, claims_success).await?;
        }
        Ok(ToolOutput { text: message.clone(), verdict: Some(verdict) })
    }
}
