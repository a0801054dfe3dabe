//! Going through a folder for what has not been sent.

use std::collections::HashSet;
use std::sync::{Mutex, PoisonError};

use chrono::{TimeDelta, Utc};
use events::{Mask, Problem, Run, Status, Timestamp};
use rayon::prelude::*;
use runs::{Entry, Location, OpenedRun, is_at_or_under};
use tokio_util::sync::CancellationToken;

use super::checkpoints::{Key, key_of};
use super::pipeline::{Offer, Outlet, Stage, Uptake, settled_steps};
use super::run_slice::trace_id;

const TRACES_NAMED: usize = 5;

/// Of one pass.
#[derive(Default)]
pub struct Found {
    /// Runs that have ended, and of which something was passed on.
    pub runs: usize,
    /// The path and trace id of the last few of them.
    pub traces: Vec<(String, String)>,
    /// Those that Tempo, Prometheus and Loki would by default find too old.
    pub older_than_two_minutes: usize,
    pub older_than_an_hour: usize,
    pub older_than_a_week: usize,
    /// Runs that their own `run` or `test` is still sending.
    pub left_to_others: usize,
    /// Runs that cannot be a trace, or cannot be read.
    pub problems: Vec<Problem>,
    read: usize,
}

pub struct Sweep {
    location: Location,
    since: Option<Timestamp>,
    secrets: Mask,
    /// Entries that have ended, but of which only a part was wanted.
    passed_over: HashSet<Key>,
}

/// What is to become of an entry for one outlet, in rising order of the work that is left.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    Done,
    PartlyUnwanted,
    ToBeLookedAtAgain,
}

fn stamped(entry: &Entry) -> Key {
    key_of(entry.path.as_bytes(), entry.stamp)
}

impl Sweep {
    /// Of the runs at or under `location` that ended after `since`, with `secrets` hidden.
    pub fn new(location: Location, since: Option<Timestamp>, secrets: Mask) -> Self {
        Self { location, since, secrets, passed_over: HashSet::new() }
    }

    /// `progress` is told how many runs have been read, and of how many. The pass ends early on `stop`.
    pub(super) fn pass(
        &mut self,
        outlets: &[Outlet],
        progress: &(dyn Fn(usize, usize) + Sync),
        stop: &CancellationToken,
    ) -> Found {
        outlets.iter().for_each(|outlet| outlet.ledger.catch_up());
        let discovery = self.location.entries();
        // Unpacking an archive can move a file's time by a zone or two.
        let untouched_before = self.since.and_then(|since| since.checked_sub_signed(TimeDelta::days(1)));
        let is_wanted = |entry: &&Entry| {
            let key = stamped(entry);
            entry
                .modified
                .map(Timestamp::from)
                .zip(untouched_before)
                .is_none_or(|(time, limit)| time >= limit)
                && !self.passed_over.contains(&key)
                && outlets.iter().any(|outlet| outlet.intake.is_ready() && !outlet.ledger.has(&key))
                && !stop.is_cancelled()
        };
        let entries: Vec<_> = discovery.entries.iter().filter(is_wanted).collect();
        let total = entries.iter().map(|entry| entry.run_count()).sum();
        let found = Mutex::new(Found { problems: discovery.problems, ..Found::default() });

        // The bridge hands entries out in order, so the oldest go first, as log stores want.
        let passed_over = entries.into_iter().par_bridge().filter_map(|entry| {
            // An outlet may have closed meanwhile.
            let is_passed_over = is_wanted(&entry) && self.offer_entry(entry, outlets, &found);
            let read = &mut found.lock().unwrap_or_else(PoisonError::into_inner).read;
            *read += entry.run_count();
            progress(*read, total);
            is_passed_over.then(|| stamped(entry))
        });
        let passed_over: Vec<_> = passed_over.collect();
        self.passed_over.extend(passed_over);
        found.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns whether only a part of it was wanted, and all of that has gone.
    fn offer_entry(&self, entry: &Entry, outlets: &[Outlet], found: &Mutex<Found>) -> bool {
        let is_whole = is_at_or_under(&entry.path, &self.location.path);
        let mut fates = vec![if is_whole { Fate::Done } else { Fate::PartlyUnwanted }; outlets.len()];
        self.location.open_runs(entry, &self.secrets, |path, opened| {
            for (fate, of_this_run) in fates.iter_mut().zip(self.offer_run(path, &opened, outlets, found)) {
                *fate = of_this_run.max(*fate);
            }
        });
        let done = outlets.iter().zip(&fates).filter(|(_, fate)| **fate == Fate::Done);
        done.for_each(|(outlet, _)| outlet.end_entry(stamped(entry)));
        fates.into_iter().max() == Some(Fate::PartlyUnwanted)
    }

    fn offer_run(
        &self,
        path: &str,
        opened: &OpenedRun,
        outlets: &[Outlet],
        found: &Mutex<Found>,
    ) -> Vec<Fate> {
        let found = || found.lock().unwrap_or_else(PoisonError::into_inner);
        let (run, is_running) = (&opened.run, opened.run.status() == Status::Running);
        let usual = if is_running { Fate::ToBeLookedAtAgain } else { Fate::Done };
        let Some(last_sign) = run.last_event_at().filter(|_| !run.started.run_uid.is_empty()) else {
            let why = if run.started.is_untimed { "it has no times" } else { "its log cannot be read" };
            found()
                .problems
                .extend((!is_running).then(|| Problem::in_file(path, format!("is left out, as {why}"))));
            return vec![usual; outlets.len()];
        };
        if !is_running && self.since.is_some_and(|since| last_sign < since) {
            return vec![Fate::PartlyUnwanted; outlets.len()];
        }
        if outlets.iter().any(|outlet| outlet.ledger.is_anothers(&trace_id(run))) {
            found().left_to_others += 1;
            return vec![Fate::ToBeLookedAtAgain; outlets.len()];
        }
        let stage =
            if is_running { Stage::Running(settled_steps(run)) } else { Stage::Ended(Some(&opened.screens)) };
        let uptakes: Vec<_> =
            outlets.iter().map(|outlet| outlet.offer(Offer { path: Some(path), run, stage })).collect();
        if !is_running && uptakes.contains(&Uptake::Took) {
            found().add(path, run);
        }
        uptakes
            .into_iter()
            .map(|uptake| if uptake == Uptake::NotNow { Fate::ToBeLookedAtAgain } else { usual })
            .collect()
    }
}

impl Found {
    fn add(&mut self, path: &str, run: &Run) {
        let age = Utc::now() - run.last_event_at().unwrap_or_default();
        self.runs += 1;
        self.older_than_two_minutes += usize::from(age > TimeDelta::minutes(2));
        self.older_than_an_hour += usize::from(age > TimeDelta::hours(1));
        self.older_than_a_week += usize::from(age > TimeDelta::days(7));
        self.traces.push((path.to_owned(), hex::encode(trace_id(run))));
        self.traces.drain(..self.traces.len().saturating_sub(TRACES_NAMED));
    }
}
