//! Reads the passes of one case through a [`RunStore`], where each suite run may have to be downloaded.

use std::cmp::Reverse;

use events::{RunFiles, RunStarted};

use super::ValidPasses;
use super::history::PassedAttempt;
use super::search::read_pass;
use crate::layout::case_dir;
use crate::{
    FetchedPath, MediaChoice, OpenResultExt, RunId, RunStore, StoreError, SuiteRunFolder, folder_name,
};

/// This many of the newest suite runs are fetched at most, and as many again from the recording's own backwards.
const MAX_FETCHED_SUITE_RUNS: usize = 6;

/// Fetches a few passes, from which a replay of the run at `recording_id` learns which values vary.
///
/// `recording` is that run's first event. The passes are chosen as by [`super::PassSearch::similar_passes`].
pub fn fetch_similar_passes(
    store: &dyn RunStore,
    recording_id: &RunId,
    recording: &RunStarted,
) -> Result<Vec<FetchedPath>, StoreError> {
    let Some(case) = &recording.case else { return Ok(Vec::new()) };
    let Some(suite_id) = &case.suite_id else { return Ok(Vec::new()) };
    let (uid, app_version) = (recording.run_uid.as_str(), recording.app_version.as_deref());
    let own_suite_run = recording_id.suite_run();
    let folder = own_suite_run.as_ref().map_or_else(|| folder_name(suite_id), |id| id.parent().to_owned());

    let mut listed = store.suite_runs_in(&folder)?;
    listed.retain(|suite_run| {
        let outline = suite_run.outline.as_ref();
        outline.is_none_or(|outline| {
            outline.suite_id == *suite_id && outline.passed_cases.contains(&case.case_id)
        })
    });
    listed.sort_by_cached_key(|suite_run| Reverse(suite_run.order_key()));
    // After many replays, the newest suite runs hold no recording, and the other recordings are before this one.
    let own_position = listed.iter().position(|suite_run| Some(&suite_run.path) == own_suite_run.as_ref());
    let newest = listed.iter().take(MAX_FETCHED_SUITE_RUNS);
    let earlier = listed.iter().skip(own_position.unwrap_or(0).max(MAX_FETCHED_SUITE_RUNS));

    let mut passes = ValidPasses::default();
    for suite_run in newest.chain(earlier.take(MAX_FETCHED_SUITE_RUNS)) {
        if passes.has_all_similar_passes(uid, app_version) {
            break;
        }
        let Some(dir) = store.fetch(&suite_run.path, MediaChoice::None).if_logs_exist()? else { continue };
        let summary = SuiteRunFolder::unredacted_summary(&dir);
        if summary.started.suite_id != *suite_id {
            continue;
        }
        let attempts = summary.results.iter().flat_map(|result| &result.attempts);
        let found = attempts
            .filter(|attempt| {
                attempt.slot.case_id == case.case_id && RunFiles::is_plain_name(&attempt.folder)
            })
            .filter_map(|attempt| {
                let passed = PassedAttempt::of(suite_run.path.case_path(&attempt.folder), true, attempt)?;
                Some(read_pass(&case_dir(&dir, &attempt.folder), &passed)?.0)
            });
        passes.add(found.collect());
    }
    let similar = passes.similar_passes(uid, app_version).into_iter();
    similar
        .filter_map(|pass| store.fetch(&pass.run_id, MediaChoice::None).if_logs_exist().transpose())
        .collect()
}
