//! Where the tokens, the money and the time went.

use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use axum::response::Response;
use query::{QueryError, Snapshot};
use serde::Deserialize;

use crate::folder::Folder;
use crate::format::Span;
use crate::index_pages::ask;
use crate::page::{Page, render};
use crate::{address, format};

/// What each chart is by, which is also the filter of Home that lists its runs, and its query.
const CHARTS: [(&str, &str); 5] = [
    ("day", "SELECT CAST(day AS TEXT) AS name, * FROM tokens_by_day ORDER BY day DESC NULLS LAST LIMIT 14"),
    (
        "case",
        "SELECT case_id AS name, * FROM tokens_by_case ORDER BY cost_usd DESC NULLS LAST, input_tokens DESC NULLS LAST LIMIT 14",
    ),
    ("suite", "SELECT suite_id AS name, * FROM tokens_by_suite LIMIT 14"),
    ("model", "SELECT model AS name, * FROM tokens_by_model LIMIT 14"),
    ("role", "SELECT role AS name, * FROM tokens_by_role LIMIT 14"),
];
const TIME: &str = "SELECT * FROM time_by_suite LIMIT 14";
const WASTE: &str =
    "SELECT run_id, step, waste, tool, target FROM steps WHERE waste IS NOT NULL ORDER BY started_at DESC";

#[derive(Deserialize)]
struct Usage {
    name: Option<String>,
    suite_id: Option<String>,
    unmetered_calls: Option<u64>,
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cached_tokens: Option<u64>,
    cost_usd: Option<f64>,
}

impl Usage {
    fn tokens(&self) -> Option<u64> {
        Some(self.input_tokens? + self.output_tokens?)
    }

    fn cache_hit_rate(&self) -> Option<f64> {
        Some(self.cached_tokens? as f64 / self.input_tokens.filter(|input| *input > 0)? as f64)
    }
}

struct Chart {
    by: &'static str,
    sql: &'static str,
    rows: Vec<Usage>,
}

/// Parts laid end to end, on a bar whose whole length is `whole`.
fn stacked<const N: usize>(parts: [(&'static str, f64); N], whole: f64) -> Vec<(&'static str, Span)> {
    let mut end = 0.0;
    let place = |(name, length)| {
        end += length;
        (name, Span::new(end - length, length, whole))
    };
    parts.into_iter().filter(|(_, length)| *length > 0.0).map(place).collect()
}

impl Chart {
    fn bar(&self, row: &Usage) -> Vec<(&'static str, Span)> {
        let [input, cached, output] =
            [row.input_tokens, row.cached_tokens, row.output_tokens].map(|count| count.unwrap_or(0) as f64);
        let longest = self.rows.iter().filter_map(Usage::tokens).max().unwrap_or(0);
        stacked(
            [("cached", cached), ("input", (input - cached).max(0.0)), ("output", output)],
            longest as f64,
        )
    }

    fn runs_address(&self, row: &Usage) -> Option<String> {
        let suite = row.suite_id.as_deref().filter(|_| self.by == "case").map(|id| ("suite", id));
        Some(address::with_query("/", [(self.by, row.name.as_deref()?)].into_iter().chain(suite)) + "#runs")
    }
}

#[derive(Deserialize)]
struct Time {
    suite_id: Option<String>,
    steps: Option<u64>,
    wasted_steps: Option<u64>,
    model_ms: Option<f64>,
    device_ms: Option<f64>,
    waiting_ms: Option<f64>,
}

impl Time {
    fn whole_ms(&self) -> Option<f64> {
        [self.model_ms, self.device_ms, self.waiting_ms]
            .into_iter()
            .flatten()
            .reduce(|left, right| left + right)
    }

    fn bar(&self) -> Vec<(&'static str, Span)> {
        let parts = [("model", self.model_ms), ("device", self.device_ms), ("wait", self.waiting_ms)];
        stacked(parts.map(|(name, millis)| (name, millis.unwrap_or(0.0))), self.whole_ms().unwrap_or(0.0))
    }
}

#[derive(Template)]
#[template(path = "costs.html")]
struct Costs<'a> {
    page: &'a Page,
    charts: Vec<Chart>,
    times: Vec<Time>,
}

pub async fn page(State(folder): State<Arc<Folder>>, page: Page) -> Response {
    ask(&folder, &page, |snapshot| costs(snapshot, &page))
        .await
        .map_or_else(|instead| instead, |costs| render(&costs))
}

async fn costs(snapshot: Snapshot, page: &Page) -> Result<Costs<'_>, QueryError> {
    let snapshot = &snapshot;
    let charts =
        CHARTS.map(|(by, sql)| async move { Ok(Chart { by, sql, rows: snapshot.rows(sql, &[]).await? }) });
    let (charts, times) = tokio::try_join!(futures::future::try_join_all(charts), snapshot.rows(TIME, &[]))?;
    Ok(Costs { page, charts, times })
}
