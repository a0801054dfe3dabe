//! The files of runs: pictures and video as they are, all else as masked text.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use axum::extract::{self, Request, State};
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Redirect, Response};
use events::{Body, Event, RunFiles};
use percent_encoding::percent_decode_str;
use runs::{files_of, is_run, is_suite_run};
use tower_http::services::ServeFile;

use crate::address;
use crate::folder::{Folder, blocking};
use crate::page::Page;

/// Not SVG, which can hold scripts.
const MEDIA: [&str; 6] = ["jpeg", "jpg", "png", "webp", "gif", "mp4"];

pub enum Served {
    Media(PathBuf),
    /// Masked, or why it is not shown.
    Text(Result<String, String>),
}

fn is_media(path: &Path) -> bool {
    path.extension().is_some_and(|extension| MEDIA.iter().any(|media| extension.eq_ignore_ascii_case(media)))
}

/// What may be shown of the file at `path`. The root may hold other things, such as a .env.
pub fn served(folder: &Folder, path: &str) -> Option<Served> {
    let Some(real) = folder.resolve(path) else { return screenshot_beside_its_run(folder, path) };
    let mut inside_root = real.ancestors().skip(1).take_while(|dir| *dir != folder.location.root);
    let owner = inside_root.find(|dir| is_run(dir) || is_suite_run(dir))?;
    let is_hidden =
        real.strip_prefix(owner).ok()?.iter().any(|name| name.as_encoded_bytes().starts_with(b"."));
    if is_hidden || !real.is_file() {
        return None;
    }
    let (owner, path) = (folder.relative(owner), folder.relative(&real));
    Some(if is_media(&real) {
        Served::Media(real)
    } else {
        Served::Text(masked_text(folder, &owner, &path[owner.len() + 1..]))
    })
}

/// A run that is one file has no folder of its own, so only the images that it names are shown.
fn screenshot_beside_its_run(folder: &Folder, path: &str) -> Option<Served> {
    let mut splits = path.match_indices('/').map(|(end, _)| (&path[..end], &path[end + 1..]));
    let (owner, name, real) = splits.find_map(|(owner, name)| {
        Some((owner, name, folder.resolve(owner).filter(|real| real.is_file())?))
    })?;
    let names_it = |event: &Event| matches!(&event.body, Body::ScreenSeen(seen) if seen.screenshot.as_deref() == Some(name));
    let is_named = folder.open_run(owner)?.events.iter().any(names_it);
    let (image, _) = files_of(&real).locate(name).ok()?;
    (is_named && is_media(&image)).then_some(Served::Media(image))
}

pub async fn file(
    State(folder): State<Arc<Folder>>,
    extract::Path(path): extract::Path<String>,
    page: Page,
    request: Request,
) -> Response {
    let asked = path.clone();
    let served = blocking(move || {
        folder.fetch(|archive| archive.bring_media(&asked)).map(|()| served(&folder, &asked))
    });
    let served = match served.await {
        Ok(served) => served,
        Err(why) => return page.unreachable(why),
    };
    match served {
        Some(Served::Media(real)) => match ServeFile::new(real).try_call(request).await {
            Ok(response) => ([(header::CACHE_CONTROL, "private, max-age=300")], response).into_response(),
            Err(_) => page.not_found(&path),
        },
        Some(Served::Text(Ok(text))) => {
            ([(header::CONTENT_TYPE, "text/plain; charset=utf-8")], text).into_response()
        }
        Some(Served::Text(Err(why))) => {
            (StatusCode::FORBIDDEN, format!("{path} is not shown: {why}\n")).into_response()
        }
        None => page.not_found(&path),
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
