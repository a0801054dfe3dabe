//! Takes snapshots: reads the layout and the screenshot, and waits until the screen has settled.

use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, sleep};

use super::facts::read_posture;
use super::read_history::LayoutRead;
use super::{SharedPhone, WithTransport, via_shell};
use crate::error::ignore_unless_lost;
use crate::hdc::{Command, Shell};
use crate::parsers::bundles;
use crate::perception::LayeredLayout;
use crate::{DeviceError, FoldState, Result, ScreenSnapshot, SettleOptions, Size, UnsettledAction};

/// The pauses before each retry of a read. A read can fail while one window replaces another.
const RETRY_PAUSES: [Duration; 3] =
    [Duration::from_millis(100), Duration::from_millis(300), Duration::from_millis(900)];

/// Retries a failed read. It must not be used for actions, which are unsafe to repeat. A read that timed out
/// is not retried.
async fn with_retries<T, Read: Future<Output = Result<T>>>(mut read: impl FnMut() -> Read) -> Result<T> {
    for pause in RETRY_PAUSES {
        match read().await {
            Err(DeviceError::Failed { .. } | DeviceError::Layout(_)) => sleep(pause).await,
            result => return result,
        }
    }
    read().await
}

pub(crate) async fn take_screenshot(shell: &Shell) -> Result<Vec<u8>> {
    let file = format!("/data/local/tmp/harmonyrun_{:08x}.jpeg", fastrand::u32(..));
    let take = Command::new("snapshot_display -f").arg(&file).and(Command::new("cat").arg(&file));
    let mut output = shell.run(take.then(Command::new("rm -f").arg(&file))).await?;
    // The tool prints its messages before the picture. The first bytes of a JPEG cannot occur in text.
    let Some(start) = memchr::memmem::find(&output.bytes, b"\xff\xd8\xff") else {
        let text = output.text();
        let error = text.lines().find(|line| line.starts_with("error"));
        return Err(match error {
            Some(line) => DeviceError::failed("the screenshot", line),
            None => output.failure(),
        });
    };
    let jpeg = output.bytes.split_off(start);
    let is_whole = memchr::memmem::rfind(&jpeg[jpeg.len().saturating_sub(1024)..], b"\xff\xd9").is_some();
    if is_whole { Ok(jpeg) } else { Err(DeviceError::failed("the screenshot", "the picture is cut off")) }
}

impl SharedPhone {
    /// Reads the screen at once, for use inside an action. The read is not reported to the observer.
    pub(super) async fn read_scene(&self) -> Result<LayeredLayout> {
        let ((_, scene), _transport) = with_retries(|| self.dump()).await?;
        Ok(scene)
    }

    pub(super) async fn snapshot(
        &self,
        with_screenshot: bool,
        settle: SettleOptions,
    ) -> Result<ScreenSnapshot> {
        self.state().read_history.request_count += 1;
        let _guard = self.screen_lock.lock().await;
        // The action stays in the state until a snapshot has settled. If this snapshot fails, the next one
        // waits instead.
        let action = self.state().unsettled.filter(|_| !settle.limit.is_zero());
        let recent =
            if settle.may_be_recent { self.state().read_history.recent(with_screenshot) } else { None };
        let may_be_early = settle.may_be_early && self.state().read_history.allows_early_snapshot();
        match (action, recent) {
            (None, Some(recent)) => Ok(recent),
            (Some(action), _) if may_be_early && action.first_read.is_none() => {
                self.early_snapshot(action, with_screenshot).await
            }
            (action, _) => self.settled_snapshot(action, with_screenshot, settle).await,
        }
    }

    /// Takes a snapshot for later use, unless another snapshot or action has been requested since
    /// `request_count` was read.
    pub(super) async fn read_ahead(&self, request_count: u64, with_screenshot: bool, settle: SettleOptions) {
        let pause = self.state().read_history.layout_time() / 2;
        // A settled screen was just read. The pause lets a client that acts at once do so without waiting for
        // another read.
        if self.state().unsettled.is_none() {
            sleep(pause).await;
        }
        if self.state().read_history.request_count == request_count && self.screen_lock.try_lock().is_ok() {
            // If the read fails, the caller's own snapshot meets the same failure and reports it.
            _ = self.snapshot(with_screenshot, settle).await;
        }
    }

    async fn settled_snapshot(
        &self,
        mut action: Option<UnsettledAction>,
        with_screenshot: bool,
        settle: SettleOptions,
    ) -> Result<ScreenSnapshot> {
        if let Some(action) = action.as_mut().filter(|action| action.first_read.is_none()) {
            let first = self.first_layout().await?;
            action.first_read = Some((first.requested_at, first.fingerprint));
        }
        let read = |with_screenshot| async move {
            let (layout, screenshot) = tokio::join!(self.layout(), self.screenshot(with_screenshot, true));
            let layout = layout?;
            Ok((layout.fingerprint, (layout, screenshot?)))
        };
        let ((layout, screenshot), moving) = settle.read(action, with_screenshot, read).await?;
        let (back_stack, fold) =
            tokio::try_join!(self.back_stack(layout.app.as_deref()), self.fold_at(layout.size))?;
        let snapshot = ScreenSnapshot {
            layout: layout.json,
            screenshot,
            back_stack,
            fold,
            moving,
            is_unconfirmed: false,
        };
        let first_read = action.and_then(|action| Some(action.first_read?.1));
        let mut state = self.state();
        state.unsettled = None;
        state.read_history.record_settled(&snapshot, layout.fingerprint, first_read);
        Ok(snapshot)
    }

