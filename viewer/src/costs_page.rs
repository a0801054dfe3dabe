//! The page that charts tokens, cost and time.

use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use axum::response::Response;
use query::{
    QueryError, SUITES_BY_STEPS, SUITES_BY_TOKENS, Snapshot, tokens_by_role_and_model,
    totals_by_suite_and_case,
};
use serde::Deserialize;

use crate::bars::{BarExtent, stack};
use crate::index_query::{query_index, traced};
use crate::page::{Page, render};
use crate::runs_folder::RunsFolder;
use crate::{format, urls};

const MAX_ROWS: usize = 14;
const CASES_BY_COST: &str = "cost_usd DESC NULLS LAST, input_tokens DESC NULLS LAST, suite_id, name";
const WASTED_STEPS_SQL: &str =
    "SELECT run_id, step, waste, tool, target FROM steps WHERE waste IS NOT NULL ORDER BY started_at DESC";

events::string_enum! {
    /// What a chart groups usage by. Each string is also the name of a filter on Home.
    Grouping {
        Day = "day",
        Case = "case",
        Suite = "suite",
        Model = "model",
        Role = "role",
    }
}

impl Grouping {
    /// Returns the query that gives the chart's rows in the console.
    fn sql(self) -> String {
        let cases = format!("SELECT case_id AS name, * FROM tokens_by_case ORDER BY {CASES_BY_COST}");
        let rows = match self {
            Self::Day => {
                "SELECT CAST(day AS TEXT) AS name, * FROM tokens_by_day ORDER BY day DESC NULLS LAST"
            }
            Self::Case => cases.as_str(),
            Self::Suite => "SELECT suite_id AS name, * FROM tokens_by_suite",
            Self::Model => "SELECT model AS name, * FROM tokens_by_model",
            Self::Role => "SELECT role AS name, * FROM tokens_by_role",
        };
        format!("{rows} LIMIT {MAX_ROWS}")
    }
}

fn time_sql() -> String {
    format!("SELECT * FROM time_by_suite LIMIT {MAX_ROWS}")
}

#[derive(Debug, Deserialize, PartialEq)]
struct UsageRow {
    name: Option<String>,
    suite_id: Option<String>,
    unmetered_calls: Option<u64>,
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cached_tokens: Option<u64>,
    cost_usd: Option<f64>,
}

impl UsageRow {
    fn tokens(&self) -> Option<u64> {
        Some(self.input_tokens? + self.output_tokens?)
    }

    fn cache_hit_rate(&self) -> Option<f64> {
        let input = self.input_tokens.filter(|input| *input > 0)?;
        Some(self.cached_tokens? as f64 / input as f64)
    }
}

struct UsageChart {
    grouping: Grouping,
    rows: Vec<UsageRow>,
}

impl UsageChart {
    fn bar(&self, row: &UsageRow) -> Vec<(&'static str, BarExtent)> {
        let cached = row.cached_tokens.unwrap_or(0);
        let uncached = row.input_tokens.unwrap_or(0).saturating_sub(cached);
        let output = row.output_tokens.unwrap_or(0);
        let max_tokens = self.rows.iter().filter_map(UsageRow::tokens).max().unwrap_or(0);
        let parts = [("cached", cached as f64), ("input", uncached as f64), ("output", output as f64)];
        stack(parts, max_tokens as f64)
    }

    /// Returns the URL that lists the runs which `row` counts, or `None` if the row has no name to filter by.
    fn runs_url(&self, row: &UsageRow) -> Option<String> {
        let mut filters = vec![(self.grouping.as_str(), row.name.as_deref()?)];
        // Two suites may use the same case id.
        if self.grouping == Grouping::Case
            && let Some(suite_id) = &row.suite_id
        {
            filters.push(("suite", suite_id));
        }
        Some(urls::with_query("/", &filters) + "#runs")
    }
}

#[derive(Debug, Deserialize, PartialEq)]
struct TimeRow {
    suite_id: Option<String>,
    steps: Option<u64>,
    wasted_steps: Option<u64>,
    model_ms: Option<f64>,
    device_ms: Option<f64>,
    waiting_ms: Option<f64>,
}

impl TimeRow {
    /// Adds up the parts that are known. Returns `None` if none is.
    fn total_ms(&self) -> Option<f64> {
        let parts = [self.model_ms, self.device_ms, self.waiting_ms];
        parts.into_iter().flatten().reduce(|total, part| total + part)
    }

    fn bar(&self) -> Vec<(&'static str, BarExtent)> {
        let parts = [("model", self.model_ms), ("device", self.device_ms), ("wait", self.waiting_ms)];
        stack(parts.map(|(name, millis)| (name, millis.unwrap_or(0.0))), self.total_ms().unwrap_or(0.0))
    }
}

#[derive(Template)]
#[template(path = "costs.html")]
struct CostsPage<'a> {
    page: &'a Page,
    charts: Vec<UsageChart>,
    times: Vec<TimeRow>,
}

pub(crate) async fn show(State(folder): State<Arc<RunsFolder>>, page: Page) -> Result<Response, Response> {
    let costs = query_index(&folder, &page, |snapshot| load(snapshot, &page)).await?;
    Ok(render(&costs))
}

async fn load(snapshot: Snapshot, page: &Page) -> Result<CostsPage<'_>, QueryError> {
    let (by_day, ([by_case, by_suite], times), [by_model, by_role]) = tokio::try_join!(
        load_chart(&snapshot, Grouping::Day),
        load_charts_of_runs(&snapshot),
        load_charts_of_calls(&snapshot),
    )?;
    Ok(CostsPage { page, charts: vec![by_day, by_case, by_suite, by_model, by_role], times })
}

