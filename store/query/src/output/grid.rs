//! A result as rows of text.

use std::io;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use serde::Serialize;

use crate::ResultSink;

/// `None` is NULL.
pub(super) type Row = Vec<Option<String>>;

#[derive(Clone, Debug, Serialize)]
pub struct Heading {
    pub name: String,
    pub is_number: bool,
}

impl Heading {
    pub(super) fn all(schema: &SchemaRef) -> Vec<Self> {
        schema
            .fields()
            .iter()
            .map(|field| Self { name: field.name().clone(), is_number: field.data_type().is_numeric() })
            .collect()
    }
}

pub(super) fn cells(batch: &RecordBatch) -> io::Result<Vec<Row>> {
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

/// The first rows of a result, for a page.
#[derive(Debug, Serialize)]
pub struct Grid {
    pub columns: Vec<Heading>,
    pub rows: Vec<Row>,
    /// Of the whole result.
    pub total_rows: usize,
    #[serde(skip)]
    most_rows: usize,
}

impl Grid {
    pub fn of_at_most(most_rows: usize) -> Self {
        Self { columns: Vec::new(), rows: Vec::new(), total_rows: 0, most_rows }
    }
}

impl ResultSink for Grid {
    fn begin(&mut self, schema: &SchemaRef) -> io::Result<()> {
        self.columns = Heading::all(schema);
        Ok(())
    }

    fn rows(&mut self, batch: &RecordBatch) -> io::Result<()> {
        self.total_rows += batch.num_rows();
        let wanted = batch.num_rows().min(self.most_rows - self.rows.len());
        self.rows.extend(cells(&batch.slice(0, wanted))?);
        Ok(())
    }
}
