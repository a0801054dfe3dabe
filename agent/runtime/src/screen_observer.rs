//! Reading the screen through the redactor, and recording what was seen.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use device::{Capture, CaptureOptions, Device, DeviceError, Outcome, Perception, Settle};
use events::{Body, DeviceNotice, Elements, Mask, ScreenSeen};
use llm::Part;
use serde_json::json;
use tokio::sync::{Mutex, Semaphore};

use crate::layout_redaction::redact_snapshot;
use crate::record::millis_since;
use crate::tools::is_password_input;
use crate::verdict::UntilVerdict;
use crate::{Recorder, Settings};

/// A layout can fail while a page is in transition, so it gets more tries after these pauses.
const CAPTURE_RETRY_DELAYS: [Duration; 3] =
    [Duration::from_millis(200), Duration::from_millis(600), Duration::from_millis(1500)];

/// More screenshots decoded at once than there are cores would take more memory, and no less time.
static DECODERS: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from)));

/// A picture whose JPEG changes its size by more than one part in this many was still fading in or loading.
const FADE_SHARE: usize = 20;

/// A toast that has gone, or the clock in the status bar, does not make a screen another.
pub(crate) fn is_same_screen(one: &Perception, other: &Perception) -> bool {
    let page =
        |screen: &'_ Perception| (screen.app.clone(), screen.page.clone(), screen.keyboard, screen.size);
    page(one) == page(other)
        && replay::page_elements(&one.elements.elements).eq(replay::page_elements(&other.elements.elements))
}

pub(crate) type AppVersions = Arc<Mutex<HashMap<String, Option<String>>>>;

pub(crate) struct ScreenObserver<'a> {
    pub settings: &'a Settings,
    pub device: &'a dyn Device,
    pub recorder: &'a Recorder,
    pub app_versions: AppVersions,
}

/// One recorded look at the screen.
pub(crate) struct RecordedScreen {
    pub event: ScreenSeen,
    pub perception: Perception,
    pub picture: Option<Part>,
    /// The size of the phone's own JPEG, as a cheap sign that the picture changed.
    pub jpeg_bytes: Option<usize>,
    /// Since the look before.
    pub notices: Vec<DeviceNotice>,
    /// It is the first read after an action, and nothing may be aimed at it before [`ScreenObserver::confirm`] has agreed.
    pub is_unconfirmed: bool,
}

