//! Checking a statement, and running it within limits.

use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::DataFusionError;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::Expr;
use datafusion::prelude::{DataFrame, SQLOptions, SessionContext};
use events::Mask;
use futures::StreamExt;
use serde::de::DeserializeOwned;
use tokio::sync::OnceCell;

use super::QueryError;
use super::redaction::redact;
use super::session::{add_views, session};
use super::statement::parse;
use crate::{Format, ResultWriter, Snapshot, Store};

/// Results are held back up to this size, so that a query which loses a race with a compaction
/// can start again unseen.
const HELD_BACK_BYTES: usize = 64 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Of the engine's own time: waiting for a slow reader of the result does not count.
    pub time: Duration,
    /// Past this, sorts and joins spill to the system's temporary folder, or the query is refused.
    pub memory_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { time: Duration::from_secs(60), memory_bytes: 768 << 20 }
    }
}

/// The value of a `$1` in a query. It is never spliced into the text.
pub type Parameter = String;

/// As JSON, by query. Pages that are asked for together share a snapshot, and so the work.
pub(crate) type Answers = Mutex<HashMap<(String, Vec<Parameter>), Arc<OnceCell<Vec<u8>>>>>;

pub trait ResultSink: Send {
    fn begin(&mut self, schema: &SchemaRef) -> io::Result<()>;
    fn rows(&mut self, batch: &RecordBatch) -> io::Result<()>;
}

impl Store {
    /// Answers from the folder as it is now, and returns the snapshot that was used.
    pub async fn query(
        self: &Arc<Self>,
        sql: &str,
        limits: Limits,
        sink: &mut dyn ResultSink,
    ) -> Result<Snapshot, QueryError> {
        // A refusal should not wait for the index.
        parse(&SessionContext::new(), sql)?;
        let mut attempts = 0;
        loop {
            let snapshot = self.snapshot_for_attempt(attempts).await?;
            match snapshot.start(sql, &[], limits).await {
                Err(QueryError::Unreadable(_)) if attempts < LAST_ATTEMPT => attempts += 1,
                started => return started?.finish(sink).await.map(|()| snapshot),
            }
        }
    }

    /// Runs `ask` on one snapshot, and again on another if the index changes under it.
    pub async fn with_snapshot<T, Answer>(
        self: &Arc<Self>,
        ask: impl Fn(Snapshot) -> Answer,
    ) -> Result<T, QueryError>
    where
        Answer: Future<Output = Result<T, QueryError>>,
    {
        let mut attempts = 0;
        loop {
            match ask(self.snapshot_for_attempt(attempts).await?).await {
                Err(QueryError::Unreadable(_)) if attempts < LAST_ATTEMPT => attempts += 1,
                answer => return answer,
            }
        }
    }

    /// A file that is gone means another compaction, which a query that has lost twice is put out of reach of.
    /// What is unreadable even then is damaged.
    async fn snapshot_for_attempt(self: &Arc<Self>, attempt: u32) -> Result<Snapshot, QueryError> {
        if attempt < 2 {
            return Ok(self.shared_snapshot().await?);
        }
        let store = self.clone();
        let work = tokio::task::spawn_blocking(move || {
            let mut snapshot = if attempt == LAST_ATTEMPT { store.rebuild() } else { store.snapshot() }?;
            loop {
                match snapshot.clone().loaded() {
                    Err(error) if error.kind() == io::ErrorKind::NotFound => snapshot = store.snapshot()?,
                    loaded => return Ok(loaded.unwrap_or(snapshot)),
                }
            }
        });
        work.await.map_err(io::Error::other)?
    }
}

const LAST_ATTEMPT: u32 = 3;

impl Snapshot {
    /// The rows of a query, each as a `T` with a field for each column.
    pub async fn rows<T: DeserializeOwned>(
        &self,
        sql: &str,
        parameters: &[Parameter],
    ) -> Result<Vec<T>, QueryError> {
        let question = (sql.to_owned(), parameters.to_vec());
        let answer = self
            .answers
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(question.clone())
            .or_default()
            .clone();
        let snapshot = self.clone();
        let work = || async move {
            // A task of its own, so that the questions of one page are planned on several cores.
            let task = SpawnedTask::spawn(async move { snapshot.json(&question.0, &question.1).await });
            task.join_unwind().await.map_err(io::Error::other)?
        };
        Ok(serde_json::from_slice(answer.get_or_try_init(work).await?).map_err(io::Error::other)?)
    }

    async fn json(&self, sql: &str, parameters: &[Parameter]) -> Result<Vec<u8>, QueryError> {
        let mut json = Vec::new();
        let mut writer = ResultWriter::new(Format::Json, &mut json, None);
        self.start(sql, parameters, Limits::default()).await?.finish(&mut writer).await?;
        writer.finish()?;
        Ok(json)
    }

