//! Helpers for the pages that query the index.

use parking_lot::Mutex;
use std::time::Duration;

use askama::Template;
use axum::http::StatusCode;
use axum::response::Response;
use query::{Parameter, QueryError, Snapshot};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tracing::{Instrument, debug_span};

use crate::format;
use crate::page::{Page, render};
use crate::runs_folder::{IndexingProgress, RunsFolder};

/// A page waits this long for the first indexing, and then shows a progress bar that reloads itself.
const MAX_INDEXING_WAIT: Duration = Duration::from_secs(5);

/// Lists the suite runs, and the other agents' runs that name a suite without being in a suite run.
pub(crate) const SUITE_USES_SQL: &str = "SELECT suite_id, suite_run_id, started_at FROM suite_runs UNION ALL \
    SELECT suite_id, NULL, started_at FROM runs WHERE origin = 'import' AND suite_id IS NOT NULL";

#[derive(Template)]
#[template(path = "indexing.html")]
struct IndexingPage<'a> {
    page: &'a Page,
    done: usize,
    total: usize,
}

/// Runs `query` on the current index. The error is the page to show instead, which is either the progress
/// of the first indexing or an error message.
pub(crate) async fn query_index<T, Query>(
    folder: &RunsFolder,
    page: &Page,
    query: impl Fn(Snapshot) -> Query,
) -> Result<T, Response>
where
    Query: Future<Output = Result<T, QueryError>>,
{
    // The store calls `query` as soon as it has the snapshot, and that ends this span.
    let snapshot_span = Mutex::new(Some(debug_span!("snapshot")));
    let query = |snapshot| {
        snapshot_span.lock().take();
        query(snapshot)
    };
    let still_indexing = async {
        tokio::time::sleep(MAX_INDEXING_WAIT).await;
        *folder.indexing.borrow()
    };
    tokio::select! {
        result = folder.store.with_snapshot(query) => {
            result.map_err(|error| page.failure(StatusCode::INTERNAL_SERVER_ERROR, error))
        }
        Some(IndexingProgress { done, total }) = still_indexing => Err(render(&IndexingPage { page, done, total })),
    }
}

/// Runs `query` in a span that has its `name`. A span never has the SQL, which may hold what a user typed.
pub(crate) fn traced<Query: Future>(name: &'static str, query: Query) -> impl Future<Output = Query::Output> {
    query.instrument(debug_span!("query", name))
}

/// A row of a query that has one column, named `value`.
#[derive(Deserialize)]
pub(crate) struct ValueRow<T> {
    pub value: T,
}

/// Runs `sql` and returns its column named `value`.
pub(crate) async fn query_values<T: DeserializeOwned>(
    snapshot: &Snapshot,
    sql: &str,
    parameters: &[Parameter],
) -> Result<Vec<T>, QueryError> {
    let rows = snapshot.rows::<ValueRow<T>>(sql, parameters).await?;
    Ok(rows.into_iter().map(|row| row.value).collect())
}

/// Returns the `LIKE` pattern for texts that contain `word`.
pub(crate) fn contains_pattern(word: &str) -> String {
    format!("%{}%", word.replace('\\', r"\\").replace('%', r"\%").replace('_', r"\_"))
}

/// Returns an SQL condition that `column` is one of the text parameters with these numbers. There must be some.
pub(crate) fn is_one_of(column: &str, numbers: impl Iterator<Item = usize>) -> String {
    format!("{column} IN ({})", numbers.map(text_placeholder).collect::<Vec<_>>().join(", "))
}

/// Returns the placeholder of a query's text parameter. The first parameter has the `number` 1.
pub(crate) fn text_placeholder(number: usize) -> String {
    format!("CAST(${number} AS TEXT)")
}
