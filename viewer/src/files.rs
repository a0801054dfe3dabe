//! Serves the files of runs. Images and videos are served unchanged, and all other files as redacted text.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use axum::extract::{self, Request, State};
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Redirect, Response};
use events::{BlockKind, Body, EmbeddedPicture, Event, PictureType, PromptBlock, RunFiles};
use percent_encoding::percent_decode_str;
use runs::layout::HTML_REPORT_FILE;
use runs::{MediaChoice, RunId, files_of, is_run, is_suite_run};
use tower_http::services::ServeFile;

use crate::blocking::run_blocking;
use crate::page::{Page, respond_blocking};
use crate::runs_folder::{OpenError, OpenResultExt, RunsFolder};
use crate::urls;

/// SVG is not in this list, because it can contain scripts.
const MEDIA_EXTENSIONS: [&str; 6] = ["jpeg", "jpg", "png", "webp", "gif", "mp4"];
const CACHE_MEDIA: (header::HeaderName, &str) = (header::CACHE_CONTROL, "private, max-age=300");

/// What the viewer may show of a file.
pub(crate) enum FileContent {
    Media(PathBuf),
    /// The picture has been decoded from inside a report or a trace.
    EmbeddedPicture(PictureType, Vec<u8>),
    RedactedText(String),
    Withheld(TextError),
}

