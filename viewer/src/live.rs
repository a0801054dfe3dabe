//! Lets an open page find out that its run has changed.
//!
//! Each live page has a version, and `static/live.js` polls for a newer one. The viewer does not watch the
//! files, because 10,000 runs would exceed the system's limit on watches.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use events::{SUITE_LOG, TRACE_LOG, is_being_written};
use runs::{is_run, stamp_of_run};

use crate::page::{Page, respond_blocking};
use crate::runs_folder::{OpenError, Optional, RunsFolder, stamp_of_folder};
use index::TeamStoreError;

/// Renders the page of the run or suite run at a path. The last argument is the version to put in the page.
type RenderLivePage = fn(&RunsFolder, &str, &Page, String) -> Result<Response, OpenError>;

/// Answers a request for the page of a run or a suite run.
pub(crate) async fn respond_with_live_page(
    folder: Arc<RunsFolder>,
    path: String,
    page: Page,
    render: RenderLivePage,
) -> Response {
    respond_blocking(page, move |page| {
        let path = path.trim_end_matches('/');
        // The version is read first. A change between the two reads then causes a refresh, and is not missed.
        let version = read_version(&folder, path)?;
        render(&folder, path, page, version)
    })
    .await
}

/// Returns the version of the run or suite run that the `path` parameter names, or of the whole folder.
pub(crate) async fn serve_version(State(folder): State<Arc<RunsFolder>>, page: Page) -> Response {
    if page.parameter("path").is_empty() {
        return match folder.store.stamp().await {
            Ok(stamp) => root_version(stamp).into_response(),
            Err(error) => (StatusCode::BAD_GATEWAY, error.to_string()).into_response(),
        };
    }
    respond_blocking(page, move |page| Ok(read_version(&folder, page.parameter("path"))?.into_response()))
        .await
}

/// Returns a text that changes when the files at `path` change, and when their writer stops.
fn read_version(folder: &RunsFolder, path: &str) -> Result<String, TeamStoreError> {
    let Some(dir) = folder.resolve(path).optional()? else { return Ok("gone".to_owned()) };
    let (stamp, log) =
        if is_run(&dir) { (stamp_of_run(&dir), TRACE_LOG) } else { (stamp_of_folder(&dir), SUITE_LOG) };
    Ok(format!("{stamp:x} {}", is_being_written(&dir.join(log))))
}

/// Returns the version of Home, given the stamp of the index.
pub(crate) fn root_version(stamp: u64) -> String {
    format!("{stamp:x}")
}
