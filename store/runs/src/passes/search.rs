//! Reads the passes of one case from its suite's runs, the newest first and only as far as needed.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use events::{CaseFinished, Redactor, Run, RunFiles, RunFinished, Status};

use super::history::{PassedAttempt, SuiteHistory, first_event};
use super::{MAX_REPLAYS, Pass, PassReview, Passes, SIMILAR_RECORDINGS};
use crate::layout::{self, FEEDBACK_LOG, TRACE_LOG};
use crate::open::{self, read_notes};
use crate::review::newest_first;
use crate::{OpenedRun, RecordingNotes, RunId, is_run};

/// Returns true if `attempt`, of the suite run in `suite_run_dir`, passed and still counts as a pass.
///
/// It does not if its folder is gone, if it was overruled or withdrawn, or if it is a heal that nobody has accepted.
pub fn is_valid_pass(suite_run_dir: &Path, attempt: &CaseFinished) -> bool {
    let dir = layout::case_dir(suite_run_dir, &attempt.folder);
    attempt.status == Status::Passed
        && RunFiles::is_plain_name(&attempt.folder)
        && is_run(&dir)
        && review_of(&open_start_of_pass(&dir), attempt.healed.is_some()).is_valid()
}

/// Opens a run that is known to have passed. It reads the reviews, but only the first line of the log.
fn open_start_of_pass(dir: &Path) -> OpenedRun {
    let mut run = Run::fold(&first_event(dir, TRACE_LOG));
    run.finished = Some(RunFinished::new(Status::Passed, None));
    OpenedRun {
        notes: read_notes(&RunFiles::new(dir), FEEDBACK_LOG).events,
        recording_notes: RecordingNotes::find(dir, &run),
        run,
        ..OpenedRun::default()
    }
}

fn review_of(opened: &OpenedRun, is_healed: bool) -> PassReview {
    PassReview {
        is_overruled: opened.review().verdict.is_some(),
        is_healed,
        has_verdict: newest_first(&opened.notes).any(|note| note.verdict.is_some()),
    }
}

/// A search among the passes of one case. A later question continues where an earlier one stopped.
pub struct PassSearch<'a> {
    history: &'a SuiteHistory,
    case_id: &'a str,
    entries_read: usize,
    seen_runs: HashSet<RunId>,
    passes: Passes,
}

impl<'a> PassSearch<'a> {
    pub(super) fn new(history: &'a SuiteHistory, case_id: &'a str) -> Self {
        Self { history, case_id, entries_read: 0, seen_runs: HashSet::new(), passes: Passes::default() }
    }

    /// Passes the id and the folder of each recording to `try_recording`, until that returns a value.
    ///
    /// The best recording for this version of the app and this phone comes first.
    pub fn find_recording<T>(
        &mut self,
        installed_version: Option<&str>,
        serial: Option<&str>,
        mut try_recording: impl FnMut(&RunId, &Path) -> Option<T>,
    ) -> Option<T> {
        let mut tried = HashSet::new();
        loop {
            let unread = self.history.entries.get(self.entries_read);
            let has_final_rank = |pass: &&Pass| {
                unread.is_none_or(|unread| {
                    pass.time_to_order_by() >= unread.started_at
                        && self.passes.outranks_older_passes(pass, installed_version, serial)
                })
            };
            let recordings = self.passes.recordings_for(installed_version, serial);
            for pass in recordings.into_iter().take_while(has_final_rank) {
                if tried.insert(pass.run_id.clone())
                    && let Some(found) = try_recording(&pass.run_id, &self.history.root.join(&pass.run_id))
                {
                    return Some(found);
                }
            }
            if !self.read_next_entry() {
                return None;
            }
        }
    }

    /// Returns the folders of a few passes, from which a replay of the run `recording_uid` learns which values vary.
    ///
    /// They are other recordings of the same version of the app, and the latest replay of that recording.
    pub fn similar_passes(&mut self, recording_uid: &str, app_version: Option<&str>) -> Vec<PathBuf> {
        loop {
            let recordings = self.passes.similar_recordings(recording_uid, app_version);
            let replay = self.passes.latest_replay_of(recording_uid);
            // No replay is older than its recording.
            let has_reached_recording =
                self.passes.recordings().any(|pass| pass.run_uid.as_deref() == Some(recording_uid));
            let has_all =
                recordings.len() == SIMILAR_RECORDINGS && (replay.is_some() || has_reached_recording);
            if has_all || self.entries_read == self.history.entries.len() {
                let passes = recordings.into_iter().chain(replay);
                return passes.map(|pass| self.history.root.join(&pass.run_id)).collect();
            }
            self.read_next_entry();
        }
    }

    /// Returns false if every entry has been read already.
    fn read_next_entry(&mut self) -> bool {
        let history = self.history;
        let Some(entry) = history.entries.get(self.entries_read) else { return false };
        self.entries_read += 1;
        let is_replay = |pass: &&Pass| pass.is_in_suite_run && !pass.is_recording();
        let needs_replays = self.passes.0.iter().filter(is_replay).count() < MAX_REPLAYS;
        let mut found = Vec::new();
        for attempt in history.passed_attempts(entry, self.case_id) {
            if needs_replays || !attempt.is_plain_replay || !attempt.is_in_suite_run {
                self.read_pass(attempt, &mut found);
            }
        }
        if !found.is_empty() {
            found.append(&mut self.passes.0);
            self.passes = Passes::new(found);
        }
        true
    }

    /// Adds the attempt to `found`. If it replayed a single run, that is added too, however old it is.
    fn read_pass(&mut self, attempt: &PassedAttempt, found: &mut Vec<Pass>) {
        if !self.seen_runs.insert(attempt.run_id.clone()) {
            return;
        }
        let dir = self.history.root.join(&attempt.run_id);
        let opened = open_start_of_pass(&dir);
        let started = &opened.run.started;
        if started.case.is_none() {
            return;
        }
        // If the first line has no version, one of the run's screens may have it.
        let app_version = (started.app_version.clone())
            .or_else(|| open::open(&dir, None, &Redactor::default()).run.app_version().map(str::to_owned));
        found.push(Pass {
            run_id: attempt.run_id.clone(),
            run_uid: Some(started.run_uid.clone()),
            origin: Some(started.origin),
            is_native: true,
            is_in_suite_run: attempt.is_in_suite_run,
            is_complete: true,
            started_at: opened.run.started_at(),
            device: started.device.clone(),
            app_version,
            replay_of: started.replay_of.as_ref().map(|recording| recording.run_uid.clone()),
            review: review_of(&opened, attempt.is_healed),
        });
        if let Some(path) = started.replay_of.as_ref().and_then(|recording| recording.run_id.as_deref())
            && RunFiles::is_plain_name(path)
            && RunId::from(path).suite_run().is_none()
            && let Some((case_id, recording)) = self.history.read_single_run(&path.into())
            && case_id == self.case_id
        {
            self.read_pass(&recording, found);
        }
    }
}
