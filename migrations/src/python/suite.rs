//! A suite run: its `report.json` and `meta.json`, either of which may be half written.

use std::collections::HashMap;

use events::{
    Body, Case, CaseFinished, Event, PlannedCase, Problem, RunFiles, Slot, SuiteFinished, SuiteStarted,
    Timestamp,
};
use serde_json::Value;

use super::side_file::{items, read_object, text, time};
use super::trace::Ending;
use super::verdict::{Sources, verdict};
use super::{folder_name, is_recent};
use crate::{META_FILE, REPORT_FILE};

pub struct Suite {
    pub id: String,
    report: Value,
    meta: Value,
    /// The position in `results` of each finished case, by the name of its folder.
    finished_rows: HashMap<String, usize>,
}

impl Suite {
    pub fn read(files: &RunFiles, problems: &mut Vec<Problem>) -> Self {
        let [report, meta] = [REPORT_FILE, META_FILE].map(|name| {
            let known_problems = problems.len();
            read_object(files, name, problems).unwrap_or_else(|| {
                if problems.len() == known_problems {
                    problems.push(Problem::in_file(name, "is missing"));
                }
                Value::Null
            })
        });
        // The path is absolute, on whichever system ran the suite.
        let folder_of = |row: &Value| {
            row["trajectory_path"]
                .as_str()?
                .rsplit(['/', '\\'])
                .find(|name| !name.is_empty())
                .map(str::to_owned)
        };
        let rows = items(&report["results"]).iter().enumerate().filter(|(_, row)| is_finished(row));
        let finished_rows = rows.filter_map(|(position, row)| Some((folder_of(row)?, position))).collect();
        let id = text(&report["suite_id"]).or_else(|| text(&meta["suite_id"]));
        Self {
            id: id.unwrap_or_else(|| folder_name(files.dir().parent().unwrap_or(files.dir()))),
            report,
            meta,
            finished_rows,
        }
    }

    fn either(&self, key: &str) -> &Value {
        self.meta.get(key).unwrap_or(&self.report[key])
    }

    fn rows(&self) -> &[Value] {
        items(&self.report["results"])
    }

    pub fn app(&self) -> Option<String> {
        text(self.either("app_package"))
    }

    pub fn finished_row(&self, folder: &str) -> Option<&Value> {
        self.finished_rows.get(folder).map(|position| &self.rows()[*position])
    }

    /// The row of a case that was cut off has no path, so it is matched by id.
    pub fn planned_row(&self, folder: &str) -> Option<&Value> {
        const KEPT_OF_A_LONG_ID: usize = 48;
        let name = Self::case_name(folder);
        let as_folder =
            |id: &str| id.replace(|letter: char| letter.is_control() || r#"/\:<>"|?*"#.contains(letter), "_");
        let ids = || self.rows().iter().filter_map(|row| Some((as_folder(row["id"].as_str()?), row)));
        let is_cut_form = |id: &str| {
            id.chars().count() > 64
                && id.chars().take(KEPT_OF_A_LONG_ID).eq(name.chars().take(KEPT_OF_A_LONG_ID))
        };
        ids()
            .find(|(id, _)| id == name)
            .or_else(|| ids().find(|(id, row)| is_cut_form(id) && !is_finished(row)))
            .map(|(_, row)| row)
    }

    /// A case's folder is `<id>_<8 hex>`.
    pub fn case_name(folder: &str) -> &str {
        let is_suffix =
            |suffix: &str| suffix.len() == 8 && suffix.bytes().all(|byte| byte.is_ascii_hexdigit());
        folder.rsplit_once('_').filter(|(_, suffix)| is_suffix(suffix)).map_or(folder, |(name, _)| name)
    }

    pub fn is_over(&self) -> bool {
        match self.meta["status"].as_str() {
            Some(status) => status != "running",
            None => !self.rows().is_empty() && self.rows().iter().all(is_finished),
        }
    }

    /// While it runs, the report's `finished_at` is the time of its last rewrite.
    fn last_written_at(&self) -> Option<Timestamp> {
        [&self.meta["finished_at"], &self.either("timing")["finished_at"], &self.meta["started_at"]]
            .into_iter()
            .find_map(time)
    }

    pub fn seems_live(&self, last_case_event: Option<Timestamp>) -> bool {
        self.last_written_at().max(last_case_event).is_some_and(is_recent)
    }

    pub fn events(&self) -> Vec<Event> {
        let Some(started_at) =
            time(&self.meta["started_at"]).or_else(|| time(&self.either("timing")["started_at"]))
        else {
            return Vec::new();
        };
        let started = SuiteStarted {
            suite_id: self.id.clone(),
            name: text(self.either("batch_name")),
            app: self.app(),
            devices: items(self.either("devices_used")).iter().filter_map(text).collect(),
            cases: self.planned_cases(),
            ..SuiteStarted::default()
        };
        let ended_at = self.last_written_at().unwrap_or(started_at);
        let finished = SuiteFinished {
            aborted: self.meta["status"] == "aborted",
            reason: text(&self.meta["aborted_reason"]),
        };
        let mut attempts: Vec<_> = self.finished_rows.iter().collect();
        attempts.sort_by_key(|(_, position)| **position);
        let attempts =
            attempts.into_iter().filter_map(|(folder, position)| attempt(folder, &self.rows()[*position]));
        let later = attempts
            .map(|attempt| Body::CaseFinished(Box::new(attempt)))
            .chain(self.is_over().then_some(Body::SuiteFinished(finished)));
        let timed = [(started_at, Body::SuiteStarted(Box::new(started)))]
            .into_iter()
            .chain(later.map(|body| (ended_at, body)));
        (0..).zip(timed).map(|(seq, (ts, body))| Event { seq, ts, step: None, body, extra: None }).collect()
    }

    fn planned_cases(&self) -> Vec<PlannedCase> {
        let (rows, [id, title, level]) = if self.rows().is_empty() {
            let listed = self.meta.get("planned_cases").unwrap_or(&self.meta["case_trajectories"]);
            (items(listed), ["test_case_id", "test_case_title", "test_level"])
        } else {
            (self.rows(), ["id", "title", "level"])
        };
        let case = |row: &Value| {
            let case = Case { case_id: text(&row[id])?, level: text(&row[level]), ..Case::default() };
            Some(PlannedCase { title: text(&row[title]), case })
        };
        rows.iter().filter_map(case).collect()
    }
}

/// What is known of a case from its row alone, should its folder be gone.
fn attempt(folder: &str, row: &Value) -> Option<CaseFinished> {
    let finished = verdict(&Sources { meta: None, row: Some(row), events: &[], ending: &Ending::default() })?;
    Some(CaseFinished {
        pass_basis: None,
        folder: folder.to_owned(),
        slot: Slot { case_id: text(&row["id"])?, repeat: 1, for_device: None },
        attempt: 1,
        device: text(&row["device_serial"]),
        status: finished.status,
        failure_kind: finished.failure_kind,
        failed_phase: None,
        reason: finished.reason,
        steps: row["steps"].as_u64().and_then(|steps| steps.try_into().ok()),
        duration_ms: row["duration_seconds"].as_f64().map(|seconds| seconds * 1000.0),
        totals: None,
        healed: None,
        saved_tokens: None,
    })
}

/// A placeholder row looks like a failure, but has no `skipped`.
fn is_finished(row: &Value) -> bool {
    row["skipped"].is_boolean()
}
