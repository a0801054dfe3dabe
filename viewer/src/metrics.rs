//! Serves the totals of the folder or team store at `/metrics`, for Prometheus.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

use crate::blocking::run_blocking;
use crate::runs_folder::RunsFolder;

pub(crate) async fn scrape(State(folder): State<Arc<RunsFolder>>) -> Response {
    // The first scrape reads every run. Those that arrive meanwhile wait here, and leave the threads to pages.
    let mut metrics = folder.metrics.clone().lock_owned().await;
    match run_blocking(move || metrics.scrape()).await {
        Ok(mut text) => {
            text.extend(folder.settings.receiver.as_ref().map(|receiver| receiver.metrics_text()));
            ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response()
        }
        Err(error) => (StatusCode::BAD_GATEWAY, format!("{error}\n")).into_response(),
    }
}
