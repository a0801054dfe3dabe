//! Finds the runs that pruning must keep: the recording and the last pass of each current case.

use std::collections::{HashMap, HashSet};

use events::Timestamp;
use runs::passes::{Pass, Passes};
use serde::Deserialize;

use crate::{NEWEST_FIRST, QueryError, Snapshot};

/// A case, or a version of the app, is current for this long before its suite's newest run.
const CURRENT_FOR_DAYS: i64 = 30;

/// The ids of a suite and of one of its cases.
type CaseKey = (String, String);

/// An attempt at a case that passed, whether or not it is still valid.
#[derive(Deserialize)]
struct PassRow {
    suite_id: String,
    case_id: String,
    #[serde(flatten)]
    pass: Pass,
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
        let mut retained = HashSet::new();
        for (case, followed_uids) in current_cases(&files, &cases) {
            let passes = Passes::new(passes.remove(&case).unwrap_or_default());
            retained.extend(passes.to_retain(&followed_uids).iter().map(|pass| pass.run_id.to_string()));
        }
        Ok(retained)
    }

    async fn passes_by_case(&self) -> Result<HashMap<CaseKey, Vec<Pass>>, QueryError> {
        let current_format = runs::Format::CURRENT.as_str();
        let sql = format!(
            "SELECT suite_id, case_id, run_id, run_uid, origin, started_at, device, app_version, replay_of,
                coalesce(format = '{current_format}', false) AS is_native, suite_run_id IS NOT NULL AS is_in_suite_run,
                problems IS NULL AS is_complete, reviewed_status IS NOT NULL AS is_overruled,
                healed IS NOT NULL AS is_healed, judged IS NOT NULL AS has_verdict
            FROM runs LEFT JOIN (SELECT DISTINCT run_id AS judged FROM feedback WHERE verdict IS NOT NULL) AS notes
                ON run_id = judged
            WHERE status = 'passed' AND suite_id IS NOT NULL AND case_id IS NOT NULL"
        );
        let mut by_case = HashMap::<_, Vec<_>>::new();
        for PassRow { suite_id, case_id, pass } in self.rows::<PassRow>(&sql, &[]).await? {
            by_case.entry((suite_id, case_id)).or_default().push(pass);
        }
        Ok(by_case)
    }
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

    use super::*;

    fn day(number: i64) -> Option<Timestamp> {
        Some(Timestamp::UNIX_EPOCH + TimeDelta::days(number))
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
