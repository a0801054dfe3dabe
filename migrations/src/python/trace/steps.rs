//! Decides where steps begin and end.
//!
//! Steps are counted by their screens, because `step_index` restarts in each phase and the agent announces
//! one step more than it takes.

use events::{Body, Screen, ScreenSeen, StepFinished, StepStarted, Timestamp};

use super::{PendingOp, TraceTranslator};
use crate::python::line::LineFields;
use crate::python::screen_text::{read_elements, read_phone_facts};
use crate::screens::load_screen;

pub(super) struct OpenStep {
    number: u32,
    /// This is the position of the step's `screen_seen` among the drafts.
    screen: Option<usize>,
    /// This is the position of the step's latest `llm_replied` among the drafts.
    pub reply: Option<usize>,
}

/// The way in which a step ended.
#[derive(Clone, Copy)]
pub(super) enum StepEnd {
    /// The step finished at this time.
    At(Timestamp),
    /// The step finished, and its last event gives the time.
    AtLastEvent,
    /// The step never finished.
    CutOff,
}

#[derive(Clone, Copy)]
pub(super) enum ScreenFile {
    Text,
    Screenshot,
}

impl ScreenFile {
    fn is_missing_from(self, seen: &ScreenSeen) -> bool {
        match self {
            Self::Text => seen.text_file.is_none(),
            Self::Screenshot => seen.screenshot.is_none(),
        }
    }

    fn slot(self, seen: &mut ScreenSeen) -> &mut Option<String> {
        match self {
            Self::Text => &mut seen.text_file,
            Self::Screenshot => &mut seen.screenshot,
        }
    }
}

fn is_capture(pending: &PendingOp) -> bool {
    matches!(pending.op.op.as_str(), "get_ui_tree" | "screenshot")
}

impl<'a> TraceTranslator<'a> {
    pub(super) fn step_number(&self) -> Option<u32> {
        self.step.as_ref().map(|step| step.number)
    }

    /// Returns the open step's screen, and the contents of its files.
    pub(super) fn current_screen(&self) -> Option<(&ScreenSeen, Option<&Screen>)> {
        let position = self.step.as_ref()?.screen?;
        let Body::ScreenSeen(seen) = &self.drafts[position].body else { return None };
        Some((seen, self.screens.get(&seq_of(position))))
    }

    /// Adds a screen's text or screenshot. The two belong together if their lines are adjacent.
    ///
    /// Their `idx` fields cannot pair them, because the two counts drift apart after a step without a
    /// screenshot.
    pub(super) fn add_screen_file(&mut self, file: ScreenFile, mut fields: LineFields<'a>) {
        let Some(path) = fields.take_text("path").map(|path| path.replace('\\', "/")) else { return };
        fields.take_raw("idx");
        let is_unanswered = self.step.as_ref().is_some_and(|step| step.reply.is_none());
        let lacks_file = self.current_screen().is_some_and(|(seen, _)| file.is_missing_from(seen));
        let position = match self.step.as_ref().and_then(|step| step.screen) {
            Some(position) if is_unanswered && lacks_file => position,
            Some(_) | None => self.begin_step_with_screen(),
        };
        let draft = &mut self.drafts[position];
        draft.extra.merge(fields);
        let Body::ScreenSeen(seen) = &mut draft.body else { return };
        *file.slot(seen) = Some(path.clone());
        if let ScreenFile::Text = file {
            let stem = path.rsplit('/').next().and_then(|name| name.strip_suffix(".txt"));
            seen.elements_file = stem.map(|stem| format!("ui_states/{stem}.json"));
            let mut screen = load_screen(self.files, seen, self.problems);
            if let Some(text) = &screen.text {
                read_phone_facts(text, seen);
                if screen.elements.is_empty() {
                    screen.elements = read_elements(text);
                }
            }
            self.screens.insert(seq_of(position), screen);
        }
    }

    fn begin_step_with_screen(&mut self) -> usize {
        let captures = || self.pending.iter().filter(|pending| is_capture(pending));
        let began = captures().map(|capture| capture.started_at).min();
        let ended = captures().map(|capture| capture.ended_at).max().unwrap_or(self.clock);
        self.begin_step(began.unwrap_or(ended));
        let duration_ms =
            began.and_then(|began| (ended - began).num_microseconds()).map(|micros| micros as f64 / 1000.0);
        let seen = ScreenSeen { duration_ms, ..ScreenSeen::default() };
        let position = self.push(ended, Body::ScreenSeen(Box::new(seen)), LineFields::default());
        if let Some(step) = &mut self.step {
            step.screen = Some(position);
        }
        position
    }

    /// Begins a step. The operations that captured its screen were written earlier, and are moved into it.
    pub(super) fn begin_step(&mut self, at_the_latest: Timestamp) {
        let started_at =
            self.announced_at.take().map_or(at_the_latest, |announced| announced.min(at_the_latest));
        let step = self.step_number();
        let earlier = self.pending.extract_if(.., |pending| pending.started_at < started_at);
        self.drafts.extend(earlier.map(|pending| pending.into_draft(step)));
        let own = std::mem::take(&mut self.pending);
        self.end_step(StepEnd::At(started_at));
        self.step_count += 1;
        self.step = Some(OpenStep { number: self.step_count, screen: None, reply: None });
        self.push(started_at, Body::StepStarted(StepStarted::default()), LineFields::default());
        self.pending = own;
        self.flush_pending_ops();
    }

    /// Ends the open step, if there is one.
    ///
    /// The operations after the step's last action only capture the final screen, so they belong to no step.
    pub(super) fn end_step(&mut self, end: StepEnd) {
        self.announced_at = None;
        if self.step.is_some() {
            self.add_calls_never_made();
            let acting = self.pending.iter().rposition(|pending| pending.op.acts).map_or(0, |last| last + 1);
            self.add_ops(acting);
            let finished_at = match end {
                StepEnd::At(time) => Some(time),
                StepEnd::AtLastEvent => Some(self.drafts.last().map_or(self.clock, |draft| draft.ts)),
                StepEnd::CutOff => None,
            };
            if let Some(time) = finished_at {
                self.push(time, Body::StepFinished(StepFinished::default()), LineFields::default());
            }
            self.step = None;
        }
        self.flush_pending_ops();
    }
}

/// Returns the `seq` that the draft at `position` will get.
pub(super) fn seq_of(position: usize) -> u64 {
    position as u64 + 1
}
