//! The runs that pruning must spare: each current case's recording and its last pass.

use std::collections::{HashMap, HashSet};

use events::Timestamp;
use serde::Deserialize;

use crate::{CaseKey, NEWEST_FIRST, Passes, QueryError, Snapshot};

/// A case, or a version of the app, is current for this long before its suite's newest run.
const CURRENT_FOR_DAYS: i64 = 30;

/// The newest suite run of one suite file.
#[derive(Deserialize)]
struct LatestOfFile {
    suite_id: String,
    file: Option<String>,
    started_at: Option<Timestamp>,
    all_case_ids: Option<String>,
}

/// The newest run of a case from one suite file, on one version of the app and one model of phone.
#[derive(Deserialize)]
struct LatestOfCase {
    suite_id: String,
    case_id: String,
    file: Option<String>,
    started_at: Option<Timestamp>,
    replay_of: Option<String>,
}

impl Snapshot {
    /// Returns the ids of the runs that replays and comparisons of today's cases depend on.
    pub async fn runs_to_spare(&self) -> Result<HashSet<String>, QueryError> {
        let files = format!(
            "SELECT * FROM (
                SELECT suite_id, file, started_at, all_case_ids,
                    row_number() OVER (PARTITION BY suite_id, file ORDER BY {NEWEST_FIRST}) AS age FROM suite_runs
            ) AS ranked WHERE age = 1"
        );
        let cases = format!(
            "SELECT * FROM (
                SELECT suite_id, case_id, file, started_at, replay_of, row_number() OVER (
                    PARTITION BY suite_id, case_id, file, app_version, device_model ORDER BY {NEWEST_FIRST}) AS age
                FROM runs JOIN (SELECT suite_run_id, file FROM suite_runs) AS files USING (suite_run_id)
                WHERE case_id IS NOT NULL
            ) AS ranked WHERE age = 1"
        );
        let (files, cases) = (self.rows(&files, &[]).await?, self.rows(&cases, &[]).await?);
        let passes = self.passes().await?;
        let current = current_cases(&files, &cases);
        let spared = current.iter().filter_map(|(key, replayed)| Some(spared_of(passes.get(key)?, replayed)));
        Ok(spared.flatten().collect())
    }
}

/// Returns each current case, with the uids of the recordings that its latest replays follow.
///
/// A suite run says which cases its file had. One that does not, such as the Python tool's, may have left any
/// case out, so a case of such a file is current if it ran lately.
fn current_cases<'a>(files: &[LatestOfFile], cases: &'a [LatestOfCase]) -> HashMap<CaseKey, Vec<&'a str>> {
    let mut newest = HashMap::<&str, Timestamp>::new();
    for file in files {
        if let Some(time) = file.started_at.filter(|time| !events::is_in_the_future(*time)) {
            newest.entry(&file.suite_id).and_modify(|known| *known = time.max(*known)).or_insert(time);
        }
    }
    let is_recent = |suite_id: &str, time: Option<Timestamp>| {
        newest
            .get(suite_id)
            .zip(time)
            .is_none_or(|(newest, time)| (*newest - time).num_days() <= CURRENT_FOR_DAYS)
    };
    let (mut current, mut listed_files) = (HashMap::<_, Vec<_>>::new(), HashSet::new());
    for file in files {
        let Some(ids) =
            file.all_case_ids.as_ref().and_then(|json| serde_json::from_str::<Vec<String>>(json).ok())
        else {
            continue;
        };
        listed_files.insert((&file.suite_id, &file.file));
        if is_recent(&file.suite_id, file.started_at) {
            current.extend(ids.into_iter().map(|id| ((file.suite_id.clone(), id), Vec::new())));
        }
    }
    for case in cases.iter().filter(|case| is_recent(&case.suite_id, case.started_at)) {
        let key = (case.suite_id.clone(), case.case_id.clone());
        if current.contains_key(&key) || !listed_files.contains(&(&case.suite_id, &case.file)) {
            current.entry(key).or_default().extend(case.replay_of.as_deref());
        }
    }
    current
}

fn spared_of(passes: &Passes, replayed: &[&str]) -> Vec<String> {
    let is_dated_right = |pass: &&crate::Pass| !pass.started_at.is_some_and(events::is_in_the_future);
    let last_pass = passes.0.iter().filter(is_dated_right).find(|pass| pass.suite_run_id.is_some());
    let recording = passes.0.iter().find(|pass| pass.is_recording && pass.is_whole);
    let followed =
        passes.0.iter().filter(|pass| pass.run_uid.as_deref().is_some_and(|uid| replayed.contains(&uid)));
    last_pass.into_iter().chain(recording).chain(followed).map(|pass| pass.run_id.clone()).collect()
}
