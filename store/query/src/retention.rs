//! Finds the runs that pruning must keep: the recording and the last pass of each current case.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use events::Timestamp;
use runs::passes::{CasePass, FIELDS_OF_A_KIND, MAX_PASSES_OF_A_KIND, RootHistory, ValidPasses};
use runs::{RUNS_WITH_A_VERDICT, RunId};
use serde::Deserialize;

use crate::store::FileLocation;
use crate::{NEWEST_FIRST, QueryError, Snapshot};

/// A case or an app version is current if it ran at most this many days before its suite's newest run.
const CURRENT_FOR_DAYS: i64 = 30;

/// The ids of a suite and of one of its cases.
type CaseKey = (String, String);

/// An attempt at a case that passed, whether or not it is still valid.
#[derive(Deserialize)]
struct PassRow {
    suite_id: String,
    case_id: String,
    #[serde(flatten)]
    pass: CasePass,
}

/// The newest suite run of one suite file.
#[derive(Deserialize)]
struct LatestSuiteRun {
    suite_id: String,
    file: Option<String>,
    started_at: Option<Timestamp>,
    all_case_ids: Option<String>,
}

/// The newest run of a case from one suite file, on one version of the app and one model of phone.
#[derive(Deserialize)]
struct LatestCaseRun {
    suite_id: String,
    case_id: String,
    file: Option<String>,
    started_at: Option<Timestamp>,
    replay_of: Option<String>,
}

impl Snapshot {
    /// Returns the ids of the runs that replays and comparisons of the current cases depend on.
    pub async fn runs_to_retain(&self) -> Result<HashSet<String>, QueryError> {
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
        let files = self.rows(&files, &[]).await?;
        let cases = self.rows(&cases, &[]).await?;
        let mut passes = self.passes_by_case().await?;
        let current = current_cases(&files, &cases);
        let mut retained = Vec::new();
        for (case, followed_uids) in &current {
            let passes = ValidPasses::new(passes.remove(case).unwrap_or_default());
            retained.extend(passes.to_retain(followed_uids).iter().map(|pass| pass.run_id.clone()));
        }
        retained.extend(self.last_passes_of_imported_cases(CURRENT_FOR_DAYS).await?);
        if let FileLocation::Folder(root) = &self.files_in {
            let (root, scope) = (root.clone(), self.scope.clone());
            let cases: Vec<CaseKey> = current.into_keys().collect();
            let search = tokio::task::spawn_blocking(move || runs_that_replays_find(&root, &scope, cases));
            retained.extend(search.await.map_err(QueryError::failed)?);
        }
        let copies: Vec<RunId> = retained.iter().flat_map(|id| self.contents.copies_of(id)).collect();
        Ok(retained.into_iter().chain(copies).map(String::from).collect())
    }

    /// Returns each case's passes, without those that are too old for [`ValidPasses`] to keep.
    async fn passes_by_case(&self) -> Result<HashMap<CaseKey, Vec<CasePass>>, QueryError> {
        let current_format = runs::Format::CURRENT.as_str();
        let passes = format!(
            "SELECT suite_id, case_id, run_id, run_uid, origin, started_at, device, app_version, replay_of,
                coalesce(format = '{current_format}', false) AS is_native, suite_run_id IS NOT NULL AS is_in_suite_run,
                problems IS NULL AS is_complete, reviewed_status IS NOT NULL AS is_overruled,
                healed IS NOT NULL AS is_healed, judged IS NOT NULL AS has_verdict
            FROM runs LEFT JOIN (SELECT run_id AS judged FROM ({RUNS_WITH_A_VERDICT}) AS ids) AS notes
                ON run_id = judged
            WHERE status = 'passed' AND suite_id IS NOT NULL AND case_id IS NOT NULL"
        );
        let sql = format!(
            "SELECT * FROM (
                SELECT *, row_number() OVER (
                    PARTITION BY suite_id, case_id, {FIELDS_OF_A_KIND} ORDER BY {NEWEST_FIRST}) AS age
                FROM ({passes}) AS passes
            ) AS ranked WHERE age <= {MAX_PASSES_OF_A_KIND}"
        );
        let mut by_case = HashMap::<_, Vec<_>>::new();
        for PassRow { suite_id, case_id, pass } in self.rows::<PassRow>(&sql, &[]).await? {
            by_case.entry((suite_id, case_id)).or_default().push(pass);
        }
        Ok(by_case)
    }
}