/// Why a file cannot be shown as redacted text.
#[derive(Debug, thiserror::Error)]
pub(crate) enum TextError {
    #[error(transparent)]
    Read(#[from] io::Error),
    #[error("the file is not text, so it cannot be redacted")]
    Binary,
    #[error("the run's log cannot be read, so its passwords cannot be redacted")]
    UnreadableRun,
    #[error(transparent)]
    Open(#[from] OpenError),
}

fn is_media(path: &Path) -> bool {
    let Some(extension) = path.extension() else { return false };
    MEDIA_EXTENSIONS.iter().any(|media| extension.eq_ignore_ascii_case(media))
}

/// Returns what may be shown of the file at `path`. Hidden files, and files outside a run or suite run,
/// are not found, because the root may also hold private files such as a `.env`.
pub(crate) fn load_file(folder: &RunsFolder, path: &str) -> Result<FileContent, OpenError> {
    let not_found = || OpenError::NotFound(path.to_owned());
    let Some(file) = folder.resolve(path).optional()? else {
        return find_named_picture(folder, path)?.ok_or_else(not_found);
    };
    let mut parents = file.ancestors().skip(1).take_while(|dir| !folder.relative_path(dir).is_empty());
    let owner = parents.find(|dir| is_run(dir) || is_suite_run(dir)).ok_or_else(not_found)?;
    let inside_owner = file.strip_prefix(owner).map_err(|_| not_found())?;
    let is_hidden = inside_owner.iter().any(|name| name.as_encoded_bytes().starts_with(b"."));
    if is_hidden || !file.is_file() {
        return Err(not_found());
    }
    if is_media(&file) {
        return Ok(FileContent::Media(file));
    }
    let name = &RunId::from_path(owner, &file).ok_or_else(not_found)?;
    match read_redacted(folder, &folder.relative_path(owner), name) {
        Ok(text) => Ok(FileContent::RedactedText(text)),
        Err(TextError::Open(error)) => Err(error),
        Err(error) => Ok(FileContent::Withheld(error)),
    }
}

/// Finds a picture that is not a file in a run's folder. It is beside the run's file, or is inside it.
///
/// `path` is the run's path followed by the picture's name. Only the pictures that the run names are served.
fn find_named_picture(folder: &RunsFolder, path: &str) -> Result<Option<FileContent>, OpenError> {
    for (slash, _) in path.rmatch_indices('/') {
        let (run_path, name) = (&path[..slash], &path[slash + 1..]);
        let opened = folder.open_run(run_path).optional()?;
        if !opened.is_some_and(|opened| opened.events.iter().any(|event| names_picture(event, name))) {
            continue;
        }
        let files = files_of(&folder.run_store.fetch(run_path, MediaChoice::Named(name))?);
        return Ok(match EmbeddedPicture::parse(name) {
            Some(picture) => {
                files.read(name).ok().map(|bytes| FileContent::EmbeddedPicture(picture.kind, bytes))
            }
            None => files
                .locate(name)
                .ok()
                .map(|(file, _)| file)
                .filter(|file| is_media(file))
                .map(FileContent::Media),
        });
    }
    Ok(None)
}

fn names_picture(event: &Event, name: &str) -> bool {
    let is_the_picture =
        |block: &PromptBlock| block.kind == BlockKind::Image && block.text.as_deref() == Some(name);
    match &event.body {
        Body::ScreenSeen(seen) => seen.screenshot.as_deref() == Some(name),
        Body::LlmRequested(request) => request.prompt.iter().any(is_the_picture),
        _ => false,
    }
}

/// Reads and redacts the file `name` of the run or suite run at the path `owner`.
pub(crate) fn read_redacted(folder: &RunsFolder, owner: &str, name: &str) -> Result<String, TextError> {
    let text = RunFiles::new(&folder.resolve(owner)?).read_text(name)?;
    // A log that was cut off by a crash may contain zero bytes and still be text.
    let is_log = name.ends_with(".jsonl") || name.ends_with(".log");
    if text.contains('\0') && !is_log {
        return Err(TextError::Binary);
    }
    match folder.open_run(owner) {
        Ok(opened) if opened.format.is_some() => Ok(opened.redactor.redact_file(name, &text)),
        Ok(_) => Err(TextError::UnreadableRun),
        Err(OpenError::NotFound(_)) => Ok(folder.open_suite_run(owner)?.redactor.redact_file(name, &text)),
        Err(error @ OpenError::TeamStore(_)) => Err(error.into()),
    }
}

pub(crate) async fn serve_file(
    State(folder): State<Arc<RunsFolder>>,
    extract::Path(path): extract::Path<String>,
    page: Page,
    request: Request,
) -> Response {
    let file_path = path.clone();
    match run_blocking(move || load_file(&folder, &file_path)).await {
        Ok(FileContent::Media(file)) => match ServeFile::new(file).try_call(request).await {
            Ok(response) => ([CACHE_MEDIA], response).into_response(),
            Err(_) => page.open_error(OpenError::NotFound(path)),
        },
        Ok(FileContent::EmbeddedPicture(kind, bytes)) => {
            ([CACHE_MEDIA], [(header::CONTENT_TYPE, format!("image/{kind}"))], bytes).into_response()
        }
        Ok(FileContent::RedactedText(text)) => {
            ([(header::CONTENT_TYPE, "text/plain; charset=utf-8")], text).into_response()
        }
        Ok(FileContent::Withheld(reason)) => {
            (StatusCode::FORBIDDEN, format!("{path} is not shown: {reason}\n")).into_response()
        }
        Err(error) => page.open_error(error),
    }
}

/// Redirects the URLs of the Python tool's viewer, such as `/cases/<folder>/report.html` and
/// `/screenshots/0000.jpeg`. They are relative to the folder that `view` was given.
pub(crate) async fn redirect_python_url(
    State(folder): State<Arc<RunsFolder>>,
    uri: Uri,
    page: Page,
) -> Response {
    respond_blocking(page, move |_| {
        let requested = percent_decode_str(uri.path()).decode_utf8_lossy();
        let not_found = || OpenError::NotFound(requested.to_string());
        let relative = requested.trim_end_matches(HTML_REPORT_FILE).trim_end_matches("index.html");
        let from_root = format!("{}/{}", folder.location.selection().path, relative.trim_matches('/'));
        let resolved = folder.resolve(from_root.trim_matches('/')).optional()?.ok_or_else(not_found)?;
        let path = folder.relative_path(&resolved);
        let url = match path.split_once('/') {
            _ if is_run(&resolved) => urls::run(&path),
            _ if is_suite_run(&resolved) => urls::suite_run(&path),
            Some((owner, name)) if resolved.is_file() => urls::file(owner, name),
            _ => return Err(not_found()),
        };
        Ok(Redirect::temporary(&url).into_response())
    })
    .await
}
