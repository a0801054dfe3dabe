//! Limits how often a suite run's report files are rewritten.

use parking_lot::Mutex;
use std::time::Instant;

use events::Body;

/// After each write, the next one waits this many times as long as the write took.
const PAUSE_FACTOR: u32 = 20;

/// Keeps the time spent on report files to a small share of the run, although each write takes longer as the
/// suite grows.
#[derive(Default)]
pub struct WriteThrottle(Mutex<ThrottleState>);

#[derive(Default)]
struct ThrottleState {
    paused_until: Option<Instant>,
    is_outdated: bool,
}

impl WriteThrottle {
    /// Calls `write` if the files are outdated after `event` and the pause is over. The last event always writes.
    pub fn write_if_due(&self, event: &Body, write: impl FnOnce()) {
        let mut state = self.0.lock();
        state.is_outdated |= !matches!(event, Body::CaseAssigned(_));
        let start = Instant::now();
        let is_paused = state.paused_until.is_some_and(|end| start < end);
        if matches!(event, Body::SuiteFinished(_)) || (state.is_outdated && !is_paused) {
            write();
            state.paused_until = Some(Instant::now() + start.elapsed() * PAUSE_FACTOR);
            state.is_outdated = false;
        }
    }
}
