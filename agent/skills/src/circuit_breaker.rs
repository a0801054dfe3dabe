//! Refuses calls to a skill that keeps failing.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// The circuit breaker refused a call.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error(
    "it has failed {failures} times in a row, so calls to it are refused for {:.0} s more",
    remaining.as_secs_f64().ceil()
)]
pub(crate) struct CircuitOpen {
    failures: u32,
    remaining: Duration,
}

pub(crate) struct CircuitBreaker {
    max_failures: u32,
    pause: Duration,
    /// The skills whose last call failed, by label.
    failing: Mutex<HashMap<String, FailureStreak>>,
}

struct FailureStreak {
    count: u32,
    /// The time of the last failure, or of the last trial call after it.
    paused_at: Instant,
}

impl CircuitBreaker {
    pub fn new(max_failures: u32, pause: Duration) -> Self {
        Self { max_failures, pause, failing: Mutex::default() }
    }

    /// Decides whether `skill` may be called. After each pause, one trial call is allowed.
    pub fn allow_call(&self, skill: &str, now: Instant) -> Result<(), CircuitOpen> {
        let mut failing = self.failing.lock();
        let Some(streak) = failing.get_mut(skill).filter(|streak| streak.count >= self.max_failures) else {
            return Ok(());
        };
        let remaining = self.pause.saturating_sub(now.duration_since(streak.paused_at));
        if !remaining.is_zero() {
            return Err(CircuitOpen { failures: streak.count, remaining });
        }
        streak.paused_at = now;
        Ok(())
    }

    pub fn record_success(&self, skill: &str) {
        self.failing.lock().remove(skill);
    }

    pub fn record_failure(&self, skill: &str, now: Instant) {
        let mut failing = self.failing.lock();
        let count = failing.get(skill).map_or(0, |streak| streak.count) + 1;
        failing.insert(skill.to_owned(), FailureStreak { count, paused_at: now });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word of `script` is an action and its time in seconds: `f` fails, `s` succeeds, `+` expects a
    /// call to be allowed and `-` expects it to be refused. The breaker opens for 10 s after 2 failures.
    #[track_caller]
    fn check(script: &str) {
        let breaker = CircuitBreaker::new(2, Duration::from_secs(10));
        let start = Instant::now();
        for word in script.split(' ') {
            let (action, seconds) = word.split_at(1);
            let now = start + Duration::from_secs(seconds.parse().unwrap());
            match action {
                "f" => breaker.record_failure("a", now),
                "s" => breaker.record_success("a"),
                _ => assert_eq!(breaker.allow_call("a", now).is_ok(), action == "+", "at {word}"),
            }
            assert_eq!(breaker.allow_call("another", now), Ok(()));
        }
    }

    #[test]
    fn only_failures_in_a_row_open_the_circuit() {
        check("+0 f0 +0 f1 -1 -10");
        check("f0 s1 f2 +2");
    }

    #[test]
    fn one_trial_call_is_allowed_after_each_pause() {
        check("f0 f0 +10 -10 -19 +20");
        check("f0 f0 +10 s11 +11 +11 f12 +12");
        check("f0 f0 +10 f15 -24 +25");
    }
}
