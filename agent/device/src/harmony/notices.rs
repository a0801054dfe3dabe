//! Detects toasts, dialogs, crashes and freezes.
//!
//! The system log says when a toast or a dialog appears, but only a layout shows its text, so both are used.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use events::{DeviceNotice, DeviceNoticeKind};
use tokio::time::{Instant, sleep};

use super::{POLL_INTERVAL, SharedPhone};
use crate::error::ignore_unless_lost;
use crate::hdc::Command;
use crate::parsers::logs::{self, FaultLogEntry};
use crate::perception::LayeredLayout;
use crate::{LogLine, ModalKind, Result};

const OVERLAY_TAGS: &str = "AceOverlay,AceFocus";
/// A log line and a layout that are less than this far apart are taken to show the same overlay.
const SAME_OVERLAY_WINDOW: Duration = Duration::from_secs(3);
const MAX_PENDING_NOTICES: usize = 200;
const MAX_LINE_BYTES: usize = 1 << 20;

/// The notices that the caller has not taken yet, and the state that keeps each from being reported twice.
#[derive(Default)]
pub(super) struct NoticeTracker {
    pending: VecDeque<DeviceNotice>,
    toast: OverlayState,
    dialog: OverlayState,
    /// The fault log's entries that are already known. It is `None` until the fault log is first read.
    known_faults: Option<HashSet<FaultLogEntry>>,
}

/// The overlays that are reported as notices.
#[derive(Clone, Copy)]
enum OverlayKind {
    Toast,
    Dialog,
}

impl OverlayKind {
    fn modal_kind(self) -> ModalKind {
        match self {
            Self::Toast => ModalKind::Toast,
            Self::Dialog => ModalKind::Dialog,
        }
    }

    fn notice_kind(self) -> DeviceNoticeKind {
        match self {
            Self::Toast => DeviceNoticeKind::Toast,
            Self::Dialog => DeviceNoticeKind::Dialog,
        }
    }
}

#[derive(Default)]
struct OverlayState {
    /// The first text of the overlay in the last layout. Only the first is compared, because a dialog's other
    /// texts may be a countdown.
    showing: Option<String>,
    /// When an overlay of this kind was last announced. For a toast, it is cleared once a log line is matched
    /// with it.
    announced: Option<Instant>,
}

impl NoticeTracker {
    /// Announces any toast or dialog in `scene` that was not in the previous layout.
    pub fn record_scene(&mut self, scene: &LayeredLayout) {
        for kind in [OverlayKind::Toast, OverlayKind::Dialog] {
            let Some(texts) = scene.overlay_texts(kind.modal_kind()) else {
                self.overlay(kind).showing = None;
                continue;
            };
            let first = Some(texts.first().cloned().unwrap_or_default());
            if first != self.overlay(kind).showing {
                self.overlay(kind).showing = first;
                let text = Some(texts.join(" | ")).filter(|text| !text.is_empty());
                self.announce(kind, scene.app(), text);
            }
        }
    }

    fn overlay(&mut self, kind: OverlayKind) -> &mut OverlayState {
        match kind {
            OverlayKind::Toast => &mut self.toast,
            OverlayKind::Dialog => &mut self.dialog,
        }
    }

    fn announce(&mut self, kind: OverlayKind, app: Option<&str>, text: Option<String>) {
        self.overlay(kind).announced = Some(Instant::now());
        if self.pending.len() == MAX_PENDING_NOTICES {
            self.pending.pop_front();
        }
        self.pending.push_back(DeviceNotice { kind: kind.notice_kind(), app: app.map(Into::into), text });
    }

    /// Returns true if the overlay that a log line reports has already been announced from a layout.
    fn match_log_line(&mut self, kind: OverlayKind) -> bool {
        let overlay = self.overlay(kind);
        let is_recent = |time: Instant| time.elapsed() < SAME_OVERLAY_WINDOW;
        match kind {
            // Each toast writes one log line, so a second line is a second toast even if its text is the
            // same.
            OverlayKind::Toast => overlay.announced.take().is_some_and(is_recent),
            OverlayKind::Dialog => overlay.announced.is_some_and(is_recent) || overlay.showing.is_some(),
        }
    }
}

/// Returns the kind of overlay whose appearance `line` reports, if any.
fn announced_overlay(line: &LogLine) -> Option<OverlayKind> {
    let says = |words| line.message.contains(words);
    if says("Toast node mount") {
        Some(OverlayKind::Toast)
    } else if says("open custom dialog") || (says("FocusView: Dialog/") && says(" show")) {
        Some(OverlayKind::Dialog)
    } else {
        None
    }
}

