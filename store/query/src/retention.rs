//! Finds the runs that pruning must keep: the recording and the last pass of each current case.

use std::collections::{HashMap, HashSet};

use events::Timestamp;
use serde::Deserialize;

use crate::{CaseKey, NEWEST_FIRST, Pass, Passes, QueryError, Snapshot};

/// A case, or a version of the app, is current for this long before its suite's newest run.
const CURRENT_FOR_DAYS: i64 = 30;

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
        let passes = self.passes().await?;
        let mut retained = HashSet::new();
        for (case, followed_uids) in current_cases(&files, &cases) {
            if let Some(passes) = passes.get(&case) {
                retained.extend(passes_to_retain(passes, &followed_uids).map(|pass| pass.run_id.clone()));
            }
        }
        Ok(retained)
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

/// Returns a case's last pass in a suite run, its newest complete recording, and the recordings that are followed.
fn passes_to_retain<'a>(passes: &'a Passes, followed_uids: &[&str]) -> impl Iterator<Item = &'a Pass> {
    let is_in_the_future = |pass: &Pass| pass.started_at.is_some_and(events::is_in_the_future);
    let last_pass = passes.0.iter().find(|pass| pass.suite_run_id.is_some() && !is_in_the_future(pass));
    let recording = passes.0.iter().find(|pass| pass.is_recording && pass.is_complete);
    let followed = passes
        .0
        .iter()
        .filter(|pass| pass.run_uid.as_deref().is_some_and(|uid| followed_uids.contains(&uid)));
    last_pass.into_iter().chain(recording).chain(followed)
}

#[cfg(test)]
mod tests {
    use chrono::TimeDelta;
    use serde_json::{Value, json};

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

    #[test]
    fn the_last_pass_and_the_recordings_in_use_are_retained() {
        let pass = |(id, changes): (&str, Value)| {
            let mut row = json!({
                "suite_id": "s", "case_id": "c", "run_id": id, "run_uid": id, "suite_run_id": "r",
                "is_complete": true, "is_recording": true,
            });
            row.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
            serde_json::from_value(row).unwrap()
        };
        let newest_first = [
            ("future", json!({"is_recording": false, "started_at": day(900_000)})),
            ("single replay", json!({"is_recording": false, "suite_run_id": null})),
            ("replay", json!({"is_recording": false})),
            ("damaged", json!({"is_complete": false})),
            ("recording", json!({})),
            ("older", json!({})),
        ];
        let passes = Passes(newest_first.map(pass).to_vec());
        for (followed, expected) in [(&[][..], "replay, recording"), (&["older"], "replay, recording, older")]
        {
            let retained: Vec<_> =
                passes_to_retain(&passes, followed).map(|pass| pass.run_id.as_str()).collect();
            assert_eq!(retained.join(", "), expected);
        }
    }
}
