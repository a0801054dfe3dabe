//! Home: the newest run, then the lists of suite runs and runs.

use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use axum::response::Response;
use events::{Problem, Status, Timestamp};
use query::{NEWEST_FIRST, Parameter, QueryError, Snapshot};
use runs::OpenedRun;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::folder::{Folder, blocking};
use crate::index_pages::{ask, values};
use crate::page::{Page, Paging, render};
use crate::run_page::{Frame, frames};
use crate::{address, format, live};

const RUNS_A_PAGE: usize = 50;
const SUITE_RUNS_A_PAGE: usize = 8;
const FRAMES_OF_NEWEST: usize = 12;
const MOST_SEARCH_WORDS: usize = 12;

#[derive(Deserialize)]
struct RunRow {
    run_id: String,
    suite_run_id: Option<String>,
    suite_id: Option<String>,
    goal: Option<String>,
    status: Status,
    is_final: bool,
    is_flaky: bool,
    failure_kind: Option<String>,
    reason: Option<String>,
    started_at: Option<Timestamp>,
    duration_ms: Option<f64>,
    steps: Option<u64>,
    tokens: Option<u64>,
    unmetered_calls: Option<u64>,
    cost_usd: Option<f64>,
    model: Option<String>,
    device: Option<String>,
}

const RUN_COLUMNS: &str = "run_id, suite_run_id, suite_id, goal, status, is_final, is_flaky, failure_kind, reason, started_at, duration_ms, steps, \
    input_tokens + output_tokens AS tokens, unmetered_calls, cost_usd, model, device";

#[derive(Deserialize)]
struct SuiteRunRow {
    suite_run_id: String,
    suite_id: String,
    name: Option<String>,
    verdict: Status,
    started_at: Option<Timestamp>,
    duration_ms: Option<f64>,
    total: u64,
    passed: u64,
    failed: u64,
    errors: u64,
    skipped: u64,
    interrupted: u64,
    running: u64,
    not_run: u64,
    flaky: u64,
    tokens: Option<u64>,
    unmetered_calls: u64,
    cost_usd: Option<f64>,
}

impl SuiteRunRow {
    /// Each status that occurs, with its count and its stretch of the bar.
    fn shares(&self) -> Vec<(&'static str, u64, format::Span)> {
        let counts = [
            ("passed", self.passed),
            ("failed", self.failed),
            ("error", self.errors),
            ("interrupted", self.interrupted),
            ("running", self.running),
            ("skipped", self.skipped),
            ("not_run", self.not_run),
        ];
        let mut before = 0;
        let share = |(status, count): (&'static str, u64)| {
            before += count;
            (status, count, format::Span::new((before - count) as f64, count as f64, self.total as f64))
        };
        counts.into_iter().filter(|(_, count)| *count > 0).map(share).collect()
    }
}

struct Lists {
    runs: (Vec<RunRow>, Paging),
    suite_runs: (Vec<SuiteRunRow>, Paging),
    suite_ids: Vec<String>,
    newest: Option<String>,
    snapshot: Snapshot,
}

struct Newest {
    path: String,
    opened: Arc<OpenedRun>,
    frames: Vec<Frame>,
}

#[derive(Template)]
#[template(path = "home.html")]
struct Home<'a> {
    page: &'a Page,
    folder: String,
    is_local: bool,
    version: String,
    run_count: usize,
    problems: &'a [Problem],
    newest: Option<Newest>,
    runs: Vec<RunRow>,
    runs_paging: Paging,
    runs_sql: String,
    suite_runs: Vec<SuiteRunRow>,
    suite_paging: Paging,
    suite_ids: Vec<String>,
    is_filtered: bool,
}

pub async fn page(State(folder): State<Arc<Folder>>, page: Page) -> Response {
    let filter = Filter::of(&page);
    let lists = match ask(&folder, &page, |snapshot| lists(snapshot, &page, &filter)).await {
        Ok(lists) => lists,
        Err(instead) => return instead,
    };
    let (is_filtered, is_local) = (!filter.parameters.is_empty(), folder.is_local());
    let shown_folder =
        folder.location.root.join(&folder.location.confined_to).components().collect::<std::path::PathBuf>();
    let shown_folder = folder
        .settings
        .archive
        .as_ref()
        .map_or_else(|| shown_folder.display().to_string(), |archive| archive.name());
    let newest = lists.newest.filter(|_| !is_filtered && lists.runs.1.number == 1);
    let newest = blocking(move || {
        let (opened, path) = (folder.open_run(newest.as_ref()?)?, newest?);
        let steps = &opened.run.steps;
        let frames =
            frames(&folder, &path, &opened.run, &steps[steps.len().saturating_sub(FRAMES_OF_NEWEST)..]);
        Some(Newest { path, opened, frames })
    });
    render(&Home {
        page: &page,
        folder: shown_folder,
        is_local,
        version: live::version_of_root(lists.snapshot.stamp),
        run_count: lists.snapshot.run_count,
        problems: &lists.snapshot.problems,
        newest: newest.await,
        runs_sql: format!(
            "SELECT {RUN_COLUMNS}\nFROM runs WHERE {}\nORDER BY started_at DESC",
            filter.with_values()
        ),
        runs: lists.runs.0,
        runs_paging: lists.runs.1,
        suite_runs: lists.suite_runs.0,
        suite_paging: lists.suite_runs.1,
        suite_ids: lists.suite_ids,
        is_filtered,
    })
}

