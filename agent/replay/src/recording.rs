//! Builds a [`Script`] from a recorded run.

use events::{
    ActionKind, Basis, Bounds, CheckpointJudged, Element, Phase, PhaseName, Run, ScreenSeen, Screens, Status,
    Step, Timed, ToolName,
};

use crate::action::actions_of;
use crate::checks::{JudgementKind, RecordedJudgement};
use crate::{
    Instruction, InstructionKind, ObservedScreen, PageRef, RecentToasts, RecordedAction, RecordedCheckpoint,
    Script, ScriptError, ScriptSection,
};

impl Script {
    /// Builds the script that repeats `run`. `screens` are that run's stored screens.
    pub fn from_run(run: &Run, screens: &Screens) -> Result<Self, ScriptError> {
        let mut agent_calls =
            run.steps.iter().filter(|step| step.name.is_none()).flat_map(|step| &step.tools);
        if let Some(skill) = agent_calls.find_map(|tool| tool.call.skill.as_ref()) {
            return Err(ScriptError::CallsSkill(skill.clone()));
        }
        let recording = Recording { run, screens };
        let section_key = |step: &Step| (step.phase, recording.stage_of(step), step.name.is_some());
        let mut sections = Vec::new();
        for steps in run.steps.chunk_by(|step, next| section_key(step) == section_key(next)) {
            let (phase, stage, calls_skills) = section_key(&steps[0]);
            if !calls_skills {
                sections.push(ScriptSection { phase, stage, instructions: recording.instructions(steps)? });
            }
        }
        let skills = run.steps.iter().filter_map(|step| step.name.clone()).collect();
        Ok(Self { setup: recording.setup_actions()?, sections, skills })
    }
}

/// A run and its screens. In its methods, `steps` are always the steps of one section.
struct Recording<'a> {
    run: &'a Run,
    screens: &'a Screens,
}

