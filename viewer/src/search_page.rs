//! The page that searches goals, reasons, thoughts and screen text, or lists the runs that showed one screen.

use std::collections::BTreeSet;
use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use axum::response::Response;
use events::{Status, Timestamp};
use query::{QueryError, Snapshot, TimeWindow};
use serde::Deserialize;

use crate::index_query::{contains_pattern, is_one_of, query_index, text_placeholder, traced};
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
}

/// What the page shows of the run that a hit is in.
#[derive(Clone, Deserialize)]
struct HitRun {
    run_id: String,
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
    hits: Vec<(SearchHit, HitRun)>,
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

/// The SQL that selects a search's hits, in no order.
enum HitSource {
    /// This is a condition on the view `texts`.
    Texts(String),
    /// This is the value that the key of a step's screen must have.
    Screen(String),
}

impl HitSource {
    /// Returns `None` if there is nothing to search for. `to_sql` turns each value into a placeholder or a literal.
    fn of(page: &Page, mut to_sql: impl FnMut(String) -> String) -> Option<Self> {
        let screen_key = page.parameter("screen");
        if !screen_key.is_empty() {
            return Some(Self::Screen(to_sql(screen_key.to_owned())));
        }
        let words = page.parameter("q").split_whitespace().take(MAX_SEARCH_WORDS);
        let conditions: Vec<_> =
            words.map(|word| format!("text ILIKE {}", to_sql(contains_pattern(word)))).collect();
        (!conditions.is_empty()).then(|| Self::Texts(conditions.join(" AND ")))
    }

    fn windows(&self, snapshot: &Snapshot) -> Vec<TimeWindow> {
        match self {
            Self::Texts(_) => snapshot.widening_windows(MAX_HITS),
            // A hit is the first step of its run on the screen, and a window could leave that step out.
            Self::Screen(_) => vec![TimeWindow::Everything],
        }
    }

    /// Returns the query for the newest hits in `window`, which must be one of [`Self::windows`].
    fn newest_sql(&self, window: TimeWindow) -> String {
        let hits = match (self, window) {
            (Self::Texts(words), TimeWindow::Everything) => format!("SELECT * FROM texts WHERE {words}"),
            (Self::Texts(words), _) => {
                format!("SELECT * FROM texts WHERE {} AND {words}", window.condition())
            }
            (Self::Screen(key), _) => format!(
                "SELECT run_id, min(step) AS step, min(started_at) AS started_at, 'screen' AS field, \
                 min(page) AS text\n  FROM steps WHERE screen = {key} GROUP BY run_id"
            ),
        };
        format!("{hits}\n  ORDER BY started_at DESC NULLS LAST, field, run_id, step LIMIT {MAX_HITS}")
    }

    /// Returns one query for all that the page shows.
    fn console_sql(&self) -> String {
        format!(
            "SELECT hits.*, status, goal FROM (\n  {}\n\
             ) AS hits JOIN runs USING (run_id) ORDER BY hits.started_at DESC NULLS LAST, field",
            self.newest_sql(TimeWindow::Everything)
        )
    }
}

pub(crate) async fn show(State(folder): State<Arc<RunsFolder>>, page: Page) -> Result<Response, Response> {
    let search = query_index(&folder, &page, |snapshot| load(snapshot, &page)).await?;
    Ok(render(&search))
}

async fn load(snapshot: Snapshot, page: &Page) -> Result<SearchPage<'_>, QueryError> {
    let mut hits = find_hits(&snapshot, page).await?;
    let paging = Paging::new(page, "page", HITS_PER_PAGE, hits.len());
    let shown: Vec<_> = hits.drain(paging.start()..paging.end()).collect();
    let runs = find_runs(&snapshot, &shown).await?;
    let with_run = |hit: SearchHit| {
        let run = runs.iter().find(|run| run.run_id == hit.run_id)?;
        Some((hit, run.clone()))
    };
    let sql = HitSource::of(page, |value| urls::sql_literal(&value)).map(|source| source.console_sql());
    Ok(SearchPage { page, hits: shown.into_iter().filter_map(with_run).collect(), paging, sql })
}

async fn find_hits(snapshot: &Snapshot, page: &Page) -> Result<Vec<SearchHit>, QueryError> {
    let mut parameters = Vec::new();
    let source = HitSource::of(page, |value| {
        parameters.push(value);
        text_placeholder(parameters.len())
    });
    let Some(source) = source else { return Ok(Vec::new()) };
    let sql_in = |window: TimeWindow| source.newest_sql(window);
    let is_full = |hits: &[SearchHit]| hits.len() == MAX_HITS;
    traced("hits", snapshot.rows_in_windows(source.windows(snapshot), sql_in, &parameters, is_full)).await
}

/// Looks up the runs of `hits`. They have their own windows, because a run begins before its steps.
async fn find_runs(snapshot: &Snapshot, hits: &[SearchHit]) -> Result<Vec<HitRun>, QueryError> {
    if hits.is_empty() {
        return Ok(Vec::new());
    }
    let ids: BTreeSet<_> = hits.iter().map(|hit| hit.run_id.clone()).collect();
    let ids = Vec::from_iter(ids);
    let has_hit = is_one_of("run_id", 1..=ids.len());
    let sql_in = |window: TimeWindow| {
        format!("SELECT run_id, status, goal FROM runs WHERE {} AND {has_hit}", window.condition())
    };
    let has_all = |runs: &[HitRun]| runs.len() >= ids.len();
    traced("runs", snapshot.rows_in_windows(snapshot.widening_windows(ids.len()), sql_in, &ids, has_all))
        .await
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
