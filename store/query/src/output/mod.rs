//! Writes a query's result as a table, CSV, JSON or Parquet.

mod grid;
mod table;
#[cfg(test)]
mod tests;

use std::io::{self, Write};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::json::WriterBuilder;
use datafusion::arrow::json::writer::{JsonArray, Writer as JsonWriter};
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::arrow::arrow_writer::ArrowWriterOptions;
use datafusion::parquet::basic::{Compression, ZstdLevel};
use datafusion::parquet::file::properties::WriterProperties;
use grid::format_rows;
pub use grid::{ColumnHeader, ResultPreview};
use table::TableWriter;
pub use table::printable;

use crate::ResultSink;

/// A Parquet row group is held in memory until it ends, and that memory counts towards the cap of a query.
const MAX_ROW_GROUP_BYTES: usize = 64 << 20;

/// The output format of a [`ResultWriter`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutputFormat {
    /// Aligned columns for a terminal.
    Table,
    /// CSV with a header line. Text that a spreadsheet would run as a formula is escaped.
    Csv,
    /// An array with one object for each row.
    Json,
    /// One Parquet file.
    Parquet,
}

enum WriterState<W: Write + Send> {
    /// The result's schema is not known yet.
    Waiting {
        format: OutputFormat,
        out: W,
        terminal_width: Option<usize>,
    },
    Table(TableWriter<W>),
    Csv(Box<csv::Writer<W>>, Vec<ColumnHeader>),
    Json(JsonWriter<W, JsonArray>),
    Parquet(Box<ArrowWriter<W>>),
    Failed,
}

/// A [`ResultSink`] that writes rows as they arrive, so that a result need not fit in memory.
pub struct ResultWriter<W: Write + Send> {
    state: WriterState<W>,
    rows: usize,
}

impl<W: Write + Send> ResultWriter<W> {
    /// Returns a writer to `out`. With a `terminal_width`, a table is made to fit by shortening its longest texts.
    pub fn new(format: OutputFormat, out: W, terminal_width: Option<usize>) -> Self {
        Self { state: WriterState::Waiting { format, out, terminal_width }, rows: 0 }
    }

    /// Writes whatever is still buffered, and returns the number of rows.
    pub fn finish(self) -> io::Result<usize> {
        let mut out = match self.state {
            WriterState::Waiting { out, .. } => out,
            WriterState::Table(table) => table.finish()?,
            WriterState::Csv(csv, _) => csv.into_inner().map_err(csv::IntoInnerError::into_error)?,
            WriterState::Json(mut json) => {
                json.finish().map_err(from_arrow)?;
                let mut out = json.into_inner();
                out.write_all(b"\n")?;
                out
            }
            WriterState::Parquet(parquet) => parquet.into_inner()?,
            WriterState::Failed => return Ok(0),
        };
        out.flush()?;
        Ok(self.rows)
    }
}

impl<W: Write + Send> ResultSink for ResultWriter<W> {
    fn begin(&mut self, schema: &SchemaRef) -> io::Result<()> {
        let WriterState::Waiting { format, out, terminal_width } =
            std::mem::replace(&mut self.state, WriterState::Failed)
        else {
            return Ok(());
        };
        self.state = match format {
            OutputFormat::Table => {
                WriterState::Table(TableWriter::new(out, ColumnHeader::from_schema(schema), terminal_width))
            }
            OutputFormat::Csv => {
                let mut csv = csv::Writer::from_writer(out);
                let headers = ColumnHeader::from_schema(schema);
                csv.write_record(headers.iter().map(|header| escape_formula(header.name.clone())))
                    .map_err(from_csv)?;
                WriterState::Csv(Box::new(csv), headers)
            }
            OutputFormat::Json => {
                WriterState::Json(WriterBuilder::new().with_explicit_nulls(true).build(out))
            }
            OutputFormat::Parquet => {
                let properties = WriterProperties::builder()
                    .set_compression(Compression::ZSTD(ZstdLevel::default()))
                    .build();
                let options =
                    ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
                WriterState::Parquet(Box::new(ArrowWriter::try_new_with_options(
                    out,
                    schema.clone(),
                    options,
                )?))
            }
        };
        Ok(())
    }

    fn rows(&mut self, batch: &RecordBatch) -> io::Result<()> {
        self.rows += batch.num_rows();
        match &mut self.state {
            WriterState::Table(table) => table.add(format_rows(batch)?.collect())?,
            WriterState::Csv(csv, headers) => {
                for row in format_rows(batch)? {
                    let fields = row.into_iter().zip(&*headers).map(|(cell, header)| {
                        let field = cell.unwrap_or_default();
                        if header.is_number { field } else { escape_formula(field) }
                    });
                    csv.write_record(fields).map_err(from_csv)?;
                }
            }
            WriterState::Json(json) => json.write(batch).map_err(from_arrow)?,
            WriterState::Parquet(parquet) => {
                parquet.write(batch)?;
                if parquet.memory_size() > MAX_ROW_GROUP_BYTES {
                    parquet.flush()?;
                }
            }
            WriterState::Waiting { .. } | WriterState::Failed => {}
        }
        Ok(())
    }
}

/// Puts an apostrophe before a field that a spreadsheet would otherwise run as a formula.
fn escape_formula(field: String) -> String {
    let looks_like_formula = field.starts_with(['\t', '\r', '\n'])
        || field.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if looks_like_formula { format!("'{field}") } else { field }
}

/// Keeps the kind of an I/O error, so that the caller can end quietly on a closed pipe.
pub(crate) fn from_arrow(error: datafusion::arrow::error::ArrowError) -> io::Error {
    match error {
        datafusion::arrow::error::ArrowError::IoError(_, source) => source,
        other => io::Error::other(other),
    }
}

/// Keeps the kind of an I/O error, as [`from_arrow`] does.
fn from_csv(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(source) => source,
        other => io::Error::other(format!("{other:?}")),
    }
}
