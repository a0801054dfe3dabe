//! The page that shows a suite's cases over time, and the largest failure groups of all runs.

use std::collections::HashMap;
use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use axum::response::Response;
use events::{Status, Timestamp};
use query::{EFFECTIVE_STATUS, MAX_RESULTS_PER_CASE, NEWEST_FIRST, QueryError, Snapshot};
use serde::Deserialize;

use crate::index_query::{query_index, query_values};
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
const SUITES_NEWEST_FIRST_SQL: &str =
    "SELECT suite_id AS value FROM suite_runs GROUP BY 1 ORDER BY max(started_at) DESC NULLS LAST";
const CASES_SQL: &str = "SELECT * FROM case_history WHERE suite_id = CAST($1 AS TEXT)";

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

fn recent_results_sql() -> String {
    format!(
        "SELECT * FROM (
            SELECT case_id, run_id, status, reviewed_status, started_at,
                concat_ws(' · ', device_model, app_version, model) AS environment,
                row_number() OVER (PARTITION BY case_id ORDER BY {NEWEST_FIRST}, run_id DESC) AS age
            FROM runs
            WHERE suite_id = CAST($1 AS TEXT) AND {EFFECTIVE_STATUS} IN ('passed', 'failed')
        ) AS judged
        WHERE age <= {MAX_RESULTS_PER_CASE} ORDER BY age DESC"
    )
}

async fn load(snapshot: Snapshot, page: &Page) -> Result<HistoryPage<'_>, QueryError> {
    let mut suite_ids: Vec<String> = query_values(&snapshot, SUITES_NEWEST_FIRST_SQL, &[]).await?;
    let suite_id = match page.parameter("suite") {
        "" => suite_ids.first().cloned().unwrap_or_default(),
        requested => requested.to_owned(),
    };
    suite_ids.sort();

    let parameters = [suite_id.clone()];
    let results_sql = recent_results_sql();
    let largest_groups_sql = format!("{FAILURE_GROUPS_SQL} LIMIT 10");
    let (mut cases, result_rows, groups) = tokio::try_join!(
        snapshot.rows::<CaseHistoryRow>(CASES_SQL, &parameters),
        snapshot.rows::<ResultRow>(&results_sql, &parameters),
        snapshot.rows(&largest_groups_sql, &[]),
    )?;
    cases.sort_by_key(|case| TREND_ORDER.iter().position(|trend| *trend == case.trend));
    let mut results = HashMap::<_, Vec<_>>::new();
    for row in result_rows {
        results.entry(row.case_id.clone()).or_default().push(row);
    }
    let paging = Paging::new(page, "page", CASES_PER_PAGE, cases.len());
    Ok(HistoryPage { page, suite_ids, suite_id, cases, paging, results, groups })
}
