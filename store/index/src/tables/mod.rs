//! Defines the public tables, and turns runs into their rows.

mod builder;
mod definitions;
mod prompt;
mod rows;
mod waste;

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
pub use definitions::{FEEDBACK, RUNS, SUITE_RUNS, TABLES};
pub use rows::notes_to_batch;
pub(crate) use rows::{RowSources, TableRows};

/// The type of a column's values. Any value may also be null.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColumnKind {
    /// UTF-8 text.
    Text,
    /// Text that holds JSON.
    Json,
    /// A signed 64-bit integer.
    Integer,
    /// A 64-bit floating-point number.
    Real,
    /// True or false.
    Boolean,
    /// A UTC timestamp in microseconds.
    Time,
}

impl ColumnKind {
    /// Returns the name that the documentation and the SQL console show.
    pub fn name(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Json => "json",
            Self::Integer => "integer",
            Self::Real => "real",
            Self::Boolean => "boolean",
            Self::Time => "timestamp",
        }
    }

    fn data_type(self) -> DataType {
        match self {
            Self::Text | Self::Json => DataType::Utf8View,
            Self::Integer => DataType::Int64,
            Self::Real => DataType::Float64,
            Self::Boolean => DataType::Boolean,
            Self::Time => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        }
    }
}

/// Describes one column of a [`Table`].
#[derive(Debug)]
pub struct Column {
    /// The name in SQL and in the Parquet files.
    pub name: &'static str,
    /// The type of the values.
    pub kind: ColumnKind,
    /// The text that users see. A test checks it against `docs/sql.md`.
    pub description: &'static str,
}

/// Describes one table of the index.
#[derive(Debug)]
pub struct Table {
    /// The name in SQL, which is also the name of the folder that holds the table's files.
    pub name: &'static str,
    /// The text that tells users what one row stands for.
    pub description: &'static str,
    /// The columns, in their stored order.
    pub columns: &'static [Column],
}

impl PartialEq for Table {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Table {
    /// Returns the Arrow schema, in which every column is nullable.
    pub fn schema(&self) -> SchemaRef {
        let fields = self.columns.iter().map(|column| Field::new(column.name, column.kind.data_type(), true));
        Arc::new(Schema::new(fields.collect::<Vec<_>>()))
    }

    /// Returns the position of the timestamp column that gives a file its time range.
    pub fn time_column(&self) -> usize {
        self.columns.iter().position(|column| column.kind == ColumnKind::Time).expect("each table has a time")
    }

    /// Returns the name of the column that holds the path of a row's run or suite run.
    pub fn path_column(&self) -> &'static str {
        self.columns[0].name
    }
}
