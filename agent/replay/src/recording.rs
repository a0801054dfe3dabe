//! A run's steps as a list of things to do and to check.

use events::{
    ActionKind, Basis, Bounds, CheckpointJudged, Element, Phase, PhaseName, Run, ScreenSeen, Screens, Status,
    Step, Timed,
};

use crate::checks::{Judgement, Subject};
use crate::action::moves_of;
use crate::{Claim, Move, Observation, Place, RecentToasts, ScriptError};

#[derive(Clone, Debug, Default)]
pub struct Script {
    /// What a case did before its first step: stopping, clearing, folding, starting and turning.
    pub setup: Vec<Move>,
    pub parts: Vec<Part>,
    /// Those that its preconditions and postconditions called. They are in none of the parts.
    pub skills: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Part {
    /// `None` for a goal.
    pub phase: Option<PhaseName>,
    /// Preconditions and postconditions may have several; from 0.
    pub stage: usize,
    pub cues: Vec<Cue>,
}

#[derive(Clone, Debug)]
pub struct Cue {
    /// Of the recording.
    pub step: u32,
    /// Where it must happen, if that is known and matters.
    pub place: Option<Place>,
    pub thought: Option<String>,
    pub what: What,
}

#[derive(Clone, Debug)]
pub enum What {
    Do(Box<Move>),
    Check(Box<Claim>),
}

impl Script {
    /// The error says what cannot be repeated.
    pub fn of(run: &Run, screens: &Screens) -> Result<Self, ScriptError> {
        let recording = Recording { run, screens };
        let mut parts = Vec::new();
        let mut tools = run.steps.iter().filter(|step| step.name.is_none()).flat_map(|step| &step.tools);
        if let Some(skill) = tools.find_map(|tool| tool.call.skill.as_ref()) {
            return Err(ScriptError::CallsSkill(skill.clone()));
        }
        for steps in run.steps.chunk_by(|one, next| {
            (one.phase, recording.stage_of(one), one.name.is_some())
                == (next.phase, recording.stage_of(next), next.name.is_some())
        }) {
            if steps[0].name.is_none() {
                parts.push(Part {
                    phase: steps[0].phase,
                    stage: recording.stage_of(&steps[0]),
                    cues: recording.cues(steps)?,
                });
            }
        }
        let skills = run.steps.iter().filter_map(|step| step.name.clone()).collect();
        let mut before_steps = run.outside_steps.clone();
        before_steps.device_ops.retain(|op| run.steps.first().is_none_or(|first| op.at < first.started_at));
        // Unlocking swipes the screen, which is no part of the case.
        before_steps.device_ops.retain(|op| op.value.action_kind().is_some_and(prepares_a_case));
        Ok(Self { setup: moves_of(&before_steps, &[], None)?, parts, skills })
    }

    pub fn parts_of(&self, phase: Option<PhaseName>) -> impl Iterator<Item = &Part> {
        self.parts.iter().filter(move |part| part.phase == phase)
    }

    /// Returns each claim with its cue, in the order in which a replay checks them.
    pub fn claims(&self) -> impl Iterator<Item = (&Cue, &Claim)> {
        self.parts.iter().flat_map(|part| &part.cues).filter_map(|cue| Some((cue, cue.as_claim()?)))
    }

    /// Lets the values vary that differ in `other`, which is another pass of the same case.
    pub fn learn_from(&mut self, other: &Self) {
        for part in &mut self.parts {
            let is_the_same = |theirs: &&Part| (theirs.phase, theirs.stage) == (part.phase, part.stage);
            let theirs = other.parts.iter().filter(is_the_same).flat_map(|part| &part.cues);
            let mut theirs: Vec<_> = theirs.filter_map(Cue::as_claim).collect();
            for cue in &mut part.cues {
                let What::Check(claim) = &mut cue.what else { continue };
                if let Some(position) = theirs.iter().position(|their| their.text == claim.text) {
                    claim.learn_from(theirs.remove(position));
                }
            }
        }
    }

    pub fn typed_texts(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().flat_map(|part| &part.cues).filter_map(|cue| match cue.as_move()? {
            Move::Type { text, .. } => Some(text.as_str()),
            _ => None,
        })
    }
}

impl Cue {
    pub fn as_move(&self) -> Option<&Move> {
        if let What::Do(made) = &self.what { Some(made) } else { None }
    }

