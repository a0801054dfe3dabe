//! [`Device`] for a leased phone.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use device::{
    App, Device, DeviceError, DeviceFacts, LogLine, Observer, Outcome, Result, Settle, Snapshot, Unsettled,
};
use events::{Action, DeviceNotice, DeviceOp};
use reqwest::{Method, header};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::lease::{Lease, Repeat};
use super::python_host;
use crate::wire::{Deed, Errand, ListedApp, RawQuery, RawScreen, Reply, State};
use remote_api::UiEvent;

/// For installing, typing a long text and fetching a video.
const LONG_TIMEOUT: Duration = Duration::from_secs(600);

pub(super) struct RemotePhone {
    lease: Arc<Lease>,
    facts: DeviceFacts,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    observer: Option<Observer>,
    notices: Vec<DeviceNotice>,
    /// They came with a snapshot, and nothing has happened since.
    has_latest_notices: bool,
    /// What undoes each change of posture. Our own host knows better, and is only asked to.
    undoing: Vec<Action>,
    /// The Python tool's host does not wait for a screen to settle, so it is done from here.
    unsettled: Option<Unsettled>,
    fingerprint: Option<u64>,
}

impl Lease {
    pub(super) async fn operate(
        &self,
        what: &str,
        repeat: Repeat,
        operation: &impl Serialize,
    ) -> Result<Reply> {
        let request = || {
            let request = self.request(Method::POST, "/action").json(operation);
            if matches!(what, "install_app" | "input_text") { request.timeout(LONG_TIMEOUT) } else { request }
        };
        let body = self.call(what, repeat, request).await?;
        let reply: Reply = serde_json::from_slice(&body).map_err(|error| DeviceError::failed(what, error))?;
        match (reply.fault, reply.result.as_str()) {
            (Some(fault), _) => Err(fault.into()),
            _ if !reply.ok => Err(DeviceError::failed(what, reply.error.unwrap_or_default())),
            (_, Some(words)) if self.is_from_python_host() && words.starts_with("Failed") => {
                Err(DeviceError::failed(what, words))
            }
            (fault, _) => Ok(Reply { fault, ..reply }),
        }
    }

    /// With the screenshot, if one is wanted.
    pub(super) async fn state(
        &self,
        with_screenshot: bool,
        raw: Option<&RawQuery>,
    ) -> Result<(State, Option<Vec<u8>>)> {
        let request = || {
            let request = match with_screenshot {
                true => self.request(Method::GET, "/state"),
                false => self.request(Method::GET, "/ui_tree").header(header::ACCEPT_ENCODING, "gzip"),
            };
            raw.into_iter().fold(request, |request, raw| request.query(raw))
        };
        let body = self.call("reading the screen", Repeat::Freely, request).await?;
        let read = match body.first() {
            _ if with_screenshot => {
                State::from_frame(&body).map(|(state, jpeg)| (state, Some(jpeg.to_vec())))
            }
            // A proxy may have unpacked it.
            Some(b'{') => serde_json::from_slice(&body).map(|state| (state, None)).map_err(Into::into),
            _ => State::from_gzipped(&body).map(|state| (state, None)),
        };
        read.map_err(|error| DeviceError::failed("reading the screen", error))
    }
}

impl RemotePhone {
    pub fn new(lease: Arc<Lease>, facts: DeviceFacts, observer: Observer) -> Self {
        Self { lease, facts, known: Mutex::new(Known { observer: Some(observer), ..Known::default() }) }
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Tells the observer of `work` when it ends.
    async fn report<T>(
        &self,
        op: &str,
        args: Value,
        acts: bool,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let began = Instant::now();
        let result = work.await;
        let observer = self.known().observer.clone();
        observer.inspect(|observer| {
            observer(DeviceOp::finished(op, args.into(), acts, Some("farm"), &result, began.elapsed()))
        });
        result
    }

    async fn ask<T: DeserializeOwned>(&self, errand: Errand, repeat: Repeat) -> Result<T> {
        let operation = json!(errand);
        let op = operation["op"].as_str().unwrap_or_default();
        let work = async {
            let reply = self.lease.operate(op, repeat, &operation).await?;
            serde_json::from_value(reply.result).map_err(|error| DeviceError::failed(op, error))
        };
        self.report(op, operation["args"].clone(), false, work).await
    }

    /// What the Python tool's host cannot tell is unknown, which is no error.
    async fn ask_our_host<T: DeserializeOwned + Default>(&self, errand: Errand) -> Result<T> {
        if self.lease.is_from_python_host() {
            Ok(T::default())
        } else {
            self.ask(errand, Repeat::Freely).await
        }
    }

    fn hear(&self, state: &mut State) {
        self.lease.heard.store(state.heard, Ordering::Relaxed);
        self.known().notices.extend(state.events.drain(..).filter_map(UiEvent::into_notice));
    }

    async fn snapshot_of_our_host(&self, with_screenshot: bool, settle: Settle) -> Result<Snapshot> {
        let millis = |time: Duration| time.as_millis().try_into().unwrap_or(u32::MAX);
        let query = RawQuery {
            heard: self.lease.heard.load(Ordering::Relaxed),
            interval_ms: millis(settle.interval),
            patience_ms: millis(settle.patience),
            limit_ms: millis(settle.limit),
        };
        let (mut state, screenshot) = self.lease.state(with_screenshot, Some(&query)).await?;
        self.hear(&mut state);
        let RawScreen { layout, back_stack, fold, moving } =
            state.raw.ok_or_else(|| DeviceError::failed("reading the screen", "the farm gave no layout"))?;
        Ok(Snapshot {
            layout: layout.into_bytes(),
            screenshot,
            back_stack,
            fold,
            moving,
            is_unconfirmed: false,
        })
    }

    async fn snapshot_of_python_host(&self, with_screenshot: bool, settle: Settle) -> Result<Snapshot> {
        let read = |with_screenshot| async move {
            let (mut state, screenshot) = self.lease.state(with_screenshot, None).await?;
            self.hear(&mut state);
            let snapshot = Snapshot { screenshot, ..python_host::snapshot(state)? };
            let fingerprint = device::fingerprint(&snapshot.layout)?;
            self.known().fingerprint = Some(fingerprint);
            Ok((fingerprint, snapshot))
        };
        let action = self.known().unsettled.take();
        let (snapshot, moving) = settle.read(action, with_screenshot, read).await?;
        Ok(Snapshot { moving, ..snapshot })
    }

    async fn perform(&self, action: &Action) -> Result<Outcome> {
        if self.lease.is_from_python_host() {
            return python_host::act(&self.lease, action).await;
        }
        let reply =
            self.lease.operate(action.kind().as_str(), Repeat::OnlyIfUnsent, &Deed::from(action)).await?;
        Ok(reply.outcome.unwrap_or(Outcome::Done))
    }
}

#[async_trait]
impl Device for RemotePhone {
    fn facts(&self) -> &DeviceFacts {
        &self.facts
    }