impl Recording<'_> {
    fn setup_actions(&self) -> Result<Vec<RecordedAction>, ScriptError> {
        let mut setup = self.run.outside_steps.clone();
        setup.device_ops.retain(|op| {
            let is_before_steps = self.run.steps.first().is_none_or(|first| op.at < first.started_at);
            is_before_steps && op.value.action_kind().is_some_and(prepares_a_case)
        });
        actions_of(&setup, &[], None)
    }

    /// Returns the stages of `step`'s phase that had begun by then. The last is the one that `step` is in.
    fn stages_up_to<'a>(&'a self, step: &'a Step) -> impl Iterator<Item = &'a Phase> {
        self.run
            .phases
            .iter()
            .filter(|phase| Some(phase.name) == step.phase && phase.started_at <= step.started_at)
    }

    fn stage_of(&self, step: &Step) -> usize {
        self.stages_up_to(step).count().saturating_sub(1)
    }

    /// Returns true if the stage or the goal that `step` belongs to ended well.
    fn has_succeeded(&self, step: &Step) -> bool {
        match self.stages_up_to(step).last().and_then(|phase| phase.finished.as_ref()) {
            Some(finished) => finished.value.ok,
            None => matches!(self.run.status(), Status::Passed | Status::Unjudged),
        }
    }

    fn elements(&self, seen: Option<&Timed<ScreenSeen>>) -> &[Element] {
        seen.and_then(|seen| self.screens.get(&seen.seq)).map_or(&[], |screen| &screen.elements)
    }

    /// Returns the whole screen of `step`. If its size was not recorded, the first known size in the run is used.
    fn screen_bounds(&self, step: &Step) -> Option<Bounds> {
        let size_in = |step: &Step| {
            let seen = &step.screen.as_ref()?.value;
            seen.width.zip(seen.height)
        };
        let (width, height) = size_in(step).or_else(|| self.run.steps.iter().find_map(size_in))?;
        Some(Bounds { left: 0, top: 0, right: width as i32, bottom: height as i32 })
    }

    fn expected_result(&self) -> &str {
        self.run.started.case.as_ref().and_then(|case| case.expected_result.as_deref()).unwrap_or("").trim()
    }

    /// Returns the case's steps, or the goal if the run has no case.
    fn task(&self) -> &str {
        let started = &self.run.started;
        started.case.as_ref().map_or(&started.goal, |case| &case.steps).as_deref().unwrap_or("")
    }

    fn instructions(&self, steps: &[Step]) -> Result<Vec<Instruction>, ScriptError> {
        let mut instructions = Vec::new();
        for step in steps {
            let seen = step.screen.as_ref();
            for judged in step.checkpoints.iter().filter(|judged| self.is_replayed(steps, judged)) {
                let judgement = RecordedJudgement {
                    kind: JudgementKind::Outcome,
                    checkpoint: &judged.value.checkpoint,
                    task: self.task(),
                    evidence: judged.value.evidence.as_deref().unwrap_or(""),
                    elements: &judged.value.elements,
                    basis: judged.value.basis(),
                };
                instructions.push(self.checkpoint(steps, step, seen, &judgement));
            }
            // Only a step's first action has a page, because the screens between its actions were not recorded.
            let mut page = seen.and_then(|seen| PageRef::from_screen(&seen.value));
            for mut action in actions_of(step, self.elements(seen), self.screen_bounds(step))? {
                self.absorb_scrolling(&mut action, page.as_ref(), &mut instructions);
                instructions.push(Instruction {
                    step: step.number,
                    page: page.take().filter(|_| !action.works_on_any_screen()),
                    thought: step.thought().map(str::to_owned),
                    kind: InstructionKind::Action(Box::new(action)),
                });
            }
        }
        // The last screen of a run that went wrong is no evidence of what should be shown.
        if let Some(last) = steps.last()
            && self.has_succeeded(last)
            && let Some(checkpoint) = self.final_checkpoint(steps, last, &instructions)
        {
            instructions.push(checkpoint);
        }
        Ok(instructions)
    }

    /// Returns true if a replay must confirm `judged` at the point where the recording judged it.
    fn is_replayed(&self, steps: &[Step], judged: &Timed<CheckpointJudged>) -> bool {
        // The log holds an assertion as its JSON. A replay judges the case's assertions again.
        let is_an_assertion = judged.value.checkpoint.starts_with("{\"type\":");
        judged.value.passed && !is_an_assertion && !self.is_premature(steps, judged)
    }

    /// Returns true if `judged` is the expected result, and the agent acted on the phone after judging it.
    fn is_premature(&self, steps: &[Step], judged: &Timed<CheckpointJudged>) -> bool {
        let text = judged.value.checkpoint.as_str();
        let case_steps = self.run.started.case.as_ref().and_then(|case| case.steps.as_deref()).unwrap_or("");
        let is_also_a_step_checkpoint =
            case_steps.lines().any(|line| line.starts_with("   ") && line.ends_with(text));
        let mut ops = steps.iter().flat_map(|step| &step.device_ops);
        text == self.expected_result()
            && !is_also_a_step_checkpoint
            && ops.any(|op| op.value.acts && op.seq > judged.seq)
    }

    /// Returns the instruction for a `judgement` that was made in `step`, on the screen `seen`.
    fn checkpoint(
        &self,
        steps: &[Step],
        step: &Step,
        seen: Option<&Timed<ScreenSeen>>,
        judgement: &RecordedJudgement,
    ) -> Instruction {
        let toasts = recent_toasts(steps, step);
        let app = seen.and_then(|seen| seen.value.app.as_deref());
        let screenshot = seen.and_then(|seen| seen.value.screenshot.as_deref());
        let screen = ObservedScreen::new(self.elements(seen), &toasts, Vec::new()).in_app(app);
        Instruction {
            step: step.number,
            page: seen.and_then(|seen| PageRef::from_screen(&seen.value)),
            thought: None,
            kind: InstructionKind::Checkpoint(Box::new(RecordedCheckpoint::new(
                judgement, &screen, screenshot,
            ))),
        }
    }

    /// Removes the swipes at the end of `earlier` that only brought the target of `action` into view.
    /// A replay scrolls until it finds the target instead.
    fn absorb_scrolling(
        &self,
        action: &mut RecordedAction,
        page: Option<&PageRef>,
        earlier: &mut Vec<Instruction>,
    ) {
        let (RecordedAction::Touch(_, target) | RecordedAction::Type { into: Some(target), .. }) = action
        else {
            return;
        };
        let Some(selector) = &target.selector else { return };
        let Some(container) = &mut target.scroll_container else { return };
        while let Some(last) = earlier.last()
            && let Some(RecordedAction::Swipe { stroke, .. }) = last.as_action()
            && stroke.is_vertical()
            && (last.page.is_none() || last.page.as_ref() == page)
        {
            let before_swipe = self.elements(self.run.step(last.step).and_then(|step| step.screen.as_ref()));
            let was_fully_visible =
                selector.find(before_swipe).is_some_and(|found| found.orig_bounds.is_none());
            if was_fully_visible {
                return;
            }
            container.swipe.get_or_insert(*stroke);
            earlier.pop();
        }
    }

    /// Returns a checkpoint for the screen that the section ended on, unless `earlier` covers that already.
    fn final_checkpoint(&self, steps: &[Step], last: &Step, earlier: &[Instruction]) -> Option<Instruction> {
        let ends_with_an_action = earlier
            .last()
            .is_some_and(|instruction| instruction.step == last.number && instruction.as_action().is_some());
        let seen = match &self.run.final_screen {
            Some(final_screen) if ends_with_an_action && last.phase.is_none() => Some(final_screen),
            _ => last.screen.as_ref(),
        };
        let phase_reason =
            self.stages_up_to(last).last().and_then(|phase| phase.finished.as_ref()?.value.reason.as_deref());
        let named_elements = elements_named_on_completion(last).unwrap_or_default();
        let judgement = RecordedJudgement {
            kind: JudgementKind::Outcome,
            checkpoint: "",
            task: self.task(),
            evidence: phase_reason.or(self.run.reason()).unwrap_or(""),
            elements: &named_elements,
            basis: Basis::Model,
        };
        match last.phase {
            // A goal is not used as the checkpoint's text, because it quotes what to type or tap, not what to see.
            None => Some(self.checkpoint(steps, last, seen, &judgement)),
            Some(PhaseName::Test) => {
                let expected = self.expected_result();
                if expected.is_empty() || is_checked_since_last_action(expected, earlier) {
                    return None;
                }
                let judgement = RecordedJudgement { checkpoint: expected, elements: &[], ..judgement };
                Some(self.checkpoint(steps, last, seen, &judgement))
            }
            Some(PhaseName::Preconditions) => {
                let judgement = RecordedJudgement { kind: JudgementKind::Precondition, ..judgement };
                let instruction = self.checkpoint(steps, last, seen, &judgement);
                let has_checks = !instruction.as_checkpoint()?.checks.is_empty();
                (phase_reason.is_some() && has_checks).then_some(instruction)
            }
            Some(PhaseName::Setup | PhaseName::Postconditions | PhaseName::Teardown) => None,
        }
    }
}

