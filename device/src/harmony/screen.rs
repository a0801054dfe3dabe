//! Reading the screen: the layout, the screenshot, and the wait until they stop changing.

use std::time::Duration;

use serde_json::json;
use tokio::time::sleep;

use super::facts::read_posture;
use super::{Phone, Via, by_shell};
use crate::error::optional;
use crate::hdc::{Command, Shell};
use crate::output::bundles;
use crate::perception::Scene;
use crate::{DeviceError, Fold, Result, Settle, Size, Snapshot};

/// A read can fail while one window gives way to the next.
const RETRY_PAUSES: [Duration; 3] =
    [Duration::from_millis(100), Duration::from_millis(300), Duration::from_millis(900)];

struct Dump {
    json: Vec<u8>,
    scene: Scene,
    fingerprint: u64,
}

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
    pub(super) async fn look(&self) -> Result<Scene> {
        Ok(with_retries(|| self.dump()).await?.0.scene)
    }

    pub(super) async fn snapshot(&self, with_screenshot: bool, settle: Settle) -> Result<Snapshot> {
        let action = self.state().unsettled.take();
        let read = |with_screenshot| async move {
            let (dump, screenshot) = self.read(with_screenshot).await?;
            Ok((dump.fingerprint, (dump, screenshot)))
        };
        let ((dump, screenshot), moving) = settle.read(action, with_screenshot, read).await?;
        let (back_stack, fold) =
            tokio::try_join!(self.back_stack(dump.scene.app()), self.current_fold(dump.scene.layout.size))?;
        let fold = self.state().original.switched_to.or(fold);
        Ok(Snapshot { layout: dump.json, screenshot, back_stack, fold, moving })
    }

    async fn read(&self, with_screenshot: bool) -> Result<(Dump, Option<Vec<u8>>)> {
        let layout = self.report("get_ui_tree", json!({}), false, with_retries(|| self.dump()));
        let screenshot = async {
            if !with_screenshot {
                return Ok(None);
            }
            let take = by_shell(with_retries(|| take_screenshot(&self.shell)));
            self.report("screenshot", json!({}), false, take).await.map(Some)
        };
        let (layout, screenshot) = tokio::join!(layout, screenshot);
        Ok((layout?, screenshot?))
    }

    async fn dump(&self) -> Via<Dump> {
        let mut uitest = self.uitest.lock().await;
        let (json, transport) = uitest.layout().await?;
        let scene = Scene::parse(&json)?;
        let fingerprint = scene.fingerprint();
        // Still within our turn at uitest, so that layouts are noted in the order of their taking.
        let mut state = self.state();
        state.size = Some(scene.layout.size);
        state.fingerprint = Some(fingerprint);
        if self.settings.watch {
            state.watch.see(&scene);
        }
        Ok((Dump { json, scene, fingerprint }, transport))
    }

    /// It takes a second to read, so it is kept until another app comes to the front.
    async fn back_stack(&self, front: Option<&str>) -> Result<Vec<String>> {
        let known = self.state().back_stack.clone();
        if let Some((_, tasks)) = known.filter(|(app, _)| app.as_deref() == front) {
            return Ok(tasks);
        }
        let dump = self.query("get_back_stack", json!({}), self.shell.text(Command::new("aa dump -l")));
        let tasks = optional(dump.await)?.as_deref().map(bundles::back_stack).unwrap_or_default();
        self.state().back_stack = Some((front.map(Into::into), tasks.clone()));
        Ok(tasks)
    }

    /// Folding changes the screen's size, so it is read again only then.
    async fn current_fold(&self, size: Size) -> Result<Option<Fold>> {
        let known = self.state().posture.filter(|posture| posture.size == Some(size));
        if !self.facts.foldable || known.is_some() {
            return Ok(known.and_then(|posture| posture.fold));
        }
        let Some(mut posture) = optional(read_posture(&self.shell).await)? else { return Ok(None) };
        posture.size = Some(size);
        self.state().posture = Some(posture);
        Ok(posture.fold)
    }
}
