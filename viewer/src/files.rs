//! The files of runs: pictures and video as they are, all else as masked text.

use std::path::Path;
use std::sync::Arc;

use axum::extract::{self, Request, State};
use axum::http::{HeaderValue, StatusCode, Uri, header};
use axum::response::{IntoResponse, Redirect, Response};
use events::RunFiles;
use migrations::{is_run, is_suite_run};
use percent_encoding::percent_decode_str;
use tower_http::services::ServeFile;

use crate::address;
use crate::folder::{Folder, blocking};
use crate::page::Page;

/// Not SVG, which can hold scripts.
const MEDIA: [&str; 5] = ["jpeg", "jpg", "png", "webp", "mp4"];

pub async fn file(
    State(folder): State<Arc<Folder>>,
    extract::Path(path): extract::Path<String>,
    page: Page,
    request: Request,
) -> Response {
    let Some(real) = folder.resolve(&path).filter(|real| real.is_file()) else {
        return page.not_found(&path);
    };
    // The root may hold other things, such as a .env, which are not the viewer's to show.
    let inside_root = real.ancestors().skip(1).take_while(|dir| *dir != folder.location.root);
    let Some(owner) =
        inside_root.into_iter().find(|dir| is_run(dir) || is_suite_run(dir)).map(Path::to_owned)
    else {
        return page.not_found(&path);
    };
    if real.strip_prefix(&owner).into_iter().flatten().any(|name| name.as_encoded_bytes().starts_with(b".")) {
        return page.not_found(&path);
    }
    if real
        .extension()
        .is_some_and(|extension| MEDIA.iter().any(|media| extension.eq_ignore_ascii_case(media)))
    {
        let Ok(mut response) = ServeFile::new(real).try_call(request).await else {
            return page.not_found(&path);
        };
        response
            .headers_mut()
            .insert(header::CACHE_CONTROL, HeaderValue::from_static("private, max-age=300"));
        return response.into_response();
    }
    let text = blocking(move || {
        let (owner_path, path) = (folder.relative(&owner), folder.relative(&real));
        masked_text(&folder, &owner_path, &path[owner_path.len() + 1..])
    });
    match text.await {
        Ok(text) => ([(header::CONTENT_TYPE, "text/plain; charset=utf-8")], text).into_response(),
        Err(why) => (StatusCode::FORBIDDEN, format!("{path} is not shown: {why}\n")).into_response(),
    }
}

/// The file `name` of the run or suite run at `owner`.
pub fn masked_text(folder: &Folder, owner: &str, name: &str) -> Result<String, String> {
    let text = RunFiles::new(&folder.location.root.join(owner))
        .read_text(name)
        .map_err(|error| error.to_string())?;
    if text.contains('\0') && !name.ends_with(".jsonl") && !name.ends_with(".log") {
        return Err("it is not text, so it cannot be masked".to_owned());
    }
    match folder.open_run(owner) {
        Some(opened) if opened.format.is_some() => Ok(opened.mask.document(name, &text)),
        Some(_) => Err("its run cannot be read, so its passwords cannot be masked".to_owned()),
        None => folder
            .open_suite_run(owner)
            .map(|suite| suite.mask.document(name, &text))
            .ok_or_else(|| "it is gone".to_owned()),
    }
}

/// The Python viewer's addresses, which start from the folder that `view` was given:
/// `/cases/<folder>/report.html`, `/screenshots/0000.jpeg`.
pub async fn within_target(State(folder): State<Arc<Folder>>, uri: Uri, page: Page) -> Response {
    let asked = percent_decode_str(uri.path()).decode_utf8_lossy();
    let inner = asked.trim_end_matches("report.html").trim_end_matches("index.html").trim_matches('/');
    let path = format!("{}/{inner}", folder.location.path);
    match folder.resolve(path.trim_matches('/')).map(|real| (folder.relative(&real), real)) {
        Some((path, real)) if is_run(&real) => Redirect::temporary(&address::run(&path)).into_response(),
        Some((path, real)) if is_suite_run(&real) => {
            Redirect::temporary(&address::suite_run(&path)).into_response()
        }
        Some((path, real)) if real.is_file() && path.contains('/') => {
            let (owner, name) = path.split_once('/').unwrap_or_default();
            Redirect::temporary(&address::file(owner, name)).into_response()
        }
        _ => page.not_found(&asked),
    }
}
