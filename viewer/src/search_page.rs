//! Words in goals, reasons, thoughts and screens; or the runs that met one screen.

use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use axum::response::Response;
use events::{Status, Timestamp};
use serde::Deserialize;

use crate::folder::Folder;
use crate::index_pages::ask;
use crate::page::{Page, Paging, render};
use crate::{address, format};

const MOST_HITS: usize = 500;
const HITS_A_PAGE: usize = 50;
const MOST_WORDS: usize = 12;
const LETTERS_AROUND: usize = 70;

#[derive(Deserialize)]
struct Hit {
    run_id: String,
    step: Option<u32>,
    field: String,
    text: Option<String>,
    started_at: Option<Timestamp>,
    status: Status,
    goal: Option<String>,
}

impl Hit {
    fn address(&self) -> String {
        self.step.map_or_else(|| address::run(&self.run_id), |step| address::step(&self.run_id, step))
    }
}

#[derive(Template)]
#[template(path = "search.html")]
struct Search<'a> {
    page: &'a Page,
    hits: &'a [Hit],
    paging: Paging,
    sql: Option<String>,
}

impl Search<'_> {
    /// What stands before the first word sought, that word, and what follows it.
    fn excerpt(&self, hit: &Hit) -> (String, String, String) {
        let folded = |letter: &char| letter.to_lowercase().next();
        let text: Vec<_> = hit.text.as_deref().unwrap_or("").chars().collect();
        let word: Vec<_> = self.page.parameter("q").split_whitespace().next().unwrap_or("").chars().collect();
        let found = (0..text.len())
            .find(|start| text[*start..].iter().take(word.len()).map(folded).eq(word.iter().map(folded)));
        let (start, end) = found.map_or((0, 0), |start| (start, start + word.len()));
        let is_in_line = |letter: &&char| **letter != '\n';
        let before = text[..start].iter().rev().take(LETTERS_AROUND).take_while(is_in_line).count();
        let after = text[end..].iter().take(2 * LETTERS_AROUND).take_while(is_in_line);
        (text[start - before..start].iter().collect(), text[start..end].iter().collect(), after.collect())
    }
}

/// The query, with `value` in the place of each parameter.
fn query(page: &Page, mut value: impl FnMut(String) -> String) -> Option<String> {
    let pattern =
        |word: &str| format!("%{}%", word.replace('\\', r"\\").replace('%', r"\%").replace('_', r"\_"));
    let hits = match page.parameter("screen") {
        "" => {
            let words = page.parameter("q").split_whitespace().take(MOST_WORDS);
            let conditions = words.map(|word| format!("text ILIKE {}", value(pattern(word))));
            format!(
                "SELECT * FROM texts WHERE {}",
                conditions.reduce(|all, next| format!("{all} AND {next}"))?
            )
        }
        screen => format!(
            "SELECT run_id, min(step) AS step, min(started_at) AS started_at, 'screen' AS field, min(page) AS text\n  FROM steps WHERE screen = {} GROUP BY run_id",
            value(screen.to_owned())
        ),
    };
    Some(format!(
        "SELECT hits.*, status, goal FROM (\n  {hits}\n  ORDER BY started_at DESC NULLS LAST LIMIT {MOST_HITS}\n) AS hits JOIN runs USING (run_id) ORDER BY hits.started_at DESC NULLS LAST, field"
    ))
}

pub async fn page(State(folder): State<Arc<Folder>>, page: Page) -> Response {
    let mut parameters = Vec::new();
    let sql = query(&page, |value| {
        parameters.push(value);
        format!("CAST(${} AS TEXT)", parameters.len())
    });
    let (sql, parameters) = (sql.as_deref(), &parameters);
    let hits = ask(&folder, &page, |snapshot| async move {
        match sql {
            Some(sql) => snapshot.rows::<Hit>(sql, parameters).await,
            None => Ok(Vec::new()),
        }
    });
    hits.await.map_or_else(
        |instead| instead,
        |hits| {
            let paging = Paging::new(&page, "page", HITS_A_PAGE, hits.len());
            render(&Search {
                page: &page,
                hits: paging.of(&hits),
                paging,
                sql: query(&page, |value| address::sql_literal(&value)),
            })
        },
    )
}
