//! A replay's pass is based on its recording, so a review that overrules the recording withdraws that pass.

use std::path::Path;

use events::{Body, Run, RunFiles, Status};

use crate::layout::{FEEDBACK_LOG, RECORDING_NOTES_FILE, TRACE_LOG};
use crate::open::read_notes;
use crate::review::newest_first;
use crate::start_time::first_event;
use crate::{RunId, is_run, suite_run_of};

/// A case is this many folders below its suite's folder.
const CASE_DEPTH: usize = 3;

/// The state of the notes on the run that a replay repeated.
#[derive(Clone, Debug)]
pub struct RecordingNotes {
    /// To reach the notes' file from the replay's folder, go up this many folders and then down `path`.
    levels_up: usize,
    path: String,
    /// This is the size of the notes' file, and 0 if it does not exist.
    pub size: u64,
    /// The latest review says that the recording did not pass.
    pub is_overruled: bool,
}

impl RecordingNotes {
    /// Returns `None` unless `replay`, which is in `dir`, passed and its recording can be found.
    pub(crate) fn find(dir: &Path, replay: &Run) -> Option<Self> {
        let run_id = replay.started.replay_of.as_ref()?.run_id.as_deref()?;
        if replay.status() != Status::Passed || !RunFiles::is_plain_name(run_id) {
            return None;
        }
        let (levels_up, path) = find_notes(dir, run_id)?;
        let file = dir.ancestors().nth(levels_up)?.join(&path);
        let size = file.metadata().map_or(0, |metadata| metadata.len());
        let is_overruled = size > 0 && {
            let notes = read_notes(&RunFiles::new(file.parent()?), file.file_name()?.to_str()?).events;
            newest_first(&notes)
                .find_map(|note| note.verdict)
                .is_some_and(|verdict| verdict != Status::Passed)
        };
        Some(Self { levels_up, path, size, is_overruled })
    }

    /// Returns the path of the notes' file from the root, given the replay's. It may lead above the root.
    pub fn path_from_root(&self, replay_path: &str) -> String {
        let mut names: Vec<_> = replay_path.split('/').collect();
        let levels_above_root = self.levels_up.saturating_sub(names.len());
        names.truncate(names.len().saturating_sub(self.levels_up));
        names.extend(std::iter::repeat_n("..", levels_above_root));
        names.push(&self.path);
        names.join("/")
    }
}

/// Returns the ids that the recording of the run in `dir` may have, the likeliest first, given the run's own `id`.
///
/// The list is empty unless the run is a replay. Only the first line of its log is read.
pub fn possible_recordings(dir: &Path, id: &RunId) -> Vec<RunId> {
    let Some(run_id) = read_recording_id(dir) else { return Vec::new() };
    let names: Vec<_> = id.split('/').collect();
    let follow = |(levels_up, path): (usize, &str)| {
        Some(RunId::from(names[..names.len().checked_sub(levels_up)?].join("/")).join(path))
    };
    ways_to_recording(dir, &run_id).into_iter().filter_map(follow).collect()
}

fn read_recording_id(dir: &Path) -> Option<String> {
    let Body::RunStarted(started) = first_event(dir, TRACE_LOG)?.body else { return None };
    started.replay_of?.run_id
}

/// Returns the way from the replay in `dir` to the notes on its recording, as levels up and a path down.
fn find_notes(dir: &Path, run_id: &str) -> Option<(usize, String)> {
    if dir.join(RECORDING_NOTES_FILE).is_file() {
        return Some((0, RECORDING_NOTES_FILE.to_owned()));
    }
    let leads_to_a_run = |(levels_up, path): &(usize, &str)| {
        dir.ancestors().nth(*levels_up).is_some_and(|above| is_run(&above.join(path)))
    };
    let (levels_up, path) = ways_to_recording(dir, run_id).into_iter().find(leads_to_a_run)?;
    Some((levels_up, format!("{path}/{FEEDBACK_LOG}")))
}

/// Returns each way that may lead from the replay in `dir` to its recording, as levels up and a path down.
fn ways_to_recording<'a>(dir: &Path, run_id: &'a str) -> Vec<(usize, &'a str)> {
    if suite_run_of(dir).is_none() {
        return vec![(1, run_id)];
    }
    // The suite's folder may have been renamed or moved with both runs in it, so it is searched first.
    let within_suite = run_id.rmatch_indices('/').nth(CASE_DEPTH - 1).map(|(slash, _)| &run_id[slash + 1..]);
    within_suite.map(|path| (CASE_DEPTH, path)).into_iter().chain([(CASE_DEPTH + 1, run_id)]).collect()
}
