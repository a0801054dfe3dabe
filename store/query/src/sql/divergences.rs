//! The view `divergences`, whose rows are worked out when they are asked for.
//!
//! They cannot be indexed: a case's baseline changes with other suite runs and with reviews.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringViewArray};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::runtime::SpawnedTask;
use datafusion::datasource::TableType;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, TableProviderFilterPushDown};
use datafusion::physical_plan::{ExecutionPlan, collect};
use futures::{StreamExt, TryStreamExt};
use runs::{OpenedRun, open_run_alone, suite_run_of};

use crate::{Archive, Snapshot};
use analysis::{Comparison, Divergence, Siblings};

const FOUND_COLUMNS: [(&str, DataType); 4] = [
    ("step", DataType::Int64),
    ("kind", DataType::Utf8View),
    ("baseline_run_id", DataType::Utf8View),
    ("baseline_step", DataType::Int64),
];

#[derive(Debug)]
pub(super) struct Divergences {
    root: PathBuf,
    archive: Option<Arc<dyn Archive>>,
    /// The failed cases, with `run_id` first. A frame would hold the session that holds this, and neither would be freed.
    cases: LogicalPlan,
}

#[derive(Default)]
struct Found {
    baseline_run_id: Option<String>,
    divergence: Option<Divergence>,
}

impl Divergences {
    pub fn new(snapshot: &Snapshot, cases: LogicalPlan) -> Self {
        Self {
            root: snapshot.root.clone(),
            archive: snapshot.archive.as_ref().map(|(archive, _)| archive.clone()),
            cases,
        }
    }

    /// A suite run at a time, so that a query which is stopped leaves little work behind.
    async fn with_findings(&self, cases: RecordBatch, threads: usize) -> Result<RecordBatch> {
        let mut by_folder = BTreeMap::<_, Vec<_>>::new();
        for (row, run_id) in cases.column(0).as_string_view().iter().enumerate() {
            let dir = self.root.join(run_id.unwrap_or_default());
            by_folder.entry(dir.parent().map(Path::to_owned)).or_default().push((row, dir));
        }
        let compare = |cases: Vec<_>| {
            let (root, archive) = (self.root.clone(), self.archive.clone());
            let compare = move || {
                archive.iter().try_for_each(|archive| bring(archive.as_ref(), &root, &cases))?;
                Ok(compare_cases(&root, cases))
            };
            let compared = SpawnedTask::spawn_blocking(compare).join_unwind();
            async {
                compared
                    .await
                    .map_err(|error| DataFusionError::ExecutionJoin(error.into()))?
                    .map_err(DataFusionError::Execution)
            }
        };
        let compared = futures::stream::iter(by_folder.into_values()).map(compare).buffer_unordered(threads);
        let mut rows: Vec<_> = compared.try_concat().await?;
        rows.sort_by_key(|(row, _)| *row);

        let divergences = || rows.iter().map(|(_, found)| found.divergence.as_ref());
        let found: [ArrayRef; FOUND_COLUMNS.len()] = [
            Arc::new(Int64Array::from_iter(divergences().map(|found| Some(i64::from(found?.step))))),
            Arc::new(StringViewArray::from_iter(divergences().map(|found| Some(found?.kind.as_str())))),
            Arc::new(StringViewArray::from_iter(rows.iter().map(|(_, row)| row.baseline_run_id.as_deref()))),
            Arc::new(Int64Array::from_iter(divergences().map(|found| Some(i64::from(found?.baseline_step))))),
        ];
        Ok(RecordBatch::try_new(self.schema(), [cases.columns(), &found].concat())?)
    }
}

/// This view has none of a run's text, so it needs no secrets.
fn open_run(dir: &Path) -> OpenedRun {
    open_run_alone(dir, &Default::default())
}

fn relative(root: &Path, dir: &Path) -> Option<String> {
    Some(dir.strip_prefix(root).ok()?.iter().map(|name| name.to_string_lossy()).collect::<Vec<_>>().join("/"))
}

fn bring(archive: &dyn Archive, root: &Path, cases: &[(usize, PathBuf)]) -> Result<(), String> {
    let Some(suite_run) = cases.first().and_then(|(_, dir)| relative(root, dir.ancestors().nth(2)?)) else {
        return Ok(());
    };
    if !archive.has_logs(&suite_run)? {
        return Ok(());
    }
    archive.bring(&suite_run)?;
    let ids: Vec<_> =
        cases.iter().filter_map(|(_, dir)| Some(open_run(dir).run.started.case?.case_id)).collect();
    archive.bring_history(&suite_run, &ids.iter().map(String::as_str).collect::<Vec<_>>(), false)
}

/// `cases` are of one suite run, each with its row.
fn compare_cases(root: &Path, cases: Vec<(usize, PathBuf)>) -> Vec<(usize, Found)> {
    let siblings = cases.first().and_then(|(_, dir)| suite_run_of(dir)).map(Siblings::of);
    let compare = |dir: &Path| {
        let opened = open_run(dir);
        let baseline = siblings.as_ref()?.baseline_for(&opened)?;
        Some(Found {
            baseline_run_id: Some(relative(root, &baseline)?),
            divergence: Comparison::of(&open_run(&baseline), &opened).divergence,
        })
    };
    cases.into_iter().map(|(row, dir)| (row, compare(&dir).unwrap_or_default())).collect()
}

#[async_trait]
impl TableProvider for Divergences {
    fn schema(&self) -> SchemaRef {
        let found = FOUND_COLUMNS.map(|(name, kind)| Arc::new(Field::new(name, kind, true)));
        Arc::new(Schema::new([&self.cases.schema().fields()[..], &found].concat()))
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        let is_known = |name: &str| self.cases.schema().has_column_with_unqualified_name(name);
        let support = |filter: &&Expr| {
            if filter.column_refs().iter().all(|column| is_known(&column.name)) {
                TableProviderFilterPushDown::Inexact
            } else {
                TableProviderFilterPushDown::Unsupported
            }
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let narrow = |cases: LogicalPlanBuilder, filter: &Expr| cases.filter(unnormalize_col(filter.clone()));
        let wanted = filters.iter().try_fold(self.cases.clone().into(), narrow)?.build()?;
        let mut batches = Vec::new();
        for cases in collect(state.create_physical_plan(&wanted).await?, state.task_ctx()).await? {
            batches.push(self.with_findings(cases, state.config().target_partitions()).await?);
        }
        Ok(MemorySourceConfig::try_new_exec(&[batches], self.schema(), projection.cloned())?)
    }
}
