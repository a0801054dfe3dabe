//! Scans a folder of runs or a team store, and exports what has not been sent yet.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use chrono::{Local, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Utc};
use events::{Problem, Redactor, Run, Status, Timestamp};
use parking_lot::{Mutex, MutexGuard};
use rayon::prelude::*;
use runs::{ListedEntry, MediaChoice, OpenedRun, RunSelection, StoreError};
use tokio_util::sync::CancellationToken;

use crate::checkpoints::{CheckpointKey, derive_key};
use crate::exporter::Exporter;
use crate::pipeline::{ExportProgress, RunStage, RunUpdate, SignalPipeline, count_settled_steps};
use crate::run_slice::trace_id;
use crate::settings::Signal;

const MAX_LISTED_TRACES: usize = 5;
const MIN_SCAN_INTERVAL: Duration = Duration::from_secs(1);
const MAX_SCAN_INTERVAL: Duration = Duration::from_secs(20);
/// A pause lasts this many times as long as the scan before it, so that a large folder costs little CPU time.
const PAUSE_FACTOR: u32 = 8;

/// Parses the time from which to backfill: a local date, a local date and time, or a time in RFC 3339.
pub fn parse_start_time(text: &str) -> Option<Timestamp> {
    let spaced = text.trim().replace('T', " ");
    let date_and_time =
        ["%F %T", "%F %R"].iter().find_map(|format| NaiveDateTime::parse_from_str(&spaced, format).ok());
    let midnight = || Some(spaced.parse::<NaiveDate>().ok()?.and_time(NaiveTime::MIN));
    match date_and_time.or_else(midnight) {
        Some(local) => Some(local.and_local_timezone(Local).earliest()?.to_utc()),
        None => text.parse().ok(),
    }
}

/// Says that some runs are too old for the usual back end of a signal, with its default settings.
pub struct AgeWarning {
    /// The signal that is affected.
    pub signal: Signal,
    /// The number of runs that are too old.
    pub runs: usize,
    /// The age limit in words, such as "7 days".
    pub limit: &'static str,
    /// A sentence that says what happens to such runs.
    pub consequence: &'static str,
    max_age: TimeDelta,
}

/// The results of one scan.
pub struct BackfillSummary {
    /// The number of ended runs from which something was queued.
    pub runs: usize,
    /// The path and the trace id of the last few of those runs.
    pub traces: Vec<(String, String)>,
    /// The number of runs that were skipped because the command that records them also exports them.
    pub live_runs: usize,
    /// The runs that were left out because they cannot be read, or have no times.
    pub problems: Vec<Problem>,
    /// The error of the team store that ended the scan early. The next scan goes on with the remaining runs.
    pub store_error: Option<StoreError>,
    age_warnings: [AgeWarning; 3],
}

impl BackfillSummary {
    fn new(problems: Vec<Problem>) -> Self {
        let age_warnings = [
            AgeWarning {
                signal: Signal::Traces,
                runs: 0,
                limit: "2 minutes",
                consequence: "Tempo finds such a trace by its id, but a search by time may miss it.",
                max_age: TimeDelta::minutes(2),
            },
            AgeWarning {
                signal: Signal::Metrics,
                runs: 0,
                limit: "an hour",
                consequence: "Prometheus does not accept old samples, so their metrics get the current time.",
                max_age: TimeDelta::hours(1),
            },
            AgeWarning {
                signal: Signal::Logs,
                runs: 0,
                limit: "7 days",
                consequence: "By default, Loki refuses their logs.",
                max_age: TimeDelta::days(7),
            },
        ];
        Self { runs: 0, traces: Vec::new(), live_runs: 0, problems, store_error: None, age_warnings }
    }

    /// Returns the age warnings that apply to at least one run.
    pub fn age_warnings(&self) -> impl Iterator<Item = &AgeWarning> {
        self.age_warnings.iter().filter(|warning| warning.runs > 0)
    }

    fn add_run(&mut self, path: &str, run: &Run) {
        self.runs += 1;
        let age = Utc::now() - run.last_event_at().unwrap_or_default();
        for warning in &mut self.age_warnings {
            if age > warning.max_age {
                warning.runs += 1;
            }
        }
        if self.traces.len() == MAX_LISTED_TRACES {
            self.traces.remove(0);
        }
        self.traces.push((path.to_owned(), hex::encode(trace_id(run))));
    }
}

/// Exports the selected runs. It scans their store's entries, each of which is a run or a suite run.
pub struct Backfill {
    selection: RunSelection,
    since: Option<Timestamp>,
    secrets: Redactor,
    /// The entries whose state is [`ExportState::PartlyExcluded`]. Later scans do not open them again.
    partly_excluded: HashSet<CheckpointKey>,
}

