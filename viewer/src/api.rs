//! The two things that a page can do: open a folder, and add a note.

use std::path::Path;
use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{RawQuery, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use events::{Blame, NoteAdded, Status};
use runs::{NoteError, files_of, is_run};
use serde::Deserialize;
use serde_json::json;

use crate::folder::{Folder, blocking};

type Outcome = Result<(), (StatusCode, String)>;

fn answer(outcome: Outcome) -> Response {
    match outcome {
        Ok(()) => Json(json!({ "ok": true })).into_response(),
        Err((status, error)) => (status, Json(json!({ "ok": false, "error": error }))).into_response(),
    }
}

fn bad_request(error: impl ToString) -> (StatusCode, String) {
    (StatusCode::BAD_REQUEST, error.to_string())
}

#[derive(Deserialize)]
struct FolderToOpen {
    #[serde(default)]
    dir: String,
}

/// `dir` comes in the query, as the Python viewer takes it, or in a JSON body.
pub async fn open_folder(
    State(folder): State<Arc<Folder>>,
    RawQuery(query): RawQuery,
    body: Bytes,
) -> Response {
    answer(
        blocking(move || {
            let asked: FolderToOpen = match query {
                None if !body.is_empty() => serde_json::from_slice(&body).map_err(bad_request)?,
                query => serde_urlencoded::from_str(&query.unwrap_or_default()).map_err(bad_request)?,
            };
            let path = if asked.dir.is_empty() { &folder.location.confined_to } else { &asked.dir };
            let dir = folder
                .resolve(path)
                .map(|real| if is_run(&real) { files_of(&real).dir().to_owned() } else { real });
            let dir = dir.filter(|dir| dir.is_dir()).ok_or_else(|| bad_request("invalid path"))?;
            show_in_file_manager(&dir).map_err(|error| {
                (StatusCode::INTERNAL_SERVER_ERROR, format!("cannot start a file manager: {error}"))
            })
        })
        .await,
    )
}

fn show_in_file_manager(dir: &Path) -> std::io::Result<()> {
    // Plain `open` would launch a folder whose name ends in `.app`.
    if cfg!(target_os = "macos") {
        return std::process::Command::new("/usr/bin/open").arg("-R").arg(dir).status().map(drop);
    }
    open::that_detached(dir)
}

#[derive(Deserialize)]
struct NewNote {
    run_id: String,
    step: Option<u32>,
    #[serde(default)]
    text: String,
    author: Option<String>,
    blame: Option<Blame>,
    verdict: Option<Status>,
}

pub async fn add_note(State(folder): State<Arc<Folder>>, body: Bytes) -> Response {
    answer(blocking(move || append_note(&folder, serde_json::from_slice(&body).map_err(bad_request)?)).await)
}

fn append_note(folder: &Folder, NewNote { run_id, step, text, author, blame, verdict }: NewNote) -> Outcome {
    let no_such_run = || (StatusCode::NOT_FOUND, format!("there is no run {run_id}"));
    let (dir, opened) = folder.resolve(&run_id).zip(folder.open_run(&run_id)).ok_or_else(no_such_run)?;
    let note =
        opened.add_note(&dir, step, NoteAdded { text, author, blame, verdict }).map_err(
            |error| match error {
                NoteError::Invalid(_) => bad_request(error),
                NoteError::Write(_) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
            },
        )?;
    folder
        .fetch(|archive| archive.keep_note(&folder.relative(&dir), &note))
        .map_err(|why| (StatusCode::BAD_GATEWAY, why))
}
