//! Serves the whole result of a query as a CSV file.
//!
//! The result goes to a temporary file first. A query that fails halfway then gives an error and not half a file,
//! and a slow download holds neither memory nor a query's turn.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use query::{OutputFormat, QueryError, QueryLimits, ResultWriter};
use tokio::sync::Semaphore;
use tokio_util::io::ReaderStream;

use crate::page::Page;
use crate::runs_folder::RunsFolder;

const MAX_CSV_BYTES: usize = 128 << 20;
/// Further downloads wait for their turn, which bounds the space that the temporary files take.
const MAX_CONCURRENT_DOWNLOADS: usize = 4;
/// A slow client can keep its turn for any time, so a download waits only this long for one.
const MAX_WAIT: Duration = Duration::from_secs(30);
const READ_BYTES: usize = 64 << 10;
/// Without this mark, Excel reads Chinese text in the system's encoding and not as UTF-8.
const BYTE_ORDER_MARK: &str = "\u{feff}";

/// A temporary file that refuses to grow beyond [`MAX_CSV_BYTES`]. The system deletes it when it is closed.
struct LimitedFile {
    file: File,
    length: usize,
}

impl Write for LimitedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.length + bytes.len() > MAX_CSV_BYTES {
            return Err(io::Error::other(format!(
                "the result is larger than {} MiB; save it with `harmonyrun sql -o FILE`",
                MAX_CSV_BYTES >> 20
            )));
        }
        let written = self.file.write(bytes)?;
        self.length += written;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

async fn query_to_csv(folder: &RunsFolder, sql: &str) -> Result<LimitedFile, QueryError> {
    let mut csv = LimitedFile { file: tempfile::tempfile()?, length: 0 };
    csv.write_all(BYTE_ORDER_MARK.as_bytes())?;
    let mut writer = ResultWriter::new(OutputFormat::Csv, &mut csv, None);
    folder.run_user_query(sql, QueryLimits::default().time, &mut writer).await?;
    writer.finish()?;
    csv.file.rewind()?;
    Ok(csv)
}

pub(crate) async fn download_csv(State(folder): State<Arc<RunsFolder>>, page: Page) -> Response {
    static DOWNLOADS: Semaphore = Semaphore::const_new(MAX_CONCURRENT_DOWNLOADS);
    download_in_turn(&folder, page, &DOWNLOADS, MAX_WAIT).await
}

async fn download_in_turn(
    folder: &RunsFolder,
    page: Page,
    turns: &'static Semaphore,
    max_wait: Duration,
) -> Response {
    let Ok(permit) = tokio::time::timeout(max_wait, turns.acquire()).await else {
        let reason = "too many other downloads are running; try again when one has ended";
        return page.failure(StatusCode::SERVICE_UNAVAILABLE, reason);
    };
    let csv = match query_to_csv(folder, page.parameter("q")).await {
        Ok(csv) => csv,
        Err(error) => return page.failure(StatusCode::BAD_REQUEST, error),
    };
    let length = csv.length.to_string();
    let headers = [
        (header::CONTENT_TYPE, "text/csv; charset=utf-8"),
        (header::CONTENT_DISPOSITION, "attachment; filename=result.csv"),
        (header::CONTENT_LENGTH, length.as_str()),
    ];
    let chunks = ReaderStream::with_capacity(tokio::fs::File::from_std(csv.file), READ_BYTES);
    let chunks = chunks.inspect(move |_| {
        let _owned_by_the_stream = &permit;
    });
    (headers, Body::from_stream(chunks)).into_response()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_folder::TestFolder;

    #[tokio::test]
    async fn a_download_is_refused_while_an_unread_one_has_the_only_turn() {
        static TURNS: Semaphore = Semaphore::const_new(1);
        let test = TestFolder::new();
        let download = || {
            download_in_turn(&test.folder, Page::at("/sql.csv?q=SELECT+1"), &TURNS, Duration::from_millis(20))
        };
        let unread = download().await;
        assert_eq!(unread.status(), StatusCode::OK);
        assert_eq!(download().await.status(), StatusCode::SERVICE_UNAVAILABLE);
        drop(unread);
        assert_eq!(download().await.status(), StatusCode::OK);
    }
}