/// Returns the toasts that were recent at the start of `current`, which is one of `steps`.
fn recent_toasts(steps: &[Step], current: &Step) -> RecentToasts {
    let mut toasts = RecentToasts::default();
    for step in steps.iter().take_while(|step| step.number <= current.number) {
        toasts.add(step.device_notices.iter().map(|notice| &notice.value));
        if step.number < current.number && step.device_ops.iter().any(|op| op.value.acts) {
            toasts.note_action(step.number);
        }
    }
    toasts
}

/// Returns the indexes that the model gave as evidence when it called `complete` in `step`.
fn elements_named_on_completion(step: &Step) -> Option<Vec<u32>> {
    let completion = step.tools.iter().rfind(|tool| tool.call.tool() == Some(ToolName::Complete))?;
    serde_json::from_value(completion.call.args.to_value().get_mut("elements")?.take()).ok()
}

/// Returns true if a checkpoint with `text` follows the last action in `instructions`. Waiting is no action here.
fn is_checked_since_last_action(text: &str, instructions: &[Instruction]) -> bool {
    for instruction in instructions.iter().rev() {
        match &instruction.kind {
            InstructionKind::Checkpoint(checkpoint) if checkpoint.text == text => return true,
            InstructionKind::Action(action) if !matches!(**action, RecordedAction::Wait { .. }) => {
                return false;
            }
            InstructionKind::Checkpoint(_) | InstructionKind::Action(_) => {}
        }
    }
    false
}

/// Returns true for an action that brings the app or the phone into the state in which a case begins.
fn prepares_a_case(kind: ActionKind) -> bool {
    match kind {
        ActionKind::StartApp
        | ActionKind::StopApp
        | ActionKind::ClearAppData
        | ActionKind::InstallApp
        | ActionKind::Rotate
        | ActionKind::Fold => true,
        // Before the first step, these come from unlocking the phone, which is no part of the case.
        ActionKind::Tap
        | ActionKind::DoubleTap
        | ActionKind::LongPress
        | ActionKind::Swipe
        | ActionKind::Drag
        | ActionKind::Pinch
        | ActionKind::InputText
        | ActionKind::PressKey
        | ActionKind::Unlock => false,
    }
}
