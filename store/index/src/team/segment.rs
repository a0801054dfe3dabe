//! Writes a segment's Parquet files, from runs or by merging other segments.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, TimestampMicrosecondArray, new_null_array};
use arrow::compute::{cast, concat_batches, filter_record_batch, not};
use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::errors::Result;
use parquet::file::statistics::Statistics;
use runs::RunId;

use crate::{TABLES, Table};

/// A row group is small enough that a query about one week reads only a few, in a file that holds months.
const ROWS_PER_GROUP: usize = 16_384;
/// A row is an outlier if its time is more than a week from the median of its batch.
const OUTLIER_MICROSECONDS: u64 = 7 * 86_400_000_000;

/// One table's Parquet file within a segment.
pub(super) struct TableFile {
    pub table: &'static Table,
    pub bytes: Bytes,
    /// The earliest and latest time of the rows, in microseconds.
    pub time_range: Option<[i64; 2]>,
}

impl TableFile {
    fn new(table: &'static Table, bytes: Bytes) -> Result<Self> {
        let reader = ParquetRecordBatchReaderBuilder::try_new(bytes.clone())?;
        let ranges = reader.metadata().row_groups().iter().filter_map(|group| {
            match group.column(table.time_column()).statistics()? {
                Statistics::Int64(times) => Some([*times.min_opt()?, *times.max_opt()?]),
                _ => None,
            }
        });
        let time_range = ranges.reduce(|all, next| [all[0].min(next[0]), all[1].max(next[1])]);
        Ok(Self { table, bytes, time_range })
    }
}

/// Collects the rows of several entries, and encodes them as one file for each table.
#[derive(Default)]
pub(super) struct SegmentWriter {
    /// The batches of each table, in the order of `TABLES`.
    tables: [Vec<RecordBatch>; TABLES.len()],
}

impl SegmentWriter {
    /// Adds the rows of one entry. `batches` has one batch for each of `TABLES`.
    pub fn add(&mut self, batches: Vec<RecordBatch>) {
        for (table, batch) in self.tables.iter_mut().zip(batches) {
            table.push(batch);
        }
    }

    pub fn finish(self) -> Result<Vec<TableFile>> {
        let mut files = Vec::new();
        for (table, batches) in TABLES.into_iter().zip(self.tables) {
            let rows = concat_batches(&table.schema(), &batches)?;
            files.push(TableFile::new(table, table.encode(rows)?)?);
        }
        Ok(files)
    }
}

/// Merges Parquet files of `table` into one. Each file comes with the paths of the entries whose rows are dropped.
pub(super) fn merge(table: &'static Table, sources: Vec<(Bytes, &[String])>) -> Result<TableFile> {
    let schema = table.schema();
    let mut writer = table.writer(Some(ROWS_PER_GROUP))?;
    let mut outliers = Vec::new();
    for (bytes, excluded) in sources {
        let excluded: HashSet<_> = excluded.iter().map(String::as_str).collect();
        let is_kept = |path: &str| !is_excluded(path, &excluded);
        for batch in ParquetRecordBatchReaderBuilder::try_new(bytes)?.build()? {
            let batch = with_schema(&batch?, &schema)?;
            let paths = batch.column(0).as_string_view();
            let kept: BooleanArray = paths.iter().map(|path| path.map(is_kept)).collect();
            let batch = filter_record_batch(&batch, &kept)?;

            let is_outlier = find_outliers(batch.column(table.time_column()).as_primitive());
            writer.write(&filter_record_batch(&batch, &not(&is_outlier)?)?)?;
            outliers.push(copy_texts(filter_record_batch(&batch, &is_outlier)?)?);
            if outliers.iter().map(RecordBatch::num_rows).sum::<usize>() >= ROWS_PER_GROUP {
                write_as_own_group(&mut writer, &mut outliers)?;
            }
        }
    }
    write_as_own_group(&mut writer, &mut outliers)?;
    TableFile::new(table, writer.into_inner()?.into())
}

/// Converts `batch` to `schema`. A column that an older file lacks becomes null.
fn with_schema(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = schema.fields().iter().map(|field| match batch.column_by_name(field.name()) {
        Some(column) => cast(column, field.data_type()),
        None => Ok(new_null_array(field.data_type(), batch.num_rows())),
    });
    Ok(RecordBatch::try_new(schema.clone(), columns.collect::<Result<_, _>>()?)?)
}

/// Marks the rows that are far in time from the others, such as those of a run that was resumed weeks later.
///
/// One such row would widen its group's time range, so that a query about any week in between reads the group.
fn find_outliers(times: &TimestampMicrosecondArray) -> BooleanArray {
    let mut known: Vec<_> = times.iter().flatten().collect();
    known.sort_unstable();
    let median = known.get(known.len() / 2).copied().unwrap_or_default();
    let is_outlier = |time: i64| time.abs_diff(median) > OUTLIER_MICROSECONDS;
    times.iter().map(|time| Some(time.is_some_and(is_outlier))).collect()
}

/// Copies the texts of `batch`, so that a few rows do not keep the buffers of a large batch in memory.
fn copy_texts(batch: RecordBatch) -> Result<RecordBatch> {
    let copy =
        |column: &ArrayRef| column.as_string_view_opt().map_or(column.clone(), |texts| Arc::new(texts.gc()));
    Ok(RecordBatch::try_new(batch.schema(), batch.columns().iter().map(copy).collect())?)
}

fn write_as_own_group(writer: &mut ArrowWriter<Vec<u8>>, batches: &mut Vec<RecordBatch>) -> Result<()> {
    writer.flush()?;
    for batch in batches.drain(..) {
        writer.write(&batch)?;
    }
    writer.flush()
}

/// Returns true if `path` is one of the `excluded` entries, or is a case of one.
fn is_excluded(path: &str, excluded: &HashSet<&str>) -> bool {
    // Most files exclude nothing, and this is called for every row.
    if excluded.is_empty() {
        return false;
    }
    excluded.contains(path)
        || RunId::from(path).suite_run().is_some_and(|suite_run| excluded.contains(suite_run.as_str()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_far_in_time_from_their_neighbours_get_a_group_of_their_own() {
        const DAY: i64 = 86_400_000_000;
        let table = TABLES.into_iter().find(|table| table.name == "events").unwrap();
        let mut columns: Vec<_> =
            table.schema().fields().iter().map(|field| new_null_array(field.data_type(), 4)).collect();
        columns[0] = Arc::new(arrow::array::StringViewArray::from(vec!["run"; 4]));
        columns[table.time_column()] =
            Arc::new(TimestampMicrosecondArray::from(vec![0, 90 * DAY, 1, DAY]).with_timezone("UTC"));
        let mut writer = table.writer(None).unwrap();
        writer.write(&RecordBatch::try_new(table.schema(), columns).unwrap()).unwrap();
        let merged = merge(table, vec![(writer.into_inner().unwrap().into(), &[])]).unwrap();
        let reader = ParquetRecordBatchReaderBuilder::try_new(merged.bytes).unwrap();
        assert_eq!(
            reader.metadata().row_groups().iter().map(|group| group.num_rows()).collect::<Vec<_>>(),
            [3, 1]
        );
        assert_eq!(merged.time_range, Some([0, 90 * DAY]));
    }
}
