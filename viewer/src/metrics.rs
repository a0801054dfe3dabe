//! `/metrics`, for Prometheus.

use std::sync::{Arc, PoisonError};

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;

use crate::folder::{Folder, blocking};

pub async fn scrape(State(folder): State<Arc<Folder>>) -> impl IntoResponse {
    let text = blocking(move || folder.metrics.lock().unwrap_or_else(PoisonError::into_inner).scrape());
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text.await)
}
