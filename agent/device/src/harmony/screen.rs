//! Reading the screen: the layout, the screenshot, and the wait until they stop changing.

use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, sleep};

use super::facts::read_posture;
use super::read_history::LayoutRead;
use super::{Phone, WithTransport, via_shell};
use crate::error::ignore_unless_lost;
use crate::hdc::{Command, Shell};
use crate::parsers::bundles;
use crate::perception::Scene;
use crate::{DeviceError, FoldState, Result, Settle, Size, Snapshot, UnsettledAction};

/// A read can fail while one window gives way to the next.
const RETRY_PAUSES: [Duration; 3] =
    [Duration::from_millis(100), Duration::from_millis(300), Duration::from_millis(900)];

/// Only for reads, which can do no harm twice. A read that hung has used up its time.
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
    // The tool's own lines come first, and no text holds a JPEG's first bytes.
    let Some(start) = memchr::memmem::find(&output.bytes, b"\xff\xd8\xff") else {
        let text = output.text();
        let error = text.lines().find(|line| line.starts_with("error"));
        return Err(
            error.map_or_else(|| output.failure(), |line| DeviceError::failed("the screenshot", line))
        );
    };
    let jpeg = output.bytes.split_off(start);
    let is_whole = memchr::memmem::rfind(&jpeg[jpeg.len().saturating_sub(1024)..], b"\xff\xd9").is_some();
    if is_whole { Ok(jpeg) } else { Err(DeviceError::failed("the screenshot", "the picture is cut off")) }
}

impl Phone {
    /// The screen as it is now, for an action's own use.
    pub(super) async fn read_scene(&self) -> Result<Scene> {
        Ok(with_retries(|| self.dump()).await?.0.1)
    }

    pub(super) async fn snapshot(&self, with_screenshot: bool, settle: Settle) -> Result<Snapshot> {
        self.state().read_history.request_count += 1;
        let _guard = self.screen_lock.lock().await;
        // It stays in the state until a snapshot has settled, so that one which fails leaves the wait to the next.
        let action = self.state().unsettled.filter(|_| !settle.limit.is_zero());
        let (recent, may_be_early) = {
            let reads = &self.state().read_history;
            let recent = settle.may_be_recent.then(|| reads.recent(with_screenshot)).flatten();
            (recent, settle.may_be_early && reads.allows_early_snapshot())
        };
        match (action, recent) {
            (None, Some(recent)) => Ok(recent),
            (Some(action), _) if may_be_early && action.first_read.is_none() => {
                self.early_snapshot(action, with_screenshot).await
            }
            (action, _) => self.settled_snapshot(action, with_screenshot, settle).await,
        }
    }

    /// Takes a snapshot for later, unless something else has been asked of the screen since the count `demands`.
    pub(super) async fn read_ahead(&self, request_count: u64, with_screenshot: bool, settle: Settle) {
        let pause = self.state().read_history.layout_time() / 2;
        // A screen that has settled was just read, and a client that acts at once must not wait for another read.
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
        settle: Settle,
    ) -> Result<Snapshot> {
        if let Some(action) = action.as_mut().filter(|action| action.first_read.is_none()) {
            let first = self.first_layout().await?;
            action.first_read = Some((first.asked, first.fingerprint));
        }
        let read = |with_screenshot| async move {
            let (layout, screenshot) = tokio::join!(self.layout(), self.screenshot(with_screenshot, true));
            let layout = layout?;
            Ok((layout.fingerprint, (layout, screenshot?)))
        };
        let ((layout, screenshot), moving) = settle.read(action, with_screenshot, read).await?;
        let (back_stack, fold) =
            tokio::try_join!(self.back_stack(layout.app.as_deref()), self.fold_at(layout.size))?;
        let snapshot =
            Snapshot { layout: layout.json, screenshot, back_stack, fold, moving, is_unconfirmed: false };
        let first_read = action.and_then(|action| Some(action.first_read?.1));
        let mut state = self.state();
        state.unsettled = None;
        state.read_history.record_settled(&snapshot, layout.fingerprint, first_read);
        Ok(snapshot)
    }

    /// Waits for one layout and nothing else. The faults are read beside it, and the back stack is left for later.
    async fn early_snapshot(&self, action: UnsettledAction, with_screenshot: bool) -> Result<Snapshot> {
        let must_read = self.state().read_history.latest.is_none();
        let (layout, screenshot, faults) = tokio::join!(
            self.first_layout(),
            self.screenshot(with_screenshot, must_read),
            self.fault_notices()
        );
        self.state().early_faults = Some(faults?);
        let (layout, screenshot) = (layout?, screenshot?);
        let fold = self.fold_at(layout.size).await?;
        let mut state = self.state();
        state.unsettled =
            Some(UnsettledAction { first_read: Some((layout.asked, layout.fingerprint)), ..action });
        let known = state.back_stack.clone().filter(|(app, _)| *app == layout.app);
        let back_stack = known.map(|(_, tasks)| tasks).unwrap_or_default();
        Ok(Snapshot {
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

    /// A screenshot that goes with a slower layout begins late, so that both show about the same moment.
    async fn screenshot(&self, is_wanted: bool, goes_with_a_layout: bool) -> Result<Option<Vec<u8>>> {
        if !is_wanted {
            return Ok(None);
        }
        let lead = {
            let reads = &self.state().read_history;
            reads.layout_time().saturating_sub(reads.screenshot_time * 2)
        };
        if goes_with_a_layout && !lead.is_zero() {
            sleep(lead).await;
        }
        let (began, take) = (Instant::now(), via_shell(with_retries(|| take_screenshot(&self.shell))));
        let screenshot = self.report("screenshot", json!({}), false, take).await?;
        self.state().read_history.screenshot_time = began.elapsed();
        Ok(Some(screenshot))
    }

    async fn dump(&self) -> WithTransport<(LayoutRead, Scene)> {
        let mut uitest = self.uitest.lock().await;
        let asked = Instant::now();
        let (json, transport) = uitest.layout().await?;
        let scene = Scene::parse(&json)?;
        let (fingerprint, app, size) = (scene.fingerprint(), scene.app().map(Into::into), scene.layout.size);
        let layout = LayoutRead { json, fingerprint, app, size, asked };
        // Still within our turn at uitest, so that layouts are noted in the order of their taking.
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

    /// It takes a second to read, so it is kept until another app comes to the front.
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

    /// Folding changes the screen's size, so it is read again only then.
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