/// How far a run or an entry is exported for one signal. An entry has the greatest state of its runs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum ExportState {
    Complete,
    /// All selected runs are exported, but the user's path or start time excludes others.
    PartlyExcluded,
    /// The next scan must look again.
    Pending,
}

/// Returns a key that changes whenever the entry's files change.
fn entry_key(entry: &ListedEntry) -> CheckpointKey {
    derive_key(entry.path.as_bytes(), entry.stamp)
}

impl Backfill {
    /// Selects the runs of `selection` that ended after `since`. `secrets` are redacted from them.
    pub fn new(selection: RunSelection, since: Option<Timestamp>, secrets: Redactor) -> Self {
        Self { selection, since, secrets, partly_excluded: HashSet::new() }
    }

    /// Scans the folder once, and queues what is new. `progress` gets the number of runs read and the total.
    ///
    /// This function blocks, and needs a multi-threaded tokio runtime.
    pub fn run_once(
        &mut self,
        exporter: &Exporter,
        progress: &(dyn Fn(usize, usize) + Sync),
    ) -> BackfillSummary {
        tokio::task::block_in_place(|| self.scan(&exporter.pipelines, progress, &exporter.shutdown.requested))
    }

    /// Scans the folder repeatedly, until the exporter shuts down or stops. Returns how many runs were sent.
    pub async fn follow(&mut self, exporter: &Exporter, on_scan: impl Fn(&BackfillSummary)) -> usize {
        let mut runs = 0;
        let mut pause = MIN_SCAN_INTERVAL;
        while !exporter.has_stopped() {
            if exporter.shutdown.requested.run_until_cancelled(tokio::time::sleep(pause)).await.is_none() {
                break;
            }
            let started = Instant::now();
            let summary = self.run_once(exporter, &|_, _| {});
            pause = (PAUSE_FACTOR * started.elapsed()).clamp(MIN_SCAN_INTERVAL, MAX_SCAN_INTERVAL);
            on_scan(&summary);
            runs += summary.runs;
        }
        runs
    }

    /// Offers the new and changed entries to `pipelines`. The scan ends early when `stop` is cancelled.
    pub(crate) fn scan(
        &mut self,
        pipelines: &[SignalPipeline],
        progress: &(dyn Fn(usize, usize) + Sync),
        stop: &CancellationToken,
    ) -> BackfillSummary {
        for pipeline in pipelines {
            pipeline.checkpoints.refresh();
        }
        let listing = match self.selection.entries() {
            Ok(listing) => listing,
            Err(error) => {
                return BackfillSummary { store_error: Some(error), ..BackfillSummary::new(Vec::new()) };
            }
        };
        let scan = BackfillScan {
            backfill: self,
            pipelines,
            stop,
            summary: Mutex::new(BackfillSummary::new(listing.problems)),
        };
        let entries: Vec<_> = listing.entries.iter().filter(|entry| scan.should_open(entry)).collect();
        let total = entries.iter().map(|entry| entry.run_count).sum();
        let runs_read = Mutex::new(0);

        // `par_bridge` hands out the entries in order, so the oldest go first, as log stores require.
        let partly_excluded = entries.into_iter().par_bridge().filter(|entry| {
            // The check is repeated, because a pipeline may have closed since the entry was listed.
            let state = if scan.should_open(entry) { scan.offer_entry(entry) } else { ExportState::Pending };
            let mut runs_read = runs_read.lock();
            *runs_read += entry.run_count;
            progress(*runs_read, total);
            state == ExportState::PartlyExcluded
        });
        let read_all = || partly_excluded.map(entry_key).collect();
        // A first scan can wait on the network for minutes, so it must not occupy the threads that pages use.
        let partly_excluded: Vec<_> = match rayon::ThreadPoolBuilder::new().build() {
            Ok(threads) => threads.install(read_all),
            Err(_) => read_all(),
        };
        let summary = scan.summary.into_inner();
        self.partly_excluded.extend(partly_excluded);
        summary
    }

    /// Returns true if the entry's modification time shows that all of its runs ended before `since`.
    fn is_too_old(&self, entry: &ListedEntry) -> bool {
        let Some((modified, since)) = entry.modified.zip(self.since) else { return false };
        // The margin is a day, because unpacking an archive can shift a file's time by some time zones.
        since.checked_sub_signed(TimeDelta::days(1)).is_some_and(|limit| Timestamp::from(modified) < limit)
    }
}

