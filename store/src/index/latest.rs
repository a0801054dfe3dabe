//! One piece of work for all who ask for it at once.

use std::sync::{Mutex, PoisonError};
use std::time::Instant;

pub(super) struct Latest<T>(Mutex<Option<(Instant, T)>>);

impl<T> Default for Latest<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Latest<T> {
    /// The result of some `work` that began after this call did, and so is as fresh as its own would be.
    pub fn get<E>(&self, work: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        let asked = Instant::now();
        let mut latest = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, result)) = latest.as_ref().filter(|(began, _)| *began > asked) {
            return Ok(result.clone());
        }
        let began = Instant::now();
        Ok(latest.insert((began, work()?)).1.clone())
    }
}
