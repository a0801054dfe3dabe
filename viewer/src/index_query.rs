//! What the pages that ask the index have in common.

use std::time::Duration;

use askama::Template;
use axum::http::StatusCode;
use axum::response::Response;
use query::{Parameter, QueryError, Snapshot};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::folder::Folder;
use crate::format;
use crate::page::{Page, render};

#[derive(Template)]
#[template(path = "indexing.html")]
struct Indexing<'a> {
    page: &'a Page,
    done: usize,
    total: usize,
}

/// The error is the page to show instead: the first indexing's progress, or what went wrong.
pub async fn ask<T, Answer>(
    folder: &Folder,
    page: &Page,
    question: impl Fn(Snapshot) -> Answer,
) -> Result<T, Response>
where
    Answer: Future<Output = Result<T, QueryError>>,
{
    let still_indexing = async {
        tokio::time::sleep(Duration::from_secs(5)).await;
        *folder.indexing.borrow()
    };
    let answer = tokio::select! {
        answer = folder.store.with_snapshot(question) => answer,
        Some((done, total)) = still_indexing => return Err(render(&Indexing { page, done, total })),
    };
    answer.map_err(|error| page.problem(StatusCode::INTERNAL_SERVER_ERROR, "failed.title", error.to_string()))
}

/// The column that `sql` calls `value`.
pub async fn values<T: DeserializeOwned>(
    snapshot: &Snapshot,
    sql: &str,
    parameters: &[Parameter],
) -> Result<Vec<T>, QueryError> {
    #[derive(Deserialize)]
    struct Row<T> {
        value: T,
    }
    Ok(snapshot.rows::<Row<T>>(sql, parameters).await?.into_iter().map(|row| row.value).collect())
}
