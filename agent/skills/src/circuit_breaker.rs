//! Cutting off a skill that keeps failing.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::Limits;

/// By skill: its failures in a row, and when it was last tried after the last of them.
#[derive(Default)]
pub(crate) struct Breaker(Mutex<HashMap<String, (u32, Instant)>>);

impl Breaker {
    /// After each pause, one call is let through. The error is for the others.
    pub fn admit(&self, skill: &str, limits: &Limits) -> Result<(), String> {
        let mut failing = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let Some((failures, tried)) =
            failing.get_mut(skill).filter(|(failures, _)| *failures >= limits.breaker_failures)
        else {
            return Ok(());
        };
        match limits.breaker_pause.saturating_sub(tried.elapsed()) {
            Duration::ZERO => *tried = Instant::now(),
            left => {
                return Err(format!(
                    "it has failed {failures} times in a row, and is cut off for {:.0} s more",
                    left.as_secs_f64().ceil()
                ));
            }
        }
        Ok(())
    }

    pub fn note(&self, skill: &str, has_failed: bool) {
        let mut failing = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let before = failing.remove(skill).map_or(0, |(failures, _)| failures);
        failing.extend(has_failed.then(|| (skill.to_owned(), (before + 1, Instant::now()))));
    }
}
