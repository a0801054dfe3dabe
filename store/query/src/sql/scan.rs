//! Scans a table that is a fixed list of Parquet files.
//!
//! DataFusion's own listing table treats a missing file as an empty folder, which would turn a
//! race with a compaction into a wrong answer. Here it is an error, and the query is tried again.

use std::path::PathBuf;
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

use index::{ArchiveFile, Table};
use serde::{Deserialize, Serialize};

use super::TableCache;

#[derive(Debug)]
pub(crate) struct ParquetFiles {
    pub schema: SchemaRef,
    /// The files that each query reads, grouped by their object store.
    pub files: Vec<(ObjectStoreUrl, Vec<PartitionedFile>)>,
    /// More files, which are read through a cache.
    pub cached: Option<(Arc<TableCache>, Vec<PathBuf>)>,
    /// The description from which a cluster can build this table again.
    #[cfg_attr(not(feature = "cluster"), expect(dead_code))]
    pub remote: Option<RemoteFiles>,
}

/// Lists a table's files in an archive. It holds no credentials.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct RemoteFiles {
    pub table: String,
    pub url: String,
    pub files: Vec<ArchiveFile>,
}

impl ParquetFiles {
    pub fn in_archive(table: &Table, url: ObjectStoreUrl, files: Vec<ArchiveFile>) -> Self {
        let schema = table.schema();
        let partitioned = files.iter().map(|file| with_time_statistics(table, &schema, file)).collect();
        Self {
            remote: Some(RemoteFiles { table: table.name.to_owned(), url: url.to_string(), files }),
            files: vec![(url, partitioned)],
            schema,
            cached: None,
        }
    }
}

/// Gives DataFusion the file's time range, so that a query about other days does not open the file.
fn with_time_statistics(table: &Table, schema: &SchemaRef, file: &ArchiveFile) -> PartitionedFile {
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
        self.schema.clone()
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
        if let Some((cache, files)) = &self.cached {
            scans.push(Arc::new(cache.scan(files, self.schema(), projection, partitions)?));
        }
        for (store, files) in self.files.iter().filter(|(_, files)| !files.is_empty()) {
            let source = ParquetSource::new(self.schema())
                .with_metadata_size_hint(16 << 10)
                .with_enable_page_index(false);
            let config = FileScanConfigBuilder::new(store.clone(), Arc::new(source))
                .with_file_groups(FileGroup::new(files.clone()).split_files(partitions))
                .with_projection_indices(projection.cloned())?
                .with_limit(limit);
            scans.push(DataSourceExec::from_data_source(config.build()));
        }
        if scans.is_empty() {
            return Ok(Arc::new(EmptyExec::new(datafusion::common::project_schema(
                &self.schema,
                projection,
            )?)));
        }
        UnionExec::try_new(scans)
    }
}
