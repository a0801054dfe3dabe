//! Collects a table's rows, and encodes them as Parquet.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanBuilder, Float64Builder, Int64Builder, RecordBatch, StringViewBuilder,
    TimestampMicrosecondBuilder,
};
use arrow::compute::{sort_to_indices, take_record_batch};

use events::Timestamp;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use super::{ColumnKind, RUNS, Table};

/// A row group is small enough that a query about a few days reads only a part of a file.
const ROWS_PER_GROUP: usize = 8192;
/// Arrow's default is room for 1,024 values, which the small tables of a small segment never use.
const INITIAL_ROWS: usize = 64;

/// One value of a row. The `From` impls let a table's definition give plain Rust values.
pub(super) enum Cell<'a> {
    Null,
    Text(&'a str),
    Integer(i64),
    Real(f64),
    Boolean(bool),
    Time(Timestamp),
}

macro_rules! impl_cell_from {
    ($($from:ty => $make:expr,)*) => {
        $(impl<'a> From<$from> for Cell<'a> {
            fn from(value: $from) -> Self {
                $make(value)
            }
        })*
    };
}

impl_cell_from! {
    &'a str => Cell::Text,
    &'a String => |text: &'a String| Cell::Text(text),
    &'a Option<String> => |text: &'a Option<String>| text.as_deref().into(),
    u32 => |number: u32| Cell::Integer(number.into()),
    u64 => |number| i64::try_from(number).map_or(Cell::Null, Cell::Integer),
    usize => |number| Cell::from(number as u64),
    i64 => Cell::Integer,
    f64 => Cell::Real,
    bool => Cell::Boolean,
    Timestamp => Cell::Time,
}

impl<'a, T: Into<Cell<'a>>> From<Option<T>> for Cell<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Cell::Null, Into::into)
    }
}

pub(super) enum ColumnBuilder {
    Text(StringViewBuilder),
    Integer(Int64Builder),
    Real(Float64Builder),
    Boolean(BooleanBuilder),
    Time(TimestampMicrosecondBuilder),
}

impl ColumnBuilder {
    fn new(kind: ColumnKind) -> Self {
        match kind {
            ColumnKind::Text | ColumnKind::Json => Self::Text(StringViewBuilder::with_capacity(INITIAL_ROWS)),
            ColumnKind::Integer => Self::Integer(Int64Builder::with_capacity(INITIAL_ROWS)),
            ColumnKind::Real => Self::Real(Float64Builder::with_capacity(INITIAL_ROWS)),
            ColumnKind::Boolean => Self::Boolean(BooleanBuilder::with_capacity(INITIAL_ROWS)),
            ColumnKind::Time => {
                Self::Time(TimestampMicrosecondBuilder::with_capacity(INITIAL_ROWS).with_timezone("UTC"))
            }
        }
    }

    pub fn push(&mut self, cell: Cell) {
        match (self, cell) {
            (Self::Text(column), Cell::Text(text)) => column.append_value(text),
            (Self::Integer(column), Cell::Integer(number)) => column.append_value(number),
            (Self::Real(column), Cell::Real(number)) => column.append_value(number),
            (Self::Boolean(column), Cell::Boolean(flag)) => column.append_value(flag),
            (Self::Time(column), Cell::Time(time)) => column.append_value(time.timestamp_micros()),
            (Self::Text(column), Cell::Null) => column.append_null(),
            (Self::Integer(column), Cell::Null) => column.append_null(),
            (Self::Real(column), Cell::Null) => column.append_null(),
            (Self::Boolean(column), Cell::Null) => column.append_null(),
            (Self::Time(column), Cell::Null) => column.append_null(),
            _ => unreachable!("a table's definition gives a column a value of another kind"),
        }
    }

    fn finish(&mut self) -> ArrayRef {
        match self {
            Self::Text(column) => Arc::new(column.finish()),
            Self::Integer(column) => Arc::new(column.finish()),
            Self::Real(column) => Arc::new(column.finish()),
            Self::Boolean(column) => Arc::new(column.finish()),
            Self::Time(column) => Arc::new(column.finish()),
        }
    }
}

pub(super) struct TableBuilder {
    table: &'static Table,
    pub columns: Vec<ColumnBuilder>,
}

impl TableBuilder {
    pub fn new(table: &'static Table) -> Self {
        Self { table, columns: table.columns.iter().map(|column| ColumnBuilder::new(column.kind)).collect() }
    }

    pub fn into_batch(mut self) -> Result<RecordBatch> {
        let columns = self.columns.iter_mut().map(ColumnBuilder::finish).collect();
        let batch = RecordBatch::try_new(self.table.schema(), columns)?;
        // The cases of a suite run arrive in order of their names. Other tables keep the order of their runs.
        if *self.table != RUNS {
            return Ok(batch);
        }
        Ok(take_record_batch(&batch, &sort_to_indices(batch.column(RUNS.time_column()), None, None)?)?)
    }
}

impl Table {
    /// Returns a Parquet writer with this table's compression and encodings.
    pub(crate) fn writer(&self) -> Result<ArrowWriter<Vec<u8>>> {
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_max_row_group_row_count(Some(ROWS_PER_GROUP))
            .set_statistics_enabled(EnabledStatistics::Chunk);
        for column in self.columns {
            // These values rarely repeat, so the writer would build a dictionary and then discard it.
            if column.name == "data" || matches!(column.kind, ColumnKind::Time | ColumnKind::Real) {
                properties = properties.set_column_dictionary_enabled(column.name.into(), false);
            }
            if column.kind == ColumnKind::Time {
                properties =
                    properties.set_column_encoding(column.name.into(), Encoding::DELTA_BINARY_PACKED);
            }
            if column.kind == ColumnKind::Json {
                properties =
                    properties.set_column_statistics_enabled(column.name.into(), EnabledStatistics::None);
            }
        }
        // Without the Arrow schema, readers that do not know string views see plain strings.
        let options =
            ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
        ArrowWriter::try_new_with_options(Vec::new(), self.schema(), options)
    }
}
