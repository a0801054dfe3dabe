//! Carries a result from a worker to its parent as an Arrow IPC stream, in batches of a bounded size.
//!
//! A batch is measured by the length of its values as text. Its size in memory would not protect the parent, because
//! thousands of rows can refer to one long value.

use std::fmt;
use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions, UInt64Array, make_array};
use datafusion::arrow::buffer::Buffer;
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::ipc::reader::StreamDecoder;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};

use crate::ResultSink;
use crate::output::from_arrow;

/// A batch ends with the row that takes it over this size.
const BATCH_BYTES: usize = 1 << 20;
/// This is twice the longest line of a log, so every stored value fits.
const MAX_ROW_BYTES: usize = 32 << 20;
/// The parent refuses a batch that is larger than this in its encoded form.
const MAX_ENCODED_BYTES: usize = 2 * MAX_ROW_BYTES;
/// Numbers and times are assumed to have this length, so that they need not be formatted to measure them.
const PRIMITIVE_BYTES: usize = 16;

fn row_too_large() -> io::Error {
    io::Error::other(format!(
        "a row is larger than {} MiB; select a part of it with left(text, n), or use `harmonyrun sql`",
        MAX_ROW_BYTES >> 20
    ))
}

/// A [`ResultSink`] that encodes the first rows of a result, and counts the rest.
pub(super) struct ResultEncoder<W: Write> {
    /// The output moves into `stream` when the schema is known.
    out: Option<W>,
    stream: Option<StreamWriter<W>>,
    rows_left: usize,
    omitted_rows: usize,
}

impl<W: Write> ResultEncoder<W> {
    pub fn new(out: W, max_rows: usize) -> Self {
        Self { out: Some(out), stream: None, rows_left: max_rows, omitted_rows: 0 }
    }

    /// Ends the stream, and returns the number of rows that were left out.
    pub fn finish(self) -> io::Result<usize> {
        if let Some(stream) = self.stream {
            stream.into_inner().map_err(from_arrow)?.flush()?;
        }
        Ok(self.omitted_rows)
    }
}

impl<W: Write + Send> ResultSink for ResultEncoder<W> {
    fn begin(&mut self, schema: &SchemaRef) -> io::Result<()> {
        let stream = self.out.take().map(|out| StreamWriter::try_new(out, schema));
        self.stream = stream.transpose().map_err(from_arrow)?;
        Ok(())
    }

    fn rows(&mut self, batch: &RecordBatch) -> io::Result<()> {
        let stream = self.stream.as_mut().expect("the columns come before the rows");
        let wanted = batch.num_rows().min(self.rows_left);
        self.rows_left -= wanted;
        self.omitted_rows += batch.num_rows() - wanted;
        for rows in split_by_size(&batch.slice(0, wanted))? {
            copy_rows(batch, rows).and_then(|part| stream.write(&part)).map_err(from_arrow)?;
        }
        stream.flush().map_err(from_arrow)
    }
}

/// Adds up the length of what is written to it, and fails once that is too long for a row.
struct RowLength(usize);

impl fmt::Write for RowLength {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0 += text.len();
        if self.0 > MAX_ROW_BYTES { Err(fmt::Error) } else { Ok(()) }
    }
}

/// Divides the rows into ranges of about [`BATCH_BYTES`].
fn split_by_size(batch: &RecordBatch) -> io::Result<Vec<Range<usize>>> {
    let options = FormatOptions::default().with_null("NULL");
    let (primitives, others): (Vec<_>, Vec<_>) =
        batch.columns().iter().partition(|column| column.data_type().is_primitive());
    let formatters = others.into_iter().map(|column| ArrayFormatter::try_new(column, &options));
    let formatters = formatters.collect::<Result<Vec<_>, _>>().map_err(from_arrow)?;

    let mut ranges = Vec::new();
    let (mut start, mut bytes) = (0, 0);
    for row in 0..batch.num_rows() {
        let mut length = RowLength(primitives.len() * PRIMITIVE_BYTES);
        for formatter in &formatters {
            // The parent's sink handles any value that cannot be formatted.
            _ = formatter.value(row).write(&mut length);
        }
        if length.0 > MAX_ROW_BYTES {
            return Err(row_too_large());
        }
        bytes += length.0;
        if bytes >= BATCH_BYTES || row + 1 == batch.num_rows() {
            ranges.push(start..row + 1);
            (start, bytes) = (row + 1, 0);
        }
    }
    Ok(ranges)
}

/// Returns a batch that holds only the data of `rows`. A slice could still be encoded with the data of all rows.
fn copy_rows(batch: &RecordBatch, rows: Range<usize>) -> Result<RecordBatch, ArrowError> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
    let indices = UInt64Array::from_iter_values(rows.map(|row| row as u64));
    let columns = batch.columns().iter().map(|column| compact_views(take(column, &indices, None)?));
    RecordBatch::try_new_with_options(batch.schema(), columns.collect::<Result<_, _>>()?, &options)
}