    pub fn as_claim(&self) -> Option<&Claim> {
        if let What::Check(claim) = &self.what { Some(claim) } else { None }
    }
}

struct Recording<'a> {
    run: &'a Run,
    screens: &'a Screens,
}

impl Recording<'_> {
    fn phases_up_to<'a>(&'a self, step: &'a Step) -> impl Iterator<Item = &'a Phase> {
        self.run
            .phases
            .iter()
            .filter(|phase| Some(phase.name) == step.phase && phase.started_at <= step.started_at)
    }

    fn stage_of(&self, step: &Step) -> usize {
        self.phases_up_to(step).count().saturating_sub(1)
    }

    fn elements(&self, seen: Option<&Timed<ScreenSeen>>) -> &[Element] {
        seen.and_then(|seen| self.screens.get(&seen.seq)).map_or(&[], |screen| &screen.elements)
    }

    fn frame(&self, step: &Step) -> Option<Bounds> {
        let screens = [step].into_iter().chain(&self.run.steps).filter_map(|step| step.screen.as_ref());
        let (width, height) = screens.into_iter().find_map(|seen| seen.value.width.zip(seen.value.height))?;
        Some(Bounds { left: 0, top: 0, right: width as i32, bottom: height as i32 })
    }

    /// Returns the toasts that were recent when `judged_in` was judged. `steps` are those of its phase.
    fn toasts(&self, steps: &[Step], judged_in: &Step) -> RecentToasts {
        let mut toasts = RecentToasts::default();
        for step in steps.iter().take_while(|step| step.number <= judged_in.number) {
            toasts.add(step.device_notices.iter().map(|notice| &notice.value));
            if step.number < judged_in.number && step.device_ops.iter().any(|op| op.value.acts) {
                toasts.note_action(step.number);
            }
        }
        toasts
    }

    fn check(
        &self,
        steps: &[Step],
        step: &Step,
        seen: Option<&Timed<ScreenSeen>>,
        judgement: Judgement,
    ) -> Cue {
        let (started, toasts) = (&self.run.started, self.toasts(steps, step));
        let instructions = started.case.as_ref().map_or(&started.goal, |case| &case.steps);
        let judgement = Judgement {
            instructions: instructions.as_deref().unwrap_or(""),
            screenshot: seen.and_then(|seen| seen.value.screenshot.as_deref()),
            ..judgement
        };
        let screen = Observation::new(self.elements(seen), &toasts, Vec::new());
        let claim = Claim::of(&judgement, &screen.in_app(seen.and_then(|seen| seen.value.app.as_deref())));
        Cue {
            step: step.number,
            place: seen.and_then(|seen| Place::of(&seen.value)),
            thought: None,
            what: What::Check(Box::new(claim)),
        }
    }

    fn expected_result(&self) -> &str {
        self.run.started.case.as_ref().and_then(|case| case.expected_result.as_deref()).unwrap_or("").trim()
    }

    /// Returns true if `judged` is the expected result, and the agent acted on the phone after it.
    fn is_premature(&self, steps: &[Step], judged: &Timed<CheckpointJudged>) -> bool {
        let text = &judged.value.checkpoint;
        let case_steps = self.run.started.case.as_ref().and_then(|case| case.steps.as_deref()).unwrap_or("");
        let is_also_a_steps =
            case_steps.lines().any(|line| line.starts_with("   ") && line.ends_with(text.as_str()));
        text == self.expected_result() && !is_also_a_steps && has_acted_since(steps, judged.seq)
    }

    fn cues(&self, steps: &[Step]) -> Result<Vec<Cue>, ScriptError> {
        let mut cues = Vec::new();
        for step in steps {
            let (seen, elements) = (step.screen.as_ref(), self.elements(step.screen.as_ref()));
            for judged in &step.checkpoints {
                // An assertion is recorded as its JSON, and judged afresh.
                let is_an_assertion = judged.value.checkpoint.starts_with("{\"type\":");
                if judged.value.passed && !is_an_assertion && !self.is_premature(steps, judged) {
                    cues.push(self.check(steps, step, seen, Judgement::of(&judged.value)));
                }
            }
            // The screens between two calls of one reply were not recorded.
            let mut place = seen.and_then(|seen| Place::of(&seen.value));
            for mut made in moves_of(step, elements, self.frame(step))? {
                self.fold_scrolling_into(&mut made, place.as_ref(), &mut cues);
                let place = place.take().filter(|_| !made.needs_no_screen());
                cues.push(Cue {
                    step: step.number,
                    place,
                    thought: step.thought().map(str::to_owned),
                    what: What::Do(Box::new(made)),
                });
            }
        }
        // What a run that went wrong ended on is no evidence.
        let has_held = |last: &&Step| {
            let phase = self.phases_up_to(last).last().and_then(|phase| phase.finished.as_ref());
            phase.map_or(matches!(self.run.status(), Status::Passed | Status::Unjudged), |finished| {
                finished.value.ok
            })
        };
        cues.extend(steps.last().filter(has_held).and_then(|last| self.closing_check(steps, last, &cues)));
        Ok(cues)
    }

    /// Swipes that only brought a target into sight are left to the search for it.
    fn fold_scrolling_into(&self, made: &mut Move, place: Option<&Place>, cues: &mut Vec<Cue>) {
        let (Move::Touch(_, target) | Move::Type { into: Some(target), .. }) = made else { return };
        let (Some(selector), Some(scroller)) = (&target.selector, &mut target.scroller) else { return };
        while let Some(last) = cues.last()
            && let Some(Move::Swipe { stroke, .. }) = last.as_move()
            && stroke.is_vertical()
            && last.place.as_ref().is_none_or(|own| Some(own) == place)
        {
            let before = self.elements(self.run.step(last.step).and_then(|step| step.screen.as_ref()));
            if selector.find(before).is_some_and(|seen| seen.orig_bounds.is_none()) {
                return;
            }
            scroller.swipe.get_or_insert(*stroke);
            cues.pop();
        }
    }

    /// What the verdict rested on, where no checkpoint says.
    fn closing_check(&self, steps: &[Step], last: &Step, cues: &[Cue]) -> Option<Cue> {
        let has_acted = cues.last().is_some_and(|cue| cue.step == last.number && cue.as_move().is_some());
        let seen = self
            .run
            .final_screen
            .as_ref()
            .filter(|_| has_acted && last.phase.is_none())
            .or(last.screen.as_ref());
        let said =
            self.phases_up_to(last).last().and_then(|phase| phase.finished.as_ref()?.value.reason.as_deref());
        let message = said.or(self.run.reason()).unwrap_or("");
        let closing_call = last.tools.iter().rfind(|tool| tool.call.name == "complete");
        let named = closing_call
            .and_then(|tool| serde_json::from_value(tool.call.args.to_value()["elements"].take()).ok());
        let named: Vec<u32> = named.unwrap_or_default();
        let closing = |subject, checkpoint, elements| {
            let judgement = Judgement {
                subject,
                checkpoint,
                instructions: "",
                evidence: message,
                elements,
                basis: Basis::Model,
                screenshot: None,
            };
            self.check(steps, last, seen, judgement)
        };
        match last.phase {
            // A goal's quotes are what to type or tap, not what to see.
            None => Some(closing(Subject::Outcome, "", &named)),
            Some(PhaseName::Test) => {
                let expected = self.expected_result();
                let mut since_the_last_move = cues
                    .iter()
                    .rev()
                    .take_while(|cue| cue.as_move().is_none_or(|made| matches!(made, Move::Wait { .. })));
                let is_judged =
                    since_the_last_move.any(|cue| cue.as_claim().is_some_and(|claim| claim.text == expected));
                (!is_judged && !expected.is_empty()).then(|| closing(Subject::Outcome, expected, &[]))
            }
            Some(PhaseName::Preconditions) => Some(closing(Subject::Precondition, "", &named))
                .filter(|cue| said.is_some() && cue.as_claim().is_some_and(|claim| !claim.checks.is_empty())),
            Some(_) => None,
        }
    }
}

fn has_acted_since(steps: &[Step], seq: u64) -> bool {
    steps.iter().flat_map(|step| &step.device_ops).any(|op| op.value.acts && op.seq > seq)
}

impl<'a> Judgement<'a> {
    fn of(judged: &'a CheckpointJudged) -> Self {
        Self {
            subject: Subject::Outcome,
            checkpoint: &judged.checkpoint,
            instructions: "",
            evidence: judged.evidence.as_deref().unwrap_or(""),
            elements: &judged.elements,
            basis: judged.basis(),
            screenshot: None,
        }
    }
}

/// Returns true for an action that brings the app or the phone into the state in which a case begins.
fn prepares_a_case(kind: ActionKind) -> bool {
    use ActionKind::{ClearAppData, Fold, InstallApp, Rotate, StartApp, StopApp};
    [StartApp, StopApp, ClearAppData, InstallApp, Rotate, Fold].contains(&kind)
}
