//! A run in which another program, such as an MCP client, chooses each action.

use std::sync::Arc;
use std::time::Instant;

use device::{CaptureOptions, Device, DeviceError, Perception, PerceptionMode, ScreenCapture, SettleOptions};
use events::{DeviceNotice, RunFinished, RunStarted, Status};

use crate::screen_observer::{AppVersions, ScreenObserver};
use crate::verdict::Verdict;
use crate::{ManualAction, ManualActionError, Recorder, StepLoopSettings};

/// A recorded run that is driven one call at a time. It needs tokio's multi-threaded runtime.
pub struct ManualRun {
    device: Box<dyn Device>,
    settings: StepLoopSettings,
    recorder: Recorder,
    app_versions: AppVersions,
    /// The screen of the open step, if one has been recorded. An action ends its step.
    screen: Option<Perception>,
    notices: Vec<DeviceNotice>,
}

impl ManualRun {
    /// Starts the run's log. Screens are always read as elements in the phone's pixels, whatever `settings` says.
    pub fn begin(
        device: Box<dyn Device>,
        mut settings: StepLoopSettings,
        recorder: Recorder,
        started: RunStarted,
    ) -> Self {
        settings.capture.perceive.mode = PerceptionMode::A11y;
        settings.capture.perceive.normalized_coordinates = false;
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
        ScreenObserver {
            settings: &self.settings,
            device: self.device.as_ref(),
            recorder: &self.recorder,
            app_versions: self.app_versions.clone(),
        }
    }

    /// Reads the screen, and records it unless the open step already has the same one.
    pub async fn observe(&mut self, with_screenshot: bool) -> Result<ScreenCapture, DeviceError> {
        let began = Instant::now();
        let defaults = &self.settings.capture;
        let options = CaptureOptions {
            always_screenshot: defaults.always_screenshot || with_screenshot,
            settle: SettleOptions { may_be_recent: true, ..defaults.settle },
            ..defaults.clone()
        };
        self.recorder.ensure_step_open();
        let capture = self.observer().capture_with_retries(&options, &self.recorder.redactor()).await?;
        let known = self.screen.replace(capture.perception.clone());
        self.observer().record_if_new(known.as_ref(), &capture, began).await;
        let notices = self.observer().take_notices().await?;
        self.notices.extend(notices);
        Ok(capture)
    }

    /// Returns true if the screen has been read since the last action.
    pub fn has_current_screen(&self) -> bool {
        self.screen.is_some()
    }

    /// Has a slow phone read its screen while the client thinks, so that the client's next call need not wait for that.
    pub fn read_ahead(&self) {
        let defaults = &self.settings.capture;
        self.device.read_ahead(defaults.always_screenshot, defaults.settle);
    }

    /// Returns the toasts, dialogs and crashes that reads of the screen have found since the last call.
    pub fn take_notices(&mut self) -> Vec<DeviceNotice> {
        std::mem::take(&mut self.notices)
    }

    /// Executes and records `action`. Returns a sentence that says what was done.
    pub async fn act(&mut self, action: ManualAction<'_>) -> Result<String, ManualActionError> {
        let is_plain = matches!(action, ManualAction::Plain(_));
        if !is_plain || (self.screen.is_none() && self.recorder.is_stored()) {
            match self.observe(false).await {
                // Back or Home may be the very way out of a screen that cannot be read.
                Err(error) if is_plain && !error.is_lost() => {}
                Err(error) => return Err(error.into()),
                Ok(_) => {}
            }
        }
        let screen = self.screen.take();
        action.execute(&self.observer(), screen.as_ref()).await
    }

    /// Restores the phone's settings and ends the log. If the phone was lost, `lost` is the error.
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
        if let Some(error) = self.recorder.write_error() {
            tracing::warn!("{error}");
        }
        self.recorder.finish(
            lost.map_or(RunFinished::new(Status::Unjudged, None), |error| Verdict::from(error).into()),
        );
    }
}
