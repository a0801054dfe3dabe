//! A suite run's attempts, as rows to search and sort.

use std::cmp::Ordering;

use events::{CaseFinished, CaseResult, Run};
use runs::SuiteFolder;

use crate::folder::{Folder, OpenedSuiteRun};
use crate::page::Page;
use crate::run_page::frames;

/// The worst first.
pub const STATUSES: [&str; 7] = ["failed", "error", "interrupted", "running", "passed", "skipped", "not_run"];

pub struct CaseRow<'a> {
    result: &'a CaseResult,
    /// `None` for a case that never began.
    pub attempt: Option<&'a CaseFinished>,
    /// `None`, like `run`, also for an attempt that has no folder.
    pub path: Option<String>,
    pub run: Option<&'a Run>,
    pub name: String,
    pub status: &'static str,
    pub is_final: bool,
}

impl<'a> CaseRow<'a> {
    pub fn went_wrong(&self) -> bool {
        self.is_final && matches!(self.status, "failed" | "error")
    }

    pub fn is_flaky(&self) -> bool {
        self.is_final && self.result.is_flaky()
    }

    pub fn healed(&self) -> Option<&'a str> {
        self.attempt?.healed.as_deref()
    }

    pub fn title(&self) -> &'a str {
        self.result.planned.title.as_deref().unwrap_or("")
    }

    pub fn level(&self) -> Option<&'a str> {
        self.result.planned.case.level.as_deref()
    }

    pub fn steps(&self) -> Option<u32> {
        self.attempt?.steps
    }

    pub fn duration_ms(&self) -> Option<f64> {
        self.attempt?.duration_ms
    }

    pub fn tokens(&self) -> Option<u64> {
        self.attempt?.totals?.tokens()
    }

    pub fn unmetered_calls(&self) -> Option<u64> {
        Some(self.attempt?.totals?.unmetered_calls)
    }

    pub fn cost_usd(&self) -> Option<f64> {
        self.attempt?.totals?.cost_usd
    }

    pub fn device(&self) -> Option<&'a str> {
        self.attempt?.device.as_deref()
    }

    pub fn reason(&self) -> Option<&'a str> {
        self.attempt?.reason.as_deref()
    }

    pub fn address(&self) -> Option<String> {
        self.path.as_deref().map(crate::address::run)
    }

    /// The screen on which it went wrong.
    pub fn last_screen(&self, folder: &Folder) -> Option<String> {
        let (path, run) = self.path.as_ref().zip(self.run)?;
        let up_to_verdict = &run.steps[..=run
            .steps
            .iter()
            .position(|step| Some(step.number) == run.deciding_step().map(|deciding| deciding.number))?];
        let step = up_to_verdict
            .iter()
            .rfind(|step| step.screen.as_ref().is_some_and(|seen| seen.what.screenshot.is_some()))?;
        frames(folder, path, run, std::slice::from_ref(step)).pop()?.image
    }

    /// The attempts at one case stay together, where its last one belongs.
    fn rank(&self) -> (Option<usize>, bool) {
        let last = self.result.status().map_or("not_run", events::Status::as_str);
        (
            STATUSES.iter().position(|status| *status == last),
            !self.result.is_flaky() && self.result.healed().is_none(),
        )
    }
}

/// In the order of the plan, each case's last attempt first.
pub fn of<'a>(suite_path: &str, opened: &'a OpenedSuiteRun) -> Vec<CaseRow<'a>> {
    let mut rows = Vec::new();
    for result in &opened.suite.results {
        let attempts =
            result.attempts.iter().rev().map(Some).chain(result.attempts.is_empty().then_some(None));
        rows.extend(attempts.map(|attempt| {
            let found = attempt.and_then(|attempt| opened.runs.get_key_value(&attempt.folder));
            CaseRow {
                result,
                attempt,
                path: found.map(|(name, _)| SuiteFolder::case_path(suite_path, name)),
                run: found.map(|(_, run)| run),
                name: result.name(),
                status: attempt.map_or("not_run", |attempt| attempt.status.as_str()),
                is_final: attempt.map(|own| &own.folder) == result.last().map(|last| &last.folder),
            }
        }));
    }
    rows
}

pub fn filtered_and_sorted<'a>(all: &'a [CaseRow<'a>], page: &Page) -> Vec<&'a CaseRow<'a>> {
    let (status, words) = (page.parameter("status"), page.parameter("q").to_lowercase());
    let mut rows: Vec<_> = all
        .iter()
        .filter(|row| (status.is_empty() || has_status(row, status)) && matches_words(row, &words))
        .collect();
    let sort = page.parameter("sort");
    let order = |left: &&CaseRow, right: &&CaseRow| -> Ordering {
        match sort.trim_start_matches('-') {
            "case" => left.name.cmp(&right.name),
            "level" => left.level().cmp(&right.level()),
            "steps" => left.steps().cmp(&right.steps()),
            "duration" => left.duration_ms().unwrap_or(-1.0).total_cmp(&right.duration_ms().unwrap_or(-1.0)),
            "tokens" => left.tokens().cmp(&right.tokens()),
            _ => left.rank().cmp(&right.rank()),
        }
    };
    rows.sort_by(|left, right| if sort.starts_with('-') { order(right, left) } else { order(left, right) });
    rows
}

pub fn has_status(row: &CaseRow, status: &str) -> bool {
    row.is_final && (row.status == status || (status == "flaky" && row.is_flaky()))
}

/// Every word must occur, and none that begins with `-`. `s:failed` is a status.
fn matches_words(row: &CaseRow, words: &str) -> bool {
    let texts = [
        &row.name,
        row.title(),
        row.reason().unwrap_or(""),
        row.level().unwrap_or(""),
        row.device().unwrap_or(""),
    ];
    let text = texts.join("\n").to_lowercase();
    let occurs = |word: &str| {
        word.strip_prefix("s:").map_or_else(|| text.contains(word), |status| has_status(row, status))
    };
    words.split_whitespace().all(|word| {
        word.strip_prefix('-')
            .filter(|rest| !rest.is_empty())
            .map_or_else(|| occurs(word), |rest| !occurs(rest))
    })
}
