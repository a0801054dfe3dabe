//! Enforces the limits of a query in a process that ends after that query.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use datafusion::prelude::SessionContext;
use parking_lot::{Mutex, MutexGuard};
use tokio::runtime::Handle;

use super::{TemporaryFolder, allocator};
use crate::sql::{RunningQuery, catch_panic, parse};
use crate::{QueryError, QueryLimits, ResultWriter, Snapshot, Store};

const CHECK_INTERVAL: Duration = Duration::from_millis(25);
/// The planner recurses deeply.
const STACK_BYTES: usize = 16 << 20;
/// DataFusion does not count the buffered result, so the cap is higher than its limit by this much.
const OUTPUT_ALLOWANCE_BYTES: usize = 128 << 20;
/// DataFusion does not count the rows that each core is decoding either.
const ALLOWANCE_PER_CORE_BYTES: usize = 64 << 20;

/// Runs one query on threads of its own, and gives up on it as soon as it exceeds a limit.
///
/// A query's threads cannot be stopped, so the process must exit soon after. Memory is capped only if the global
/// allocator is a [`CappedAllocator`](super::CappedAllocator).
pub struct Watchdog {
    limits: QueryLimits,
    query_runtime: Handle,
    stopwatch: Stopwatch,
    temporary_folder: TemporaryFolder,
}

impl Watchdog {
    /// Starts the threads. A process may call this only once.
    pub fn new(limits: QueryLimits) -> Result<Self, QueryError> {
        let folder = TemporaryFolder::create();
        Self::in_folder(limits, folder.clone()).inspect_err(|_| folder.delete())
    }

    /// Works like [`Self::new`], with a temporary folder that exists already.
    pub(super) fn in_folder(
        limits: QueryLimits,
        temporary_folder: TemporaryFolder,
    ) -> Result<Self, QueryError> {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .enable_all()
            .thread_stack_size(STACK_BYTES)
            .on_thread_start(allocator::mark_query_thread)
            .build()
            .map_err(QueryError::failed)?;
        let query_runtime = runtime.handle().clone();
        // Dropping the runtime would wait for the query.
        std::mem::forget(runtime);

        // A panic of the query is reported as its error, and not as a bug in the program.
        let report_panic = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            if !allocator::is_query_thread() {
                report_panic(panic);
            }
        }));

        temporary_folder.use_for_this_process();
        Ok(Self { limits, query_runtime, stopwatch: Stopwatch::default(), temporary_folder })
    }

    /// Returns the folder of the query's temporary files. Dropping the watchdog deletes it.
    pub fn temporary_folder(&self) -> TemporaryFolder {
        self.temporary_folder.clone()
    }

    /// Wraps `out`, so that waiting for its reader does not count towards the time limit.
    pub fn untimed<W: Write + Send>(&self, out: W) -> impl Write + Send + use<W> {
        UntimedWriter { out, stopwatch: self.stopwatch.clone() }
    }

    /// Runs a query on the runs as they are now. Returns the snapshot that it used, and the number of rows.
    ///
    /// The limits do not apply to the update of the index.
    pub async fn query(
        &self,
        store: &Arc<Store>,
        sql: &str,
        mut writer: ResultWriter<impl Write + Send + 'static>,
    ) -> Result<(Snapshot, usize), QueryError> {
        // A query that will be refused should not wait for the index.
        let text = sql.to_owned();
        self.apply_limits();
        self.watch(async move { parse(&SessionContext::new(), &text).map(drop) }).await?;
        self.lift_limits();

        let start =
            |snapshot: Snapshot| async move { Ok((self.start(snapshot.clone(), sql).await?, snapshot)) };
        let (query, snapshot) = store.with_snapshot(start).await?;
        let write = async move {
            query.write_to(&mut writer).await?;
            Ok(writer.finish()?)
        };
        Ok((snapshot, self.watch(write).await?))
    }

    /// Starts the query. The limits apply from now on, unless the query needs another snapshot.
    pub(super) async fn start(&self, snapshot: Snapshot, sql: &str) -> Result<RunningQuery, QueryError> {
        let (sql, limits) = (sql.to_owned(), self.limits);
        self.apply_limits();
        let started = self.watch(async move { snapshot.start(&sql, &[], limits).await }).await;
        if matches!(started, Err(QueryError::Unreadable(_))) {
            self.lift_limits();
        }
        started
    }

    /// Runs `work` on the query's threads, until it ends or a limit is exceeded.
    pub(super) async fn watch<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, QueryError>> + Send + 'static,
    ) -> Result<T, QueryError> {
        // The work gets a thread that may block, because it writes the output.
        let mut task = self.query_runtime.spawn_blocking(|| Handle::current().block_on(catch_panic(work)));
        loop {
            if let Ok(joined) = tokio::time::timeout(CHECK_INTERVAL, &mut task).await {
                return joined.map_err(QueryError::failed)?;
            }
            if allocator::is_cap_exceeded() {
                return Err(QueryError::OutOfMemory);
            }
            if self.stopwatch.elapsed() > self.limits.time {
                return Err(QueryError::TimedOut(self.limits.time));
            }
        }
    }

    fn apply_limits(&self) {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let allowance = OUTPUT_ALLOWANCE_BYTES + cores * ALLOWANCE_PER_CORE_BYTES;
        allocator::set_cap(self.limits.memory_bytes.saturating_add(allowance));
        self.stopwatch.resume();
    }

    fn lift_limits(&self) {
        allocator::remove_cap();
        self.stopwatch.pause();
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        self.temporary_folder.delete();
    }
}

/// Measures the time that counts towards the limit. It starts paused, and its clones share that time.
#[derive(Clone, Default)]
struct Stopwatch(Arc<Mutex<StopwatchState>>);

#[derive(Default)]
struct StopwatchState {
    before_last_pause: Duration,
    resumed_at: Option<Instant>,
}

impl Stopwatch {
    fn state(&self) -> MutexGuard<'_, StopwatchState> {
        self.0.lock()
    }

    fn resume(&self) {
        self.state().resumed_at.get_or_insert_with(Instant::now);
    }

    fn pause(&self) {
        let mut state = self.state();
        if let Some(resumed_at) = state.resumed_at.take() {
            state.before_last_pause += resumed_at.elapsed();
        }
    }

    fn elapsed(&self) -> Duration {
        let state = self.state();
        state.before_last_pause + state.resumed_at.map_or(Duration::ZERO, |time| time.elapsed())
    }
}

struct UntimedWriter<W> {
    out: W,
    stopwatch: Stopwatch,
}

impl<W> UntimedWriter<W> {
    fn while_paused<T>(&mut self, write: impl FnOnce(&mut W) -> T) -> T {
        self.stopwatch.pause();
        let written = write(&mut self.out);
        self.stopwatch.resume();
        written
    }
}

impl<W: Write> Write for UntimedWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.while_paused(|out| out.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.while_paused(W::flush)
    }
}
