//! A DataFusion session that knows a snapshot's tables and nothing else.

use std::sync::Arc;

use chrono::{DateTime, Local};
use datafusion::arrow::array::{AsArray, Date32Array};
use datafusion::arrow::datatypes::{DataType, Date32Type, TimeUnit, TimestampMicrosecondType};
use datafusion::config::Dialect;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::error::Result;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};
use datafusion::object_store::ObjectStoreExt;
use datafusion::object_store::local::LocalFileSystem;
use datafusion::object_store::memory::InMemory;
use datafusion::prelude::{SessionConfig, SessionContext, col, lit, starts_with};

use super::VIEWS;
use super::divergences::Divergences;
use super::memory::QueryMemory;
use super::scan::ParquetFiles;
use super::views::DIVERGENCES;
use crate::archive::register_tables;
use crate::{Snapshot, TABLES};

pub(super) async fn session(snapshot: &Snapshot, memory_bytes: usize) -> Result<SessionContext> {
    let mut config = SessionConfig::new().with_information_schema(true);
    // The default dialect binds `->>` more loosely than `=`.
    config.options_mut().sql_parser.dialect = Dialect::PostgreSQL;
    config.options_mut().sql_parser.collect_spans = true;
    // Otherwise a view loses its ORDER BY.
    config.options_mut().sql_parser.enable_subquery_sort_elimination = false;
    // For `current_date`, which must agree with `local_day`.
    config.options_mut().execution.time_zone = Some(Local::now().offset().to_string());
    let runtime =
        RuntimeEnvBuilder::new().with_memory_pool(Arc::new(QueryMemory::new(memory_bytes))).build_arc()?;
    let mut context = SessionContext::new_with_config_rt(config, runtime);
    datafusion_functions_json::register_all(&mut context)?;
    context.register_udf(local_day());
    #[cfg(feature = "cluster")]
    snapshot.cluster.iter().for_each(|_| context.register_udf(crate::cluster::local_day()));
    if let Some((_, rows)) = &snapshot.archive {
        return register_tables(&context, snapshot, rows).map(|()| context);
    }

    let (disk_url, memory_url) =
        (ObjectStoreUrl::parse("index://disk")?, ObjectStoreUrl::parse("index://memory")?);
    if !snapshot.on_disk.is_empty() {
        context.register_object_store(
            disk_url.as_ref(),
            Arc::new(LocalFileSystem::new_with_prefix(&snapshot.index_folder)?),
        );
    }
    let memory = Arc::new(InMemory::new());
    context.register_object_store(memory_url.as_ref(), memory.clone());

    for (position, table) in TABLES.iter().enumerate() {
        let decoded = snapshot.decoded.get(table.name).map(|kept| {
            let folder = snapshot.index_folder.join(table.name);
            (kept.clone(), snapshot.on_disk.iter().map(|segment| folder.join(&segment.file_name)).collect())
        });
        let on_disk = snapshot.on_disk.iter().filter(|_| decoded.is_none()).map(|segment| {
            PartitionedFile::new(
                format!("{}/{}", table.name, segment.file_name),
                segment.files[position].size,
            )
        });
        let mut in_memory = Vec::new();
        for (number, segment) in snapshot.in_memory.iter().enumerate() {
            let (path, bytes) = (format!("{}/{number}.parquet", table.name), &segment.files[position]);
            memory.put(&path.as_str().into(), bytes.clone().into()).await?;
            in_memory.push(PartitionedFile::new(path, bytes.len() as u64));
        }
        let files = vec![(disk_url.clone(), on_disk.collect()), (memory_url.clone(), in_memory)];
        let whole = Arc::new(ParquetFiles { schema: table.schema(), files, decoded, origin: None });
        if snapshot.scope.is_empty() {
            context.register_table(table.name, whole)?;
        } else {
            let path = || col(table.path_column());
            let is_in_scope =
                path().eq(lit(&snapshot.scope)).or(starts_with(path(), lit(format!("{}/", snapshot.scope))));
            context
                .register_table(table.name, context.read_table(whole)?.filter(is_in_scope)?.into_view())?;
        }
    }
    Ok(context)
}

/// Planning a view takes longer than most queries, so only those that are `wanted` are planned.
pub(super) async fn add_views(
    context: &SessionContext,
    snapshot: &Snapshot,
    wanted: impl Fn(&str) -> bool,
) -> Result<()> {
    for view in VIEWS.iter().filter(|view| wanted(view.name)) {
        let rows = context.sql(&view.sql()).await?;
        let table = if view.name == DIVERGENCES {
            Arc::new(Divergences::new(snapshot, rows.into_unoptimized_plan()))
        } else {
            rows.into_view()
        };
        context.register_table(view.name, table)?;
    }
    Ok(())
}

/// Times are stored in UTC, but a working day is the reader's own.
fn local_day() -> ScalarUDF {
    let day_of = |micros| {
        DateTime::from_timestamp_micros(micros)
            .map(|time| Date32Type::from_naive_date(time.with_timezone(&Local).date_naive()))
    };
    let body = move |arguments: &[ColumnarValue]| {
        let times = ColumnarValue::values_to_arrays(arguments)?;
        let days: Date32Array = times[0].as_primitive::<TimestampMicrosecondType>().unary_opt(day_of);
        Ok(ColumnarValue::Array(Arc::new(days)))
    };
    let time = DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()));
    create_udf("local_day", vec![time], DataType::Date32, Volatility::Stable, Arc::new(body))
}
