//! Making a segment's Parquet files, from runs or from other segments.

use std::collections::HashSet;

use bytes::Bytes;
use datafusion::arrow::array::{AsArray, BooleanArray, RecordBatch, new_null_array};
use datafusion::arrow::compute::{cast, filter_record_batch};
use datafusion::parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use datafusion::parquet::errors::Result;
use datafusion::parquet::file::statistics::Statistics;
use migrations::{OpenedRun, SuiteFolder};

use crate::tables::Rows;
use crate::{TABLES, Table};

/// Small enough that a week is a few of them, in a file that holds months.
const ROWS_A_GROUP: usize = 16_384;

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
    let (schema, mut writer) = (table.schema(), table.writer(Some(ROWS_A_GROUP))?);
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
            writer.write(&filter_record_batch(&batch, &wanted)?)?;
        }
    }
    TableFile::of(table, writer.into_inner()?.into())
}

/// Of a case. Any other path is returned as it is.
fn suite_run_of(path: &str) -> &str {
    path.rsplit_once('/').and_then(|(around, _)| around.strip_suffix("/cases")).unwrap_or(path)
}
