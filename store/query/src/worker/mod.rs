//! Runs the SQL that users write in a process that can be ended.
//!
//! DataFusion cannot interrupt every operator, and does not count every allocation. The only sure way to stop a query
//! is to end its process. A server therefore gives each query to a worker process, through a [`QueryRunner`]. A
//! process that exists for one query, such as a worker or `harmonyrun sql`, runs it under a [`Watchdog`].

mod allocator;
mod child;
mod parent;
mod protocol;
mod result_stream;
mod temporary_folder;
mod watchdog;

use std::sync::Arc;

pub use allocator::CappedAllocator;
pub use child::run_worker_if_requested;
use parent::WorkerQuery;
pub use temporary_folder::TemporaryFolder;
use tokio::sync::Semaphore;
pub use watchdog::Watchdog;

use crate::sql::catch_panic;
use crate::{QueryError, QueryLimits, ResultSink, Snapshot, Store};

/// Further queries wait for their turn, which bounds the memory of all queries together.
const MAX_CONCURRENT_QUERIES: usize = 2;

/// Runs the queries that a server's users write, a few at a time.
#[derive(Clone)]
pub struct QueryRunner {
    uses_workers: bool,
    permits: Arc<Semaphore>,
}

impl QueryRunner {
    /// Returns a runner that uses this process, in which some queries can exceed their limits.
    pub fn in_process() -> Self {
        Self { uses_workers: false, permits: Arc::new(Semaphore::new(MAX_CONCURRENT_QUERIES)) }
    }

    /// Returns a runner that starts this program again for each query.
    ///
    /// The program's `main` must begin with [`run_worker_if_requested`], and its global allocator must be a
    /// [`CappedAllocator`].
    pub fn with_workers() -> Self {
        Self { uses_workers: true, ..Self::in_process() }
    }

    /// Runs a query on the runs as they are now, and returns the snapshot that it used.
    ///
    /// Dropping the future cancels the query.
    pub async fn run(
        &self,
        store: &Arc<Store>,
        sql: &str,
        limits: QueryLimits,
        sink: &mut dyn ResultSink,
    ) -> Result<Snapshot, QueryError> {
        let _permit = self.permits.acquire().await;
        if !self.uses_workers {
            return store.query(sql, limits, sink).await;
        }
        let max_rows = sink.max_rows();
        let start = |snapshot: Snapshot| async move {
            Ok((WorkerQuery::start(&snapshot, sql, limits, max_rows).await?, snapshot))
        };
        let (query, snapshot) = store.with_snapshot(start).await?;
        catch_panic(query.write_to(sink)).await?;
        Ok(snapshot)
    }
}
