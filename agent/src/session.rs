//! A connected phone and the models, with every use of either recorded.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use device::{App, Capture, CaptureOptions, Device, DeviceError, Perception};
use events::{Body, DeviceNotice, Elements, LlmRequested, Mask, ScreenSeen};
use llm::{Part, Progress, Reply, Request};
use serde_json::json;
use tokio::sync::{Mutex, OnceCell, Semaphore};
use tokio_util::sync::CancellationToken;

use crate::layout_mask::mask_layout;
use crate::record::millis_since;
use crate::verdict::{UntilVerdict, Verdict};
use crate::{Recorder, Role, Secrets, Setup};

/// A layout can fail while a page is in transition, so it gets more tries after these pauses.
const PAUSES_BEFORE_LOOKING_AGAIN: [Duration; 3] =
    [Duration::from_millis(200), Duration::from_millis(600), Duration::from_millis(1500)];

/// More screenshots decoded at once than there are cores would take more memory, and no less time.
static DECODERS: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from)));

pub(crate) struct Session<'a> {
    pub setup: &'a Setup,
    pub device: &'a dyn Device,
    pub recorder: &'a Recorder,
    pub secrets: &'a Secrets,
    pub cancel: &'a CancellationToken,
    apps: OnceCell<Vec<App>>,
    app_versions: Mutex<HashMap<String, Option<String>>>,
}

/// One recorded look at the screen.
pub(crate) struct Seen {
    pub event: ScreenSeen,
    pub perception: Perception,
    pub picture: Option<Part>,
    /// The size of the phone's own JPEG, as a cheap sign that the picture changed.
    pub picture_bytes: Option<usize>,
    /// Since the look before.
    pub notices: Vec<DeviceNotice>,
}

impl<'a> Session<'a> {
    pub fn new(
        setup: &'a Setup,
        device: &'a dyn Device,
        recorder: &'a Recorder,
        secrets: &'a Secrets,
        cancel: &'a CancellationToken,
    ) -> Self {
        Self {
            setup,
            device,
            recorder,
            secrets,
            cancel,
            apps: OnceCell::new(),
            app_versions: Mutex::default(),
        }
    }

    /// For what a run can do without.
    pub fn warn_on_failure<T>(&self, doing: &str, outcome: Result<T, DeviceError>) -> Option<T> {
        outcome.map_err(|error| self.recorder.notice("warning", format!("{doing}: {error}"))).ok()
    }

    pub async fn apps(&self) -> Result<&[App], DeviceError> {
        Ok(self.apps.get_or_try_init(|| self.device.apps()).await?)
    }

    pub async fn ask(&self, role: Role, request: &Request) -> Result<Reply, llm::Error> {
        let (client, recorder) = (self.setup.models.of(role), self.recorder);
        let call_id = recorder.new_id("c");
        recorder.emit(Body::LlmRequested(LlmRequested {
            call_id: call_id.clone(),
            parent: recorder.open_call(),
            role: Some(role.as_str().to_owned()),
            provider: Some(client.provider().to_owned()),
            model: Some(client.model().to_owned()),
            prompt: request.blocks(),
        }));
        let mut unsaid = String::new();
        let on_progress = |progress: Progress| match progress {
            Progress::Text(words) => {
                unsaid.push_str(words);
                recorder.words(&recorder.mask.take_settled(&mut unsaid));
            }
            Progress::Reasoning(_) => {}
            Progress::Failed(failure) => {
                unsaid.clear();
                recorder.emit(Body::LlmFailed(Box::new(failure)))
            }
        };
        let reply = client.call(&call_id, request, &self.setup.settings.call, on_progress).await?;
        recorder.words(&unsaid);
        recorder.emit(Body::LlmReplied(Box::new(reply.event.clone())));
        Ok(reply)
    }

    async fn capture(&self, options: &CaptureOptions, mask: &Mask) -> Result<Capture, DeviceError> {
        let wants_picture = options.always_screenshot || options.perceive.mode != device::Mode::A11y;
        let mut snapshot = self.device.snapshot(wants_picture, options.settle).await?;
        let _turn = DECODERS.acquire().await;
        tokio::task::block_in_place(|| {
            mask_layout(mask, &mut snapshot.layout);
            Capture::of(snapshot, options)
        })
    }

    async fn capture_patiently(&self, options: &CaptureOptions, mask: &Mask) -> Result<Capture, DeviceError> {
        for pause in PAUSES_BEFORE_LOOKING_AGAIN {
            match self.capture(options, mask).await {
                Err(error) if !error.is_lost() => tokio::time::sleep(pause).await,
                outcome => return outcome,
            }
        }
        self.capture(options, mask).await
    }

    /// The elements as they are now, with no picture and no record.
    pub async fn glance(&self) -> Result<Perception, DeviceError> {
        self.glance_through(&self.recorder.mask).await
    }

    /// For rules alone: nothing of it may be recorded or prompted as it is.
    pub async fn glance_unmasked(&self) -> Result<Perception, DeviceError> {
        self.glance_through(&Mask::default()).await
    }

    async fn glance_through(&self, mask: &Mask) -> Result<Perception, DeviceError> {
        let mut options = CaptureOptions { always_screenshot: false, ..self.setup.settings.capture.clone() };
        options.perceive.mode = device::Mode::A11y;
        Ok(self.capture_patiently(&options, mask).await?.perception)
    }

    pub async fn look(&self) -> UntilVerdict<Seen> {
        let began = Instant::now();
        let Capture { perception, picture, snapshot } =
            self.capture_patiently(&self.setup.settings.capture, &self.recorder.mask).await?;
        let (recorder, name) = (self.recorder, self.recorder.new_screen_name());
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
        if self.setup.settings.keeps_raw_screens {
            self.save_raw(&name, &snapshot);
        }
        if let Some(app) = perception.app.as_deref().filter(|_| recorder.is_stored()) {
            event.app_version = self.version_of(app).await;
        }
        event.duration_ms = Some(millis_since(began));
        recorder.emit(Body::ScreenSeen(Box::new(event.clone())));
        Ok(Seen {
            event,
            perception,
            picture: picture.map(|picture| Part::Image { jpeg: Arc::from(picture.jpeg), path: picture_path }),
            picture_bytes: snapshot.screenshot.map(|jpeg| jpeg.len()),
            notices: self.take_notices().await?,
        })
    }

    pub async fn take_notices(&self) -> UntilVerdict<Vec<DeviceNotice>> {
        let mut notices = match self.device.take_notices().await {
            Err(error) if error.is_lost() => return Err(error.into()),
            outcome => self.warn_on_failure("reading toasts and crashes", outcome).unwrap_or_default(),
        };
        for notice in &mut notices {
            notice.text = notice.text.as_deref().map(|text| self.recorder.mask.text(text).into_owned());
            self.recorder.emit(Body::DeviceNotice(notice.clone()));
        }
        Ok(notices)
    }

    /// Records the screen after the last action, and returns its text.
    pub async fn look_at_the_end(&self, verdict: &Verdict) -> Option<String> {
        if !verdict.leaves_phone_usable() {
            return None;
        }
        Some(self.cancel.run_until_cancelled(self.look()).await?.ok()?.perception.text)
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
