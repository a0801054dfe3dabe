//! Scans a table that is a fixed list of Parquet files.
//!
//! DataFusion's own listing table treats a missing file as an empty folder, which would turn a
//! race with a compaction into a wrong answer. Here it is an error, and the query is tried again.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{ScalarValue, Statistics};
use datafusion::datasource::TableType;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::Expr;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::union::UnionExec;

use index::{Table, TableFile};

/// Some files of one table. This holds no credentials, so it is safe to send to a cluster.
#[derive(Debug)]
pub(crate) struct ParquetFiles {
    pub table: &'static Table,
    /// The files, grouped by the URL of their object store.
    pub files: Vec<(String, Vec<TableFile>)>,
}

/// Gives DataFusion the file's time range, so that a query about other days does not open the file.
fn with_time_statistics(table: &Table, schema: &SchemaRef, file: &TableFile) -> PartitionedFile {
    let mut statistics = Statistics::new_unknown(schema);
    if let Some([earliest, latest]) = file.time_range {
        let exact =
            |micros| Precision::Exact(ScalarValue::TimestampMicrosecond(Some(micros), Some("UTC".into())));
        let times = &mut statistics.column_statistics[table.time_column()];
        times.min_value = exact(earliest);
        times.max_value = exact(latest);
    }
    let mut partitioned = PartitionedFile::new("", file.size).with_statistics(Arc::new(statistics));
    // The path is already escaped, and `PartitionedFile::new` would escape it again.
    partitioned.object_meta.location = object_store::path::Path::parse(&file.path).unwrap_or_default();
    partitioned
}

#[async_trait]
impl TableProvider for ParquetFiles {
    fn schema(&self) -> SchemaRef {
        self.table.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        _filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let mut scans: Vec<Arc<dyn ExecutionPlan>> = Vec::new();
        let partitions = state.config().target_partitions();
        let schema = self.schema();
        for (store, files) in self.files.iter().filter(|(_, files)| !files.is_empty()) {
            // Files are assigned to partitions round-robin, so that a query on a few weeks still uses every core.
            let group = |first| {
                let files = files.iter().skip(first).step_by(partitions);
                FileGroup::new(files.map(|file| with_time_statistics(self.table, &schema, file)).collect())
            };
            let groups = (0..partitions.min(files.len())).map(group).collect();
            let source = ParquetSource::new(schema.clone())
                .with_metadata_size_hint(16 << 10)
                .with_enable_page_index(false);
            let config = FileScanConfigBuilder::new(ObjectStoreUrl::parse(store)?, Arc::new(source))
                .with_file_groups(groups)
                .with_projection_indices(projection.cloned())?
                .with_limit(limit);
            scans.push(DataSourceExec::from_data_source(config.build()));
        }
        if scans.is_empty() {
            return Ok(Arc::new(EmptyExec::new(datafusion::common::project_schema(&schema, projection)?)));
        }
        UnionExec::try_new(scans)
    }
}