impl ScreenObserver<'_> {
    async fn capture(&self, options: &CaptureOptions, redactor: &Mask) -> Result<Capture, DeviceError> {
        let wants_picture = options.always_screenshot || options.perceive.mode != device::Mode::A11y;
        let mut snapshot = self.device.snapshot(wants_picture, options.settle).await?;
        let _turn = DECODERS.acquire().await;
        tokio::task::block_in_place(|| {
            redact_snapshot(redactor, &mut snapshot)?;
            Capture::of(snapshot, options)
        })
    }

    pub async fn capture_with_retries(
        &self,
        options: &CaptureOptions,
        redactor: &Mask,
    ) -> Result<Capture, DeviceError> {
        for pause in CAPTURE_RETRY_DELAYS {
            match self.capture(options, redactor).await {
                Err(error) if !error.is_lost() => tokio::time::sleep(pause).await,
                outcome => return outcome,
            }
        }
        self.capture(options, redactor).await
    }

    /// The elements as they are now, with no picture and no record.
    pub async fn capture_unrecorded(&self) -> Result<Perception, DeviceError> {
        self.capture_elements(&self.recorder.redactor()).await
    }

    /// For rules alone: nothing of it may be recorded or prompted as it is.
    pub async fn capture_unredacted(&self) -> Result<Perception, DeviceError> {
        self.capture_elements(&Mask::default()).await
    }

    async fn capture_elements(&self, redactor: &Mask) -> Result<Perception, DeviceError> {
        let mut options = CaptureOptions { always_screenshot: false, ..self.settings.capture.clone() };
        options.perceive.mode = device::Mode::A11y;
        Ok(self.capture_with_retries(&options, redactor).await?.perception)
    }

    /// Some fields show that they take a password only once they have the focus or some text.
    pub async fn redact_if_password(&self, typed: &str, outcome: &Result<Outcome, DeviceError>) {
        let was_read_back = matches!(outcome, Ok(Outcome::Typed { confirmed: true }));
        let is_hidden_already = self.recorder.redactor().label(typed) != typed || typed.contains("${secret:");
        if was_read_back || is_hidden_already || outcome.as_ref().is_err_and(DeviceError::is_lost) {
            return;
        }
        if self
            .capture_unrecorded()
            .await
            .is_ok_and(|screen| is_password_input(screen.focused_field(), &screen))
        {
            self.recorder.redact_password(typed);
        }
    }

    pub async fn observe(&self) -> UntilVerdict<RecordedScreen> {
        self.observe_with(&self.settings.capture).await
    }

    /// On a slow phone, returns before the screen is known to have settled.
    pub async fn observe_early(&self) -> UntilVerdict<RecordedScreen> {
        let usual = &self.settings.capture;
        self.observe_with(&CaptureOptions {
            settle: Settle { may_be_early: true, ..usual.settle },
            ..usual.clone()
        })
        .await
    }

    async fn observe_with(&self, options: &CaptureOptions) -> UntilVerdict<RecordedScreen> {
        let began = Instant::now();
        let capture = self.capture_with_retries(options, &self.recorder.redactor()).await?;
        let seen = self.recorded(capture, began).await;
        Ok(RecordedScreen { notices: self.take_notices().await?, ..seen })
    }

    /// Waits until the screen has settled. Returns that screen if it is not `early`, or if a notice has come since.
    pub async fn confirm(&self, early: &RecordedScreen) -> UntilVerdict<Option<RecordedScreen>> {
        if !early.is_unconfirmed {
            return Ok(None);
        }
        let began = Instant::now();
        let capture = self.capture_with_retries(&self.settings.capture, &self.recorder.redactor()).await?;
        let notices = self.take_notices().await?;
        let jpeg_bytes =
            capture.snapshot.screenshot.as_ref().map(Vec::len).filter(|_| early.picture.is_some());
        let is_alike = early
            .jpeg_bytes
            .zip(jpeg_bytes)
            .is_none_or(|(one, other)| one.abs_diff(other) <= one / FADE_SHARE);
        if notices.is_empty() && is_alike && is_same_screen(&early.perception, &capture.perception) {
            return Ok(None);
        }
        Ok(Some(RecordedScreen { notices, ..self.recorded(capture, began).await }))
    }

    async fn recorded(&self, capture: Capture, began: Instant) -> RecordedScreen {
        let (event, picture_path) = self.record(&capture, began).await;
        let Capture { perception, picture, snapshot } = capture;
        RecordedScreen {
            event,
            perception,
            picture: picture.map(|picture| Part::Image { jpeg: Arc::from(picture.jpeg), path: picture_path }),
            jpeg_bytes: snapshot.screenshot.map(|jpeg| jpeg.len()),
            notices: Vec::new(),
            is_unconfirmed: snapshot.is_unconfirmed,
        }
    }

    /// `known` is the open step's screen. A step has one screen, so another begins the next step.
    pub async fn record_if_new(&self, known: Option<&Perception>, capture: &Capture, began: Instant) {
        match known {
            Some(known) if known.elements == capture.perception.elements => return,
            Some(_) => {
                self.recorder.finish_step();
                self.recorder.begin_step();
            }
            None => {}
        }
        self.record(capture, began).await;
    }

    /// Also returns the path that its picture has, or would have.
    async fn record(&self, capture: &Capture, began: Instant) -> (ScreenSeen, String) {
        let Capture { perception, picture, snapshot } = capture;
        let (recorder, name) = (self.recorder, self.recorder.new_screen_name());
        recorder.note_screen(perception);
        let picture_path = format!("screenshots/{name}.jpeg");
        let jpeg = picture.as_ref().map(|picture| &picture.jpeg).or(snapshot.screenshot.as_ref());
        let save_elements = |elements: &Elements| {
            recorder.save(&format!("ui_states/{name}.json"), &serde_json::to_vec(elements).ok()?)
        };
        let mut event = ScreenSeen {
            app: perception.app.clone(),
            app_version: None,
            page: Some(perception.page.to_string()).filter(|page| !page.is_empty()),
            width: Some(perception.size.width),
            height: Some(perception.size.height),
            screenshot: jpeg.and_then(|jpeg| recorder.save(&picture_path, jpeg)),
            text_file: recorder.save(&format!("device_state/{name}.txt"), perception.text.as_bytes()),
            elements_file: save_elements(&perception.elements),
            duration_ms: None,
        };
        if self.settings.keeps_raw_screens {
            self.save_raw(&name, snapshot);
        }
        if let Some(app) = perception.app.as_deref().filter(|_| recorder.is_stored()) {
            event.app_version = self.version_of(app).await;
        }
        event.duration_ms = Some(millis_since(began));
        recorder.emit(Body::ScreenSeen(Box::new(event.clone())));
        (event, picture_path)
    }

    pub async fn take_notices(&self) -> Result<Vec<DeviceNotice>, DeviceError> {
        let mut notices = match self.device.take_notices().await {
            Err(error) if error.is_lost() => return Err(error),
            outcome => {
                self.recorder.warn_on_failure("reading toasts and crashes", outcome).unwrap_or_default()
            }
        };
        for notice in &mut notices {
            notice.text = notice.text.as_deref().map(|text| self.recorder.redactor().prose(text));
            self.recorder.emit(Body::DeviceNotice(notice.clone()));
        }
        Ok(notices)
    }

    async fn version_of(&self, app: &str) -> Option<String> {
        // A case names its app, and that app's version, in its first line.
        if self.recorder.with_run(|run| run.started.app.is_some()) {
            return None;
        }
        let mut known = self.app_versions.lock().await;
        if !known.contains_key(app) && app != events::LAUNCHER {
            known.insert(app.to_owned(), self.device.app_version(app).await.unwrap_or_default());
        }
        known.get(app).cloned().flatten()
    }

    fn save_raw(&self, name: &str, snapshot: &device::Snapshot) {
        let save = |ending: &str, contents: &[u8]| {
            self.recorder.save(&format!("uitest_raw/{name}.{ending}"), contents)
        };
        save("json", &snapshot.layout);
        save(
            "bundle.json",
            json!({"back_stack": snapshot.back_stack, "fold": snapshot.fold}).to_string().as_bytes(),
        );
        snapshot.screenshot.iter().for_each(|jpeg| _ = save("jpeg", jpeg));
        self.recorder.save("uitest_raw/device_info.json", json!(self.device.facts()).to_string().as_bytes());
    }
}
