//! What a run's feedback dialog offers: its bundle, and the form for an issue.

use std::io::{self, Seek};
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use export::feedback::{Bundle, Issue, Remarks, Subject};
use runs::is_run;
use tokio_util::io::ReaderStream;

use crate::folder::{Folder, blocking};
use crate::page::Page;

fn subject_and_issue(folder: &Folder, path: &str, page: &Page) -> Option<(Subject, Issue)> {
    let subject = Subject::open(&folder.resolve(path).filter(|real| is_run(real))?, &folder.settings.secrets);
    let issue = Issue::of(&subject, &Remarks { step: page.parameter("step").parse().ok(), note: None });
    Some((subject, issue))
}

pub async fn bundle(State(folder): State<Arc<Folder>>, Path(path): Path<String>, page: Page) -> Response {
    blocking(move || {
        let Some((subject, issue)) = subject_and_issue(&folder, &path, &page) else {
            return page.not_found(&path);
        };
        if let Err(why) = folder.fetch(|archive| archive.bring_media(&path)) {
            return page.unreachable(why);
        }
        let bundle = Bundle::of(&subject, false);
        let zipped = || -> io::Result<_> {
            let mut file = tempfile::tempfile()?;
            bundle.write(&issue, io::BufWriter::new(&file))?;
            file.rewind()?;
            Ok(Body::from_stream(ReaderStream::new(tokio::fs::File::from_std(file))))
        };
        let headers = [
            (header::CONTENT_TYPE, "application/zip".to_owned()),
            (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{}\"", bundle.file_name())),
        ];
        zipped().map_or_else(
            |error| page.problem(StatusCode::INTERNAL_SERVER_ERROR, "failed.title", error.to_string()),
            |body| (headers, body).into_response(),
        )
    })
    .await
}

pub async fn form(State(folder): State<Arc<Folder>>, Path(path): Path<String>, page: Page) -> Response {
    blocking(move || {
        match subject_and_issue(&folder, &path, &page).zip(folder.settings.issues_go_to.as_ref()) {
            Some(((_, issue), repository)) => {
                Redirect::temporary(&issue.form_url(repository)).into_response()
            }
            None => page.not_found(&path),
        }
    })
    .await
}
