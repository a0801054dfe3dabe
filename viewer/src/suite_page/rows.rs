//! A suite run's cases, as rows to search and sort.

use std::cmp::Ordering;

use events::{Run, Totals};

use crate::folder::{Folder, OpenedSuiteRun};
use crate::page::Page;
use crate::run_page::frames;

/// The worst first.
pub const STATUSES: [&str; 7] = ["failed", "error", "interrupted", "running", "passed", "skipped", "not_run"];

pub struct CaseRow<'a> {
    /// `None`, like `run`, for a case that never began.
    pub path: Option<&'a str>,
    pub run: Option<&'a Run>,
    pub totals: Option<Totals>,
    pub status: &'static str,
    pub is_final: bool,
    pub case_id: &'a str,
    pub title: &'a str,
    pub level: Option<&'a str>,
    /// Of a case that went wrong, the screen that it went wrong on.
    pub last_screen: Option<String>,
}

impl CaseRow<'_> {
    pub fn went_wrong(&self) -> bool {
        self.is_final && matches!(self.status, "failed" | "error")
    }

    pub fn steps(&self) -> Option<usize> {
        self.run.filter(|run| run.started_at().is_some()).map(|run| run.steps.len())
    }

    pub fn duration_ms(&self) -> Option<f64> {
        self.run?.duration_ms()
    }

    pub fn tokens(&self) -> Option<u64> {
        let usage = self.totals?.usage;
        Some(usage.input_tokens?.saturating_add(usage.output_tokens?))
    }

    pub fn unmetered_calls(&self) -> Option<u64> {
        self.totals.map(|totals| totals.unmetered_calls)
    }

    pub fn cost_usd(&self) -> Option<f64> {
        self.totals?.cost_usd
    }

    pub fn device(&self) -> Option<&str> {
        self.run?.started.device.as_deref()
    }

    pub fn reason(&self) -> Option<&str> {
        self.run?.reason()
    }

    fn rank(&self) -> Option<usize> {
        STATUSES.iter().position(|status| *status == self.status)
    }
}

/// In the order in which they began.
pub fn of<'a>(folder: &Folder, opened: &'a OpenedSuiteRun) -> Vec<CaseRow<'a>> {
    let began = opened.cases.iter().zip(&opened.suite.is_final).map(|((path, case), &is_final)| {
        let (run, planned) = (&case.run, case.run.started.case.as_ref());
        let mut row = CaseRow {
            path: Some(path),
            run: Some(run),
            totals: case.format.map(|_| run.totals()),
            status: run.status().as_str(),
            is_final,
            case_id: planned.map_or_else(|| path.rsplit('/').next().unwrap_or(path), |case| &case.case_id),
            title: run.started.goal.as_deref().unwrap_or(""),
            level: planned.and_then(|case| case.level.as_deref()),
            last_screen: None,
        };
        if let Some(step) = run.deciding_step().filter(|_| row.went_wrong()) {
            row.last_screen =
                frames(folder, path, run, std::slice::from_ref(step)).pop().and_then(|frame| frame.image);
        }
        row
    });
    let never_began = opened.suite.not_run.iter().map(|case| CaseRow {
        path: None,
        run: None,
        totals: None,
        status: "not_run",
        is_final: true,
        case_id: &case.case_id,
        title: case.title.as_deref().unwrap_or(""),
        level: case.level.as_deref(),
        last_screen: None,
    });
    began.chain(never_began).collect()
}

pub fn filtered_and_sorted<'a>(all: &'a [CaseRow<'a>], page: &Page) -> Vec<&'a CaseRow<'a>> {
    let (status, words) = (page.parameter("status"), page.parameter("q").to_lowercase());
    let mut rows: Vec<_> = all
        .iter()
        .filter(|row| (status.is_empty() || row.status == status) && matches_words(row, &words))
        .collect();
    let sort = page.parameter("sort");
    let order = |left: &&CaseRow, right: &&CaseRow| -> Ordering {
        match sort.trim_start_matches('-') {
            "case" => left.case_id.cmp(right.case_id),
            "level" => left.level.cmp(&right.level),
            "steps" => left.steps().cmp(&right.steps()),
            "duration" => left.duration_ms().unwrap_or(-1.0).total_cmp(&right.duration_ms().unwrap_or(-1.0)),
            "tokens" => left.tokens().cmp(&right.tokens()),
            _ => left.rank().cmp(&right.rank()),
        }
    };
    rows.sort_by(|left, right| if sort.starts_with('-') { order(right, left) } else { order(left, right) });
    rows
}

/// Every word must occur, and none that begins with `-`. `s:failed` is a status.
fn matches_words(row: &CaseRow, words: &str) -> bool {
    let texts = [
        row.case_id,
        row.title,
        row.reason().unwrap_or(""),
        row.level.unwrap_or(""),
        row.device().unwrap_or(""),
    ];
    let text = texts.join("\n").to_lowercase();
    let occurs = |word: &str| {
        word.strip_prefix("s:").map_or_else(|| text.contains(word), |status| row.status == status)
    };
    words.split_whitespace().all(|word| {
        word.strip_prefix('-')
            .filter(|rest| !rest.is_empty())
            .map_or_else(|| occurs(word), |rest| !occurs(rest))
    })
}
