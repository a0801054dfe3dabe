//! Converts a recording's checks to the viewer's types, because the viewer does not depend on `replay`.

use events::Status;
use replay::{Check, Locator, Script};
use runs::OpenedRun;
use viewer::{ElementCheck, ElementLocator, ReplayCheck, ReplayCheckGroup};

/// Lists what a replay of this run would check. The list is empty unless the run can serve as a recording.
pub fn list_replay_checks(opened: &OpenedRun) -> Vec<ReplayCheckGroup> {
    let run = &opened.run;
    // A replay becomes a recording only if it was healed. Otherwise its checkpoints already show its checks.
    let is_recording =
        run.status() == Status::Passed && (run.started.replay_of.is_none() || run.healed().is_some());
    if !is_recording {
        return Vec::new();
    }
    let Ok(script) = Script::from_run(run, &opened.screens) else { return Vec::new() };
    let groups = script.checkpoints().map(|(instruction, checkpoint)| ReplayCheckGroup {
        step: instruction.step,
        checkpoint: checkpoint.text.clone(),
        checks: checkpoint.checks.iter().map(convert_check).collect(),
    });
    groups.collect()
}

fn convert_check(check: &Check) -> ReplayCheck {
    match check {
        Check::Shown { words, in_field: false, .. } => ReplayCheck::PageShows(words.clone()),
        Check::Shown { words, in_field: true, .. } => ReplayCheck::FieldShows(words.clone()),
        Check::Toast { words, .. } => ReplayCheck::ToastShows(words.clone()),
        Check::Absent { words, .. } => ReplayCheck::Absent(words.clone()),
        Check::Element { locator, expected, .. } => ReplayCheck::Element(ElementCheck {
            locator: convert_locator(locator),
            text: (!expected.text.text().is_empty()).then(|| expected.text.to_string()),
            is_on: expected.state.is_on,
            is_selected: expected.state.is_selected,
            is_disabled: expected.state.is_disabled,
        }),
        Check::WholeScreen { items, .. } => ReplayCheck::WholeScreen { item_count: items.len() },
        Check::Picture { is_required } => ReplayCheck::Picture { is_required: *is_required },
        Check::Unsupported { words } => ReplayCheck::Unsupported(words.clone()),
    }
}

fn convert_locator(locator: &Locator) -> ElementLocator {
    match locator {
        Locator::Id { id, .. } => ElementLocator::Id(id.clone()),
        Locator::Text(_) => ElementLocator::Text,
        Locator::Beside { anchor, offset: 1.. } => ElementLocator::After(anchor.clone()),
        Locator::Beside { anchor, .. } => ElementLocator::Before(anchor.clone()),
    }
}