impl SharedPhone {
    pub(super) async fn take_notices(&self) -> Result<Vec<DeviceNotice>> {
        let fetched = self.state().early_faults.take();
        let faults = match fetched {
            Some(faults) => faults,
            None => self.fault_notices().await?,
        };
        Ok(self.state().notices.pending.drain(..).chain(faults).collect())
    }

    /// Returns the crashes and freezes since the last call.
    pub(super) async fn fault_notices(&self) -> Result<Vec<DeviceNotice>> {
        let mut faults = Vec::new();
        if self.settings.watch {
            for fault in self.new_faults().await? {
                let text = ignore_unless_lost(self.fault_report(&fault).await)?
                    .as_deref()
                    .and_then(logs::parse_fault_summary);
                faults.push(DeviceNotice { kind: fault.kind, app: Some(fault.package), text });
            }
        }
        Ok(faults)
    }

    pub(super) async fn recent_log(&self, lines: usize) -> Result<Vec<LogLine>> {
        let tail = Command::new("hilog -x").pipe(Command::new("tail -n").arg(lines));
        Ok(self.shell.run_for_text(tail).await?.lines().filter_map(logs::parse_log_line).collect())
    }

    pub(super) async fn fault_log(&self, package: &str) -> Result<Option<String>> {
        match self.faults().await?.iter().rfind(|fault| fault.package == package) {
            Some(fault) => self.fault_report(fault).await.map(Some),
            None => Ok(None),
        }
    }

    /// Returns the fault log's entries that were not there at the last call. The first call returns none.
    pub(super) async fn new_faults(&self) -> Result<Vec<FaultLogEntry>> {
        let Some(mut faults) = ignore_unless_lost(self.faults().await)? else { return Ok(Vec::new()) };
        let mut state = self.state();
        let known = state.notices.known_faults.get_or_insert_with(|| faults.iter().cloned().collect());
        faults.retain(|fault| known.insert(fault.clone()));
        Ok(faults)
    }

    async fn faults(&self) -> Result<Vec<FaultLogEntry>> {
        let list = Command::new("hidumper -s 1201 -a").arg("-p Faultlogger -l");
        Ok(logs::parse_faults(&self.shell.run_for_text(list).await?))
    }

    async fn fault_report(&self, fault: &FaultLogEntry) -> Result<String> {
        self.shell
            .run_for_text(
                Command::new("hidumper -s 1201 -a").arg(format!("-p Faultlogger -f {}", fault.name)),
            )
            .await
    }

    /// Returns the log's existing lines about overlays. A new log stream starts by repeating these.
    pub(super) async fn overlay_log(&self) -> Result<HashSet<String>> {
        let text = self.shell.run_for_text(Command::new("hilog -x -T").arg(OVERLAY_TAGS)).await?;
        Ok(text.lines().map(|line| line.trim().to_owned()).collect())
    }

    /// Streams the log, and captures each overlay that is not in `old_lines`. If the stream fails, overlays
    /// are still detected in the layouts that are read for other purposes.
    pub(super) async fn follow_log(self: Arc<Self>, old_lines: HashSet<String>) {
        let Ok(mut stream) = self.shell.stream(Command::new("exec hilog -T").arg(OVERLAY_TAGS)).await else {
            return;
        };
        let mut unread = Vec::new();
        while unread.len() < MAX_LINE_BYTES && stream.read_frame(&mut unread).await.unwrap_or(false) {
            let whole_lines = memchr::memrchr(b'\n', &unread).map_or(0, |end| end + 1);
            let text = String::from_utf8_lossy(unread.drain(..whole_lines).as_slice()).into_owned();
            let new_lines = text.lines().filter(|line| !old_lines.contains(line.trim()));
            for line in new_lines.filter_map(logs::parse_log_line) {
                if let Some(kind) = announced_overlay(&line) {
                    self.capture_overlay(kind, line.process.as_deref()).await;
                }
            }
        }
        tracing::debug!("{}: the log stream has ended", self.facts.serial);
    }

    /// Reads the screen while the overlay is still there. If that does not find it, the overlay is announced
    /// without its text.
    async fn capture_overlay(&self, kind: OverlayKind, app: Option<&str>) {
        if self.state().notices.match_log_line(kind) {
            return;
        }
        self.state().notices.overlay(kind).showing = None;
        // An overlay is logged just before it is drawn, so the first read may be too early.
        for pause in [Duration::ZERO, POLL_INTERVAL * 2] {
            sleep(pause).await;
            _ = self.read_scene().await;
            if self.state().notices.match_log_line(kind) {
                return;
            }
        }
        let notices = &mut self.state().notices;
        notices.announce(kind, app, None);
        notices.match_log_line(kind);
    }
}
