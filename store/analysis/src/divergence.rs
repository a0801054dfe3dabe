//! The first place where two aligned runs part for good, and whose doing that was.

use std::collections::HashSet;
use std::ops::Range;

use events::{Run, Status};
use serde::Serialize;

use super::difference::{Sieve, Spot};
use super::moment::Moment;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum DivergenceKind {
    /// On the same screen, it did something else.
    Agent,
    /// After the same actions, the screen was another.
    App,
}

impl DivergenceKind {
    pub fn as_str(self) -> &'static str {
        if self == Self::Agent { "agent" } else { "app" }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Divergence {
    pub step: u32,
    pub kind: DivergenceKind,
    pub baseline_step: u32,
    /// Texts that only the baseline's screen has, and that only this run's has.
    pub missing: Vec<String>,
    pub added: Vec<String>,
}

/// The moments of each run between two matches.
struct Gap {
    theirs: Range<usize>,
    ours: Range<usize>,
}

impl Gap {
    fn spot(&self, at: (usize, usize)) -> Spot {
        Spot { since: (self.theirs.start.saturating_sub(1), self.ours.start.saturating_sub(1)), at }
    }
}

pub(super) fn find(
    theirs: &[Moment],
    ours: &[Moment],
    pairs: &[(usize, usize)],
    baseline: &Run,
    subject: &Run,
) -> Option<Divergence> {
    let mut sieve = Sieve::new(theirs, ours, subject);
    let (mut next, mut first_other_way) = ((0, 0), None);
    for &pair in pairs {
        let gap = Gap { theirs: next.0..pair.0, ours: next.1..pair.1 };
        let suspect = blame(&mut sieve, &gap);
        if suspect.as_ref().is_some_and(|(_, is_proven)| *is_proven) || sieve.matters(gap.spot(pair)) {
            return Some(suspect.map_or_else(|| by_the_app(&sieve, pair), |(divergence, _)| divergence));
        }
        if !gap.theirs.is_empty() && !gap.ours.is_empty() {
            first_other_way = first_other_way.or(suspect.map(|(divergence, _)| divergence));
        }
        next = (pair.0 + 1, pair.1 + 1);
    }
    // A run that was cut short did nothing wrong by stopping.
    let was_judged = matches!(subject.status(), Status::Passed | Status::Failed);
    let end = ours.len() - usize::from(!was_judged && ours.last().is_some_and(|last| last.is_last));
    if next.1 < end {
        return Some(blame(&mut sieve, &Gap { theirs: next.0..theirs.len(), ours: next.1..end })?.0);
    }
    let other_verdict = pairs.last().map(|pair| by_the_agent(&sieve, *pair));
    first_other_way.or(other_verdict).filter(|_| was_judged && subject.status() != baseline.status())
}

/// The first of `range`, or a later return to that screen from a detour or a dialog.
fn after_detours(moments: &[Moment], range: Range<usize>) -> Option<usize> {
    let first = range.clone().find(|position| !moments[*position].has_dialog)?;
    let is_a_return = |position: &usize| {
        let (moment, before) = (&moments[*position], &moments[position - 1]);
        !moment.is_last
            && moment.looks_like(&moments[first])
            && (before.page != moment.page || before.has_dialog)
    };
    (first + 1..range.end).rfind(is_a_return).or(Some(first))
}

/// Where, within a gap, two different ways have led to the same screen of a later page.
fn meeting(sieve: &Sieve, gap: &Gap) -> Option<(usize, usize)> {
    let first_visits = |moments: &[Moment], range: &Range<usize>| {
        let mut pages = HashSet::new();
        range
            .clone()
            .filter(|position| !moments[*position].has_dialog && pages.insert(moments[*position].page))
            .skip(1)
            .collect::<Vec<_>>()
    };
    let (theirs, ours) = (first_visits(sieve.theirs, &gap.theirs), first_visits(sieve.ours, &gap.ours));
    let on_the_way = ours.iter().filter(|our| !sieve.ours[**our].is_last);
    on_the_way.flat_map(|our| theirs.iter().map(|their| (*their, *our))).find(|at| sieve.agree(*at))
}

/// What opened a gap, and whether that is known to matter. `None` if there is no gap.
fn blame(sieve: &mut Sieve, gap: &Gap) -> Option<(Divergence, bool)> {
    let (theirs, ours) = (sieve.theirs, sieve.ours);
    if gap.theirs.is_empty() && gap.ours.is_empty() {
        return None;
    }
    let arrival = (gap.theirs.start.min(theirs.len().checked_sub(1)?), gap.ours.start);
    let settled = |moments: &[Moment], from: usize| {
        (from..moments.len()).find(|position| !moments[*position].has_dialog)
    };
    let settled = settled(theirs, arrival.0).zip(settled(ours, arrival.1));
    if settled.is_some_and(|settled| sieve.matters(gap.spot(settled))) {
        return Some((by_the_app(sieve, arrival), true));
    }
    if let Some((their, our)) = meeting(sieve, gap) {
        return blame(sieve, &Gap { theirs: their..gap.theirs.end, ours: our..gap.ours.end });
    }
    let fork =
        after_detours(theirs, gap.theirs.clone()).or(settled.map(|(their, _)| their)).unwrap_or(arrival.0);
    let choice = if gap.ours.is_empty() { Some(arrival.1) } else { after_detours(ours, gap.ours.clone()) };
    Some(match choice.filter(|choice| ours[*choice].allows_the_deed_of(&theirs[fork])) {
        Some(choice) => (by_the_agent(sieve, (fork, choice)), false),
        None => (by_the_app(sieve, arrival), false),
    })
}

fn by_the_agent(sieve: &Sieve, (their, our): (usize, usize)) -> Divergence {
    let (their, our) = (&sieve.theirs[their], &sieve.ours[our]);
    Divergence {
        step: our.step,
        kind: DivergenceKind::Agent,
        baseline_step: their.step,
        missing: sieve.texts_only_in(their, our),
        added: sieve.texts_only_in(our, their),
    }
}

fn by_the_app(sieve: &Sieve, at: (usize, usize)) -> Divergence {
    let (step, baseline_step) = (sieve.ours[at.1].arrived, sieve.theirs[at.0].step);
    Divergence { step, kind: DivergenceKind::App, baseline_step, ..by_the_agent(sieve, at) }
}