    async fn start(
        &self,
        sql: &str,
        parameters: &[Parameter],
        limits: Limits,
    ) -> Result<Started, QueryError> {
        let began = Instant::now();
        let planning =
            async { Ok::<_, QueryError>(self.plan(sql, parameters, limits).await?.execute_stream().await?) };
        let stream = tokio::time::timeout(limits.time, planning)
            .await
            .map_err(|_| QueryError::TimedOut(limits.time))??;
        let mut started = Started {
            stream,
            secrets: self.secrets.clone(),
            held_back: Vec::new(),
            limit: limits.time,
            spent: began.elapsed(),
        };
        let mut bytes = 0;
        while bytes < HELD_BACK_BYTES
            && let Some(batch) = started.next().await?
        {
            bytes += batch.get_array_memory_size() + 1024;
            started.held_back.push(batch);
        }
        Ok(started)
    }

    async fn plan(
        &self,
        sql: &str,
        parameters: &[Parameter],
        limits: Limits,
    ) -> Result<DataFrame, QueryError> {
        let context = session(self, limits.memory_bytes).await?;
        let statement = parse(&context, sql)?;
        let named = context.state().resolve_table_references(&statement)?;
        let lists_tables = named.iter().any(|table| table.schema() == Some("information_schema"));
        let is_wanted = |view: &str| lists_tables || named.iter().any(|table| table.table() == view);
        add_views(&context, self, is_wanted).await?;

        let plan = context.state().statement_to_plan(statement).await?;
        let read_only =
            SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
        read_only.verify_plan(&plan).map_err(|_| QueryError::Refused)?;
        let mut frame = DataFrame::new(context.state(), plan);
        if !parameters.is_empty() {
            frame = frame
                .with_param_values(parameters.iter().cloned().map(ScalarValue::from).collect::<Vec<_>>())?;
        }
        let frame = writable(frame)?;
        // `divergences` is worked out from the logs, and the list of tables is known only here.
        #[cfg(feature = "cluster")]
        if let Some(scheduler) =
            self.cluster.as_ref().filter(|_| !is_wanted(super::views::DIVERGENCES) && !named.is_empty())
            && !matches!(frame.logical_plan(), datafusion::logical_expr::LogicalPlan::DescribeTable(_))
        {
            return Ok(crate::cluster::on_cluster(frame, scheduler).await?);
        }
        Ok(frame)
    }
}

/// Gives every column a name of its own, and a type that all output formats can hold.
fn writable(frame: DataFrame) -> datafusion::error::Result<DataFrame> {
    let (mut names, mut changed) = (HashSet::new(), false);
    let mut columns = Vec::new();
    for (column, field) in frame.schema().columns().into_iter().zip(frame.schema().fields()) {
        let mut name = column.name.clone();
        while !names.insert(name.clone()) {
            name.push('_');
        }
        // The result of `->`.
        let is_any_json = matches!(field.data_type(), DataType::Union(..));
        changed |= is_any_json || name != column.name;
        let value = Expr::Column(column);
        let value =
            if is_any_json { datafusion_functions_json::functions::json_union_to_text(value) } else { value };
        columns.push(value.alias(name));
    }
    if changed { frame.select(columns) } else { Ok(frame) }
}

struct Started {
    stream: SendableRecordBatchStream,
    secrets: Arc<Mask>,
    held_back: Vec<RecordBatch>,
    limit: Duration,
    spent: Duration,
}

impl Started {
    async fn next(&mut self) -> Result<Option<RecordBatch>, QueryError> {
        let began = Instant::now();
        let left = self.limit.checked_sub(self.spent).ok_or(QueryError::TimedOut(self.limit))?;
        let batch = tokio::time::timeout(left, self.stream.next())
            .await
            .map_err(|_| QueryError::TimedOut(self.limit))?;
        self.spent += began.elapsed();
        if batch.is_none() {
            self.stream =
                Box::pin(datafusion::physical_plan::EmptyRecordBatchStream::new(self.stream.schema()));
        }
        Ok(batch.map(|batch| Ok::<_, DataFusionError>(redact(batch?, &self.secrets)?)).transpose()?)
    }

    async fn finish(mut self, sink: &mut dyn ResultSink) -> Result<(), QueryError> {
        sink.begin(&self.stream.schema())?;
        for batch in std::mem::take(&mut self.held_back) {
            sink.rows(&batch)?;
        }
        while let Some(batch) = self.next().await? {
            sink.rows(&batch)?;
        }
        Ok(())
    }
}
