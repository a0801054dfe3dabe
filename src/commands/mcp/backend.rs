//! Connects the MCP server to the query engine, to `show` and `compare`, and to the terminal.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use events::Mask;
use mcp::{Backend, BackendError, ExplainRequest, SqlColumn, SqlResult};
use query::{Grid, Limits, NEWEST_FIRST, QueryError, Store};
use runs::{Location, Target};
use runtime::Listener;
use serde_json::Value;
use tokio::task::block_in_place;

use crate::commands::explain::facts;
use crate::commands::runs_folder::newest_in;
use crate::failure::Failure;
use crate::sinks::Telemetry;
use crate::terminal::{ConsoleLog, Narrator};

const QUERY_LIMITS: Limits = Limits { time: Duration::from_secs(30), memory_bytes: 320 << 20 };

pub(super) struct StoreBackend {
    pub secrets: Mask,
    pub telemetry: Telemetry,
}

impl StoreBackend {
    fn store(&self, folder: &Location) -> Arc<Store> {
        Arc::new(Store::of_target(folder.clone(), Arc::new(|_, _| {})).hiding(self.secrets.clone()))
    }
}

impl From<Failure> for BackendError {
    fn from(Failure { message, help, .. }: Failure) -> Self {
        Self { message, help }
    }
}

#[async_trait]
impl Backend for StoreBackend {
    fn listener(&self, dir: Option<&Path>) -> Arc<dyn Listener> {
        self.telemetry.beside(Arc::new(Narrator::new(ConsoleLog::in_folder(dir), false)), dir)
    }

    async fn select_newest(
        &self,
        folder: &Location,
        queries: [&str; 2],
        parameters: &[String],
        limit: usize,
    ) -> Result<(Vec<Value>, Vec<Value>), BackendError> {
        let [first, second] = &queries.map(|query| format!("{query} ORDER BY {NEWEST_FIRST} LIMIT {limit}"));
        let store = self.store(folder);
        let rows = store.with_snapshot(|snapshot| async move {
            tokio::try_join!(snapshot.rows(first, parameters), snapshot.rows(second, parameters))
        });
        Ok(rows.await.map_err(Failure::error)?)
    }

    async fn run_sql(
        &self,
        folder: &Location,
        sql: &str,
        max_rows: usize,
    ) -> Result<SqlResult, BackendError> {
        let mut grid = Grid::of_at_most(max_rows);
        self.store(folder).query(sql, QUERY_LIMITS, &mut grid).await.map_err(|error| match error {
            QueryError::Invalid { message, hint: Some(hint), .. } => {
                Failure::usage(message).help(hint.replace('`', ""))
            }
            other => Failure::usage(other),
        })?;
        let convert = |query::Heading { name, is_number }| SqlColumn { name, is_number };
        let columns = grid.columns.into_iter().map(convert).collect();
        Ok(SqlResult { columns, rows: grid.rows, total_rows: grid.total_rows })
    }

    async fn explain(&self, request: ExplainRequest) -> Result<Value, BackendError> {
        match request {
            ExplainRequest::Compare(a, b) => Ok(block_in_place(|| facts::of_two(&a, &b, &self.secrets))?),
            ExplainRequest::Show(location) => {
                let newest = newest_in(location, &self.secrets).await?;
                let show = if newest.target == Target::Run { facts::of_run } else { facts::of_suite_run };
                Ok(block_in_place(|| show(&newest.target_path(), &self.secrets)))
            }
        }
    }
}
