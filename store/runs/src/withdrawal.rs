//! A replay's pass rests on its recording, so a review that overrules the recording withdraws it.

use std::path::Path;

use events::{Body, FEEDBACK_LOG, Run, RunFiles, Status};

use crate::open::read_notes;
use crate::{is_run, suite_run_of};

/// A case lies this many folders below its suite's folder.
const DEPTH_OF_A_CASE: usize = 3;

/// The notes on the run that a replay repeated.
#[derive(Clone, Debug)]
pub struct RecordingNotes {
    /// The way from the replay's folder to the notes' file: up this many folders, and then down `path`.
    levels_up: usize,
    path: String,
    /// The file's size, which is 0 if it does not exist.
    pub size: u64,
    pub is_overruled: bool,
}

impl RecordingNotes {
    /// Returns `None` unless `replay`, which lies in `dir`, passed and its recording can be found.
    pub(crate) fn of(dir: &Path, replay: &Run) -> Option<Self> {
        let run_id = replay.started.replay_of.as_ref()?.run_id.as_deref()?;
        if replay.status() != Status::Passed || !RunFiles::is_plain_name(run_id) {
            return None;
        }
        // The suite's folder may have been renamed or moved since, with both runs in it.
        let within_the_suite =
            run_id.rmatch_indices('/').nth(DEPTH_OF_A_CASE - 1).map(|(end, _)| &run_id[end + 1..]);
        let places = match suite_run_of(dir) {
            Some(_) => {
                [within_the_suite.map(|path| (DEPTH_OF_A_CASE, path)), Some((DEPTH_OF_A_CASE + 1, run_id))]
            }
            None => [Some((1, run_id)), None],
        };
        let (levels_up, path, recording) = places.into_iter().flatten().find_map(|(levels_up, path)| {
            Some((levels_up, path, dir.ancestors().nth(levels_up)?.join(path)))
                .filter(|(.., found)| is_run(found))
        })?;
        let size = recording.join(FEEDBACK_LOG).metadata().map_or(0, |facts| facts.len());
        let latest_verdict = || {
            read_notes(&RunFiles::new(&recording), FEEDBACK_LOG).events.iter().rev().find_map(|event| {
                match &event.body {
                    Body::NoteAdded(note) => note.verdict,
                    _ => None,
                }
            })
        };
        let is_overruled = size > 0 && latest_verdict().is_some_and(|verdict| verdict != Status::Passed);
        Some(Self { levels_up, path: format!("{path}/{FEEDBACK_LOG}"), size, is_overruled })
    }

    /// Returns the path of the notes' file from the root, given the replay's.
    pub fn path_from_root(&self, replay_path: &str) -> String {
        let mut names: Vec<_> = replay_path.split('/').collect();
        let above_the_root = self.levels_up.saturating_sub(names.len());
        names.truncate(names.len().saturating_sub(self.levels_up));
        names.extend(std::iter::repeat_n("..", above_the_root).chain([self.path.as_str()]));
        names.join("/")
    }
}
