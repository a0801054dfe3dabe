//! Toasts, dialogs, crashes and freezes. The log says when an overlay comes, and only a layout says what it reads.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use events::{DeviceNotice, DeviceNoticeKind};
use tokio::time::{Instant, sleep};

use super::{POLL_INTERVAL, Phone};
use crate::error::ignore_unless_lost;
use crate::hdc::Command;
use crate::parsers::logs::{self, FaultLogEntry};
use crate::perception::Scene;
use crate::{LogLine, ModalKind, Result};

const OVERLAY_TAGS: &str = "AceOverlay,AceFocus";
/// A log line and a layout this close together tell of the same overlay.
const SAME_OVERLAY_WINDOW: Duration = Duration::from_secs(3);
const MAX_PENDING_NOTICES: usize = 200;
const MAX_LINE_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(super) struct NoticeTracker {
    pending: VecDeque<DeviceNotice>,
    toast: OverlayState,
    dialog: OverlayState,
    /// `None` until the fault log has first been read.
    known_faults: Option<HashSet<FaultLogEntry>>,
}

#[derive(Default)]
struct OverlayState {
    /// The first text of the one in the last layout. A dialog's other texts may count down.
    showing: Option<String>,
    /// When one was last announced, until a log line is matched with it.
    announced: Option<Instant>,
}

impl NoticeTracker {
    pub fn record_scene(&mut self, scene: &Scene) {
        for kind in [ModalKind::Toast, ModalKind::Dialog] {
            let texts = scene.overlay_texts(kind);
            let first = texts.as_ref().map(|texts| texts.first().cloned().unwrap_or_default());
            let is_new = first.is_some() && first != self.overlay(kind).showing;
            self.overlay(kind).showing = first;
            if let Some(texts) = texts.filter(|_| is_new) {
                self.announce(kind, scene.app(), Some(texts.join(" | ")).filter(|text| !text.is_empty()));
            }
        }
    }

    fn overlay(&mut self, kind: ModalKind) -> &mut OverlayState {
        if kind == ModalKind::Toast { &mut self.toast } else { &mut self.dialog }
    }

    fn announce(&mut self, kind: ModalKind, app: Option<&str>, text: Option<String>) {
        self.overlay(kind).announced = Some(Instant::now());
        if self.pending.len() == MAX_PENDING_NOTICES {
            self.pending.pop_front();
        }
        let kind = if kind == ModalKind::Toast { DeviceNoticeKind::Toast } else { DeviceNoticeKind::Dialog };
        self.pending.push_back(DeviceNotice { kind, app: app.map(Into::into), text });
    }

    /// Whether the overlay that the log tells of has been announced from a layout.
    fn match_log_line(&mut self, kind: ModalKind) -> bool {
        let overlay = self.overlay(kind);
        let is_recent = |time: Instant| time.elapsed() < SAME_OVERLAY_WINDOW;
        match kind {
            // Each toast has one line, so the same words twice are two toasts.
            ModalKind::Toast => overlay.announced.take().is_some_and(is_recent),
            _ => overlay.announced.is_some_and(is_recent) || overlay.showing.is_some(),
        }
    }
}

fn announced_overlay(line: &LogLine) -> Option<ModalKind> {
    let says = |words| line.message.contains(words);
    if says("Toast node mount") {
        return Some(ModalKind::Toast);
    }
    (says("open custom dialog") || (says("FocusView: Dialog/") && says(" show"))).then_some(ModalKind::Dialog)
}

impl Phone {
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

    /// Those that were not there at the last call. The first call gives none.
    pub(super) async fn new_faults(&self) -> Result<Vec<FaultLogEntry>> {
        let Some(mut faults) = ignore_unless_lost(self.faults().await)? else { return Ok(Vec::new()) };
        let mut state = self.state();
        let known = state.notices.known_faults.get_or_insert_with(|| faults.iter().cloned().collect());
        faults.retain(|fault| known.insert(fault.clone()));
        Ok(faults)
    }

    async fn faults(&self) -> Result<Vec<FaultLogEntry>> {
        Ok(logs::parse_faults(
            &self.shell.run_for_text(Command::new("hidumper -s 1201 -a").arg("-p Faultlogger -l")).await?,
        ))
    }

    async fn fault_report(&self, fault: &FaultLogEntry) -> Result<String> {
        self.shell
            .run_for_text(
                Command::new("hidumper -s 1201 -a").arg(format!("-p Faultlogger -f {}", fault.name)),
            )
            .await
    }

    /// The lines about overlays so far, which a stream of the log begins by repeating.
    pub(super) async fn overlay_log(&self) -> Result<HashSet<String>> {
        let text = self.shell.run_for_text(Command::new("hilog -x -T").arg(OVERLAY_TAGS)).await?;
        Ok(text.lines().map(|line| line.trim().to_owned()).collect())
    }

    /// Without the log, overlays are still noticed in the layouts that are read anyway.
    pub(super) async fn follow_log(self: Arc<Self>, old_lines: HashSet<String>) {
        let Ok(mut stream) = self.shell.stream(Command::new("exec hilog -T").arg(OVERLAY_TAGS)).await else {
            return;
        };
        let mut unread = Vec::new();
        while unread.len() < MAX_LINE_BYTES && stream.read_frame(&mut unread).await.unwrap_or(false) {
            let whole_lines = memchr::memrchr(b'\n', &unread).map_or(0, |end| end + 1);
            let text = String::from_utf8_lossy(unread.drain(..whole_lines).as_slice()).into_owned();
            for line in
                text.lines().filter(|line| !old_lines.contains(line.trim())).filter_map(logs::parse_log_line)
            {
                if let Some(kind) = announced_overlay(&line) {
                    self.capture_overlay(kind, line.process.as_deref()).await;
                }
            }
        }
        tracing::debug!("{}: the log stream has ended", self.facts.serial);
    }

    /// Looks while the overlay is still there, and failing that announces it without its text.
    async fn capture_overlay(&self, kind: ModalKind, app: Option<&str>) {
        if self.state().notices.match_log_line(kind) {
            return;
        }
        self.state().notices.overlay(kind).showing = None;
        // It is logged just before it is drawn.
        for pause in [Duration::ZERO, POLL_INTERVAL * 2] {
            sleep(pause).await;
            _ = self.read_scene().await;
            if self.state().notices.match_log_line(kind) {
                return;
            }
        }
        let watch = &mut self.state().notices;
        watch.announce(kind, app, None);
        watch.match_log_line(kind);
    }
}
