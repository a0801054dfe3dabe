//! A suite's cases over time, and the folder's failures by cause.

use std::collections::HashMap;
use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use axum::response::Response;
use events::{Status, Timestamp};
use query::{NEWEST_FIRST, QueryError, Snapshot};
use serde::Deserialize;

use crate::folder::Folder;
use crate::index_pages::{ask, values};
use crate::page::{Page, Paging, render};
use crate::{address, format};

const CASES_A_PAGE: usize = 100;
const TRENDS: [&str; 5] = ["newly_broken", "flaky", "always_failing", "fixed", "stable"];
/// A trend over fewer runs than this is marked as a guess.
const FEW_RUNS: u64 = 5;
const GROUPS: &str = "SELECT * FROM failure_groups";

#[derive(Deserialize)]
struct CaseHistory {
    case_id: String,
    title: Option<String>,
    trend: String,
    runs: u64,
    passed: u64,
    phone_models: Option<u64>,
    models: Option<u64>,
    last_seen: Option<Timestamp>,
}

#[derive(Deserialize)]
struct Outcome {
    case_id: String,
    run_id: String,
    status: Status,
    reviewed_status: Option<Status>,
    started_at: Option<Timestamp>,
    setting: String,
}

#[derive(Deserialize)]
struct FailureGroup {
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
struct History<'a> {
    page: &'a Page,
    suite_ids: Vec<String>,
    suite_id: String,
    cases: Vec<CaseHistory>,
    paging: Paging,
    /// By case, the oldest first.
    outcomes: HashMap<String, Vec<Outcome>>,
    groups: Vec<FailureGroup>,
}

impl History<'_> {
    fn outcomes_of(&self, case: &CaseHistory) -> &[Outcome] {
        self.outcomes.get(&case.case_id).map_or(&[], Vec::as_slice)
    }

    fn sql(&self) -> String {
        address::sql(&format!(
            "SELECT * FROM case_history WHERE suite_id = {}",
            address::sql_literal(&self.suite_id)
        ))
    }
}

pub async fn page(State(folder): State<Arc<Folder>>, page: Page) -> Response {
    ask(&folder, &page, |snapshot| history(snapshot, &page))
        .await
        .map_or_else(|instead| instead, |history| render(&history))
}

async fn history(snapshot: Snapshot, page: &Page) -> Result<History<'_>, QueryError> {
    const SUITES: &str =
        "SELECT suite_id AS value FROM suite_runs GROUP BY 1 ORDER BY max(started_at) DESC NULLS LAST";
    let outcomes_sql = format!("SELECT * FROM (
        SELECT case_id, run_id, status, reviewed_status, started_at, concat_ws(' · ', device_model, app_version, model) AS setting,
            row_number() OVER (PARTITION BY case_id ORDER BY {NEWEST_FIRST}, run_id DESC) AS age
        FROM runs WHERE suite_id = CAST($1 AS TEXT) AND coalesce(reviewed_status, status) IN ('passed', 'failed')) AS judged
        WHERE age <= 20 ORDER BY age DESC");
    let mut suite_ids: Vec<String> = values(&snapshot, SUITES, &[]).await?;
    let asked = Some(page.parameter("suite")).filter(|id| !id.is_empty());
    let suite = [asked.or(suite_ids.first().map(String::as_str)).unwrap_or("").to_owned()];
    let largest_groups = format!("{GROUPS} LIMIT 10");
    let (mut cases, all_outcomes, groups) = tokio::try_join!(
        snapshot.rows::<CaseHistory>("SELECT * FROM case_history WHERE suite_id = CAST($1 AS TEXT)", &suite),
        snapshot.rows::<Outcome>(&outcomes_sql, &suite),
        snapshot.rows(&largest_groups, &[]),
    )?;
    cases.sort_by_key(|case| TRENDS.iter().position(|trend| *trend == case.trend));
    let mut outcomes = HashMap::<_, Vec<_>>::new();
    all_outcomes
        .into_iter()
        .for_each(|outcome| outcomes.entry(outcome.case_id.clone()).or_default().push(outcome));
    suite_ids.sort();
    let ([suite_id], paging) = (suite, Paging::new(page, "page", CASES_A_PAGE, cases.len()));
    Ok(History { page, suite_ids, suite_id, cases, paging, outcomes, groups })
}