    fn observe(&self, observer: Option<Observer>) {
        self.known().observer = observer;
    }

    async fn act(&self, action: &Action) -> Result<Outcome> {
        let outcome =
            self.report(action.kind().as_str(), action.logged_args(), true, self.perform(action)).await;
        let mut known = self.known();
        known.has_latest_notices = false;
        known.unsettled = Some(Unsettled::after(known.fingerprint));
        let is_first_of_its_kind =
            known.undoing.iter().all(|undo| undo.kind().as_str() != action.kind().as_str());
        known.undoing.extend(python_host::undoing(action).filter(|_| is_first_of_its_kind));
        outcome
    }

    async fn snapshot(&self, screenshot: bool, settle: Settle) -> Result<Snapshot> {
        let read = async {
            match self.lease.is_from_python_host() {
                true => self.snapshot_of_python_host(screenshot, settle).await,
                false => self.snapshot_of_our_host(screenshot, settle).await,
            }
        };
        let snapshot = self.report("get_state", json!({"screenshot": screenshot}), false, read).await?;
        self.known().has_latest_notices = true;
        Ok(snapshot)
    }

    async fn take_notices(&self) -> Result<Vec<DeviceNotice>> {
        let has_latest = std::mem::take(&mut self.known().has_latest_notices);
        if !has_latest {
            let mut state = match self.lease.is_from_python_host() {
                true => self.lease.state(false, None).await?.0,
                false => {
                    self.ask(
                        Errand::GetEvents { heard: self.lease.heard.load(Ordering::Relaxed) },
                        Repeat::Freely,
                    )
                    .await?
                }
            };
            self.hear(&mut state);
        }
        Ok(std::mem::take(&mut self.known().notices))
    }

    async fn apps(&self) -> Result<Vec<App>> {
        let listed: Vec<ListedApp> =
            self.ask(Errand::GetApps { include_system: Some(true) }, Repeat::Freely).await?;
        let app =
            |ListedApp { package, label }| App { name: label.filter(|label| *label != package), package };
        Ok(listed.into_iter().map(app).collect())
    }

    async fn app_version(&self, package: &str) -> Result<Option<String>> {
        self.ask_our_host(Errand::GetAppVersion { package: package.to_owned() }).await
    }

    async fn date(&self) -> Result<String> {
        self.ask(Errand::GetDate {}, Repeat::Freely).await
    }

    async fn recent_log(&self, lines: usize) -> Result<Vec<LogLine>> {
        self.ask_our_host(Errand::GetLog { lines }).await
    }

    async fn fault_log(&self, package: &str) -> Result<Option<String>> {
        self.ask_our_host(Errand::GetFaultLog { package: package.to_owned() }).await
    }

    async fn start_recording(&self) -> Result<()> {
        self.ask(Errand::StartScreenRecording {}, Repeat::OnlyIfUnsent).await
    }

    async fn stop_recording(&self) -> Result<Vec<u8>> {
        let (op, request) = ("stop_screen_recording", || {
            self.lease.request(Method::POST, "/recording").timeout(LONG_TIMEOUT)
        });
        self.report(op, json!({}), false, self.lease.call(op, Repeat::OnlyIfUnsent, request)).await
    }

    /// The lease goes on, for the next case. Its end gives back all the rest.
    async fn close(&self) -> Result<()> {
        let undoing = std::mem::take(&mut self.known().undoing);
        if !undoing.is_empty() && !self.lease.is_from_python_host() {
            return self.ask(Errand::RestorePosture {}, Repeat::Freely).await;
        }
        for action in undoing {
            self.perform(&action).await?;
        }
        Ok(())
    }
}
