//! What a replay of a passed run would check, in the reader's language.

use events::Status;
use replay::{Check, Expected, Locator, Script};
use runs::OpenedRun;

use crate::page::Page;

pub struct CheckList {
    pub step: u32,
    /// It is empty for the outcome of a goal or of preconditions.
    pub checkpoint: String,
    pub checks: Vec<String>,
}

/// Returns nothing for a run that is no recording. A replay's own checks are in its judgements.
pub fn of(opened: &OpenedRun, page: &Page) -> Vec<CheckList> {
    let run = &opened.run;
    let is_a_recording =
        run.status() == Status::Passed && (run.started.replay_of.is_none() || run.healed().is_some());
    let Some(Ok(script)) = is_a_recording.then(|| Script::of(run, &opened.screens)) else {
        return Vec::new();
    };
    let lists = script.claims().map(|(cue, claim)| CheckList {
        step: cue.step,
        checkpoint: claim.text.clone(),
        checks: claim.checks.iter().map(|check| describe(check, page)).collect(),
    });
    lists.filter(|list| !list.checks.is_empty()).collect()
}

fn describe(check: &Check, page: &Page) -> String {
    match check {
        Check::Shown { words, in_field: false, .. } => page.t_with("check.shown", words),
        Check::Shown { words, in_field: true, .. } => page.t_with("check.in_field", words),
        Check::Toast { words, .. } => page.t_with("check.toast", words),
        Check::Absent { words, .. } => page.t_with("check.absent", words),
        Check::Element { locator, expected, .. } => {
            let element = match locator {
                Locator::Id { id, .. } => page.t_with("check.by_id", id),
                Locator::Text(_) => page.t("check.by_text").into_owned(),
                Locator::Beside { anchor, offset: 1.. } => page.t_with("check.after", anchor),
                Locator::Beside { anchor, .. } => page.t_with("check.before", anchor),
            };
            element + &content(expected, page)
        }
        Check::WholeScreen { items, .. } => page.t_with("check.whole_screen", items.len()),
        Check::Picture { is_required: true } => page.t("check.picture").into_owned(),
        Check::Picture { is_required: false } => page.t("check.picture_if_same_size").into_owned(),
        Check::Unsupported { words } => page.t_with("check.unsupported", words),
    }
}

fn content(Expected { text, state }: &Expected, page: &Page) -> String {
    let switch = state.is_on.map(|is_on| if is_on { "check.on" } else { "check.off" });
    let states = [
        switch,
        state.is_selected.then_some("check.selected"),
        state.is_disabled.then_some("check.disabled"),
    ];
    let shown = (!text.text().is_empty()).then(|| page.t_with("check.shows", text));
    shown.into_iter().chain(states.into_iter().flatten().map(|key| page.t(key).into_owned())).collect()
}
