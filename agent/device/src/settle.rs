//! Waiting for the screen after an action: until two layouts in a row agree.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use crate::Result;
use crate::perception::Scene;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settle {
    /// The least time between the two.
    pub interval: Duration,
    /// How long after the action a screen that has not changed at all may still begin to.
    pub patience: Duration,
    /// When to take a screen that keeps moving as it is. Zero reads it once.
    pub limit: Duration,
    /// On a phone whose reads are slow, return the first read after an action, with [`crate::Snapshot::is_unconfirmed`]
    /// set. The next snapshot confirms it or replaces it, and the caller must take that before it acts.
    pub may_be_early: bool,
    /// On such a phone, return the last snapshot again if no action has followed it and it is younger than a read takes.
    pub may_be_recent: bool,
}

impl Default for Settle {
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

/// An action that no snapshot has followed yet.
#[derive(Clone, Copy, Debug)]
pub struct UnsettledAction {
    pub since: Instant,
    /// The fingerprint of the screen before it.
    pub before: Option<u64>,
    /// When a layout was asked for after it, and that layout's fingerprint.
    pub first_read: Option<(Instant, u64)>,
}

impl UnsettledAction {
    /// Describes an action that has just ended.
    pub fn after(before: Option<u64>) -> Self {
        Self { since: Instant::now(), before, first_read: None }
    }
}

/// Equal for two layouts that a person would call the same.
pub fn fingerprint(layout: &[u8]) -> Result<u64> {
    Ok(Scene::parse(layout)?.fingerprint())
}

impl Settle {
    /// `read` is told whether to take a screenshot, and gives the layout's fingerprint with what it read.
    /// Returns the last reading, and whether the screen was still changing.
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
        let (mut asked, mut last) = match first_read {
            Some(first_read) => first_read,
            None => (Instant::now(), read(false).await?.0),
        };
        // The screenshot is taken along with the layout that confirms the one before it.
        loop {
            let next = asked + self.interval;
            let is_waiting = Some(last) == before && next < patient_until;
            sleep_until(next.min(deadline)).await;
            asked = Instant::now();
            let (now, reading) = read(with_screenshot && !is_waiting).await?;
            let moving = std::mem::replace(&mut last, now) != now;
            if !is_waiting && (!moving || Instant::now() >= deadline) {
                return Ok((reading, moving));
            }
        }
    }
}
