//! Queries Home's lists of runs and suite runs.

use events::{Status, Timestamp};
use query::{NEWEST_FIRST, Parameter, QueryError, Snapshot};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::filter::RunFilter;
use crate::bars::{BarExtent, stack};
use crate::index_query::query_values;
use crate::page::Page;
use crate::paging::Paging;

const RUNS_PER_PAGE: usize = 50;
const SUITE_RUNS_PER_PAGE: usize = 8;

pub(crate) const RUN_COLUMNS: &str = "run_id, suite_run_id, suite_id, goal, status, is_final, is_flaky, failure_kind, \
    reason, started_at, duration_ms, steps, input_tokens + output_tokens AS tokens, unmetered_calls, cost_usd, \
    model, device";
const SUITE_RUN_COLUMNS: &str = "*, input_tokens + output_tokens AS tokens";

#[derive(Deserialize)]
pub(crate) struct RunRow {
    pub run_id: String,
    pub suite_run_id: Option<String>,
    pub suite_id: Option<String>,
    pub goal: Option<String>,
    pub status: Status,
    pub is_final: bool,
    pub is_flaky: bool,
    pub failure_kind: Option<String>,
    pub reason: Option<String>,
    pub started_at: Option<Timestamp>,
    pub duration_ms: Option<f64>,
    pub steps: Option<u64>,
    pub tokens: Option<u64>,
    pub unmetered_calls: Option<u64>,
    pub cost_usd: Option<f64>,
    pub model: Option<String>,
    pub device: Option<String>,
}

#[derive(Deserialize)]
pub(crate) struct SuiteRunRow {
    pub suite_run_id: String,
    pub suite_id: String,
    pub name: Option<String>,
    pub verdict: Status,
    pub started_at: Option<Timestamp>,
    pub duration_ms: Option<f64>,
    total: u64,
    passed: u64,
    failed: u64,
    errors: u64,
    skipped: u64,
    interrupted: u64,
    running: u64,
    not_run: u64,
    pub flaky: u64,
    pub tokens: Option<u64>,
    pub unmetered_calls: u64,
    pub cost_usd: Option<f64>,
}

impl SuiteRunRow {
    /// Returns each status that at least one case has, with the number of such cases.
    pub fn status_counts(&self) -> Vec<(&'static str, u64)> {
        let counts = [
            ("passed", self.passed),
            ("failed", self.failed),
            ("error", self.errors),
            ("interrupted", self.interrupted),
            ("running", self.running),
            ("skipped", self.skipped),
            ("not_run", self.not_run),
        ];
        counts.into_iter().filter(|(_, count)| *count > 0).collect()
    }

    pub fn status_bar(&self) -> Vec<(&'static str, BarExtent)> {
        let parts = self.status_counts().into_iter().map(|(status, count)| (status, count as f64));
        stack(parts, self.total as f64)
    }
}

/// The rows on the current page of a list.
pub(crate) struct PagedRows<Row> {
    pub rows: Vec<Row>,
    pub paging: Paging,
}

/// Everything that Home reads from the index.
pub(crate) struct HomeLists {
    pub runs: PagedRows<RunRow>,
    pub suite_runs: PagedRows<SuiteRunRow>,
    pub suite_ids: Vec<String>,
    pub newest_run_path: Option<String>,
    pub snapshot: Snapshot,
}

impl HomeLists {
    pub async fn load(snapshot: Snapshot, page: &Page, filter: &RunFilter) -> Result<Self, QueryError> {
        let run_source = format!("runs WHERE {}", filter.sql_with_placeholders());
        let suite_run_source = if filter.is_empty() {
            "suite_runs".to_owned()
        } else {
            format!("suite_runs WHERE suite_run_id IN (SELECT suite_run_id FROM {run_source})")
        };
        let query = ListQuery { snapshot: &snapshot, page, parameters: &filter.values };
        let (runs, suite_runs, suite_ids, newest_run_path) = tokio::try_join!(
            query.load_page(RUN_COLUMNS, &run_source, "page", RUNS_PER_PAGE),
            query.load_page(SUITE_RUN_COLUMNS, &suite_run_source, "suite_page", SUITE_RUNS_PER_PAGE),
            query_values(&snapshot, "SELECT DISTINCT suite_id AS value FROM suite_runs ORDER BY 1", &[]),
            find_newest_run(&snapshot, ""),
        )?;
        Ok(Self { runs, suite_runs, suite_ids, newest_run_path, snapshot })
    }
}

struct ListQuery<'a> {
    snapshot: &'a Snapshot,
    page: &'a Page,
    parameters: &'a [Parameter],
}

#[derive(Deserialize)]
struct RowWithTotal<Row> {
    /// The number of rows on all pages.
    matching: usize,
    #[serde(flatten)]
    row: Row,
}

fn total_of<Row>(rows: &[RowWithTotal<Row>]) -> usize {
    rows.first().map_or(0, |first| first.matching)
}

impl ListQuery<'_> {
    /// Loads the page that `page_parameter` names, newest first. `source` is the SQL that follows `FROM`.
    async fn load_page<Row: DeserializeOwned>(
        &self,
        columns: &str,
        source: &str,
        page_parameter: &'static str,
        size: usize,
    ) -> Result<PagedRows<Row>, QueryError> {
        let load_from = |offset: usize| async move {
            let sql = format!(
                "SELECT {columns}, count(*) OVER () AS matching FROM {source} \
                 ORDER BY {NEWEST_FIRST}, path LIMIT {size} OFFSET {offset}"
            );
            self.snapshot.rows::<RowWithTotal<Row>>(&sql, self.parameters).await
        };
        let paging_for = |total| Paging::new(self.page, page_parameter, size, total);
        // The total is not known yet, so assume that the requested page exists.
        let requested_offset = paging_for(u32::MAX as usize).start();
        let mut rows = load_from(requested_offset).await?;
        if rows.is_empty() && requested_offset > 0 {
            // The requested page is past the end, so show the last one.
            let total = total_of(&load_from(0).await?);
            rows = load_from(paging_for(total).start()).await?;
        }
        let paging = paging_for(total_of(&rows));
        Ok(PagedRows { rows: rows.into_iter().map(|counted| counted.row).collect(), paging })
    }
}

/// Returns the path of the run that started last, among those at or under `path`.
pub(crate) async fn find_newest_run(snapshot: &Snapshot, path: &str) -> Result<Option<String>, QueryError> {
    let prefix = if path.is_empty() { String::new() } else { format!("{path}/") };
    let sql = format!(
        "SELECT path AS value FROM runs WHERE starts_with(path || '/', CAST($1 AS TEXT)) \
         ORDER BY {NEWEST_FIRST}, path LIMIT 1"
    );
    Ok(query_values(snapshot, &sql, &[prefix]).await?.pop())
}
