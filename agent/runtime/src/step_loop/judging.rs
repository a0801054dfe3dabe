//! The calls by which the model judges: `checkpoint` and `complete`.

use events::FailureKind;

use super::StepLoop;
use super::calls::{Done, ReplyScreens};
use crate::case::{Judgement, ModelJudgement};

use crate::tools::{Arguments, ToolError};
use crate::verdict::Verdict;

fn not_seen_yet() -> ToolError {
    ToolError::Refused("not accepted, as you have not yet seen what your action did".to_owned())
}

impl StepLoop<'_> {
    /// Returns the number of the checkpoint that the call passes, if the program can check it without the model.
    pub(super) fn checkpoint_to_check_unseen(
        &self,
        arguments: &Arguments,
        screens: &ReplyScreens,
    ) -> Option<usize> {
        let number = usize::try_from(arguments.whole_number("number").ok()?).ok()?;
        let checkpoints = &self.task.case.as_ref()?.checkpoints;
        let is_passed = matches!(answer_in(arguments, "passed"), Ok(Judgement::Yes));
        let mut earlier = screens.acted_on.iter().chain([&screens.shown.perception]);
        (is_passed && earlier.all(|screen| checkpoints.can_be_checked_unseen(self.session, number, screen)))
            .then_some(number)
    }

    pub(super) async fn judge_checkpoint(
        &mut self,
        arguments: &Arguments,
        screens: &ReplyScreens<'_>,
    ) -> Result<Done, ToolError> {
        let unseen = self.checkpoint_to_check_unseen(arguments, screens).zip(screens.recorded.as_ref());
        let case = self
            .task
            .case
            .as_mut()
            .ok_or_else(|| ToolError::Invalid("this task has no checkpoints".to_owned()))?;
        if screens.has_acted {
            let (number, now) = unseen.ok_or_else(not_seen_yet)?;
            case.checkpoints.check_unseen(self.session, number, &now.perception)?;
            return Ok(("The text is on the new screen, so it holds.".to_owned(), None));
        }
        let judgement = ModelJudgement {
            number: arguments.whole_number("number")?,
            answer: answer_in(arguments, "passed")?,
            evidence: arguments.words("evidence").unwrap_or_default(),
            // The numbers only narrow what a replay checks, so a list that cannot be read is no fault.
            elements: arguments.optional("elements", "").ok().flatten().unwrap_or_default(),
        };
        Ok(("Recorded.".to_owned(), case.checkpoints.judge(self.session, judgement, screens.shown).await?))
    }

    pub(super) async fn complete(
        &mut self,
        arguments: &Arguments,
        screens: &ReplyScreens<'_>,
    ) -> Result<Done, ToolError> {
        let answer = answer_in(arguments, "success")?;
        // After an action, only the program's own check of the expected result can stand in for the model's look.
        let is_checked = answer == Judgement::Yes
            && screens.recorded.is_some()
            && self.task.case.as_ref().is_some_and(|case| case.checkpoints.has_expected_result_passed());
        if screens.has_acted && !is_checked {
            return Err(not_seen_yet());
        }
        let message = arguments.words("message").or_else(|| arguments.words("reason")).unwrap_or_default();
        let verdict = match answer {
            Judgement::Yes => Verdict::passed(&message),
            Judgement::No => Verdict::failure(FailureKind::Expectation, &message),
            Judgement::CannotTell => {
                Verdict::failure(FailureKind::Unconfirmed, format!("The model cannot tell: {message}"))
            }
        };
        if let Some(case) = &mut self.task.case {
            let screen = screens.recorded.as_ref().unwrap_or(screens.shown);
            case.checkpoints.recheck_expected_result(self.session, &screen.perception);
            case.check_completion(self.session, answer == Judgement::Yes).await?;
        }
        Ok((message, Some(verdict)))
    }
}

/// Reads the flag `name`, unless the model has set `cannot_tell`.
fn answer_in(arguments: &Arguments, name: &str) -> Result<Judgement, ToolError> {
    if arguments.flag("cannot_tell")? == Some(true) {
        return Ok(Judgement::CannotTell);
    }
    Ok(if arguments.required_flag(name)? { Judgement::Yes } else { Judgement::No })
}
