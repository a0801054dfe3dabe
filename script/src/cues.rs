//! A run's steps as a list of things to do and to check.

use events::{Bounds, Element, Phase, PhaseName, Run, ScreenSeen, Screens, Status, Step, Timed};

use crate::moves::moves_of;
use crate::{Basis, Claim, Move, Place};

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
    pub fn of(run: &Run, screens: &Screens) -> Result<Self, String> {
        let recording = Recording { run, screens };
        let mut parts = Vec::new();
        let mut tools = run.steps.iter().filter(|step| step.name.is_none()).flat_map(|step| &step.tools);
        if let Some(skill) = tools.find_map(|tool| tool.call.skill.as_ref()) {
            return Err(format!("the agent called the skill {skill}, whose answer may be another next time"));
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
        before_steps.device_ops.retain(|op| op.what.op.contains("_app") || op.what.op.starts_with("set_"));
        Ok(Self { setup: moves_of(&before_steps, &[], None)?, parts, skills })
    }

    pub fn parts_of(&self, phase: Option<PhaseName>) -> impl Iterator<Item = &Part> {
        self.parts.iter().filter(move |part| part.phase == phase)
    }

    /// The claims of the checkpoint with this text.
    pub fn claims_of<'a>(&'a self, checkpoint: &'a str) -> impl Iterator<Item = &'a Claim> {
        let cues = self.parts_of(Some(PhaseName::Test)).flat_map(|part| &part.cues);
        cues.filter_map(|cue| if let What::Check(claim) = &cue.what { Some(claim.as_ref()) } else { None })
            .filter(move |claim| claim.text == checkpoint)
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
        let (width, height) = screens.into_iter().find_map(|seen| seen.what.width.zip(seen.what.height))?;
        Some(Bounds { left: 0, top: 0, right: width as i32, bottom: height as i32 })
    }

    fn check(&self, step: &Step, seen: Option<&Timed<ScreenSeen>>, text: &str, evidence: &str) -> Cue {
        let notices: Vec<_> =
            step.device_notices.iter().filter_map(|notice| notice.what.text.clone()).collect();
        let mut claim = Claim::of(text, evidence, self.elements(seen), &notices);
        claim.screenshot = seen.and_then(|seen| seen.what.screenshot.clone());
        Cue {
            step: step.number,
            place: seen.and_then(|seen| Place::of(&seen.what)),
            thought: None,
            what: What::Check(Box::new(claim)),
        }
    }

    fn cues(&self, steps: &[Step]) -> Result<Vec<Cue>, String> {
        let mut cues = Vec::new();
        for step in steps {
            let (seen, elements) = (step.screen.as_ref(), self.elements(step.screen.as_ref()));
            // An assertion is recorded as its JSON, and judged afresh.
            for judged in step
                .checkpoints
                .iter()
                .map(|judged| &judged.what)
                .filter(|judged| judged.passed && !judged.checkpoint.starts_with("{\"type\":"))
            {
                cues.push(self.check(
                    step,
                    seen,
                    &judged.checkpoint,
                    judged.evidence.as_deref().unwrap_or(""),
                ));
            }
            // The screens between two calls of one reply were not recorded.
            let mut place = seen.and_then(|seen| Place::of(&seen.what));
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
                finished.what.ok
            })
        };
        cues.extend(steps.last().filter(has_held).and_then(|last| self.closing_check(last, &cues)));
        Ok(cues)
    }

    /// Swipes that only brought a target into sight are left to the search for it.
    fn fold_scrolling_into(&self, made: &mut Move, place: Option<&Place>, cues: &mut Vec<Cue>) {
        let (Move::Touch(_, target) | Move::Type { into: Some(target), .. }) = made else { return };
        let (Some(selector), Some(scroller)) = (&target.selector, &mut target.scroller) else { return };
        while let Some(last) = cues.last()
            && let Some(Move::Swipe { stroke, .. }) = last.as_move()
            && stroke.is_vertical()
            && last.place.as_ref() == place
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
    fn closing_check(&self, last: &Step, cues: &[Cue]) -> Option<Cue> {
        let has_acted = cues.last().is_some_and(|cue| cue.step == last.number && cue.as_move().is_some());
        let seen = self
            .run
            .final_screen
            .as_ref()
            .filter(|_| has_acted && last.phase.is_none())
            .or(last.screen.as_ref());
        let said =
            self.phases_up_to(last).last().and_then(|phase| phase.finished.as_ref()?.what.reason.as_deref());
        let message = said.or(self.run.reason()).unwrap_or("");
        let expected = self
            .run
            .started
            .case
            .as_ref()
            .and_then(|case| case.expected_result.as_deref())
            .unwrap_or("")
            .trim();
        match last.phase {
            // A goal's quotes are what to type or tap, not what to see.
            None => Some(self.check(last, seen, "", message)),
            Some(PhaseName::Test) => {
                let is_judged =
                    cues.iter().any(|cue| matches!(&cue.what, What::Check(claim) if claim.text == expected));
                (!is_judged && !expected.is_empty()).then(|| self.check(last, seen, expected, message))
            }
            Some(PhaseName::Preconditions) => Some(self.check(last, seen, "", said?))
                .filter(|cue| matches!(&cue.what, What::Check(claim) if claim.basis == Basis::Texts)),
            Some(_) => None,
        }
    }
}
