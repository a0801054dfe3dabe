//! The summary tables, kept decoded from one query to the next.
//!
//! A page asks them several questions, and opening their files would take most of its time.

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

/// The files of one table. A file's name is never given to other contents.
#[derive(Debug, Default)]
pub(crate) struct DecodedTable(Mutex<HashMap<PathBuf, Vec<RecordBatch>>>);

impl DecodedTable {
    /// A stream has no statistics, as our files have none, so a query gets the same plan from either.
    pub(super) fn scan(
        &self,
        files: &[PathBuf],
        schema: SchemaRef,
        projection: Option<&Vec<usize>>,
        partitions: usize,
    ) -> Result<StreamingTableExec> {
        let batches = self.batches(files, &schema)?;
        let share = |first| {
            let batches = batches.iter().skip(first).step_by(partitions).cloned().collect();
            Arc::new(Share { schema: schema.clone(), batches }) as _
        };
        StreamingTableExec::try_new(
            schema.clone(),
            (0..partitions).map(share).collect(),
            projection,
            [],
            false,
            None,
        )
    }

    /// Forgets every other file.
    fn batches(&self, files: &[PathBuf], schema: &SchemaRef) -> Result<Vec<RecordBatch>> {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let kept_or_read = |file: &PathBuf| {
            let batches = kept.get(file).cloned().map_or_else(|| read(file, schema), Ok)?;
            Ok((file.clone(), batches))
        };
        *kept = files.par_iter().map(kept_or_read).collect::<Result<_>>()?;
        Ok(files.iter().flat_map(|file| kept[file].iter().cloned()).collect())
    }
}

/// The file has the columns of `schema`.
fn read(file: &Path, schema: &SchemaRef) -> Result<Vec<RecordBatch>> {
    let options = ArrowReaderOptions::new().with_schema(schema.clone());
    let reader = ParquetRecordBatchReaderBuilder::try_new_with_options(File::open(file)?, options)?;
    let batches = reader.with_batch_size(8192).build()?.collect::<Result<_, _>>();
    Ok(batches.map_err(ParquetError::from)?)
}

#[derive(Debug)]
struct Share {
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
}

impl PartitionStream for Share {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let batches = futures::stream::iter(self.batches.clone().into_iter().map(Ok));
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches))
    }
}
