//! Serves the folder's totals at `/metrics`, for Prometheus.

use std::sync::{Arc, PoisonError};

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

use crate::blocking::run_blocking;
use crate::runs_folder::RunsFolder;

pub(crate) async fn scrape(State(folder): State<Arc<RunsFolder>>) -> Response {
    if !folder.is_local() {
        let message = "A team store has no metrics. Send them over OTLP while the runs are recorded.\n";
        return (StatusCode::NOT_FOUND, message).into_response();
    }
    let text =
        run_blocking(move || folder.metrics.lock().unwrap_or_else(PoisonError::into_inner).scrape()).await;
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response()
}