/// A condition on `runs`.
struct Filter {
    conditions: Vec<(String, &'static str)>,
    parameters: Vec<Parameter>,
}

impl Filter {
    fn of(page: &Page) -> Self {
        let mut filter = Self { conditions: Vec::new(), parameters: Vec::new() };
        let mut add = |before: &str, value: &str, after| {
            if !value.is_empty() {
                filter.conditions.push((before.to_owned(), after));
                filter.parameters.push(value.to_owned());
            }
        };
        add("status = ", page.parameter("status"), "");
        add("suite_id = ", page.parameter("suite"), "");
        add("case_id = ", page.parameter("case"), "");
        add("CAST(local_day(started_at) AS TEXT) = ", page.parameter("day"), "");
        add("run_id IN (SELECT run_id FROM llm_calls WHERE model = ", page.parameter("model"), ")");
        add("run_id IN (SELECT run_id FROM llm_calls WHERE role = ", page.parameter("role"), ")");
        for word in page.parameter("q").split_whitespace().take(MOST_SEARCH_WORDS) {
            add(
                "contains(lower(concat_ws(' ', goal, reason, run_id, case_id, app, model, device)), ",
                &word.to_lowercase(),
                ")",
            );
        }
        filter
    }

    fn render(&self, value: impl Fn(usize) -> String) -> String {
        let conditions = self
            .conditions
            .iter()
            .enumerate()
            .map(|(position, (before, after))| format!("{before}{}{after}", value(position)));
        conditions.reduce(|all, next| format!("{all} AND {next}")).unwrap_or_else(|| "true".to_owned())
    }

    fn with_placeholders(&self) -> String {
        self.render(|position| format!("CAST(${} AS TEXT)", position + 1))
    }

    fn with_values(&self) -> String {
        self.render(|position| address::sql_literal(&self.parameters[position]))
    }
}

async fn lists(snapshot: Snapshot, page: &Page, filter: &Filter) -> Result<Lists, QueryError> {
    let condition = filter.with_placeholders();
    let suite_source = if filter.parameters.is_empty() {
        "suite_runs".to_owned()
    } else {
        format!("suite_runs WHERE suite_run_id IN (SELECT suite_run_id FROM runs WHERE {condition})")
    };
    let run_source = format!("runs WHERE {condition}");
    let list = List { snapshot: &snapshot, page, parameters: &filter.parameters };
    let (runs, suite_runs, suite_ids, newest) = tokio::try_join!(
        list.page_of(RUN_COLUMNS, &run_source, "page", RUNS_A_PAGE),
        list.page_of(
            "*, input_tokens + output_tokens AS tokens",
            &suite_source,
            "suite_page",
            SUITE_RUNS_A_PAGE
        ),
        values(&snapshot, "SELECT DISTINCT suite_id AS value FROM suite_runs ORDER BY 1", &[]),
        newest_run(&snapshot, ""),
    )?;
    Ok(Lists { runs, suite_runs, suite_ids, newest, snapshot })
}

struct List<'a> {
    snapshot: &'a Snapshot,
    page: &'a Page,
    parameters: &'a [Parameter],
}

impl List<'_> {
    async fn page_of<Row: DeserializeOwned>(
        &self,
        columns: &str,
        source: &str,
        parameter: &'static str,
        size: usize,
    ) -> Result<(Vec<Row>, Paging), QueryError> {
        #[derive(Deserialize)]
        struct Counted<Row> {
            matching: usize,
            #[serde(flatten)]
            row: Row,
        }
        let rows_from = |start: usize| async move {
            let sql = format!(
                "SELECT {columns}, count(*) OVER () AS matching FROM {source} ORDER BY {NEWEST_FIRST}, path LIMIT {size} OFFSET {start}"
            );
            self.snapshot.rows::<Counted<Row>>(&sql, self.parameters).await
        };
        let paging_of = |total| Paging::new(self.page, parameter, size, total);
        let asked = paging_of(u32::MAX as usize).start();
        let mut rows = rows_from(asked).await?;
        // A page past the end is the last one.
        if rows.is_empty() && asked > 0 {
            let total = rows_from(0).await?.first().map_or(0, |first| first.matching);
            rows = rows_from(paging_of(total).start()).await?;
        }
        let paging = paging_of(rows.first().map_or(0, |first| first.matching));
        Ok((rows.into_iter().map(|counted| counted.row).collect(), paging))
    }
}

/// The run that began last, at or under the path `below`.
pub async fn newest_run(snapshot: &Snapshot, below: &str) -> Result<Option<String>, QueryError> {
    let prefix = if below.is_empty() { String::new() } else { format!("{below}/") };
    let sql = format!(
        "SELECT path AS value FROM runs WHERE starts_with(path || '/', CAST($1 AS TEXT)) ORDER BY {NEWEST_FIRST}, path LIMIT 1"
    );
    Ok(values(snapshot, &sql, &[prefix]).await?.pop())
}
