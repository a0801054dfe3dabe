//! A table as a fixed list of Parquet files.
//!
//! DataFusion's own listing table takes a missing file for an empty folder, which would turn a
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

use super::DecodedTable;
use crate::{ArchiveFile, Table};

#[derive(Debug)]
pub(crate) struct ParquetFiles {
    pub schema: SchemaRef,
    pub files: Vec<(ObjectStoreUrl, Vec<PartitionedFile>)>,
    /// Further files, which are read whole and kept.
    pub decoded: Option<(Arc<DecodedTable>, Vec<PathBuf>)>,
    /// What `in_an_archive` made it of, from which a cluster makes it again.
    #[cfg_attr(not(feature = "cluster"), expect(dead_code))]
    pub origin: Option<(&'static str, String, Vec<ArchiveFile>)>,
}

impl ParquetFiles {
    pub fn in_an_archive<'a>(
        table: &Table,
        url: ObjectStoreUrl,
        files: impl Iterator<Item = &'a ArchiveFile>,
    ) -> Self {
        let (schema, files) = (table.schema(), files.cloned().collect::<Vec<_>>());
        let described = |file: &ArchiveFile| {
            let mut statistics = Statistics::new_unknown(&schema);
            if let Some(span) = file.span {
                let times = &mut statistics.column_statistics[table.time_column()];
                [times.min_value, times.max_value] = span.map(|micros| {
                    Precision::Exact(ScalarValue::TimestampMicrosecond(Some(micros), Some("UTC".into())))
                });
            }
            let mut described = PartitionedFile::new("", file.size).with_statistics(Arc::new(statistics));
            // It is in the store's own spelling already.
            described.object_meta.location = object_store::path::Path::parse(&file.path).unwrap_or_default();
            described
        };
        let described = files.iter().map(described).collect();
        Self {
            origin: Some((table.name, url.to_string(), files)),
            files: vec![(url, described)],
            schema,
            decoded: None,
        }
    }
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
        if let Some((table, files)) = &self.decoded {
            scans.push(Arc::new(table.scan(
                files,
                self.schema(),
                projection,
                state.config().target_partitions(),
            )?));
        }
        for (store, files) in self.files.iter().filter(|(_, files)| !files.is_empty()) {
            let source = ParquetSource::new(self.schema())
                .with_metadata_size_hint(16 << 10)
                .with_enable_page_index(false);
            let config = FileScanConfigBuilder::new(store.clone(), Arc::new(source))
                .with_file_groups(
                    FileGroup::new(files.clone()).split_files(state.config().target_partitions()),
                )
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
