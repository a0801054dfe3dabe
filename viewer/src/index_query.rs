//! Helpers for the pages that query the index.

use std::time::Duration;

use askama::Template;
use axum::http::StatusCode;
use axum::response::Response;
use query::{Parameter, QueryError, Snapshot};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::format;
use crate::page::{Page, render};
use crate::runs_folder::{IndexingProgress, RunsFolder};

/// A page waits this long for the first indexing, and then shows a progress bar that reloads itself.
const MAX_INDEXING_WAIT: Duration = Duration::from_secs(5);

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

/// Runs `sql` and returns its column named `value`.
pub(crate) async fn query_values<T: DeserializeOwned>(
    snapshot: &Snapshot,
    sql: &str,
    parameters: &[Parameter],
) -> Result<Vec<T>, QueryError> {
    #[derive(Deserialize)]
    struct ValueRow<T> {
        value: T,
    }
    let rows = snapshot.rows::<ValueRow<T>>(sql, parameters).await?;
    Ok(rows.into_iter().map(|row| row.value).collect())
}

/// Returns the placeholder of a query's text parameter. The first parameter has the `number` 1.
pub(crate) fn text_placeholder(number: usize) -> String {
    format!("CAST(${number} AS TEXT)")
}
