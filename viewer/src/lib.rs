//! Pages about runs, served on loopback.
//!
//! Run, suite and compare pages are rendered from the logs, so they never wait for the index; the
//! others ask the store. Every state of a page is in its address.

mod actions;
mod address;
mod assets;
mod compare_page;
mod costs_page;
mod feedback;
mod files;
mod folder;
mod format;
mod guard;
mod history_page;
mod home;
mod index_pages;
mod live;
mod metrics;
mod page;
mod parting;
mod report;
mod run_page;
mod search_page;
mod sql_download;
mod sql_page;
mod suite_page;

use std::io;
use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use folder::Folder;
pub use folder::Settings;
use query::{Progress, QueryError};
pub use report::{REPORT_FILE, Report};
use runs::{EntryKind, Location, Target, discover};
use tokio::net::TcpListener;

rust_i18n::i18n!("locales", fallback = "en");

/// Tried first, so that links in exported traces, and a scraper's settings, can count on it.
pub const USUAL_PORT: u16 = 8417;

#[derive(Clone)]
pub struct Viewer(Arc<Folder>);

impl Viewer {
    /// `progress` hears of the indexing, which Home shows too.
    pub fn new(location: Location, progress: Progress, settings: Settings) -> Self {
        Self(Arc::new(Folder::new(location, progress, settings)))
    }

    /// The address of the page for the folder that was asked for, from its first `/`.
    pub fn first_page(&self) -> String {
        let Location { root, target, path, .. } = &self.0.location;
        match target {
            Target::Root => "/".to_owned(),
            Target::Run => address::run(path),
            Target::SuiteRun => address::suite_run(path),
            Target::Suite => {
                let suite_runs =
                    discover(root, path).entries.into_iter().filter(|entry| entry.kind != EntryKind::Run);
                let newest = suite_runs.max_by_key(|entry| runs::time_to_order_by(&root.join(&entry.path)));
                newest.map_or_else(|| "/".to_owned(), |entry| address::suite_run(&entry.path))
            }
        }
    }

    /// The address of the newest run in the folder that was asked for. This waits for the index.
    pub async fn newest_run_page(&self) -> Result<Option<String>, QueryError> {
        let below = &self.0.location.path;
        let newest = self
            .0
            .store
            .with_snapshot(|snapshot| async move { home::newest_run(&snapshot, below).await })
            .await?;
        Ok(newest.as_deref().map(address::run))
    }

    /// Serves until the future is dropped. `listener` must be bound to loopback.
    pub async fn serve(self, listener: TcpListener) -> io::Result<()> {
        self.0.prepare_in_background();
        let routes = Router::new()
            .route("/", get(home::page))
            .route("/index.html", get(home::page))
            .route("/runs/{*path}", get(run_page::page))
            .route("/suites/{*path}", get(suite_page::page))
            .route("/compare", get(compare_page::page))
            .route("/history", get(history_page::page))
            .route("/costs", get(costs_page::page))
            .route("/search", get(search_page::page))
            .route("/sql", get(sql_page::page))
            .route("/sql.csv", get(sql_download::csv))
            .route("/metrics", get(metrics::scrape))
            .route("/bundle/{*path}", get(feedback::bundle))
            .route("/issue/{*path}", get(feedback::form))
            .route("/files/{*path}", get(files::file))
            .route("/static/{*name}", get(assets::asset))
            .route("/__open__", post(actions::open_folder))
            .route("/api/version", get(live::version))
            .route("/api/feedback", post(actions::add_note))
            .fallback(get(files::within_target))
            .layer(DefaultBodyLimit::max(256 << 10))
            .layer(axum::middleware::from_fn(guard::guard))
            .with_state(self.0);
        // Or a file would wait 40 ms for its headers to be acknowledged.
        axum::serve(listener.tap_io(|socket| _ = socket.set_nodelay(true)), routes).await
    }
}
