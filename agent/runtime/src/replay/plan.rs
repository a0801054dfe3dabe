//! A case as its run recorded it, for a replay that has no suite file.

use events::{Action, RunStarted};
use replay::{Move, Script};

use crate::{CasePlan, Checkpoint, Stage};

/// How a step's checkpoint begins in a record, ours or the Python tool's.
const MARKS: [&str; 3] = ["Checkpoint:", "检查点：", "检查点:"];

impl CasePlan {
    /// `None` for a goal. The suite's card and rules were not recorded.
    pub fn from_recording(started: &RunStarted, script: &Script) -> Result<Option<Self>, String> {
        if !script.skills.is_empty() || script.parts.iter().any(|part| part.stage > 0) {
            return Err("it has skills or several stages, which only `test --replay` repeats".to_owned());
        }
        let Some(case) = &started.case else { return Ok(None) };
        let assertions = case
            .verify
            .as_ref()
            .map(|verify| verify.parse().ok_or("its `verify` cannot be read"))
            .transpose()?;
        let mut plan = Self {
            id: case.case_id.clone(),
            title: started.goal.clone().unwrap_or_default(),
            app: started.app.clone().ok_or("it does not name the app under test")?,
            preconditions: Vec::from_iter(case.preconditions.as_deref().and_then(Stage::from_text)),
            assertions: assertions.unwrap_or_default(),
            postconditions: Vec::from_iter(case.postconditions.as_deref().and_then(Stage::from_text)),
            ..Self::default()
        };
        let (mut steps, mut number) = (Vec::new(), 0);
        for line in case.steps.as_deref().unwrap_or("").lines() {
            match MARKS.iter().find_map(|mark| line.strip_prefix("   ")?.strip_prefix(mark)) {
                Some(text) => plan
                    .checkpoints
                    .push(Checkpoint { after_step: Some(number), text: text.trim().to_owned() }),
                None => {
                    number += usize::from(line.starts_with(&format!("{}. ", number + 1)));
                    steps.push(line);
                }
            }
        }
        plan.steps = steps.join("\n");
        let expected = case.expected_result.as_deref().map(str::trim).filter(|text| !text.is_empty());
        plan.checkpoints.extend(expected.map(|text| Checkpoint { after_step: None, text: text.to_owned() }));
        for made in &script.setup {
            match made {
                Move::Plain(Action::ClearAppData { .. }) => plan.clears_data = true,
                Move::Plain(Action::Fold { expanded }) => plan.posture.expanded = Some(*expanded),
                Move::Plain(Action::Rotate(orientation)) => plan.posture.orientation = Some(*orientation),
                _ => {}
            }
        }
        Ok(Some(plan))
    }
}
