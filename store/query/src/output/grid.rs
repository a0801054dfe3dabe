//! Converts a query's result to rows of text.

use std::io;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use events::truncate;
use serde::Serialize;

use crate::ResultSink;

/// A grid cuts a text at this length, which is more than any of its users show.
const MAX_CELL_CHARS: usize = 5000;
/// A grid keeps no more rows once it holds this much.
const MAX_GRID_BYTES: usize = 16 << 20;

/// The cells of one row, as text. `None` stands for NULL.
pub(super) type Row = Vec<Option<String>>;

/// Describes one column of a result.
#[derive(Clone, Debug, Serialize)]
pub struct ColumnHeader {
    /// The column's name, which is unique within the result.
    pub name: String,
    /// True if the column has a numeric type, and so is aligned to the right.
    pub is_number: bool,
}

impl ColumnHeader {
    pub(super) fn from_schema(schema: &SchemaRef) -> Vec<Self> {
        schema
            .fields()
            .iter()
            .map(|field| Self { name: field.name().clone(), is_number: field.data_type().is_numeric() })
            .collect()
    }
}

/// Formats one row at a time, because the text of a batch can be far larger than the batch.
pub(super) fn format_rows(batch: &RecordBatch) -> io::Result<impl Iterator<Item = Row>> {
    let options = FormatOptions::default().with_null("NULL");
    let mut columns = Vec::new();
    for column in batch.columns() {
        let formatter = ArrayFormatter::try_new(column, &options).map_err(io::Error::other)?;
        columns.push((formatter, column.logical_nulls()));
    }
    Ok((0..batch.num_rows()).map(move |row| {
        let cells = columns.iter().map(|(formatter, nulls)| {
            let is_null = nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
            (!is_null).then(|| formatter.value(row).to_string())
        });
        cells.collect()
    }))
}

/// A [`ResultSink`] that keeps the first rows of a result as text, and counts the rest.
#[derive(Debug, Serialize)]
pub struct ResultPreview {
    /// The result's columns.
    pub columns: Vec<ColumnHeader>,
    /// The first rows. A cell is `None` where the value is NULL, and a very long text is cut.
    pub rows: Vec<Row>,
    /// The number of rows in the whole result.
    pub total_rows: usize,
    #[serde(skip)]
    max_rows: usize,
    #[serde(skip)]
    kept_bytes: usize,
}

impl ResultPreview {
    /// Returns an empty grid that will keep at most `max_rows` rows.
    pub fn with_max_rows(max_rows: usize) -> Self {
        Self { columns: Vec::new(), rows: Vec::new(), total_rows: 0, max_rows, kept_bytes: 0 }
    }
}

impl ResultSink for ResultPreview {
    fn begin(&mut self, schema: &SchemaRef) -> io::Result<()> {
        self.columns = ColumnHeader::from_schema(schema);
        Ok(())
    }

    fn rows(&mut self, batch: &RecordBatch) -> io::Result<()> {
        self.total_rows += batch.num_rows();
        let mut rows = format_rows(batch)?;
        while self.rows.len() < self.max_rows
            && self.kept_bytes < MAX_GRID_BYTES
            && let Some(mut row) = rows.next()
        {
            for text in row.iter_mut().flatten() {
                *text = truncate(text, MAX_CELL_CHARS);
                self.kept_bytes += text.len();
            }
            self.kept_bytes += size_of_val(row.as_slice());
            self.rows.push(row);
        }
        Ok(())
    }

    fn max_rows(&self) -> usize {
        self.max_rows
    }

    fn omitted_rows(&mut self, count: usize) {
        self.total_rows += count;
    }
}
