//! Rebuilding a case from its recorded run, for a replay that has no suite file.

use events::{Action, ActionKind, RunStarted};
use replay::{RecordedAction, Script};

use crate::{CaseCondition, CasePlan, Checkpoint};

/// In a case's recorded `steps`, the line of a checkpoint begins with this. It is a part of the log format.
pub const CHECKPOINT_LINE_PREFIX: &str = "   Checkpoint:";
/// The Python tool also writes these in Chinese.
const CHECKPOINT_PREFIXES: [&str; 3] = [CHECKPOINT_LINE_PREFIX, "   检查点：", "   检查点:"];

/// Why a recorded case cannot be replayed without its suite file. Each text continues a sentence about the run.
#[derive(Debug, thiserror::Error)]
pub enum RecordedCaseError {
    /// The log does not have enough to repeat skills, or a phase of several stages.
    #[error("it has skills or several stages, which only `test --replay` repeats")]
    NeedsSuite,
    /// The recorded assertions are not valid.
    #[error("its `verify` cannot be read")]
    InvalidAssertions,
    /// The log has no bundle name.
    #[error("it does not name the app under test")]
    MissingApp,
}

impl CasePlan {
    /// Rebuilds the case that a run recorded, or returns `None` if the run had a goal instead.
    ///
    /// The case lacks the suite's app card and rules, because a log does not have them.
    pub fn from_recording(started: &RunStarted, script: &Script) -> Result<Option<Self>, RecordedCaseError> {
        if !script.skills.is_empty() || script.sections.iter().any(|section| section.stage > 0) {
            return Err(RecordedCaseError::NeedsSuite);
        }
        let Some(case) = &started.case else { return Ok(None) };
        let assertions = case
            .verify
            .as_ref()
            .map(|verify| verify.parse().ok_or(RecordedCaseError::InvalidAssertions))
            .transpose()?;
        let mut plan = Self {
            id: case.case_id.clone(),
            title: started.goal.clone().unwrap_or_default(),
            app: started.app.clone().ok_or(RecordedCaseError::MissingApp)?,
            preconditions: Vec::from_iter(case.preconditions.as_deref().and_then(CaseCondition::from_text)),
            assertions: assertions.unwrap_or_default(),
            postconditions: Vec::from_iter(case.postconditions.as_deref().and_then(CaseCondition::from_text)),
            ..Self::default()
        };
        let mut steps = Vec::new();
        let mut number = 0;
        for line in case.steps.as_deref().unwrap_or("").lines() {
            match CHECKPOINT_PREFIXES.iter().find_map(|prefix| line.strip_prefix(prefix)) {
                Some(text) => plan
                    .checkpoints
                    .push(Checkpoint { after_step: Some(number), text: text.trim().to_owned() }),
                None => {
                    if line.starts_with(&format!("{}. ", number + 1)) {
                        number += 1;
                    }
                    steps.push(line);
                }
            }
        }
        plan.steps = steps.join("\n");
        let expected = case.expected_result.as_deref().map(str::trim).filter(|text| !text.is_empty());
        plan.checkpoints.extend(expected.map(|text| Checkpoint { after_step: None, text: text.to_owned() }));
        for recorded in &script.setup {
            let RecordedAction::Plain(action) = recorded else { continue };
            plan.clears_data |= action.kind() == ActionKind::ClearAppData;
            if let Action::Fold { expanded } = action {
                plan.posture.expanded = Some(*expanded);
            }
            if let Action::Rotate(orientation) = action {
                plan.posture.orientation = Some(*orientation);
            }
        }
        Ok(Some(plan))
    }
}
