//! Serves the styles, scripts and icons of `static/`, which are embedded in the binary.

use axum::extract::Path;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

pub(crate) async fn serve_asset(Path(name): Path<String>) -> Response {
    let Some(file) = static_files::get(&name) else { return StatusCode::NOT_FOUND.into_response() };
    let content_type = format!("{}; charset=utf-8", file.metadata.mimetype());
    ([(header::CONTENT_TYPE, content_type)], file.data).into_response()
}
