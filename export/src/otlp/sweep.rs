//! Going through a folder for what has not been sent.

use std::collections::HashSet;
use std::sync::{Mutex, PoisonError};

use chrono::{TimeDelta, Utc};
use events::{Mask, Problem, Status, Timestamp};
use migrations::{Entry, Location, OpenedRun, is_at_or_under};
use rayon::prelude::*;
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

use super::ledger::Key;
use super::outlet::{Offer, Outlet, Stage};
use super::portion::trace_id;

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
    /// Runs that cannot be a trace, or cannot be read.
    pub problems: Vec<Problem>,
}

pub struct Sweep {
    location: Location,
    since: Option<Timestamp>,
    secrets: Mask,
    /// Entries that have ended, but of which only a part was wanted.
    passed_over: HashSet<Key>,
}

fn key_of(entry: &Entry) -> Key {
    let digest = Sha256::new().chain_update(&entry.path).chain_update(entry.stamp.to_le_bytes()).finalize();
    digest[..16].try_into().expect("a digest is longer than a key")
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
            let key = key_of(entry);
            entry
                .modified
                .map(Timestamp::from)
                .zip(untouched_before)
                .is_none_or(|(time, limit)| time >= limit)
                && !self.passed_over.contains(&key)
                && outlets.iter().any(|outlet| !outlet.ledger.has(&key))
        };
        let entries: Vec<_> = discovery.entries.iter().filter(is_wanted).collect();
        let total = entries.iter().map(|entry| entry.run_count()).sum();
        let shared = Mutex::new((Found { problems: discovery.problems, ..Found::default() }, 0));
        let state = || shared.lock().unwrap_or_else(PoisonError::into_inner);
        let is_open = || !stop.is_cancelled() && outlets.iter().any(|outlet| !outlet.is_closed());

        // The bridge hands entries out in order, so the oldest go first, as log stores want.
        let passed_over = entries.iter().take_while(|_| is_open()).par_bridge().filter_map(|entry| {
            let (mut has_ended, mut is_whole) = (true, is_at_or_under(&entry.path, &self.location.path));
            self.location.open_runs(entry, &self.secrets, |path, opened| {
                match self.offer(outlets, path, &opened) {
                    Fate::Unfit(problem) => state().0.problems.push(problem),
                    Fate::TooOld => is_whole = false,
                    Fate::Offered { was_new, is_over } => {
                        has_ended &= is_over;
                        if was_new {
                            state().0.add(path, &opened);
                        }
                    }
                }
            });
            let done = &mut state().1;
            *done += entry.run_count();
            progress(*done, total);
            has_ended.then_some((key_of(entry), is_whole))
        });
        let passed_over = passed_over.filter_map(|(key, is_whole)| {
            outlets.iter().filter(|_| is_whole).for_each(|outlet| outlet.end_entry(key));
            (!is_whole).then_some(key)
        });
        let passed_over: Vec<_> = passed_over.collect();
        self.passed_over.extend(passed_over);
        std::mem::take(&mut state().0)
    }

    fn offer(&self, outlets: &[Outlet], path: &str, opened: &OpenedRun) -> Fate {
        let (run, is_running) = (&opened.run, opened.run.status() == Status::Running);
        let Some(last_sign) = run.last_event_at().filter(|_| !run.started.run_uid.is_empty()) else {
            let why = if run.started.is_untimed { "it has no times" } else { "its log cannot be read" };
            return match is_running {
                true => Fate::Offered { was_new: false, is_over: false },
                false => Fate::Unfit(Problem::in_file(path, format!("is left out, as {why}"))),
            };
        };
        if !is_running && self.since.is_some_and(|since| last_sign < since) {
            return Fate::TooOld;
        }
        // Read from a log that is growing, the last step may only seem to be over.
        let but_the_last = &run.steps[..run.steps.len().saturating_sub(1)];
        let settled = but_the_last.iter().take_while(|step| step.duration_ms.is_some()).count();
        let stage = if is_running { Stage::Running(settled) } else { Stage::Ended(Some(&opened.screens)) };
        let (mut was_new, mut is_over) = (false, !is_running);
        for outlet in outlets {
            if outlet.ledger.is_anothers(&trace_id(run)) {
                is_over = false;
            } else {
                was_new |= outlet.offer(Offer { path: Some(path), run, stage });
            }
        }
        Fate::Offered { was_new, is_over }
    }
}

enum Fate {
    Unfit(Problem),
    TooOld,
    Offered { was_new: bool, is_over: bool },
}

impl Found {
    fn add(&mut self, path: &str, opened: &OpenedRun) {
        if opened.run.status() == Status::Running {
            return;
        }
        let age = Utc::now() - opened.run.last_event_at().unwrap_or_default();
        self.runs += 1;
        self.older_than_two_minutes += usize::from(age > TimeDelta::minutes(2));
        self.older_than_an_hour += usize::from(age > TimeDelta::hours(1));
        self.older_than_a_week += usize::from(age > TimeDelta::days(7));
        self.traces.push((path.to_owned(), hex::encode(trace_id(&opened.run))));
        self.traces.drain(..self.traces.len().saturating_sub(TRACES_NAMED));
    }
}