    /// Returns the first layout after `action`, without waiting for the screen to settle. The fault log is
    /// read at the same time, and the back stack comes only from the cache.
    async fn early_snapshot(&self, action: UnsettledAction, with_screenshot: bool) -> Result<ScreenSnapshot> {
        let must_read = self.state().read_history.latest.is_none();
        let (layout, screenshot, faults) = tokio::join!(
            self.first_layout(),
            self.screenshot(with_screenshot, must_read),
            self.fault_notices()
        );
        self.state().early_faults = Some(faults?);
        let layout = layout?;
        let screenshot = screenshot?;
        let fold = self.fold_at(layout.size).await?;
        let mut state = self.state();
        state.unsettled =
            Some(UnsettledAction { first_read: Some((layout.requested_at, layout.fingerprint)), ..action });
        let known = state.back_stack.clone().filter(|(app, _)| *app == layout.app);
        let back_stack = known.map(|(_, tasks)| tasks).unwrap_or_default();
        Ok(ScreenSnapshot {
            layout: layout.json,
            screenshot,
            back_stack,
            fold,
            moving: false,
            is_unconfirmed: true,
        })
    }

    /// Returns the layout with which the last action ended, or else a new one.
    async fn first_layout(&self) -> Result<LayoutRead> {
        let known = self.state().read_history.latest.clone();
        match known {
            Some(layout) => Ok(layout),
            None => self.layout().await,
        }
    }

    async fn layout(&self) -> Result<LayoutRead> {
        Ok(self.report("get_ui_tree", json!({}), false, with_retries(|| self.dump())).await?.0)
    }

    /// Takes a screenshot if `is_wanted` is true. If a slower layout is being read at the same time, the screenshot
    /// starts late, so that both show about the same moment.
    async fn screenshot(&self, is_wanted: bool, goes_with_a_layout: bool) -> Result<Option<Vec<u8>>> {
        if !is_wanted {
            return Ok(None);
        }
        let lead = {
            let history = &self.state().read_history;
            history.layout_time().saturating_sub(history.screenshot_time * 2)
        };
        if goes_with_a_layout && !lead.is_zero() {
            sleep(lead).await;
        }
        let began = Instant::now();
        let take = via_shell(with_retries(|| take_screenshot(&self.shell)));
        let screenshot = self.report("screenshot", json!({}), false, take).await?;
        self.state().read_history.screenshot_time = began.elapsed();
        Ok(Some(screenshot))
    }

    /// Reads and parses one layout, and updates the state from it.
    async fn dump(&self) -> WithTransport<(LayoutRead, LayeredLayout)> {
        let mut uitest = self.uitest.lock().await;
        let requested_at = Instant::now();
        let (json, transport) = uitest.layout().await?;
        let scene = LayeredLayout::parse(&json)?;
        let fingerprint = scene.fingerprint();
        let app = scene.app().map(Into::into);
        let size = scene.layout.size;
        let layout = LayoutRead { json, fingerprint, app, size, requested_at };
        // The uitest lock is still held, so layouts are recorded in the order in which they were read.
        let mut state = self.state();
        state.size = Some(size);
        state.fingerprint = Some(fingerprint);
        state.read_history.record_layout(layout.clone());
        if self.settings.watch {
            state.notices.record_scene(&scene);
        }
        Ok(((layout, scene), transport))
    }

    async fn fold_at(&self, size: Size) -> Result<Option<FoldState>> {
        let fold = self.current_fold(size).await?;
        Ok(self.state().original.switched_to.or(fold))
    }

    /// Returns the back stack. Reading it takes a second, so it is cached until another app comes to the
    /// front.
    async fn back_stack(&self, front: Option<&str>) -> Result<Vec<String>> {
        let known = self.state().back_stack.clone();
        if let Some((_, tasks)) = known.filter(|(app, _)| app.as_deref() == front) {
            return Ok(tasks);
        }
        let dump =
            self.query("get_back_stack", json!({}), self.shell.run_for_text(Command::new("aa dump -l")));
        let tasks =
            ignore_unless_lost(dump.await)?.as_deref().map(bundles::parse_back_stack).unwrap_or_default();
        self.state().back_stack = Some((front.map(Into::into), tasks.clone()));
        Ok(tasks)
    }

    /// Returns the fold state that the phone reports. Folding changes the screen's size, so the state is read
    /// again only when `size` has changed.
    async fn current_fold(&self, size: Size) -> Result<Option<FoldState>> {
        let known = self.state().posture.filter(|posture| posture.size == Some(size));
        if !self.facts.foldable || known.is_some() {
            return Ok(known.and_then(|posture| posture.fold));
        }
        let Some(mut posture) = ignore_unless_lost(read_posture(&self.shell).await)? else { return Ok(None) };
        posture.size = Some(size);
        self.state().posture = Some(posture);
        Ok(posture.fold)
    }
}