/// Removes the bytes that no row refers to from each view array in `column`.
fn compact_views(column: ArrayRef) -> Result<ArrayRef, ArrowError> {
    match column.data_type() {
        DataType::Utf8View => Ok(Arc::new(column.as_string_view().gc())),
        DataType::BinaryView => Ok(Arc::new(column.as_binary_view().gc())),
        kind if kind.is_nested() => {
            let data = column.to_data();
            let mut children = Vec::new();
            for child in data.child_data() {
                children.push(compact_views(make_array(child.clone()))?.to_data());
            }
            Ok(make_array(data.into_builder().child_data(children).build()?))
        }
        _ => Ok(column),
    }
}

/// Decodes what a [`ResultEncoder`] wrote, as it arrives.
#[derive(Default)]
pub(super) struct ResultDecoder {
    stream: StreamDecoder,
    has_begun: bool,
    bytes_since_last_batch: usize,
}

impl ResultDecoder {
    /// Takes the next bytes of the stream, and passes whatever they complete to `sink`.
    pub fn decode(&mut self, bytes: &[u8], sink: &mut dyn ResultSink) -> io::Result<()> {
        self.bytes_since_last_batch += bytes.len();
        if self.bytes_since_last_batch > MAX_ENCODED_BYTES {
            return Err(row_too_large());
        }
        let mut buffer = Buffer::from_slice_ref(bytes);
        while !buffer.is_empty() {
            let batch = self.stream.decode(&mut buffer).map_err(from_arrow)?;
            if !self.has_begun
                && let Some(schema) = self.stream.schema()
            {
                self.has_begun = true;
                sink.begin(&schema)?;
            }
            if let Some(batch) = batch {
                self.bytes_since_last_batch = buffer.len();
                sink.rows(&batch)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use datafusion::prelude::SessionContext;

    use super::*;
    use crate::{OutputFormat, ResultWriter};

    async fn write_result(sql: &str, sink: &mut dyn ResultSink) -> io::Result<()> {
        let frame = SessionContext::new().sql(sql).await.unwrap();
        sink.begin(frame.schema().inner())?;
        frame.collect().await.unwrap().iter().try_for_each(|batch| sink.rows(batch))
    }

    /// Returns the encoded result, and the number of rows that were left out.
    async fn encode(sql: &str, max_rows: usize) -> io::Result<(Vec<u8>, usize)> {
        let mut bytes = Vec::new();
        let mut encoder = ResultEncoder::new(&mut bytes, max_rows);
        write_result(sql, &mut encoder).await?;
        let omitted_rows = encoder.finish()?;
        Ok((bytes, omitted_rows))
    }

    fn decode(bytes: &[u8], sink: &mut dyn ResultSink) -> io::Result<()> {
        let mut decoder = ResultDecoder::default();
        bytes.chunks(1001).try_for_each(|chunk| decoder.decode(chunk, sink))
    }

    #[derive(Default)]
    struct BatchLengths(Vec<usize>);

    impl ResultSink for BatchLengths {
        fn begin(&mut self, _: &SchemaRef) -> io::Result<()> {
            Ok(())
        }

        fn rows(&mut self, batch: &RecordBatch) -> io::Result<()> {
            self.0.push(batch.num_rows());
            Ok(())
        }
    }

    #[tokio::test]
    async fn a_result_arrives_unchanged() {
        let text = "arrow_cast(repeat('字', 100000) || value, 'Utf8View')";
        for sql in [
            "SELECT 1 AS a WHERE false".to_owned(),
            "SELECT NULL AS a, true AS b, 1.5 AS c, DATE '2026-01-02' AS d".to_owned(),
            format!("SELECT {text} AS a, [{text}, NULL] AS b, named_struct('x', {text}) AS c FROM range(5)"),
            format!(
                "SELECT {text} AS a, arrow_cast('k' || value, 'Dictionary(Int32, Utf8)') AS b FROM range(9)"
            ),
        ] {
            let (mut direct, mut sent) = (Vec::new(), Vec::new());
            let mut writer = ResultWriter::new(OutputFormat::Csv, &mut direct, None);
            write_result(&sql, &mut writer).await.unwrap();
            writer.finish().unwrap();
            let mut writer = ResultWriter::new(OutputFormat::Csv, &mut sent, None);
            decode(&encode(&sql, usize::MAX).await.unwrap().0, &mut writer).unwrap();
            writer.finish().unwrap();
            assert!(direct.starts_with(b"a") && direct == sent, "{sql}");
        }
    }

    #[tokio::test]
    async fn only_the_wanted_rows_are_sent_and_in_small_batches() {
        let sql = "SELECT [arrow_cast(repeat('x', 600000) || value, 'Utf8View')] FROM range(20)";
        let (bytes, omitted_rows) = encode(sql, 5).await.unwrap();
        let mut lengths = BatchLengths::default();
        decode(&bytes, &mut lengths).unwrap();
        assert_eq!((lengths.0, omitted_rows, bytes.len() / 600_000), (vec![2, 2, 1], 15, 5));
    }

    #[tokio::test]
    async fn a_row_is_refused_if_its_values_together_are_too_long() {
        let row = |bytes: usize| format!("SELECT repeat('x', {bytes}) AS a, repeat('y', {bytes}) AS b");
        assert_eq!(encode(&row(MAX_ROW_BYTES / 2), 1).await.unwrap().1, 0);
        let error = encode(&row(MAX_ROW_BYTES / 2 + 1), 1).await.unwrap_err();
        assert!(error.to_string().starts_with("a row is larger than 32 MiB"), "{error}");
    }
}
