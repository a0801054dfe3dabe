//! `/metrics`, for Prometheus.

use std::sync::{Arc, PoisonError};

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

use crate::folder::{Folder, blocking};

pub async fn scrape(State(folder): State<Arc<Folder>>) -> Response {
    if !folder.is_local() {
        return (
            StatusCode::NOT_FOUND,
            "A team's store has no metrics; send them over OTLP as the runs are made.\n",
        )
            .into_response();
    }
    let text = blocking(move || folder.metrics.lock().unwrap_or_else(PoisonError::into_inner).scrape());
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text.await).into_response()
}
