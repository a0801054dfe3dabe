//! Waits for the screen to settle after an action. A screen has settled when two layouts in a row are the
//! same.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use crate::Result;
use crate::perception::LayeredLayout;

/// The options for waiting until the screen stops changing after an action.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SettleOptions {
    /// The minimum time between the two layouts that are compared.
    pub interval: Duration,
    /// How long after the action to keep waiting if the screen has not changed at all yet.
    pub patience: Duration,
    /// The longest wait, after which a screen that still changes is returned as it is. With zero, the screen
    /// is read once.
    pub limit: Duration,
    /// Allows a slow phone to return the first read after an action, with [`crate::ScreenSnapshot::is_unconfirmed`]
    /// set. The next snapshot confirms or replaces that read, and the caller must take it before acting.
    pub may_be_early: bool,
    /// Allows a slow phone to return its last snapshot again, if no action has followed it and its age is
    /// less than the time that a read takes.
    pub may_be_recent: bool,
}

impl Default for SettleOptions {
    fn default() -> Self {
        Self {
            interval: Duration::from_millis(120),
            patience: Duration::from_millis(600),
            limit: Duration::from_secs(3),
            may_be_early: false,
            may_be_recent: false,
        }
    }
}

/// An action after which the screen has not yet been seen to settle.
#[derive(Clone, Copy, Debug)]
pub struct UnsettledAction {
    /// When the action ended.
    pub since: Instant,
    /// The fingerprint of the screen before the action, if it is known.
    pub before: Option<u64>,
    /// When the first layout after the action was requested, and that layout's fingerprint.
    pub first_read: Option<(Instant, u64)>,
}

impl UnsettledAction {
    /// Describes an action that has just ended. `before` is the fingerprint of the screen before it.
    pub fn after(before: Option<u64>) -> Self {
        Self { since: Instant::now(), before, first_read: None }
    }
}

/// Returns a hash that is equal for two layouts that look the same to a person.
pub fn fingerprint(layout: &[u8]) -> Result<u64> {
    Ok(LayeredLayout::parse(layout)?.fingerprint())
}

impl SettleOptions {
    /// Calls `read` until the screen has settled after `action`. Without an action, it calls `read` once.
    ///
    /// The argument of `read` says whether to take a screenshot. `read` returns the layout's fingerprint and
    /// a value. This function returns the last such value, and whether the screen was still changing.
    pub async fn read<T, Read: Future<Output = Result<(u64, T)>>>(
        self,
        action: Option<UnsettledAction>,
        with_screenshot: bool,
        mut read: impl FnMut(bool) -> Read,
    ) -> Result<(T, bool)> {
        let Some(UnsettledAction { since, before, first_read }) = action.filter(|_| !self.limit.is_zero())
        else {
            return Ok((read(with_screenshot).await?.1, false));
        };
        let deadline = Instant::now() + self.limit;
        let patient_until = (since + self.patience).min(deadline);
        let (mut requested_at, mut previous) = match first_read {
            Some(first_read) => first_read,
            None => (Instant::now(), read(false).await?.0),
        };
        loop {
            let next_read = requested_at + self.interval;
            let awaits_first_change = Some(previous) == before && next_read < patient_until;
            sleep_until(next_read.min(deadline)).await;
            requested_at = Instant::now();
            // A screenshot is taken only with a layout that may be the last.
            let (current, value) = read(with_screenshot && !awaits_first_change).await?;
            let moving = current != previous;
            previous = current;
            if !awaits_first_change && (!moving || Instant::now() >= deadline) {
                return Ok((value, moving));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The screen has the fingerprint 0 before the action, and then `fingerprints`, one for each read.
    /// `expected` is the number of reads, and whether the screen was still changing.
    async fn check(
        settle: SettleOptions,
        fingerprints: impl IntoIterator<Item = u64>,
        expected: (usize, bool),
    ) {
        let mut reads = fingerprints.into_iter().zip(1..);
        let read = |_| std::future::ready(Ok(reads.next().unwrap()));
        assert_eq!(settle.read(Some(UnsettledAction::after(Some(0))), false, read).await, Ok(expected));
    }

    #[tokio::test]
    async fn reading_stops_when_two_layouts_agree_or_at_the_limit() {
        let hour = Duration::from_secs(3600);
        let settle = SettleOptions {
            interval: Duration::ZERO,
            patience: hour,
            limit: hour,
            ..SettleOptions::default()
        };
        check(settle, [1, 1], (2, false)).await;
        check(settle, [1, 2, 3, 3], (4, false)).await;
        check(settle, [0, 0, 0, 1, 1], (5, false)).await;
        check(SettleOptions { patience: Duration::ZERO, ..settle }, [0, 0, 0, 1, 1], (2, false)).await;
        check(SettleOptions { limit: Duration::from_nanos(1), ..settle }, 1.., (2, true)).await;
        check(SettleOptions { limit: Duration::ZERO, ..settle }, 1.., (1, false)).await;
    }
}
