//! Records what the last reads of the screen showed and how long they took, so that a slow phone can be read
//! less often.

use std::time::Duration;

use tokio::time::Instant;

use crate::{ScreenSnapshot, Size};

/// A phone is slow if its fastest layout read takes at least this long. A faster phone loses little by
/// reading twice, so it never returns an early or a cached snapshot.
const SLOW_LAYOUT_THRESHOLD: Duration = Duration::from_millis(30);
/// Early snapshots stop after this many actions in a row whose first read was not the settled screen.
const MAX_MISSES: u32 = 2;

/// One layout, with the properties of it that a snapshot needs.
#[derive(Clone)]
pub(super) struct LayoutRead {
    pub json: Vec<u8>,
    pub fingerprint: u64,
    pub app: Option<String>,
    pub size: Size,
    /// When the layout was requested.
    pub requested_at: Instant,
}

#[derive(Default)]
pub(super) struct ReadHistory {
    /// The latest layout, unless the phone has had input since.
    pub latest: Option<LayoutRead>,
    /// The latest settled snapshot and when it ended, unless the phone has had input since.
    recent: Option<(Instant, ScreenSnapshot)>,
    min_layout_time: Option<Duration>,
    /// How long the last screenshot took.
    pub screenshot_time: Duration,
    /// The number of actions in a row whose first read was not the settled screen.
    misses: u32,
    /// The number of snapshots and actions that have been requested.
    pub request_count: u64,
}

impl ReadHistory {
    pub fn record_layout(&mut self, layout: LayoutRead) {
        let time = layout.requested_at.elapsed();
        self.min_layout_time = Some(self.min_layout_time.map_or(time, |quickest| quickest.min(time)));
        self.latest = Some(layout);
    }

    /// Discards the reads that an action has made stale. `has_read_screen` says that the action ended by
    /// reading the screen, so that the latest layout is still valid.
    pub fn record_action(&mut self, has_read_screen: bool) {
        if !has_read_screen {
            self.latest = None;
        }
        self.recent = None;
    }

    /// Records a settled snapshot. `first_read` is the fingerprint of the first layout after the action, if
    /// the snapshot followed an action.
    pub fn record_settled(&mut self, snapshot: &ScreenSnapshot, fingerprint: u64, first_read: Option<u64>) {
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

    /// Returns true if the phone is slow and its first reads have been reliable. A wrong early snapshot costs
    /// the caller a model call.
    pub fn allows_early_snapshot(&self) -> bool {
        self.is_slow() && self.misses < MAX_MISSES
    }

    /// Returns the last settled snapshot if its age is less than the time that a read takes. A new read would
    /// be about as old by the time that it arrived.
    pub fn recent(&self, with_screenshot: bool) -> Option<ScreenSnapshot> {
        let (ended, snapshot) = self.recent.as_ref()?;
        let is_usable = ended.elapsed() < self.layout_time()
            && !snapshot.moving
            && (snapshot.screenshot.is_some() || !with_screenshot);
        is_usable.then(|| snapshot.clone())
    }
}
