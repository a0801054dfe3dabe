//! Where steps begin and end. They are counted by their screens, since `step_index` restarts in
//! each phase and the agent announces one step more than it takes.

use events::{Body, Screen, ScreenSeen, StepFinished, StepStarted, Timestamp};

use super::{PendingOp, Translator};
use crate::python::line::Fields;
use crate::python::screen_text::{read_elements, read_phone_facts};
use crate::screens::load_screen;

pub(super) struct OpenStep {
    number: u32,
    /// The position of its `screen_seen` among the drafts.
    screen: Option<usize>,
    /// The position of its latest `llm_replied`.
    pub reply: Option<usize>,
}

#[derive(Clone, Copy)]
pub(super) enum ScreenFile {
    Text,
    Screenshot,
}

impl ScreenFile {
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

impl<'a> Translator<'a> {
    pub(super) fn step_number(&self) -> Option<u32> {
        self.step.as_ref().map(|step| step.number)
    }

    /// The open step's screen, and the contents of its files.
    pub(super) fn current_screen(&self) -> Option<(&ScreenSeen, Option<&Screen>)> {
        let position = self.step.as_ref()?.screen?;
        let Body::ScreenSeen(seen) = &self.drafts[position].body else { return None };
        Some((seen, self.screens.get(&seq_of(position))))
    }

    /// The two files of a screen pair by being neighbours. Their `idx` are separate counts, which
    /// drift apart after a step that has no screenshot.
    pub(super) fn screen_file(&mut self, file: ScreenFile, mut fields: Fields<'a>) {
        let Some(path) = fields.take_text("path").map(|path| path.replace('\\', "/")) else { return };
        fields.take_raw("idx");
        let half_filled = self.step.as_ref().filter(|step| step.reply.is_none()).and_then(|step| step.screen);
        let position = half_filled
            .filter(|position| matches!(&self.drafts[*position].body, Body::ScreenSeen(seen) if file_is_missing(file, seen)))
            .unwrap_or_else(|| self.begin_step_with_screen());
        let draft = &mut self.drafts[position];
        draft.extra.absorb(fields);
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
        let position = self.push(ended, Body::ScreenSeen(Box::new(seen)), Fields::default());
        if let Some(step) = &mut self.step {
            step.screen = Some(position);
        }
        position
    }

    /// The operations that captured its screen were written before it, and are its own.
    pub(super) fn begin_step(&mut self, at_the_latest: Timestamp) {
        let started_at =
            self.announced_at.take().map_or(at_the_latest, |announced| announced.min(at_the_latest));
        let (own, earlier): (Vec<_>, Vec<_>) =
            self.pending.drain(..).partition(|pending| pending.started_at >= started_at);
        self.place(earlier);
        self.leave_step(Some(Some(started_at)));
        self.steps_begun += 1;
        self.step = Some(OpenStep { number: self.steps_begun, screen: None, reply: None });
        self.push(started_at, Body::StepStarted(StepStarted::default()), Fields::default());
        self.place(own);
    }

    /// `finished` is `None` for a step that was cut off, and holds the time if one is known.
    /// What follows the step's last action is a look at the final screen, and belongs to no step.
    pub(super) fn leave_step(&mut self, finished: Option<Option<Timestamp>>) {
        self.announced_at = None;
        if self.step.is_some() {
            self.add_calls_never_made();
            let acting = self.pending.iter().rposition(|pending| pending.op.acts).map_or(0, |last| last + 1);
            let own: Vec<_> = self.pending.drain(..acting).collect();
            self.place(own);
            if let Some(time) = finished {
                let last_event = self.drafts.last().map_or(self.clock, |draft| draft.ts);
                self.push(
                    time.unwrap_or(last_event),
                    Body::StepFinished(StepFinished::default()),
                    Fields::default(),
                );
            }
            self.step = None;
        }
        self.place_pending();
    }
}

fn file_is_missing(file: ScreenFile, seen: &ScreenSeen) -> bool {
    match file {
        ScreenFile::Text => seen.text_file.is_none(),
        ScreenFile::Screenshot => seen.screenshot.is_none(),
    }
}

fn seq_of(position: usize) -> u64 {
    position as u64 + 1
}
