//! A run that someone else steers, a call at a time.

use std::sync::Arc;
use std::time::Instant;

use device::{Capture, CaptureOptions, Device, DeviceError, Mode, Perception, Settle};
use events::{DeviceNotice, RunFinished, RunStarted, Status};

use crate::screen_observer::{AppVersions, ScreenObserver};
use crate::verdict::Verdict;
use crate::{ManualAction, ManualActionError, Recorder, Settings};

/// Needs tokio's multi-threaded runtime.
pub struct ManualRun {
    device: Box<dyn Device>,
    settings: Settings,
    recorder: Recorder,
    app_versions: AppVersions,
    /// That of the open step. An action ends its step.
    screen: Option<Perception>,
    notices: Vec<DeviceNotice>,
}

impl ManualRun {
    pub fn begin(
        device: Box<dyn Device>,
        mut settings: Settings,
        recorder: Recorder,
        started: RunStarted,
    ) -> Self {
        (settings.capture.perceive.mode, settings.capture.perceive.normalized_coordinates) =
            (Mode::A11y, false);
        let facts = device.facts();
        recorder.begin(RunStarted {
            device: Some(facts.serial.clone()),
            device_model: facts.model.clone(),
            ..started
        });
        let observing = recorder.clone();
        device.observe(Some(Arc::new(move |op| observing.device_op(op))));
        Self {
            device,
            settings,
            recorder,
            app_versions: AppVersions::default(),
            screen: None,
            notices: Vec::new(),
        }
    }

    fn observer(&self) -> ScreenObserver<'_> {
        let (device, app_versions) = (self.device.as_ref(), self.app_versions.clone());
        ScreenObserver { settings: &self.settings, device, recorder: &self.recorder, app_versions }
    }

    /// A screen that is on record already is not recorded again.
    pub async fn observe(&mut self, with_screenshot: bool) -> Result<Capture, DeviceError> {
        let (began, usual) = (Instant::now(), &self.settings.capture);
        let options = CaptureOptions {
            always_screenshot: usual.always_screenshot || with_screenshot,
            settle: Settle { may_be_recent: true, ..usual.settle },
            ..usual.clone()
        };
        self.recorder.ensure_step_open();
        let capture = self.observer().capture_with_retries(&options, &self.recorder.redactor()).await?;
        let known = self.screen.replace(capture.perception.clone());
        self.observer().record_if_new(known.as_ref(), &capture, began).await;
        let notices = self.observer().take_notices().await?;
        self.notices.extend(notices);
        Ok(capture)
    }

    /// Has a slow phone read its screen while the client thinks, so that the client's next call need not wait for that.
    pub fn read_ahead(&self) {
        let usual = &self.settings.capture;
        self.device.read_ahead(usual.always_screenshot, usual.settle);
    }

    /// Those that the looks since the last call have brought.
    pub fn take_notices(&mut self) -> Vec<DeviceNotice> {
        std::mem::take(&mut self.notices)
    }

    /// Returns what was done, in words.
    pub async fn act(&mut self, deed: ManualAction<'_>) -> Result<String, ManualActionError> {
        let is_plain = matches!(deed, ManualAction::Plain(_));
        if !is_plain || (self.screen.is_none() && self.recorder.is_stored()) {
            match self.observe(false).await {
                // Back or Home may be the very way out of a screen that cannot be read.
                Err(error) if is_plain && !error.is_lost() => {}
                looked => drop(looked?),
            }
        }
        let screen = self.screen.take();
        deed.execute(&self.observer(), screen.as_ref()).await
    }

    /// Gives the phone back. `lost` is the error with which it went, if it did.
    pub async fn finish(self, lost: Option<DeviceError>) {
        self.recorder.finish_step();
        if lost.is_none() && self.screen.is_none() && self.recorder.is_stored() {
            _ = self.observer().observe().await;
        }
        let closed = self.device.close().await;
        if lost.is_none() {
            self.recorder.warn_on_failure("giving the phone back its settings", closed);
        }
        self.device.observe(None);
        self.recorder.write_error().inspect(|fault| tracing::warn!("{fault}"));
        self.recorder.finish(
            lost.map_or(RunFinished::new(Status::Unjudged, None), |error| Verdict::from(error).into()),
        );
    }
}
