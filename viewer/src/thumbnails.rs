//! All the steps at a glance: the film strip, and the list beside the phone.

use events::{PhaseName, Run, RunFiles, ScreenKeys, ScreenSeen, Step};
use runs::{OpenedRun, files_of};

use super::is_problem;
use super::overlay::Overlay;
use super::sentence::{self, Sentence};
use crate::folder::Folder;
use crate::page::Page;
use crate::{address, format};

const MOST_IN_STRIP: usize = 100;

pub struct Frame {
    pub step: u32,
    pub image: Option<String>,
    /// The name of a screenshot that the log has and the folder does not.
    pub missing_image: Option<String>,
    pub overlay: Option<Overlay>,
    pub offset: String,
    pub span: format::Span,
    pub is_problem: bool,
}

/// The address of the screenshot, or the name of one that is gone.
pub fn image(files: &RunFiles, path: &str, seen: Option<&ScreenSeen>) -> Option<Result<String, String>> {
    let name = seen?.screenshot.as_ref()?;
    Some(if files.locate(name).is_ok_and(|(_, size)| size > 0) {
        Ok(address::file(path, name))
    } else {
        Err(name.clone())
    })
}

pub fn frames(folder: &Folder, path: &str, run: &Run, steps: &[Step]) -> Vec<Frame> {
    let files = files_of(&folder.location.root.join(path));
    let (start, end) = (run.started_at().unwrap_or_default(), run.last_event_at().unwrap_or_default());
    let frame = |step: &Step| {
        let image = image(&files, path, step.screen.as_ref().map(|seen| &seen.what));
        let duration_ms = step.duration_ms.unwrap_or_else(|| format::millis_between(step.started_at, end));
        Frame {
            step: step.number,
            missing_image: image.clone().and_then(Result::err),
            image: image.and_then(Result::ok),
            overlay: Overlay::of(step),
            offset: format::offset(run.started_at(), step.started_at),
            span: format::Span::new(
                format::millis_between(start, step.started_at),
                duration_ms,
                format::millis_between(start, end),
            ),
            is_problem: is_problem(run, step),
        }
    };
    steps.iter().map(frame).collect()
}

/// The frames of the strip, each with the stretch of the time axis up to the next. A long run shows
/// some of its problems and some of all its steps, as thousands would make every key slow.
pub fn in_strip(frames: &[Frame]) -> Vec<(&Frame, format::Span)> {
    fn spread(frames: Vec<&Frame>) -> impl Iterator<Item = &Frame> {
        let every = frames.len().div_ceil(MOST_IN_STRIP).max(1);
        frames.last().copied().into_iter().chain(frames.into_iter().step_by(every))
    }
    let problems = frames.iter().filter(|frame| frame.is_problem).collect();
    let mut shown: Vec<_> = spread(frames.iter().collect()).chain(spread(problems)).collect();
    shown.sort_by_key(|frame| frame.step);
    shown.dedup_by_key(|frame| frame.step);
    let with_span = |(position, frame): (usize, &&'_ Frame)| {
        let format::Span { x, width } = frame.span;
        let further = shown.get(position + 1).filter(|next| next.step > frame.step + 1);
        format::Span { x, width: further.map_or(width, |next| width.max(next.span.x - x)) }
    };
    shown.iter().copied().zip(shown.iter().enumerate().map(with_span)).collect()
}

pub struct Row<'a> {
    pub step: &'a Step,
    pub sentence: Sentence,
    pub is_problem: bool,
    /// The same action on the same screen as the step before.
    pub is_repeat: bool,
    pub has_note: bool,
}

pub struct PhaseRows<'a> {
    /// `None` for the steps of a run that has no phases.
    pub phase: Option<&'a events::Phase>,
    pub rows: Vec<Row<'a>>,
    pub is_open: bool,
}

impl PhaseRows<'_> {
    pub fn status(&self) -> &'static str {
        match self.phase.and_then(|phase| phase.finished.as_ref()) {
            Some(finished) if finished.what.ok => "passed",
            Some(_) => "failed",
            None => "interrupted",
        }
    }

    pub fn duration_ms(&self) -> Option<f64> {
        let phase = self.phase?;
        Some(format::millis_between(phase.started_at, phase.finished.as_ref()?.at))
    }
}

pub fn content_key(opened: &OpenedRun, seen: Option<&events::Timed<ScreenSeen>>) -> Option<String> {
    ScreenKeys::of(&seen?.what, &opened.screen(seen?)?.elements)?.content
}

/// Phases that passed are folded, but for the test itself and the one that holds `selected`.
pub fn phase_rows<'a>(opened: &'a OpenedRun, page: &Page, selected: Option<&Step>) -> Vec<PhaseRows<'a>> {
    let run = &opened.run;
    let phases = std::iter::once(None).chain(run.phases.iter().map(Some));
    let mut groups: Vec<_> =
        phases.map(|phase| PhaseRows { phase, rows: Vec::new(), is_open: true }).collect();
    let calls = |step: &'a Step| step.tools.iter().map(|tool| (&tool.call.name, &tool.call.args));
    let content = |step: &Step| content_key(opened, step.screen.as_ref());
    let mut before: Option<&Step> = None;
    for step in &run.steps {
        let repeats = |before: &'a Step| {
            !step.tools.is_empty()
                && calls(before).eq(calls(step))
                && content(step).is_some_and(|key| Some(key) == content(before))
        };
        let row = Row {
            step,
            sentence: sentence::of_step(step, page),
            is_problem: is_problem(run, step),
            is_repeat: before.replace(step).is_some_and(repeats),
            has_note: opened.notes.iter().any(|note| note.step == Some(step.number)),
        };
        let own = |group: &PhaseRows| {
            group
                .phase
                .is_some_and(|phase| Some(phase.name) == step.phase && phase.started_at <= step.started_at)
        };
        let position = groups.iter().rposition(own).unwrap_or(0);
        groups[position].rows.push(row);
    }
    groups.retain(|group| group.phase.is_some() || !group.rows.is_empty());
    for group in &mut groups {
        let holds_selected =
            selected.is_some_and(|selected| group.rows.iter().any(|row| row.step.number == selected.number));
        group.is_open = holds_selected
            || group.status() != "passed"
            || group.phase.is_some_and(|phase| phase.name == PhaseName::Test);
    }
    groups
}
