//! Keeps file and network work off the async threads.

use tokio::sync::Semaphore;

/// Each thread keeps the memory that it has used, so a burst of requests must not get one thread each.
const MAX_THREADS: usize = 16;

/// Runs `work` on a thread that may block. A panic in `work` is passed on to the caller.
pub(crate) async fn run_blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    static THREADS: Semaphore = Semaphore::const_new(MAX_THREADS);
    let permit = THREADS.acquire().await;
    let span = tracing::Span::current();
    let task = tokio::task::spawn_blocking(move || {
        // The thread holds the permit, because the work goes on even if the request is cancelled.
        let _permit = permit;
        span.in_scope(work)
    });
    task.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
