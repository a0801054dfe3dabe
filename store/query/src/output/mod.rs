//! A result as a table, CSV, JSON or Parquet.

mod grid;
mod table;

use std::io::{self, Write};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::json::WriterBuilder;
use datafusion::arrow::json::writer::{JsonArray, Writer as JsonWriter};
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::arrow::arrow_writer::ArrowWriterOptions;
use datafusion::parquet::basic::{Compression, ZstdLevel};
use datafusion::parquet::file::properties::WriterProperties;
use grid::cells;
pub use grid::{Grid, Heading};
use table::TableWriter;
pub use table::printable;

use crate::ResultSink;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Table,
    Csv,
    Json,
    Parquet,
}

enum State<W: Write + Send> {
    Waiting(Format, W, Option<usize>),
    Table(TableWriter<W>),
    Csv(Box<csv::Writer<W>>, Vec<Heading>),
    Json(JsonWriter<W, JsonArray>),
    Parquet(Box<ArrowWriter<W>>),
    Failed,
}

/// Writes rows as they come, so a result need not fit in memory.
pub struct ResultWriter<W: Write + Send> {
    state: State<W>,
    rows: usize,
}

impl<W: Write + Send> ResultWriter<W> {
    /// A table is fitted to `terminal_width`, if there is one, by shortening its longest texts.
    pub fn new(format: Format, out: W, terminal_width: Option<usize>) -> Self {
        Self { state: State::Waiting(format, out, terminal_width), rows: 0 }
    }

    /// Returns the number of rows.
    pub fn finish(self) -> io::Result<usize> {
        let mut out = match self.state {
            State::Waiting(_, out, _) => out,
            State::Table(table) => table.finish()?,
            State::Csv(csv, _) => csv.into_inner().map_err(csv::IntoInnerError::into_error)?,
            State::Json(mut json) => {
                json.finish().map_err(from_arrow)?;
                let mut out = json.into_inner();
                out.write_all(b"\n")?;
                out
            }
            State::Parquet(parquet) => parquet.into_inner()?,
            State::Failed => return Ok(0),
        };
        out.flush()?;
        Ok(self.rows)
    }
}

impl<W: Write + Send> ResultSink for ResultWriter<W> {
    fn begin(&mut self, schema: &SchemaRef) -> io::Result<()> {
        let State::Waiting(format, out, width) = std::mem::replace(&mut self.state, State::Failed) else {
            return Ok(());
        };
        self.state = match format {
            Format::Table => State::Table(TableWriter::new(out, Heading::all(schema), width)),
            Format::Csv => {
                let (mut csv, headings) = (csv::Writer::from_writer(out), Heading::all(schema));
                csv.write_record(headings.iter().map(|heading| as_spreadsheet_text(heading.name.clone())))
                    .map_err(from_csv)?;
                State::Csv(Box::new(csv), headings)
            }
            Format::Json => State::Json(WriterBuilder::new().with_explicit_nulls(true).build(out)),
            Format::Parquet => {
                let properties = WriterProperties::builder()
                    .set_compression(Compression::ZSTD(ZstdLevel::default()))
                    .build();
                let options =
                    ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
                State::Parquet(Box::new(ArrowWriter::try_new_with_options(out, schema.clone(), options)?))
            }
        };
        Ok(())
    }

    fn rows(&mut self, batch: &RecordBatch) -> io::Result<()> {
        self.rows += batch.num_rows();
        match &mut self.state {
            State::Table(table) => table.add(cells(batch)?)?,
            State::Csv(csv, headings) => {
                for row in cells(batch)? {
                    let fields = row.into_iter().map(Option::unwrap_or_default).zip(&*headings);
                    let fields =
                        fields.map(
                            |(field, heading)| {
                                if heading.is_number { field } else { as_spreadsheet_text(field) }
                            },
                        );
                    csv.write_record(fields).map_err(from_csv)?;
                }
            }
            State::Json(json) => json.write(batch).map_err(from_arrow)?,
            State::Parquet(parquet) => parquet.write(batch)?,
            State::Waiting(..) | State::Failed => {}
        }
        Ok(())
    }
}

/// Spreadsheets run a field that begins like a formula; an apostrophe keeps it text.
fn as_spreadsheet_text(field: String) -> String {
    let looks_like_formula = field.starts_with(['\t', '\r', '\n'])
        || field.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if looks_like_formula { format!("'{field}") } else { field }
}

// The next two keep an error's kind, so that a closed pipe can end quietly.

fn from_arrow(error: datafusion::arrow::error::ArrowError) -> io::Error {
    match error {
        datafusion::arrow::error::ArrowError::IoError(_, source) => source,
        other => io::Error::other(other),
    }
}

fn from_csv(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(source) => source,
        other => io::Error::other(format!("{other:?}")),
    }
}
