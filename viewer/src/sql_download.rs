//! Serves the whole result of a query as a CSV file.

use std::io::{self, Write};
use std::sync::Arc;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use query::{OutputFormat, QueryError, QueryLimits, ResultWriter};

use crate::page::Page;
use crate::runs_folder::RunsFolder;

/// The file is built in memory, so that a query which fails halfway gives an error and not half a file.
const MAX_CSV_BYTES: usize = 128 << 20;
/// Without this mark, Excel reads Chinese text in the system's encoding and not as UTF-8.
const BYTE_ORDER_MARK: &str = "\u{feff}";

/// A buffer that refuses to grow beyond [`MAX_CSV_BYTES`].
struct LimitedBuffer(Vec<u8>);

impl Write for LimitedBuffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > MAX_CSV_BYTES {
            return Err(io::Error::other(format!(
                "the result is larger than {} MiB; save it with `harmonyrun sql -o FILE`",
                MAX_CSV_BYTES >> 20
            )));
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

async fn query_to_csv(folder: &RunsFolder, sql: &str) -> Result<Vec<u8>, QueryError> {
    let mut buffer = LimitedBuffer(BYTE_ORDER_MARK.into());
    let mut writer = ResultWriter::new(OutputFormat::Csv, &mut buffer, None);
    folder.run_user_query(sql, QueryLimits::default().time, &mut writer).await?;
    writer.finish()?;
    Ok(buffer.0)
}

pub(crate) async fn download_csv(State(folder): State<Arc<RunsFolder>>, page: Page) -> Response {
    let headers = [
        (header::CONTENT_TYPE, "text/csv; charset=utf-8"),
        (header::CONTENT_DISPOSITION, "attachment; filename=result.csv"),
    ];
    match query_to_csv(&folder, page.parameter("q")).await {
        Ok(csv) => (headers, csv).into_response(),
        Err(error) => page.failure(StatusCode::BAD_REQUEST, error),
    }
}
