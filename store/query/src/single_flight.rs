//! One piece of work for all who ask for it at once.

use std::time::Instant;

use tokio::sync::Mutex;

/// Those who wait hold no thread: each thread that took a turn would keep the memory that it used.
pub(super) struct Latest<T>(Mutex<Option<(Instant, T)>>);

impl<T> Default for Latest<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone + Send + 'static> Latest<T> {
    /// The result of some `work` that began after this call did, and so is as fresh as its own would be.
    pub async fn get<E: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, E> + Send + 'static,
    ) -> Result<T, E> {
        let asked = Instant::now();
        let mut latest = self.0.lock().await;
        if let Some((_, result)) = latest.as_ref().filter(|(began, _)| *began > asked) {
            return Ok(result.clone());
        }
        let began = Instant::now();
        let done = tokio::task::spawn_blocking(work).await;
        let result = done.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))?;
        Ok(latest.insert((began, result)).1.clone())
    }
}
