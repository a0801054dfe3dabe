//! The page that searches goals, reasons, thoughts and screen text, or lists the runs that showed one screen.

use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use axum::response::Response;
use events::{Status, Timestamp};
use serde::Deserialize;

use crate::index_query::{query_index, text_placeholder};
use crate::page::{Page, render};
use crate::paging::Paging;
use crate::runs_folder::RunsFolder;
use crate::{format, urls};

/// A search ignores any words after this many.
pub(crate) const MAX_SEARCH_WORDS: usize = 12;
const MAX_HITS: usize = 500;
const HITS_PER_PAGE: usize = 50;
const MAX_CHARS_BEFORE_MATCH: usize = 70;
const MAX_CHARS_AFTER_MATCH: usize = 140;

#[derive(Deserialize)]
struct SearchHit {
    run_id: String,
    step: Option<u32>,
    /// Where the text was found, such as `goal` or `thought`.
    field: String,
    text: Option<String>,
    started_at: Option<Timestamp>,
    status: Status,
    goal: Option<String>,
}

impl SearchHit {
    fn url(&self) -> String {
        match self.step {
            Some(step) => urls::step(&self.run_id, step),
            None => urls::run(&self.run_id),
        }
    }
}

/// A match, with some of the text on each side of it.
struct Excerpt {
    before: String,
    matched: String,
    after: String,
}

impl Excerpt {
    /// Finds `word` in `text`, ignoring case, and keeps part of its line. Without a match, the excerpt is
    /// the start of the text.
    fn around(text: &str, word: &str) -> Self {
        let lowercase = |letter: &char| letter.to_lowercase().next();
        let text: Vec<_> = text.chars().collect();
        let word: Vec<_> = word.chars().collect();
        let matches_at = |start: &usize| {
            text[*start..].iter().take(word.len()).map(lowercase).eq(word.iter().map(lowercase))
        };
        let (start, end) = match (0..text.len()).find(matches_at) {
            Some(start) => (start, start + word.len()),
            None => (0, 0),
        };
        let is_on_same_line = |letter: &&char| **letter != '\n';
        let chars_before =
            text[..start].iter().rev().take(MAX_CHARS_BEFORE_MATCH).take_while(is_on_same_line).count();
        Self {
            before: text[start - chars_before..start].iter().collect(),
            matched: text[start..end].iter().collect(),
            after: text[end..].iter().take(MAX_CHARS_AFTER_MATCH).take_while(is_on_same_line).collect(),
        }
    }
}

#[derive(Template)]
#[template(path = "search.html")]
struct SearchPage<'a> {
    page: &'a Page,
    hits: &'a [SearchHit],
    paging: Paging,
    /// The query that "Open as SQL" puts in the console, or `None` if nothing was searched for.
    sql: Option<String>,
}

impl SearchPage<'_> {
    fn excerpt(&self, hit: &SearchHit) -> Excerpt {
        let first_word = self.page.parameter("q").split_whitespace().next().unwrap_or("");
        Excerpt::around(hit.text.as_deref().unwrap_or(""), first_word)
    }
}

/// Returns the `LIKE` pattern for texts that contain `word`.
fn contains_pattern(word: &str) -> String {
    format!("%{}%", word.replace('\\', r"\\").replace('%', r"\%").replace('_', r"\_"))
}

/// Builds the search's SQL, or returns `None` if there is nothing to search for. `to_sql` turns each
/// value into a placeholder or a literal.
fn build_sql(page: &Page, mut to_sql: impl FnMut(String) -> String) -> Option<String> {
    let hits = match page.parameter("screen") {
        "" => {
            let words = page.parameter("q").split_whitespace().take(MAX_SEARCH_WORDS);
            let conditions: Vec<_> =
                words.map(|word| format!("text ILIKE {}", to_sql(contains_pattern(word)))).collect();
            if conditions.is_empty() {
                return None;
            }
            format!("SELECT * FROM texts WHERE {}", conditions.join(" AND "))
        }
        screen_key => format!(
            "SELECT run_id, min(step) AS step, min(started_at) AS started_at, 'screen' AS field, \
             min(page) AS text\n  FROM steps WHERE screen = {} GROUP BY run_id",
            to_sql(screen_key.to_owned())
        ),
    };
    Some(format!(
        "SELECT hits.*, status, goal FROM (\n  {hits}\n  ORDER BY started_at DESC NULLS LAST LIMIT {MAX_HITS}\n\
         ) AS hits JOIN runs USING (run_id) ORDER BY hits.started_at DESC NULLS LAST, field"
    ))
}

pub(crate) async fn show(State(folder): State<Arc<RunsFolder>>, page: Page) -> Result<Response, Response> {
    let mut parameters = Vec::new();
    let sql = build_sql(&page, |value| {
        parameters.push(value);
        text_placeholder(parameters.len())
    });
    let sql = sql.as_deref();
    let parameters = &parameters;
    let search = |snapshot: query::Snapshot| async move {
        match sql {
            Some(sql) => snapshot.rows::<SearchHit>(sql, parameters).await,
            None => Ok(Vec::new()),
        }
    };
    let hits = query_index(&folder, &page, search).await?;
    let paging = Paging::new(&page, "page", HITS_PER_PAGE, hits.len());
    let sql = build_sql(&page, |value| urls::sql_literal(&value));
    Ok(render(&SearchPage { page: &page, hits: paging.slice(&hits), paging, sql }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_excerpt_is_the_line_of_the_first_match() {
        for (text, word, expected) in [
            ("one\nPlace ORDER now\nthree", "order", "Place [ORDER] now"),
            ("打开设置页", "设置", "打开[设置]页"),
            ("no match\nhere", "zebra", "[]no match"),
            ("ab", "abc", "[]ab"),
            ("", "", "[]"),
        ] {
            let Excerpt { before, matched, after } = Excerpt::around(text, word);
            assert_eq!(format!("{before}[{matched}]{after}"), expected);
        }
    }

    #[test]
    fn wildcards_in_a_word_match_only_themselves() {
        assert_eq!(contains_pattern(r"5%_\"), r"%5\%\_\\%");
    }
}
