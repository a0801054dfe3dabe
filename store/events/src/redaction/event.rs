//! Which fields of an event are free text.

use std::borrow::Cow;

use super::redactor::{Redactor, Place};
use super::stated::stated_passwords;
use super::withhold::{WITHHELD, withhold};
use crate::{BlockKind, Body, Case, Event, Json, RunStarted};

struct Masker<'a>(&'a Redactor, Place);

impl Masker<'_> {
    fn texts<'t>(&self, texts: impl IntoIterator<Item = &'t mut String>) {
        for text in texts {
            if self.0.withholds {
                WITHHELD.clone_into(text);
            } else {
                self.0.string_at(text, self.1);
            }
        }
    }

    fn json<'j>(&self, values: impl IntoIterator<Item = &'j mut Json>) {
        for json in values {
            self.0.json_at(json, self.1);
            if self.0.withholds {
                let mut value = json.to_value();
                withhold(&mut value, "");
                *json = value.into();
            }
        }
    }
}

impl Redactor {
    /// Masks the free text of `event`, and leaves its ids, names and paths.
    ///
    /// Any redactor also hides a password that a note states, because no run may know it.
    pub fn apply(&self, event: &mut Event) {
        if let Body::NoteAdded(note) = &mut event.body {
            note.text = Self::of_passwords(stated_passwords(&note.text), &[]).prose(&note.text);
        }
        if self.is_empty() {
            return;
        }
        let elsewhere = Masker(self, Place::Elsewhere);
        let here = match (&event.body, event.step) {
            (Body::RunStarted(_) | Body::RunResumed(_) | Body::SuiteStarted(_), _) => {
                Masker(self, Place::Goal)
            }
            (Body::ScreenSeen(_) | Body::LlmRequested(_), _) => Masker(self, Place::Elsewhere),
            (_, step) => Masker(self, Place::Prose(step)),
        };
        here.json(&mut event.extra);
        match &mut event.body {
            Body::RunStarted(started) | Body::RunResumed(started) => mask_start(started, &here, &elsewhere),
            Body::PhaseFinished(phase) => here.texts(&mut phase.reason),
            Body::ScreenSeen(seen) => {
                seen.page.iter_mut().for_each(|page| self.string_at(page, Place::Elsewhere))
            }
            Body::LlmRequested(request) => {
                let blocks = request.prompt.iter_mut().filter(|block| block.kind != BlockKind::Image);
                for text in blocks.filter_map(|block| block.text.as_mut()) {
                    if self.withholds {
                        *text = WITHHELD.into();
                    } else if let Cow::Owned(masked) = self.text(text) {
                        *text = masked.into();
                    }
                }
            }
            Body::LlmReplied(reply) => {
                here.texts(reply.text.iter_mut().chain(&mut reply.reasoning));
                here.json(reply.tool_calls.iter_mut().map(|call| &mut call.args).chain(&mut reply.turn));
            }
            Body::LlmFailed(failure) => here.texts([&mut failure.error]),
            Body::ToolCalled(call) => {
                here.json([&mut call.args]);
                if let Some(target) = &mut call.target {
                    let labels = target.placeholder.iter_mut().chain([&mut target.text]);
                    labels.for_each(|label| self.string_at(label, Place::Elsewhere));
                }
            }
            Body::ToolReturned(outcome) => here.texts(&mut outcome.result),
            Body::SkillPending(pending) => here.json(&mut pending.state),
            Body::DeviceOp(op) => {
                here.json([&mut op.args]);
                here.texts(&mut op.error);
            }
            Body::DeviceNotice(notice) => here.texts(&mut notice.text),
            Body::AgentNotice(notice) => here.texts([&mut notice.text]),
            Body::CheckpointJudged(judged) => {
                here.texts(judged.evidence.iter_mut().chain([&mut judged.checkpoint]))
            }
            Body::RunFinished(finished) => {
                here.texts(&mut finished.reason);
                here.json(&mut finished.output);
            }
            Body::SuiteStarted(suite) => {
                let names = suite.name.iter_mut().chain(suite.labels.values_mut());
                names.for_each(|name| self.string_at(name, Place::Prose(None)));
                for planned in &mut suite.cases {
                    here.texts(&mut planned.title);
                    mask_case(&mut planned.case, &here, &elsewhere);
                }
            }
            Body::CaseFinished(attempt) => here.texts(attempt.reason.iter_mut().chain(&mut attempt.healed)),
            Body::DeviceRetired(retired) => here.texts([&mut retired.reason]),
            Body::SuiteFinished(finished) => here.texts(&mut finished.reason),
            // A person wrote a note after the damage, so it is masked and not withheld.
            Body::NoteAdded(note) => [&mut note.text]
                .into_iter()
                .chain(&mut note.author)
                .for_each(|text| self.string_at(text, Place::Prose(None))),
            Body::Unknown { fields, .. } => {
                for (name, value) in fields {
                    self.value(value);
                    if self.withholds {
                        withhold(value, name);
                    }
                }
            }
            Body::CaseAssigned(_)
            | Body::PhaseStarted(_)
            | Body::StepStarted(_)
            | Body::StepFinished(_)
            | Body::UsageAdjusted(_) => {}
        }
    }
}

fn mask_start(started: &mut RunStarted, goal: &Masker, elsewhere: &Masker) {
    goal.texts(&mut started.goal);
    goal.texts(
        started
            .replay_of
            .iter_mut()
            .flat_map(|original| &mut original.passwords)
            .map(|typed| &mut typed.text),
    );
    elsewhere.json(&mut started.config);
    started.labels.values_mut().for_each(|label| elsewhere.0.string_at(label, Place::Elsewhere));
    started.case.iter_mut().for_each(|case| mask_case(case, goal, elsewhere));
}

fn mask_case(case: &mut Case, goal: &Masker, elsewhere: &Masker) {
    let texts =
        [&mut case.preconditions, &mut case.steps, &mut case.expected_result, &mut case.postconditions];
    goal.texts(texts.into_iter().flatten());
    elsewhere.json(&mut case.verify);
}
