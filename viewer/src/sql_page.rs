//! The SQL console. The query is in the address, so a result can be reloaded and shared.

use std::borrow::Borrow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use askama::Template;
use axum::extract::State;
use axum::response::Response;
use query::{EXAMPLES, Example, Grid, QueryError, TABLES, VIEWS};

use crate::folder::Folder;
use crate::page::{Page, render};
use crate::{address, format};

const ROWS_SHOWN: usize = 1000;
const MOST_BARS: usize = 100;
const TIME_LIMIT: Duration = Duration::from_secs(30);

struct Answer {
    grid: Grid,
    millis: f64,
    unreadable: usize,
}

struct Mistake {
    message: String,
    /// The line of the query, and under it a mark at the place.
    pointer: Option<String>,
    hint: Option<String>,
}

#[derive(Template)]
#[template(path = "sql.html")]
struct Console<'a> {
    page: &'a Page,
    query: &'a str,
    outcome: Option<Result<Answer, Mistake>>,
}

pub async fn page(State(folder): State<Arc<Folder>>, page: Page) -> Response {
    let query = page.parameter("q");
    let outcome = if query.trim().is_empty() { None } else { Some(answer(&folder, query).await) };
    render(&Console { page: &page, query, outcome })
}

async fn answer(folder: &Folder, query: &str) -> Result<Answer, Mistake> {
    let (began, mut grid) = (Instant::now(), Grid::of_at_most(ROWS_SHOWN));
    match folder.readers_query(query, TIME_LIMIT, &mut grid).await {
        Ok(snapshot) => Ok(Answer {
            grid,
            millis: began.elapsed().as_secs_f64() * 1000.0,
            unreadable: snapshot.problems.len(),
        }),
        Err(error) => {
            let hint = if let QueryError::Invalid { hint, .. } = &error { hint.clone() } else { None };
            Err(Mistake { message: error.to_string(), pointer: error.pointer_into(query), hint })
        }
    }
}

impl Console<'_> {
    fn table_meaning(&self, name: &str, english: &str) -> String {
        self.page.wording(&format!("table.{name}")).unwrap_or_else(|| english.to_owned())
    }

    fn column_meaning(&self, table: &query::Table, column: &query::Column) -> String {
        self.page
            .wording(&format!("column.{}.{}", table.name, column.name))
            .unwrap_or_else(|| column.meaning.to_owned())
    }

    fn question(&self, example: &Example) -> &'static str {
        if self.page.language == "zh" { example.question_zh } else { example.question }
    }
}

/// The first column or two as names, and one of numbers as bars.
struct Chart<'a> {
    column: &'a str,
    choices: Vec<&'a str>,
    bars: Vec<(String, &'a str, format::Span)>,
}

impl Answer {
    /// `None` unless the result is a short list with a number in it.
    fn chart(&self, wanted: &str) -> Option<Chart<'_>> {
        let Grid { columns, rows, total_rows, .. } = &self.grid;
        let is_a_measure = |position: &usize| {
            columns[*position].is_number && !["step", "seq"].contains(&columns[*position].name.as_str())
        };
        let numeric: Vec<_> = (1..columns.len()).filter(is_a_measure).collect();
        let position =
            *numeric.iter().find(|position| columns[**position].name == wanted).or(numeric.first())?;
        let number = |row: &[Option<String>]| {
            row[position].as_deref()?.parse::<f64>().ok().filter(|number| number.is_finite())
        };
        let (least, most) = rows
            .iter()
            .filter_map(|row| number(row))
            .fold((0.0f64, 0.0f64), |(least, most), next| (least.min(next), most.max(next)));
        let bars = rows.iter().map(|row| {
            let value = number(row).unwrap_or(0.0);
            let text = |position: usize| row[position].as_deref().unwrap_or("NULL");
            let name =
                if columns[1].is_number { text(0).to_owned() } else { format!("{} · {}", text(0), text(1)) };
            (name, text(position), format::Span::new(value.min(0.0) - least, value.abs(), most - least))
        });
        let choices = numeric.iter().map(|position| columns[*position].name.as_str()).collect();
        (2..=MOST_BARS).contains(total_rows).then(|| Chart {
            column: &columns[position].name,
            choices,
            bars: bars.collect(),
        })
    }

    /// Where a cell leads: ids to their pages, and a step beside a run's id to that step.
    fn link(&self, row: &[Option<String>], position: impl Borrow<usize>) -> Option<String> {
        let position = *position.borrow();
        let value = row[position].as_deref()?;
        match self.grid.columns[position].name.as_str() {
            "suite_run_id" => Some(address::suite_run(value)),
            name if name.ends_with("run_id") => Some(address::run(value)),
            "step" => {
                let run_id = self.grid.columns.iter().position(|column| column.name == "run_id")?;
                Some(address::step(row[run_id].as_deref()?, value.parse::<u32>().ok()?))
            }
            _ => None,
        }
    }
}
