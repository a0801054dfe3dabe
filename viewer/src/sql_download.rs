//! A query's whole result, as a CSV file.

use std::io::{self, Write};
use std::sync::Arc;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use query::{Format, Limits, QueryError, ResultWriter};

use crate::folder::Folder;
use crate::page::Page;

/// It is held whole, so that a query which fails half way gives an error and no file.
const MOST_BYTES: usize = 128 << 20;

struct Bounded(Vec<u8>);

impl Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > MOST_BYTES {
            return Err(io::Error::other(format!(
                "the result is over {} MiB; use harmonyrun sql -o",
                MOST_BYTES >> 20
            )));
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

async fn csv_of(folder: &Folder, query: &str) -> Result<Vec<u8>, QueryError> {
    // Without this mark, Excel reads Chinese in the system's own encoding.
    let mut file = Bounded("\u{feff}".into());
    let mut writer = ResultWriter::new(Format::Csv, &mut file, None);
    folder.readers_query(query, Limits::default().time, &mut writer).await?;
    writer.finish()?;
    Ok(file.0)
}

pub async fn csv(State(folder): State<Arc<Folder>>, page: Page) -> Response {
    let headers = [
        (header::CONTENT_TYPE, "text/csv; charset=utf-8"),
        (header::CONTENT_DISPOSITION, "attachment; filename=result.csv"),
    ];
    match csv_of(&folder, page.parameter("q")).await {
        Ok(file) => (headers, file).into_response(),
        Err(error) => page.problem(StatusCode::BAD_REQUEST, "failed.title", error.to_string()),
    }
}