/// The state that the threads of one scan share.
struct BackfillScan<'a> {
    backfill: &'a Backfill,
    pipelines: &'a [SignalPipeline],
    stop: &'a CancellationToken,
    summary: Mutex<BackfillSummary>,
}

impl BackfillScan<'_> {
    fn summary(&self) -> MutexGuard<'_, BackfillSummary> {
        self.summary.lock()
    }

    fn should_open(&self, entry: &ListedEntry) -> bool {
        let key = entry_key(entry);
        if self.stop.is_cancelled()
            || self.summary().store_error.is_some()
            || self.backfill.is_too_old(entry)
            || self.backfill.partly_excluded.contains(&key)
        {
            return false;
        }
        self.pipelines
            .iter()
            .any(|pipeline| pipeline.sink.is_ready() && !pipeline.checkpoints.is_complete(&key))
    }

    /// Offers each selected run of the entry, and returns the entry's greatest state over all signals.
    fn offer_entry(&self, entry: &ListedEntry) -> ExportState {
        let Backfill { selection, secrets, .. } = self.backfill;
        let is_fully_selected = entry.path.is_at_or_under(&selection.path);
        let initial = if is_fully_selected { ExportState::Complete } else { ExportState::PartlyExcluded };
        let mut states = vec![initial; self.pipelines.len()];
        let fetched = selection.open_runs(entry, MediaChoice::None, secrets, |path, _, opened| {
            for (state, run_state) in states.iter_mut().zip(self.offer_run(path, &opened)) {
                *state = run_state.max(*state);
            }
        });
        match fetched {
            Ok(None) => {}
            Ok(Some(problem)) => {
                self.summary().problems.push(problem);
                return ExportState::Pending;
            }
            Err(error) => {
                self.summary().store_error = Some(error);
                return ExportState::Pending;
            }
        }
        for (pipeline, state) in self.pipelines.iter().zip(&states) {
            if *state == ExportState::Complete {
                pipeline.complete_entry(entry_key(entry));
            }
        }
        states.into_iter().max().unwrap_or(ExportState::Complete)
    }

    /// Offers one run, and returns its state for each pipeline.
    fn offer_run(&self, path: &runs::RunId, opened: &OpenedRun) -> Vec<ExportState> {
        let run = &opened.run;
        let has_ended = run.status() != Status::Running;
        let state_if_taken = if has_ended { ExportState::Complete } else { ExportState::Pending };
        let for_all_signals = |state| vec![state; self.pipelines.len()];

        let Some(last_event_at) = run.last_event_at().filter(|_| !run.started.run_uid.is_empty()) else {
            if has_ended {
                let reason =
                    if run.started.is_untimed { "it has no times" } else { "its log cannot be read" };
                self.summary().problems.push(Problem::in_file(path, format!("is left out, as {reason}")));
            }
            return for_all_signals(state_if_taken);
        };
        if has_ended && self.backfill.since.is_some_and(|since| last_event_at < since) {
            return for_all_signals(ExportState::PartlyExcluded);
        }
        if self.pipelines.iter().any(|pipeline| pipeline.checkpoints.is_exported_live(&trace_id(run))) {
            self.summary().live_runs += 1;
            return for_all_signals(ExportState::Pending);
        }

        let stage = if has_ended {
            RunStage::Ended { redacted_screens: Some(&opened.screens) }
        } else {
            RunStage::Running { settled_steps: count_settled_steps(run) }
        };
        let update = RunUpdate { path: Some(path), run, stage };
        let results: Vec<_> = self.pipelines.iter().map(|pipeline| pipeline.offer(update)).collect();
        if has_ended && results.contains(&ExportProgress::Queued) {
            self.summary().add_run(path, run);
        }
        let to_state = |result| match result {
            ExportProgress::NothingNew | ExportProgress::Queued => state_if_taken,
            ExportProgress::Deferred => ExportState::Pending,
        };
        results.into_iter().map(to_state).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_start_time_without_an_offset_is_local() {
        let local = |text| Some(parse_start_time(text)?.with_timezone(&Local).format("%F %T").to_string());
        assert_eq!(local("2026-12-30").unwrap(), "2026-12-30 00:00:00");
        assert_eq!(local("2026-12-30 08:00").unwrap(), "2026-12-30 08:00:00");
        assert_eq!(local("2026-12-30T08:00:05").unwrap(), "2026-12-30 08:00:05");
        assert_eq!(local("yesterday"), None);
        assert_eq!(parse_start_time("1970-01-01T08:00:07+08:00").unwrap().timestamp(), 7);
    }
}