async fn load_chart(snapshot: &Snapshot, grouping: Grouping) -> Result<UsageChart, QueryError> {
    let rows = traced(grouping.as_str(), snapshot.rows(&grouping.sql(), &[])).await?;
    Ok(UsageChart { grouping, rows })
}

/// Loads the charts by case and by suite, and the suites' times, with one scan of the runs.
async fn load_charts_of_runs(snapshot: &Snapshot) -> Result<([UsageChart; 2], Vec<TimeRow>), QueryError> {
    #[derive(Deserialize)]
    struct Row {
        is_suite: bool,
        place_by_cost: u64,
        place_by_tokens: u64,
        place_by_steps: u64,
        #[serde(flatten)]
        usage: UsageRow,
        #[serde(flatten)]
        time: TimeRow,
    }
    let sql = format!(
        "SELECT *, row_number() OVER (PARTITION BY is_suite ORDER BY {CASES_BY_COST}) AS place_by_cost,
            row_number() OVER (PARTITION BY is_suite ORDER BY {SUITES_BY_TOKENS}) AS place_by_tokens,
            row_number() OVER (PARTITION BY is_suite ORDER BY {SUITES_BY_STEPS}) AS place_by_steps
        FROM ({}) AS totals QUALIFY is_suite OR place_by_cost <= {MAX_ROWS}",
        totals_by_suite_and_case()
    );
    let (mut cases, mut suites, mut times) = (Vec::new(), Vec::new(), Vec::new());
    for row in traced("case and suite", snapshot.rows::<Row>(&sql, &[])).await? {
        if row.is_suite {
            times.push((row.place_by_steps, TimeRow { suite_id: row.usage.suite_id.clone(), ..row.time }));
            suites.push((row.place_by_tokens, row.usage));
        } else {
            cases.push((row.place_by_cost, row.usage));
        }
    }
    let charts = [(Grouping::Case, cases), (Grouping::Suite, suites)];
    Ok((charts.map(|(grouping, rows)| UsageChart { grouping, rows: first_rows(rows) }), first_rows(times)))
}

/// Returns the rows that a chart has room for, in the order of their places.
fn first_rows<T>(mut placed: Vec<(u64, T)>) -> Vec<T> {
    placed.sort_by_key(|(place, _)| *place);
    placed.into_iter().take(MAX_ROWS).map(|(_, row)| row).collect()
}

/// Loads the charts by model and by role, with one scan of the calls.
async fn load_charts_of_calls(snapshot: &Snapshot) -> Result<[UsageChart; 2], QueryError> {
    #[derive(Deserialize)]
    struct Row {
        is_role: bool,
        #[serde(flatten)]
        usage: UsageRow,
    }
    let rows = traced("model and role", snapshot.rows::<Row>(&tokens_by_role_and_model(), &[])).await?;
    let (roles, models): (Vec<_>, Vec<_>) = rows.into_iter().partition(|row| row.is_role);
    Ok([(Grouping::Model, models), (Grouping::Role, roles)].map(|(grouping, rows)| UsageChart {
        grouping,
        rows: rows.into_iter().take(MAX_ROWS).map(|row| row.usage).collect(),
    }))
}

#[cfg(test)]
mod tests {
    use events::{Body, Case, LlmReplied, LlmRequested, RunStarted, Usage};

    use super::*;
    use crate::test_folder::TestFolder;

    #[tokio::test]
    async fn the_shared_queries_give_the_rows_of_the_views() {
        let test = TestFolder::new();
        let runs = [
            (Some(("shop", "buy")), Some("manager"), Some("big"), Some(100), Some(0.25)),
            (Some(("shop", "pay")), Some("executor"), Some("big"), Some(30), Some(0.5)),
            (Some(("mail", "buy")), Some("executor"), Some("unpriced"), Some(200), None),
            (Some(("mail", "send")), Some("manager"), Some("unmetered"), None, None),
            (None, None, None, Some(7), Some(1.0)),
        ];
        for (number, (case, role, model, tokens, cost_usd)) in runs.into_iter().enumerate() {
            let case = case.map(|(suite_id, case_id)| Case {
                suite_id: Some(suite_id.into()),
                case_id: case_id.into(),
                ..Case::default()
            });
            let (role, model) = (role.map(Into::into), model.map(Into::into));
            let request = LlmRequested { role, model, ..LlmRequested::default() };
            let usage = Usage { input_tokens: tokens, output_tokens: tokens, ..Usage::default() };
            let reply = LlmReplied { usage, cost_usd, ..LlmReplied::default() };
            let mut log = test.open_log(&format!("{number}/trace.jsonl"));
            log.append(None, Body::RunStarted(Box::new(RunStarted { case, ..RunStarted::default() })))
                .unwrap();
            log.append(Some(1), Body::LlmRequested(request)).unwrap();
            log.append(Some(1), Body::LlmReplied(Box::new(reply))).unwrap();
        }
        let snapshot = test.folder.store.snapshot().unwrap();
        let page = Page::at("/costs");
        let costs = load(snapshot.clone(), &page).await.unwrap();
        let row_counts: Vec<_> = costs.charts[1..].iter().map(|chart| chart.rows.len()).collect();
        assert_eq!(row_counts, [4, 3, 4, 3]);
        for chart in costs.charts {
            assert_eq!(chart.rows, load_chart(&snapshot, chart.grouping).await.unwrap().rows);
        }
        assert_eq!(costs.times, snapshot.rows::<TimeRow>(&time_sql(), &[]).await.unwrap());
    }
}
