//! The page that shows a suite's cases over time, and the largest failure groups of all runs.

mod recent_runs;

use std::collections::HashMap;
use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use axum::response::Response;
use events::{Status, Timestamp};
use query::{MAX_RESULTS_PER_CASE, NEWEST_FIRST, QueryError, Snapshot, case_history_where};
use recent_runs::RecentRuns;
use serde::Deserialize;

use crate::index_query::{SUITE_USES_SQL, query_index, query_values, traced};
use crate::page::{Page, render};
use crate::paging::Paging;
use crate::runs_folder::RunsFolder;
use crate::{format, urls};

const CASES_PER_PAGE: usize = 100;
/// The values of `case_history.trend`, in the order in which the page lists cases.
const TREND_ORDER: [&str; 5] = ["newly_broken", "flaky", "always_failing", "fixed", "stable"];
/// A trend that is based on fewer runs than this is marked as uncertain.
const MIN_RUNS_FOR_TREND: u64 = 5;

const FAILURE_GROUPS_SQL: &str = "SELECT * FROM failure_groups";
/// The columns are named so that the query computes no others.
const LARGEST_GROUPS_SQL: &str = "SELECT status, failure_kind, count, first_seen, last_seen, example_run_id, \
    example_reason FROM failure_groups LIMIT 10";

#[derive(Deserialize)]
struct CaseHistoryRow {
    case_id: String,
    title: Option<String>,
    trend: String,
    runs: u64,
    passed: u64,
    phone_models: Option<u64>,
    models: Option<u64>,
    last_seen: Option<Timestamp>,
}

/// One pass or failure of a case.
#[derive(Deserialize)]
struct ResultRow {
    case_id: String,
    run_id: String,
    status: Status,
    reviewed_status: Option<Status>,
    started_at: Option<Timestamp>,
    /// The phone model, the app version and the language model, for a tooltip.
    environment: String,
}

#[derive(Deserialize)]
struct FailureGroupRow {
    status: Status,
    failure_kind: Option<String>,
    count: u64,
    first_seen: Option<Timestamp>,
    last_seen: Option<Timestamp>,
    example_run_id: String,
    example_reason: Option<String>,
}

#[derive(Template)]
#[template(path = "history.html")]
struct HistoryPage<'a> {
    page: &'a Page,
    suite_ids: Vec<String>,
    suite_id: String,
    cases: Vec<CaseHistoryRow>,
    paging: Paging,
    /// The results of each case by its id, the oldest first.
    results: HashMap<String, Vec<ResultRow>>,
    groups: Vec<FailureGroupRow>,
}

impl HistoryPage<'_> {
    fn results_of(&self, case: &CaseHistoryRow) -> &[ResultRow] {
        self.results.get(&case.case_id).map_or(&[], Vec::as_slice)
    }

    fn sql_url(&self) -> String {
        urls::sql(&format!(
            "SELECT * FROM case_history WHERE suite_id = {}",
            urls::sql_literal(&self.suite_id)
        ))
    }
}

/// Shows the suite that the `suite` parameter names, or the suite that ran last.
pub(crate) async fn show(State(folder): State<Arc<RunsFolder>>, page: Page) -> Result<Response, Response> {
    let history = query_index(&folder, &page, |snapshot| load(snapshot, &page)).await?;
    Ok(render(&history))
}

async fn load_results(snapshot: &Snapshot, recent: &RecentRuns) -> Result<Vec<ResultRow>, QueryError> {
    let sql = format!(
        "SELECT * FROM (
            SELECT case_id, run_id, status, reviewed_status, started_at,
                concat_ws(' · ', device_model, app_version, model) AS environment,
                row_number() OVER (PARTITION BY case_id ORDER BY {NEWEST_FIRST}, run_id DESC) AS age
            FROM runs WHERE {}
        ) AS judged
        WHERE age <= {MAX_RESULTS_PER_CASE} ORDER BY age DESC",
        recent.condition
    );
    traced("results", snapshot.rows(&sql, &recent.parameters)).await
}

async fn load_cases(snapshot: &Snapshot, recent: &RecentRuns) -> Result<Vec<CaseHistoryRow>, QueryError> {
    let sql = case_history_where(&recent.condition);
    traced("trends", snapshot.rows(&sql, &recent.parameters)).await
}

async fn load(snapshot: Snapshot, page: &Page) -> Result<HistoryPage<'_>, QueryError> {
    let groups = traced("failure groups", snapshot.rows(LARGEST_GROUPS_SQL, &[]));
    let (history, groups) = tokio::try_join!(load_suite(&snapshot, page), groups)?;
    Ok(HistoryPage { groups, ..history })
}

/// Loads the page without its failure groups.
async fn load_suite<'a>(snapshot: &Snapshot, page: &'a Page) -> Result<HistoryPage<'a>, QueryError> {
    let newest_first = format!(
        "SELECT suite_id AS value FROM ({SUITE_USES_SQL}) AS uses GROUP BY 1 ORDER BY max(started_at) DESC NULLS LAST"
    );
    let mut suite_ids: Vec<String> = traced("suites", query_values(snapshot, &newest_first, &[])).await?;
    let suite_id = match page.parameter("suite") {
        "" => suite_ids.first().cloned().unwrap_or_default(),
        requested => requested.to_owned(),
    };
    suite_ids.sort();

    let recent = RecentRuns::find(snapshot, &suite_id, &snapshot.widening_windows(1)).await?;
    let (mut cases, result_rows) =
        tokio::try_join!(load_cases(snapshot, &recent), load_results(snapshot, &recent))?;
    cases.sort_by_key(|case| TREND_ORDER.iter().position(|trend| *trend == case.trend));
    let mut results = HashMap::<_, Vec<_>>::new();
    for row in result_rows {
        results.entry(row.case_id.clone()).or_default().push(row);
    }
    let paging = Paging::new(page, "page", CASES_PER_PAGE, cases.len());
    Ok(HistoryPage { page, suite_ids, suite_id, cases, paging, results, groups: Vec::new() })
}
