//! Making a segment's Parquet files, from runs or from other segments.

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::arrow::array::{
    ArrayRef, AsArray, BooleanArray, RecordBatch, TimestampMicrosecondArray, new_null_array,
};
use datafusion::arrow::compute::{cast, filter_record_batch, not};
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use datafusion::parquet::errors::Result;
use datafusion::parquet::file::statistics::Statistics;
use runs::{OpenedRun, SuiteFolder};

use crate::tables::Rows;
use crate::{TABLES, Table};

/// Small enough that a week is a few of them, in a file that holds months.
const ROWS_A_GROUP: usize = 16_384;
const STRAY_MICROSECONDS: u64 = 7 * 86_400_000_000;

pub struct TableFile {
    pub table: &'static Table,
    pub bytes: Bytes,
    pub span: Option<[i64; 2]>,
}

impl TableFile {
    fn of(table: &'static Table, bytes: Bytes) -> Result<Self> {
        let reader = ParquetRecordBatchReaderBuilder::try_new(bytes.clone())?;
        let spans = reader.metadata().row_groups().iter().filter_map(|group| {
            match group.column(table.time_column()).statistics()? {
                Statistics::Int64(times) => Some([*times.min_opt()?, *times.max_opt()?]),
                _ => None,
            }
        });
        Ok(Self { table, span: spans.reduce(|all, next| [all[0].min(next[0]), all[1].max(next[1])]), bytes })
    }
}

#[derive(Default)]
pub struct SegmentWriter(Rows);

impl SegmentWriter {
    pub fn add_run(&mut self, path: &str, opened: &OpenedRun) {
        self.0.add_single_run(path, opened);
    }

    pub fn add_suite_run(&mut self, path: &str, folder: &SuiteFolder, case_names: &[String]) {
        self.0.add_suite_run(path, folder, case_names);
    }

    pub fn finish(self) -> Result<Vec<TableFile>> {
        TABLES
            .into_iter()
            .zip(self.0.into_parquet()?)
            .map(|(table, bytes)| TableFile::of(table, bytes))
            .collect()
    }
}

/// One file of the rows of `sources`, without those of the paths beside each. A column that an older file lacks is null.
pub fn merge(table: &'static Table, sources: Vec<(Bytes, &[String])>) -> Result<TableFile> {
    let (schema, mut writer, mut strays) = (table.schema(), table.writer(Some(ROWS_A_GROUP))?, Vec::new());
    for (bytes, left_out) in sources {
        let left_out: HashSet<_> = left_out.iter().map(String::as_str).collect();
        let stays = |path: &str| !left_out.contains(path) && !left_out.contains(suite_run_of(path));
        for batch in ParquetRecordBatchReaderBuilder::try_new(bytes)?.build()? {
            let batch = batch?;
            let columns = schema.fields().iter().map(|field| match batch.column_by_name(field.name()) {
                Some(column) => cast(column, field.data_type()),
                None => Ok(new_null_array(field.data_type(), batch.num_rows())),
            });
            let batch = RecordBatch::try_new(schema.clone(), columns.collect::<Result<_, _>>()?)?;
            let wanted: BooleanArray =
                batch.column(0).as_string_view().iter().map(|path| path.map(stays)).collect();
            let batch = filter_record_batch(&batch, &wanted)?;
            let is_a_stray = far_from_the_rest(batch.column(table.time_column()).as_primitive());
            writer.write(&filter_record_batch(&batch, &not(&is_a_stray)?)?)?;
            strays.push(compacted(filter_record_batch(&batch, &is_a_stray)?)?);
            if strays.iter().map(RecordBatch::num_rows).sum::<usize>() >= ROWS_A_GROUP {
                write_apart(&mut writer, &mut strays)?;
            }
        }
    }
    write_apart(&mut writer, &mut strays)?;
    TableFile::of(table, writer.into_inner()?.into())
}

/// Such as the rows of a run that was resumed weeks later. One of them would make each week between read its whole group.
fn far_from_the_rest(times: &TimestampMicrosecondArray) -> BooleanArray {
    let mut known: Vec<_> = times.iter().flatten().collect();
    known.sort_unstable();
    let middle = known.get(known.len() / 2).copied().unwrap_or_default();
    times
        .iter()
        .map(|time| Some(time.is_some_and(|time| time.abs_diff(middle) > STRAY_MICROSECONDS)))
        .collect()
}

/// Else its few texts would keep all of their batch's in memory.
fn compacted(batch: RecordBatch) -> Result<RecordBatch> {
    let own =
        |column: &ArrayRef| column.as_string_view_opt().map_or(column.clone(), |texts| Arc::new(texts.gc()));
    Ok(RecordBatch::try_new(batch.schema(), batch.columns().iter().map(own).collect())?)
}

fn write_apart(writer: &mut ArrowWriter<Vec<u8>>, batches: &mut Vec<RecordBatch>) -> Result<()> {
    writer.flush()?;
    batches.drain(..).try_for_each(|batch| writer.write(&batch))?;
    writer.flush()
}

/// Of a case. Any other path is returned as it is.
fn suite_run_of(path: &str) -> &str {
    path.rsplit_once('/').and_then(|(around, _)| around.strip_suffix("/cases")).unwrap_or(path)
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
        columns[0] = Arc::new(datafusion::arrow::array::StringViewArray::from(vec!["run"; 4]));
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
        assert_eq!(merged.span, Some([0, 90 * DAY]));
    }
}
