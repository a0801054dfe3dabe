//! The two things that a page can do: open a folder, and add a note.

use std::path::Path;
use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{RawQuery, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use events::{Body, FEEDBACK_LOG, LogWriter, NoteAdded};
use serde::Deserialize;
use serde_json::json;

use crate::folder::{Folder, blocking};

const LONGEST_NOTE: usize = 10_000;
const LONGEST_AUTHOR: usize = 100;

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
            let dir =
                folder.resolve(path).filter(|dir| dir.is_dir()).ok_or_else(|| bad_request("invalid path"))?;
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
    text: String,
    author: Option<String>,
}

pub async fn add_note(State(folder): State<Arc<Folder>>, body: Bytes) -> Response {
    answer(blocking(move || append_note(&folder, serde_json::from_slice(&body).map_err(bad_request)?)).await)
}

fn append_note(folder: &Folder, NewNote { run_id, step, text, author }: NewNote) -> Outcome {
    let no_such_run = || (StatusCode::NOT_FOUND, format!("there is no run {run_id}"));
    let (dir, opened) = folder.resolve(&run_id).zip(folder.open_run(&run_id)).ok_or_else(no_such_run)?;
    if let Some(step) = step.filter(|step| opened.run.step(*step).is_none()) {
        return Err(bad_request(format!("the run has no step {step}")));
    }
    let author = author.map(|author| author.trim().to_owned()).filter(|author| !author.is_empty());
    if text.trim().is_empty() {
        return Err(bad_request("the note is empty"));
    }
    if text.chars().count() > LONGEST_NOTE
        || author.as_ref().is_some_and(|author| author.chars().count() > LONGEST_AUTHOR)
    {
        return Err(bad_request(format!(
            "a note has at most {LONGEST_NOTE} characters, and a name {LONGEST_AUTHOR}"
        )));
    }
    let note = Body::NoteAdded(NoteAdded { text: text.trim().to_owned(), author });
    let written = LogWriter::open(&dir.join(FEEDBACK_LOG), opened.mask.clone())
        .and_then(|mut log| log.append(step, note));
    written.map(drop).map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
}