/// Returns the runs that a replay's own search finds for `cases`, and that must be kept.
///
/// The index may prefer a run that this search cannot reach, such as one in a deeply nested folder.
fn runs_that_replays_find(root: &Path, confined_to: &RunId, mut cases: Vec<CaseKey>) -> Vec<RunId> {
    let history = RootHistory::of(root, confined_to);
    cases.sort();
    let mut ids = Vec::new();
    for of_one_suite in cases.chunk_by(|left, right| left.0 == right.0) {
        let suite = history.of_suite(&of_one_suite[0].0);
        for (_, case_id) in of_one_suite {
            ids.extend(suite.passes_of(case_id).runs_to_retain());
        }
    }
    ids
}

/// Returns each current case, with the uids of the recordings that its latest replays follow.
///
/// A suite run lists the cases that its file had. The Python tool's suite runs have no such list, and may have
/// left out any case. A case from such a file is current if it ran recently.
fn current_cases<'a>(files: &[LatestSuiteRun], cases: &'a [LatestCaseRun]) -> HashMap<CaseKey, Vec<&'a str>> {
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
    let mut current = HashMap::<_, Vec<_>>::new();
    let mut listed_files = HashSet::new();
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

#[cfg(test)]
mod tests {
    use chrono::TimeDelta;
    use events::{Body, Case, LogWriter, Origin, Redactor, RunFinished, RunStarted, Status};

    use super::*;

    fn day(number: i64) -> Option<Timestamp> {
        Some(Timestamp::UNIX_EPOCH + TimeDelta::days(number))
    }

    #[tokio::test]
    async fn only_the_newest_passes_of_each_kind_are_loaded() {
        let root = tempfile::tempdir().unwrap();
        for number in 1..=12 {
            let started = RunStarted {
                run_uid: format!("uid{number}"),
                origin: if number == 1 { Origin::Test } else { Origin::Replay },
                case: Some(Case { suite_id: Some("shop".into()), case_id: "buy".into(), ..Case::default() }),
                ..RunStarted::default()
            };
            let log = root.path().join(format!("{number:02}/trace.jsonl"));
            let mut log = LogWriter::open(&log, Redactor::default()).unwrap();
            let finished = RunFinished::new(Status::Passed, None);
            for body in [Body::RunStarted(Box::new(started)), Body::RunFinished(finished)] {
                log.append_at(day(number).unwrap(), None, body).unwrap();
            }
        }
        let location = runs::Location::of(root.path()).unwrap();
        let snapshot = crate::Store::of_root(location, std::sync::Arc::new(|_, _| {})).snapshot().unwrap();
        let passes = snapshot.passes_by_case().await.unwrap();
        let mut ids: Vec<_> = passes.values().flatten().map(|pass| pass.run_id.as_str()).collect();
        ids.sort_unstable();
        assert_eq!(ids, ["01", "05", "06", "07", "08", "09", "10", "11", "12"]);
    }

    #[test]
    fn a_case_is_current_while_its_file_lists_it_or_it_ran_recently() {
        // A file has a name, the day of its newest run, and its list of cases. A case has an id, a file and a day.
        let check = |files: &[(&str, i64, Option<&str>)], cases: &[(&str, &str, i64)], expected: &[&str]| {
            let file = |&(name, number, ids): &(&str, i64, Option<&str>)| LatestSuiteRun {
                suite_id: "shop".into(),
                file: Some(name.into()),
                started_at: day(number),
                all_case_ids: ids.map(str::to_owned),
            };
            let case = |&(id, name, number): &(&str, &str, i64)| LatestCaseRun {
                suite_id: "shop".into(),
                case_id: id.into(),
                file: Some(name.into()),
                started_at: day(number),
                replay_of: None,
            };
            let files: Vec<_> = files.iter().map(file).collect();
            let cases: Vec<_> = cases.iter().map(case).collect();
            let mut current: Vec<_> = current_cases(&files, &cases).into_keys().map(|(_, id)| id).collect();
            current.sort();
            assert_eq!(current, expected);
        };
        check(&[("a", 100, Some(r#"["listed"]"#))], &[("listed", "a", 1), ("removed", "a", 99)], &["listed"]);
        check(&[("a", 100, None)], &[("recent", "a", 70), ("old", "a", 69)], &["recent"]);
        check(&[("a", 100, Some(r#"["x"]"#)), ("unused", 10, Some(r#"["y"]"#))], &[], &["x"]);
        check(&[("a", 100, Some(r#"["x"]"#)), ("future", 900_000, Some(r#"["y"]"#))], &[], &["x", "y"]);
    }
}
