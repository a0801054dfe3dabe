//! What the last reads of the screen showed and how long they took, by which a slow phone is read less often.

use std::time::Duration;

use tokio::time::Instant;

use crate::{Size, Snapshot};

/// A phone whose quickest layout takes less than this loses little by reading twice, so it takes no short cut.
const SLOW_LAYOUT_THRESHOLD: Duration = Duration::from_millis(30);
/// After this many actions in a row whose first read was not the settled screen, early reads are no longer given.
const MAX_MISSES: u32 = 2;

/// One layout, with the facts of it that a snapshot needs.
#[derive(Clone)]
pub(super) struct LayoutRead {
    pub json: Vec<u8>,
    pub fingerprint: u64,
    pub app: Option<String>,
    pub size: Size,
    pub asked: Instant,
}

#[derive(Default)]
pub(super) struct ReadHistory {
    /// The latest layout, unless the phone has had input since.
    pub latest: Option<LayoutRead>,
    /// The latest settled snapshot and when it ended, unless the phone has had input since.
    recent: Option<(Instant, Snapshot)>,
    min_layout_time: Option<Duration>,
    pub screenshot_time: Duration,
    misses: u32,
    /// How many snapshots and actions have been asked for.
    pub request_count: u64,
}

impl ReadHistory {
    pub fn record_layout(&mut self, layout: LayoutRead) {
        let time = layout.asked.elapsed();
        self.min_layout_time = Some(self.min_layout_time.map_or(time, |quickest| quickest.min(time)));
        self.latest = Some(layout);
    }

    /// With `has_looked`, the action ended by reading its own effect, and that read still stands.
    pub fn record_action(&mut self, has_read_screen: bool) {
        self.latest.take_if(|_| !has_read_screen);
        self.recent = None;
    }

    /// `first_read` is the fingerprint of the first layout after the action, if the snapshot followed one.
    pub fn record_settled(&mut self, snapshot: &Snapshot, fingerprint: u64, first_read: Option<u64>) {
        if let Some(first_read) = first_read {
            self.misses = if first_read == fingerprint { 0 } else { self.misses + 1 };
        }
        self.recent = self.is_slow().then(|| (Instant::now(), snapshot.clone()));
    }

    pub fn is_slow(&self) -> bool {
        self.layout_time() >= SLOW_LAYOUT_THRESHOLD
    }

    pub fn layout_time(&self) -> Duration {
        self.min_layout_time.unwrap_or_default()
    }

    /// An early read that turns out wrong costs the caller a model call, so it is given only while it tends to hold.
    pub fn allows_early_snapshot(&self) -> bool {
        self.is_slow() && self.misses < MAX_MISSES
    }

    /// A new read would describe a moment about as far back by the time that it arrived.
    pub fn recent(&self, with_screenshot: bool) -> Option<Snapshot> {
        let (ended, snapshot) = self.recent.as_ref()?;
        let is_usable = ended.elapsed() < self.layout_time()
            && !snapshot.moving
            && (snapshot.screenshot.is_some() || !with_screenshot);
        is_usable.then(|| snapshot.clone())
    }
}
