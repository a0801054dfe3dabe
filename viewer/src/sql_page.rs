//! The SQL console. The query is in the URL, so a result can be reloaded and shared.

use std::borrow::Borrow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use askama::Template;
use axum::extract::State;
use axum::response::Response;
use index::TABLES;
use query::{EXAMPLES, Example, QueryError, ResultPreview, VIEWS};

use crate::bars::BarExtent;
use crate::page::{Page, render};
use crate::runs_folder::RunsFolder;
use crate::{format, urls};

const MAX_ROWS: usize = 1000;
const MAX_CHART_ROWS: usize = 100;
const TIME_LIMIT: Duration = Duration::from_secs(30);
/// These columns hold numbers that identify something, so charting them would mean nothing.
const ORDINAL_COLUMNS: [&str; 2] = ["step", "seq"];

#[derive(Template)]
#[template(path = "sql.html")]
struct SqlPage<'a> {
    page: &'a Page,
    query: &'a str,
    /// This is `None` if there is no query yet.
    outcome: Option<Result<ResultView, ErrorView>>,
}

impl SqlPage<'_> {
    /// Describes a table or view. The crate `query` has the English text, and `schema.zh.yml` the Chinese.
    fn table_meaning(&self, name: &str, english: &str) -> String {
        self.page.try_translate(&format!("table.{name}")).unwrap_or_else(|| english.to_owned())
    }

    fn column_meaning(&self, table: &index::Table, column: &index::Column) -> String {
        let key = format!("column.{}.{}", table.name, column.name);
        self.page.try_translate(&key).unwrap_or_else(|| column.description.to_owned())
    }

    fn question(&self, example: &Example) -> &'static str {
        if self.page.is_chinese() { example.question_zh } else { example.question }
    }
}

pub(crate) async fn show(State(folder): State<Arc<RunsFolder>>, page: Page) -> Response {
    let query = page.parameter("q");
    let outcome = if query.trim().is_empty() { None } else { Some(run_query(&folder, query).await) };
    render(&SqlPage { page: &page, query, outcome })
}

async fn run_query(folder: &RunsFolder, sql: &str) -> Result<ResultView, ErrorView> {
    let started = Instant::now();
    let mut grid = ResultPreview::with_max_rows(MAX_ROWS);
    match folder.run_user_query(sql, TIME_LIMIT, &mut grid).await {
        Ok(snapshot) => Ok(ResultView {
            grid,
            duration_ms: started.elapsed().as_secs_f64() * 1000.0,
            problem_count: snapshot.problem_count,
        }),
        Err(error) => {
            let hint = if let QueryError::Invalid { hint, .. } = &error { hint.clone() } else { None };
            Err(ErrorView { message: error.to_string(), pointer: error.pointer_into(sql), hint })
        }
    }
}

struct ErrorView {
    message: String,
    /// The line of the query that has the error, and a second line that marks the position.
    pointer: Option<String>,
    hint: Option<String>,
}

struct ResultView {
    grid: ResultPreview,
    duration_ms: f64,
    /// How many things could not be read, and so may be missing from the result.
    problem_count: usize,
}

/// A bar chart of one numeric column.
struct ResultChart<'a> {
    column: &'a str,
    /// The names of all columns that can be charted.
    choices: Vec<&'a str>,
    /// The label, the value and the bar of each row.
    bars: Vec<(String, &'a str, BarExtent)>,
}

/// A row of a result, in which `None` is NULL.
type ResultRow = [Option<String>];

fn cell_text(row: &ResultRow, index: usize) -> &str {
    row[index].as_deref().unwrap_or("NULL")
}

/// Returns 0 for a cell that holds no finite number.
fn cell_number(row: &ResultRow, index: usize) -> f64 {
    cell_text(row, index).parse::<f64>().ok().filter(|number| number.is_finite()).unwrap_or(0.0)
}

impl ResultView {
    /// Charts the column named `requested`, or the first one that can be charted. Returns `None` unless
    /// the result is a short list with a numeric column after its first.
    fn chart(&self, requested: &str) -> Option<ResultChart<'_>> {
        let ResultPreview { columns, rows, total_rows, .. } = &self.grid;
        if !(2..=MAX_CHART_ROWS).contains(total_rows) {
            return None;
        }
        let can_be_charted = |index: &usize| {
            columns[*index].is_number && !ORDINAL_COLUMNS.contains(&columns[*index].name.as_str())
        };
        let choices: Vec<_> = (1..columns.len()).filter(can_be_charted).collect();
        let charted = *choices.iter().find(|index| columns[**index].name == requested).or(choices.first())?;

        // The axis always includes 0, and a negative value's bar ends there.
        let values: Vec<_> = rows.iter().map(|row| cell_number(row, charted)).collect();
        let min = values.iter().copied().fold(0.0, f64::min);
        let max = values.iter().copied().fold(0.0, f64::max);
        let mut bars = Vec::new();
        for (row, value) in rows.iter().zip(values) {
            let label = if columns[1].is_number {
                cell_text(row, 0).to_owned()
            } else {
                format!("{} · {}", cell_text(row, 0), cell_text(row, 1))
            };
            let extent = BarExtent::new(value.min(0.0) - min, value.abs(), max - min);
            bars.push((label, cell_text(row, charted), extent));
        }
        Some(ResultChart {
            column: &columns[charted].name,
            choices: choices.iter().map(|index| columns[*index].name.as_str()).collect(),
            bars,
        })
    }

    /// Returns the URL that a cell links to. An id links to its run or suite run, and a step number links
    /// to that step if the row has a `run_id`.
    fn cell_url(&self, row: &ResultRow, index: impl Borrow<usize>) -> Option<String> {
        let index = *index.borrow();
        let value = row[index].as_deref()?;
        match self.grid.columns[index].name.as_str() {
            "suite_run_id" => Some(urls::suite_run(value)),
            name if name.ends_with("run_id") => Some(urls::run(value)),
            "step" => {
                let run_id_index = self.grid.columns.iter().position(|column| column.name == "run_id")?;
                Some(urls::step(row[run_id_index].as_deref()?, value.parse::<u32>().ok()?))
            }
            _ => None,
        }
    }
}
