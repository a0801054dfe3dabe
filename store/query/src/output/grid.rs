//! Converts a query's result to rows of text.

use std::io;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use serde::Serialize;

use crate::ResultSink;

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

pub(super) fn format_rows(batch: &RecordBatch) -> io::Result<Vec<Row>> {
    let options = FormatOptions::default().with_null("NULL");
    let mut rows = vec![Row::with_capacity(batch.num_columns()); batch.num_rows()];
    for column in batch.columns() {
        let formatter = ArrayFormatter::try_new(column, &options).map_err(io::Error::other)?;
        let nulls = column.logical_nulls();
        for (number, row) in rows.iter_mut().enumerate() {
            let is_null = nulls.as_ref().is_some_and(|nulls| nulls.is_null(number));
            row.push((!is_null).then(|| formatter.value(number).to_string()));
        }
    }
    Ok(rows)
}

/// A [`ResultSink`] that keeps the first rows of a result as text, and counts the rest.
#[derive(Debug, Serialize)]
pub struct Grid {
    /// The result's columns.
    pub columns: Vec<ColumnHeader>,
    /// The first rows. A cell is `None` where the value is NULL.
    pub rows: Vec<Row>,
    /// The number of rows in the whole result.
    pub total_rows: usize,
    #[serde(skip)]
    max_rows: usize,
}

impl Grid {
    /// Returns an empty grid that will keep at most `max_rows` rows.
    pub fn with_max_rows(max_rows: usize) -> Self {
        Self { columns: Vec::new(), rows: Vec::new(), total_rows: 0, max_rows }
    }
}

impl ResultSink for Grid {
    fn begin(&mut self, schema: &SchemaRef) -> io::Result<()> {
        self.columns = ColumnHeader::from_schema(schema);
        Ok(())
    }

    fn rows(&mut self, batch: &RecordBatch) -> io::Result<()> {
        self.total_rows += batch.num_rows();
        let kept = batch.num_rows().min(self.max_rows - self.rows.len());
        self.rows.extend(format_rows(&batch.slice(0, kept))?);
        Ok(())
    }
}
