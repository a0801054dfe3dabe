//! The public tables: their columns, and the rows that a run gives them.

mod builder;
mod definitions;
mod rows;
mod waste;

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
pub use definitions::TABLES;
pub(crate) use rows::{Rows, notes_as_a_batch};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColumnKind {
    Text,
    /// Text that holds JSON.
    Json,
    Integer,
    Real,
    Boolean,
    Time,
}

impl ColumnKind {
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

#[derive(Debug)]
pub struct Column {
    pub name: &'static str,
    pub kind: ColumnKind,
    pub meaning: &'static str,
}

#[derive(Debug)]
pub struct Table {
    pub name: &'static str,
    pub meaning: &'static str,
    pub columns: &'static [Column],
}

impl Table {
    pub(crate) fn schema(&self) -> SchemaRef {
        let fields = self.columns.iter().map(|column| Field::new(column.name, column.kind.data_type(), true));
        Arc::new(Schema::new(fields.collect::<Vec<_>>()))
    }

    /// The position of the column by which its rows are placed in time.
    pub(crate) fn time_column(&self) -> usize {
        self.columns.iter().position(|column| column.kind == ColumnKind::Time).expect("each table has a time")
    }

    /// The column that holds the path of a row's run or suite run.
    pub(crate) fn path_column(&self) -> &'static str {
        self.columns[0].name
    }
}
