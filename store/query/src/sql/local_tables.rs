//! Registers the tables of a local index, whose files are partly on disk and partly in memory.

use std::sync::Arc;

use datafusion::datasource::listing::PartitionedFile;
use datafusion::error::Result;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::prelude::{Expr, SessionContext, col, lit, starts_with};
use index::{LocalSnapshot, TABLES, Table};
use object_store::ObjectStoreExt;
use object_store::local::LocalFileSystem;
use object_store::memory::InMemory;

use super::scan::ParquetFiles;
use crate::Snapshot;

pub(super) async fn register(
    context: &SessionContext,
    snapshot: &Snapshot,
    local: &LocalSnapshot,
) -> Result<()> {
    let disk_url = ObjectStoreUrl::parse("index://disk")?;
    if local.has_files_on_disk() {
        let disk = LocalFileSystem::new_with_prefix(local.index_folder())?;
        context.register_object_store(disk_url.as_ref(), Arc::new(disk));
    }
    let memory_url = ObjectStoreUrl::parse("index://memory")?;
    let memory = Arc::new(InMemory::new());
    context.register_object_store(memory_url.as_ref(), memory.clone());

    for table in TABLES {
        let mut provider =
            ParquetFiles { schema: table.schema(), files: Vec::new(), cached: None, remote: None };
        if let Some(cache) = snapshot.table_caches.get(table.name) {
            let folder = local.index_folder().join(table.name);
            let paths = local.files_on_disk(table).map(|(name, _)| folder.join(name)).collect();
            provider.cached = Some((cache.clone(), paths));
        } else {
            let describe = |(name, size)| PartitionedFile::new(format!("{}/{name}", table.name), size);
            provider.files.push((disk_url.clone(), local.files_on_disk(table).map(describe).collect()));
        }
        let mut in_memory = Vec::new();
        for (number, bytes) in local.files_in_memory(table).enumerate() {
            let path = format!("{}/{number}.parquet", table.name);
            memory.put(&path.as_str().into(), bytes.clone().into()).await?;
            in_memory.push(PartitionedFile::new(path, bytes.len() as u64));
        }
        provider.files.push((memory_url.clone(), in_memory));

        if snapshot.scope.is_empty() {
            context.register_table(table.name, Arc::new(provider))?;
        } else {
            let rows = context.read_table(Arc::new(provider))?.filter(is_in_scope(table, &snapshot.scope))?;
            context.register_table(table.name, rows.into_view())?;
        }
    }
    Ok(())
}

/// Returns the condition that a row of `table` belongs to a run at or under `scope`.
pub(super) fn is_in_scope(table: &Table, scope: &str) -> Expr {
    let path = col(table.path_column());
    let is_under_scope = starts_with(path.clone(), lit(format!("{scope}/")));
    path.eq(lit(scope)).or(is_under_scope)
}
