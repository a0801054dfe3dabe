//! Checking the model's judgement of a checkpoint before it counts.

use device::Perception;
use events::{AgentNoticeKind, Basis, CheckpointJudged, Judge};
use replay::{CheckResult, CheckpointEvidence};

use super::checkpoints::{Checkpoints, to_observation};
use super::picture_check;
use crate::Recorder;
use crate::screen_observer::RecordedScreen;
use crate::session::Session;
use crate::tools::{CheckpointArguments, ToolError};
use crate::verdict::Verdict;

/// The model's answer to whether a checkpoint holds, or whether the task succeeded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Judgement {
    Yes,
    No,
    CannotTell,
}

/// What supports a checkpoint that the model has passed.
enum CheckpointSupport {
    /// The screen has the quoted texts.
    Text,
    /// A separate model read this text in the screenshot.
    Picture(String),
    /// The checkpoint quotes nothing that could be checked.
    ModelOnly,
    /// Nothing confirms the pass, for this reason.
    Unconfirmed(String),
}

impl Checkpoints<'_> {
    /// Checks and records a call of the `checkpoint` tool. Returns the verdict if the judgement ends the case.
    pub async fn judge(
        &mut self,
        session: &Session<'_>,
        arguments: &CheckpointArguments,
        screen: &RecordedScreen,
    ) -> Result<Option<Verdict>, ToolError> {
        let recorder = session.recorder;
        let count = self.all.len();
        let number = usize::try_from(arguments.number).unwrap_or(0);
        if !(1..=count).contains(&number) {
            return Err(ToolError::Invalid(format!("the checkpoints are numbered from 1 to {count}")));
        }
        let mut evidence = arguments.evidence.clone();
        if evidence.trim().is_empty() {
            return Err(ToolError::Invalid("`evidence` must say what on the screen shows it".to_owned()));
        }
        let basis = match arguments.judgement {
            Judgement::CannotTell => {
                let reason = format!("the model cannot tell: {evidence}");
                return Ok(Some(self.record_unconfirmed(recorder, number, &reason)));
            }
            Judgement::No => Basis::Model,
            Judgement::Yes => {
                self.check_that_the_agent_acted(recorder, number)?;
                if let Some(reason) = self.refutation_by_the_recording(session, number, &screen.perception) {
                    return Ok(self.record_by_rule(recorder, number, false, reason));
                }
                match self.find_support(session, number, screen).await {
                    CheckpointSupport::Text => Basis::Text,
                    CheckpointSupport::ModelOnly => Basis::Model,
                    CheckpointSupport::Picture(read) => {
                        evidence += &format!(" A separate look at the screenshot read: {read}");
                        Basis::Picture
                    }
                    CheckpointSupport::Unconfirmed(reason) => {
                        return self.doubt(recorder, number, reason).map(Some);
                    }
                }
            }
        };
        let mut elements = arguments.details.elements.clone().unwrap_or_default();
        elements.retain(|index| screen.perception.element(*index).is_ok());
        let judged = CheckpointJudged {
            checkpoint: self.text(number).to_owned(),
            passed: arguments.judgement == Judgement::Yes,
            judge: Judge::Model,
            evidence: Some(evidence),
            basis: Some(basis),
            unconfirmed: false,
            elements,
        };
        Ok(self.record(recorder, number, judged, Some(screen.perception.page.to_string())))
    }

    /// Refuses a pass of the last checkpoint before any action, but only once, because some cases only look.
    ///
    /// An earlier checkpoint is not questioned, since the preconditions may have made it hold already.
    fn check_that_the_agent_acted(&mut self, recorder: &Recorder, number: usize) -> Result<(), ToolError> {
        if self.has_acted || number < self.all.len() {
            return Ok(());
        }
        if !self.was_told_to_act {
            self.was_told_to_act = true;
            return Err(ToolError::Refused(
                "not accepted: you have done no step yet. Do it first, or judge again if it needs no action"
                    .to_owned(),
            ));
        }
        let warning = format!("Checkpoint {number} was passed before any action on the phone.");
        recorder.notice(AgentNoticeKind::Warning, warning);
        Ok(())
    }

    /// Returns why the checkpoint fails, if a replay is being healed and the screen lacks quotes that the recording had.
    fn refutation_by_the_recording(
        &self,
        session: &Session,
        number: usize,
        screen: &Perception,
    ) -> Option<String> {
        let text = self.redacted_text(number, &session.recorder.redactor());
        let (_, recorded) =
            session.replay?.script.checkpoints().find(|(_, recorded)| recorded.text == text)?;
        let is_lacking = matches!(
            self.weigh(session.recorder, number, screen),
            CheckpointEvidence::Missing(_) | CheckpointEvidence::Contradicted(_)
        );
        match recorded.evaluate(&to_observation(screen, &self.toasts)) {
            CheckResult::Refuted(reason) if is_lacking => Some(reason),
            CheckResult::Refuted(_) | CheckResult::Unconfirmed(_) | CheckResult::Passed => None,
        }
    }

    /// Looks for the checkpoint's quotes among the screen's texts, and then in its screenshot.
    async fn find_support(
        &self,
        session: &Session<'_>,
        number: usize,
        screen: &RecordedScreen,
    ) -> CheckpointSupport {
        let lack = match self.weigh(session.recorder, number, &screen.perception) {
            CheckpointEvidence::Text => return CheckpointSupport::Text,
            CheckpointEvidence::ModelOnly => return CheckpointSupport::ModelOnly,
            CheckpointEvidence::Contradicted(reason) => return CheckpointSupport::Unconfirmed(reason),
            CheckpointEvidence::Missing(lack) => lack,
        };
        let text = self.redacted_text(number, &session.recorder.redactor());
        match picture_check::confirm(session, &text, screen.picture.as_ref()).await {
            Ok(read) if lack.is_supplied_by(&read) => CheckpointSupport::Picture(read),
            Ok(read) => CheckpointSupport::Unconfirmed(format!(
                "{}, and a separate look at the screenshot read: {read}",
                lack.reason
            )),
            Err(error) => CheckpointSupport::Unconfirmed(format!("{}, and {error}", lack.reason)),
        }
    }
}
