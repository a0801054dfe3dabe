//! A replay's pass is based on its recording, so a review that overrules the recording withdraws that pass.

use std::path::{Path, PathBuf};

use events::{Run, RunFiles, Status};

use crate::layout::FEEDBACK_LOG;
use crate::open::read_notes;
use crate::review::newest_first;
use crate::{is_run, suite_run_of};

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
        let (levels_up, path, recording) = find_recording(dir, run_id)?;
        let size = recording.join(FEEDBACK_LOG).metadata().map_or(0, |metadata| metadata.len());
        let is_overruled = size > 0 && {
            let notes = read_notes(&RunFiles::new(&recording), FEEDBACK_LOG).events;
            newest_first(&notes)
                .find_map(|note| note.verdict)
                .is_some_and(|verdict| verdict != Status::Passed)
        };
        Some(Self { levels_up, path: format!("{path}/{FEEDBACK_LOG}"), size, is_overruled })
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

/// Returns the way from the replay in `dir` to its recording, as levels up and a path down, and where that
/// leads.
fn find_recording<'a>(dir: &Path, run_id: &'a str) -> Option<(usize, &'a str, PathBuf)> {
    let look = |levels_up: usize, path: &'a str| {
        let recording = dir.ancestors().nth(levels_up)?.join(path);
        is_run(&recording).then_some((levels_up, path, recording))
    };
    if suite_run_of(dir).is_none() {
        return look(1, run_id);
    }
    // The suite's folder may have been renamed or moved with both runs in it, so it is searched first.
    let within_suite = run_id.rmatch_indices('/').nth(CASE_DEPTH - 1).map(|(slash, _)| &run_id[slash + 1..]);
    within_suite.and_then(|path| look(CASE_DEPTH, path)).or_else(|| look(CASE_DEPTH + 1, run_id))
}
