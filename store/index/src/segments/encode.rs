//! Writes and reads a segment's Parquet files.

use std::collections::{BTreeMap, btree_map};
use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch, new_null_array};
use arrow::compute::{cast, filter_record_batch};
use bytes::Bytes;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::arrow::{ArrowWriter, ProjectionMask};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::statistics::Statistics;
use runs::RunId;

use crate::catalogue::{CatalogueEntry, Partition, Segment, SegmentFile, checksum};
use crate::objects::ObjectStorage;
use crate::{FEEDBACK, INDEX_VERSION, RUNS, StoreError, TABLES, Table};

/// Encodes the rows of some entries as they arrive, as one file for each table.
pub(crate) struct SegmentWriter {
    partition: Partition,
    /// The writers, in the order of `TABLES`.
    writers: Vec<ArrowWriter<Vec<u8>>>,
    entries: Vec<CatalogueEntry>,
}

impl SegmentWriter {
    pub fn new(partition: Partition) -> Result<Self> {
        let writers = TABLES.iter().map(|table| table.writer()).collect::<Result<_>>()?;
        Ok(Self { partition, writers, entries: Vec::new() })
    }

    /// Adds the rows of `entries`. `batches` has one batch for each of `TABLES`.
    pub fn add(
        &mut self,
        entries: impl IntoIterator<Item = CatalogueEntry>,
        batches: &[RecordBatch],
    ) -> Result<()> {
        self.entries.extend(entries);
        self.writers.iter_mut().zip(batches).try_for_each(|(writer, batch)| writer.write(batch))
    }

    /// Returns the segment with the files that `is_kept` selects in memory, or `None` if it has no entries.
    pub fn finish(self, is_kept: impl Fn(&Table) -> bool) -> Result<Option<Segment>> {
        if self.entries.is_empty() {
            return Ok(None);
        }
        let mut segment = Segment::new(self.partition, INDEX_VERSION, self.entries);
        for (table, writer) in TABLES.into_iter().zip(self.writers).filter(|(table, _)| is_kept(table)) {
            segment.add_file(table, writer)?;
        }
        Ok(Some(segment))
    }
}

/// Encodes entries of any months, as one segment for each partition.
#[derive(Default)]
pub(crate) struct PartitionedWriter(BTreeMap<Partition, SegmentWriter>);

impl PartitionedWriter {
    pub fn add(&mut self, entry: CatalogueEntry, batches: &[RecordBatch]) -> Result<()> {
        let writer = match self.0.entry(Partition::of_entry(&entry)) {
            btree_map::Entry::Occupied(writer) => writer.into_mut(),
            btree_map::Entry::Vacant(place) => {
                let writer = SegmentWriter::new(place.key().clone())?;
                place.insert(writer)
            }
        };
        writer.add([entry], batches)
    }

    /// Returns the segments without a file of notes, because a team store keeps those only in its catalogue.
    pub fn finish(self) -> Result<Vec<Segment>> {
        let mut segments = Vec::new();
        for writer in self.0.into_values() {
            segments.extend(writer.finish(|table| *table != FEEDBACK)?);
        }
        Ok(segments)
    }
}

impl Segment {
    /// Finishes the file of `table`, and keeps it in memory.
    pub(super) fn add_file(&mut self, table: &Table, mut writer: ArrowWriter<Vec<u8>>) -> Result<()> {
        let time_range = time_range(table, &writer.finish()?);
        let mut contents = std::mem::take(writer.inner_mut());
        contents.shrink_to_fit();
        let file = SegmentFile {
            size: contents.len() as u64,
            time_range,
            checksum: Some(checksum(&contents)),
            modified: None,
        };
        self.files.insert(table.name.to_owned(), file);
        Arc::make_mut(self.in_memory.get_or_insert_default()).insert(table.name.to_owned(), contents.into());
        Ok(())
    }
}

fn time_range(table: &Table, metadata: &ParquetMetaData) -> Option<[i64; 2]> {
    let ranges = metadata.row_groups().iter().filter_map(|group| {
        match group.column(table.time_column()).statistics()? {
            Statistics::Int64(times) => Some([*times.min_opt()?, *times.max_opt()?]),
            _ => None,
        }
    });
    ranges.reduce(|all, next| [all[0].min(next[0]), all[1].max(next[1])])
}

/// Returns the rows of a file of `table` with the current columns. A column that an older file lacks is null.
pub(super) fn read_batches(
    table: &Table,
    file: Bytes,
) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
    let schema = table.schema();
    let convert = move |batch: RecordBatch| {
        let columns = schema.fields().iter().map(|field| match batch.column_by_name(field.name()) {
            Some(column) => cast(column, field.data_type()),
            None => Ok(new_null_array(field.data_type(), batch.num_rows())),
        });
        RecordBatch::try_new(schema.clone(), columns.collect::<Result<_, _>>()?)
    };
    let batches = ParquetRecordBatchReaderBuilder::try_new(file)?.build()?;
    Ok(batches.map(move |batch| Ok(convert(batch?)?)))
}

/// Returns `batch` without the rows whose path `is_dropped` selects.
pub(crate) fn without_rows(batch: &RecordBatch, is_dropped: impl Fn(&str) -> bool) -> Result<RecordBatch> {
    let paths = batch.column(0).as_string_view();
    let kept: BooleanArray = paths.iter().map(|path| path.map(|path| !is_dropped(path))).collect();
    Ok(filter_record_batch(batch, &kept)?)
}

/// Returns the id and the uid of each run in a segment's files. Only records of format 1 make this necessary.
pub(crate) fn read_run_ids(
    objects: &dyn ObjectStorage,
    segment: &Segment,
) -> Result<BTreeMap<RunId, Option<String>>, StoreError> {
    let mut uids = BTreeMap::new();
    if !segment.files.contains_key(RUNS.name) {
        return Ok(uids);
    }
    let file = segment.read_file(objects, RUNS.name)?;
    let read = || -> Result<()> {
        let reader = ParquetRecordBatchReaderBuilder::try_new(file)?;
        let columns = ProjectionMask::columns(reader.parquet_schema(), ["run_id", "run_uid"]);
        for batch in reader.with_projection(columns).build()? {
            let batch = batch?;
            let [ids, run_uids] = batch.columns() else { continue };
            for (id, uid) in ids.as_string::<i32>().iter().zip(run_uids.as_string::<i32>()) {
                uids.insert(id.unwrap_or_default().into(), uid.map(str::to_owned));
            }
        }
        Ok(())
    };
    read().map_err(|error| segment.damaged(objects, RUNS.name, error))?;
    Ok(uids)
}

pub(crate) fn cannot_encode(error: ParquetError) -> StoreError {
    StoreError::Local(format!("cannot encode the rows: {error}"))
}
