//! Lets concurrent callers share one run of some blocking work.

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::Mutex;

/// Runs one piece of work at a time, and keeps the latest result with the time when its work began.
///
/// Waiting callers do not hold a thread. If each caller ran the work on its own thread, each of those threads would
/// keep the memory that the work used.
pub(crate) struct SingleFlight<T>(Arc<Mutex<Option<(Instant, T)>>>);

impl<T> Default for SingleFlight<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T: Clone + Send + 'static> SingleFlight<T> {
    /// Returns the result of some `work` that began after this call did, and so is as fresh as the caller's own.
    ///
    /// The future may be dropped at any time. Work that has begun then runs to its end, and later callers wait.
    pub async fn run<E: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, E> + Send + 'static,
    ) -> Result<T, E> {
        let requested_at = Instant::now();
        let mut latest = self.0.clone().lock_owned().await;
        if let Some((_, result)) = latest.as_ref().filter(|(began_at, _)| *began_at > requested_at) {
            return Ok(result.clone());
        }
        // The task owns the lock, so dropping this future does not release it.
        let span = tracing::Span::current();
        let task = tokio::task::spawn_blocking(move || {
            let began_at = Instant::now();
            let result = span.in_scope(work)?;
            *latest = Some((began_at, result.clone()));
            Ok(result)
        });
        task.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};
    use std::time::Duration;

    use super::*;

    #[tokio::test]
    async fn cancelled_callers_start_no_more_work_and_waiting_callers_share_one_run() {
        let flight = SingleFlight::default();
        let runs = Arc::new(AtomicUsize::new(0));
        let count_run = || {
            let runs = runs.clone();
            move || Ok::<_, ()>(runs.fetch_add(1, Ordering::SeqCst) + 1)
        };
        let patience = Duration::from_millis(20);

        let (began, has_begun) = tokio::sync::oneshot::channel();
        let (release, released) = std::sync::mpsc::channel::<()>();
        let blocked = flight.run(move || {
            began.send(())?;
            _ = released.recv();
            Ok::<_, ()>(0)
        });
        tokio::select! {
            _ = blocked => panic!("the work was not released yet"),
            _ = has_begun => {}
        }
        for _ in 0..3 {
            assert!(tokio::time::timeout(patience, flight.run(count_run())).await.is_err());
        }
        let release_later = async {
            tokio::time::sleep(patience).await;
            drop(release);
        };
        let (first, second, ()) =
            tokio::join!(flight.run(count_run()), flight.run(count_run()), release_later);
        assert_eq!((first, second), (Ok(1), Ok(1)));
        assert_eq!(flight.run(count_run()).await, Ok(2));
    }
}
