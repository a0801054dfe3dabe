//! Lining two runs up, though either may have steps that the other lacks.

use events::Run;

use super::StepPair;
use super::moment::{Moment, are_alike_and_idle};

/// The positions of the moments that match: the most, then those on equal screens, then the earliest.
pub(super) fn align(theirs: &[Moment], ours: &[Moment]) -> Vec<(usize, usize)> {
    let worth = |their: &Moment, our: &Moment| {
        // A dialog can come up at any time, so closing one says little about where a run is.
        let deed = if our.has_dialog { 1 } else { 4 };
        (their.deed == our.deed).then(|| deed + u16::from(their.view.content == our.view.content))
    };
    // The best that can be had from each pair of positions on.
    let mut best = vec![vec![0u16; ours.len() + 1]; theirs.len() + 1];
    for (row, their) in theirs.iter().enumerate().rev() {
        for (column, our) in ours.iter().enumerate().rev() {
            let matched =
                worth(their, our).map_or(0, |worth| worth.saturating_add(best[row + 1][column + 1]));
            best[row][column] = matched.max(best[row + 1][column]).max(best[row][column + 1]);
        }
    }
    let (mut pairs, mut row, mut column) = (Vec::new(), 0, 0);
    while row < theirs.len() && column < ours.len() {
        let matched =
            worth(&theirs[row], &ours[column]).map(|worth| worth.saturating_add(best[row + 1][column + 1]));
        if matched == Some(best[row][column]) {
            pairs.push((row, column));
            (row, column) = (row + 1, column + 1);
        } else if best[row][column + 1] == best[row][column] {
            column += 1;
        } else {
            row += 1;
        }
    }
    pairs
}

/// Every step of both runs, with those that are `matched` in one row.
pub(super) fn side_by_side(
    baseline: &Run,
    subject: &Run,
    matched: impl Iterator<Item = (u32, u32)>,
) -> Vec<StepPair> {
    let [mut theirs, mut ours] =
        [baseline, subject].map(|run| run.steps.iter().map(|step| step.number).peekable());
    let mut rows = Vec::new();
    for (their_match, our_match) in matched.chain([(u32::MAX, u32::MAX)]) {
        loop {
            let (baseline_step, step) =
                (theirs.next_if(|step| *step < their_match), ours.next_if(|step| *step < our_match));
            if baseline_step.or(step).is_none() {
                break;
            }
            let both =
                baseline_step.zip(step).and_then(|(their, our)| baseline.step(their).zip(subject.step(our)));
            rows.push(StepPair {
                baseline_step,
                step,
                matches: both.is_some_and(|(their, our)| are_alike_and_idle(their, our)),
            });
        }
        // A step with several calls is matched several times, and listed once.
        let (baseline_step, step) = (theirs.next_if_eq(&their_match), ours.next_if_eq(&our_match));
        rows.extend(baseline_step.or(step).map(|_| StepPair { baseline_step, step, matches: true }));
    }
    rows
}
