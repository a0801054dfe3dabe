//! The page that charts tokens, cost and time.

use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use axum::response::Response;
use query::{QueryError, Snapshot};
use serde::Deserialize;

use crate::bars::{BarExtent, stack};
use crate::index_query::query_index;
use crate::page::{Page, render};
use crate::runs_folder::RunsFolder;
use crate::{format, urls};

const TIME_SQL: &str = "SELECT * FROM time_by_suite LIMIT 14";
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
    fn sql(self) -> &'static str {
        match self {
            Self::Day => {
                "SELECT CAST(day AS TEXT) AS name, * FROM tokens_by_day ORDER BY day DESC NULLS LAST LIMIT 14"
            }
            Self::Case => {
                "SELECT case_id AS name, * FROM tokens_by_case \
                 ORDER BY cost_usd DESC NULLS LAST, input_tokens DESC NULLS LAST LIMIT 14"
            }
            Self::Suite => "SELECT suite_id AS name, * FROM tokens_by_suite LIMIT 14",
            Self::Model => "SELECT model AS name, * FROM tokens_by_model LIMIT 14",
            Self::Role => "SELECT role AS name, * FROM tokens_by_role LIMIT 14",
        }
    }
}

#[derive(Deserialize)]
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

#[derive(Deserialize)]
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
    let mut charts = Vec::new();
    for &grouping in Grouping::ALL {
        charts.push(load_chart(&snapshot, grouping));
    }
    let (charts, times) =
        tokio::try_join!(futures::future::try_join_all(charts), snapshot.rows(TIME_SQL, &[]))?;
    Ok(CostsPage { page, charts, times })
}

async fn load_chart(snapshot: &Snapshot, grouping: Grouping) -> Result<UsageChart, QueryError> {
    Ok(UsageChart { grouping, rows: snapshot.rows(grouping.sql(), &[]).await? })
}
