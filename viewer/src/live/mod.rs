//! Tells an open page that its runs have changed.
//!
//! Each live page has a version. `static/live.js` opens a stream of server-sent events, and fetches the page again
//! when the stream announces another version. All pages that follow one path share one monitor, which checks the
//! version whenever the watcher reports a change, and every few seconds in any case.

mod activity;
mod monitor;
mod watcher;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use events::{SUITE_LOG, TRACE_LOG, is_being_written};
use index::StoreError;
pub(crate) use monitor::MonitorRegistry;
use monitor::PageUpdate;
use runs::{is_run, stamp_of_run};

use crate::page::{Page, respond_blocking};
use crate::runs_folder::{OpenError, OpenResultExt, RunsFolder, stamp_of_folder};

/// A quiet stream sends a comment this often. That keeps tunnels open, and finds out when a page has gone.
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(10);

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
        let version = tracing::debug_span!("read_version").in_scope(|| read_version(&folder, path))?;
        render(&folder, path, page, version)
    })
    .await
}

/// Streams the versions of the run or suite run that the `path` parameter names, or of the whole folder. The first
/// event has the current version.
pub(crate) async fn stream_changes(State(monitors): State<Arc<MonitorRegistry>>, page: Page) -> Response {
    let announcements = monitors.subscribe(page.parameter("path"));
    let events = futures::stream::unfold(announcements, |mut announcements| async move {
        let event = match announcements.next().await? {
            PageUpdate::Current { version, .. } => Event::default().event("version").data(version),
            PageUpdate::Unavailable { reason } => Event::default().event("unavailable").data(reason),
        };
        Some((Ok::<_, Infallible>(event), announcements))
    });
    Sse::new(events).keep_alive(KeepAlive::new().interval(KEEP_ALIVE_INTERVAL)).into_response()
}

/// Returns a text that changes when the files at `path` change, and when their writer stops.
fn read_version(folder: &RunsFolder, path: &str) -> Result<String, StoreError> {
    let Some(dir) = folder.resolve(path).optional()? else { return Ok("gone".to_owned()) };
    let (stamp, log) =
        if is_run(&dir) { (stamp_of_run(&dir), TRACE_LOG) } else { (stamp_of_folder(&dir), SUITE_LOG) };
    Ok(format!("{stamp:x} {}", is_being_written(&dir.join(log))))
}

/// Returns the version of Home, given the stamp of the index.
pub(crate) fn root_version(stamp: u64) -> String {
    format!("{stamp:x}")
}
