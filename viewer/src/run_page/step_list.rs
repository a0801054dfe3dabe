//! The list of steps at the left of the Steps tab, grouped by phase.

use events::{Phase, PhaseName, ScreenKeys, ScreenSeen, Status, Step, Timed};
use runs::OpenedRun;

use crate::format;
use crate::page::Page;
use crate::step_summary::StepSummary;
use crate::thumbnails::is_problem_step;

pub(crate) struct StepRow<'a> {
    pub step: &'a Step,
    pub summary: StepSummary,
    pub is_problem: bool,
    /// The step made the same calls on the same screen as the step before it.
    pub is_repeat: bool,
    pub has_note: bool,
}

/// The steps of one phase.
pub(crate) struct PhaseGroup<'a> {
    /// This is `None` for steps outside any phase, such as those of a run that is not a case.
    pub phase: Option<&'a Phase>,
    pub rows: Vec<StepRow<'a>>,
    pub is_expanded: bool,
}

impl<'a> PhaseGroup<'a> {
    fn new(phase: Option<&'a Phase>) -> Self {
        Self { phase, rows: Vec::new(), is_expanded: true }
    }

    pub fn status(&self) -> Status {
        match self.phase.and_then(|phase| phase.finished.as_ref()) {
            Some(finished) if finished.value.ok => Status::Passed,
            Some(_) => Status::Failed,
            None => Status::Interrupted,
        }
    }

    pub fn duration_ms(&self) -> Option<f64> {
        let phase = self.phase?;
        Some(format::millis_between(phase.started_at, phase.finished.as_ref()?.at))
    }

    fn can_hold(&self, step: &Step) -> bool {
        self.phase.is_some_and(|phase| Some(phase.name) == step.phase && phase.started_at <= step.started_at)
    }
}

/// Groups a run's steps by phase. A phase that passed is collapsed, unless it is the test phase or holds
/// the selected step.
pub(crate) fn group_steps<'a>(
    opened: &'a OpenedRun,
    page: &Page,
    selected_step: Option<u32>,
) -> Vec<PhaseGroup<'a>> {
    let run = &opened.run;
    let mut groups = vec![PhaseGroup::new(None)];
    groups.extend(run.phases.iter().map(|phase| PhaseGroup::new(Some(phase))));

    let mut previous = None;
    for step in &run.steps {
        let index = groups.iter().rposition(|group| group.can_hold(step)).unwrap_or(0);
        groups[index].rows.push(StepRow {
            step,
            summary: StepSummary::of_step(step, page),
            is_problem: is_problem_step(run, step),
            is_repeat: previous.is_some_and(|previous| is_repeat(opened, previous, step)),
            has_note: opened.notes.iter().any(|note| note.step == Some(step.number)),
        });
        previous = Some(step);
    }

    groups.retain(|group| group.phase.is_some() || !group.rows.is_empty());
    for group in &mut groups {
        let holds_selected = group.rows.iter().any(|row| Some(row.step.number) == selected_step);
        let is_test_phase = group.phase.is_some_and(|phase| phase.name == PhaseName::Test);
        group.is_expanded = holds_selected || is_test_phase || group.status() != Status::Passed;
    }
    groups
}

fn is_repeat(opened: &OpenedRun, previous: &Step, step: &Step) -> bool {
    let previous_calls = previous.tools.iter().map(|tool| (&tool.call.name, &tool.call.args));
    let calls = step.tools.iter().map(|tool| (&tool.call.name, &tool.call.args));
    !step.tools.is_empty()
        && calls.eq(previous_calls)
        && have_same_content(opened, step.screen.as_ref(), previous.screen.as_ref())
}

/// Returns true if both screens are known and show the same content.
pub(crate) fn have_same_content(
    opened: &OpenedRun,
    first: Option<&Timed<ScreenSeen>>,
    second: Option<&Timed<ScreenSeen>>,
) -> bool {
    let content_key = |seen: Option<&Timed<ScreenSeen>>| {
        let seen = seen?;
        ScreenKeys::of(&seen.value, &opened.screen(seen)?.elements)?.content
    };
    content_key(first).is_some_and(|key| Some(key) == content_key(second))
}
