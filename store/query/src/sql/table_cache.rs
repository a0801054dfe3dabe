//! Keeps the decoded rows of a small table in memory from one query to the next.
//!
//! A page runs several queries on `runs` and `suite_runs`, and decoding their files would take most of its time.

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use datafusion::parquet::errors::ParquetError;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use rayon::prelude::*;

/// Holds the rows of each file of one table. A file's name is never reused, so an entry cannot go stale.
#[derive(Debug, Default)]
pub(crate) struct TableCache(Mutex<HashMap<PathBuf, Vec<RecordBatch>>>);

impl TableCache {
    /// Returns a scan of `files`.
    ///
    /// Like a scan of the files themselves, it reports no statistics, so a query gets the same plan from both.
    pub(super) fn scan(
        &self,
        files: &[PathBuf],
        schema: SchemaRef,
        projection: Option<&Vec<usize>>,
        partitions: usize,
    ) -> Result<StreamingTableExec> {
        let batches = self.batches(files, &schema)?;
        let partition = |first| {
            let batches = batches.iter().skip(first).step_by(partitions).cloned().collect();
            Arc::new(CachedPartition { schema: schema.clone(), batches }) as _
        };
        StreamingTableExec::try_new(
            schema.clone(),
            (0..partitions).map(partition).collect(),
            projection,
            [],
            false,
            None,
        )
    }

    /// Returns the rows of `files`, and evicts every other file from the cache.
    fn batches(&self, files: &[PathBuf], schema: &SchemaRef) -> Result<Vec<RecordBatch>> {
        let mut cached = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let cached_or_read = |file: &PathBuf| {
            let batches = cached.get(file).cloned().map_or_else(|| read(file, schema), Ok)?;
            Ok((file.clone(), batches))
        };
        *cached = files.par_iter().map(cached_or_read).collect::<Result<_>>()?;
        Ok(files.iter().flat_map(|file| cached[file].iter().cloned()).collect())
    }
}

/// Decodes a file, which must have exactly the columns of `schema`.
fn read(file: &Path, schema: &SchemaRef) -> Result<Vec<RecordBatch>> {
    let options = ArrowReaderOptions::new().with_schema(schema.clone());
    let reader = ParquetRecordBatchReaderBuilder::try_new_with_options(File::open(file)?, options)?;
    let batches = reader.with_batch_size(8192).build()?.collect::<Result<_, _>>();
    Ok(batches.map_err(ParquetError::from)?)
}

#[derive(Debug)]
struct CachedPartition {
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
}

impl PartitionStream for CachedPartition {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let batches = futures::stream::iter(self.batches.clone().into_iter().map(Ok));
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches))
    }
}
