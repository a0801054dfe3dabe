//! Implements [`Device`] for a leased phone.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use async_trait::async_trait;
use device::{
    ActionOutcome, App, Device, DeviceError, DeviceFacts, LogLine, OperationObserver, Result, ScreenSnapshot,
    SettleOptions, UnsettledAction,
};
use events::{Action, DeviceNotice, DeviceOp};
use parking_lot::{Mutex, MutexGuard};
use remote_api::UiEvent;
use reqwest::Method;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::lease::{LeaseClient, RetryPolicy};
use super::requests::READING_THE_SCREEN;
use super::{LONG_TIMEOUT, python_host};
use crate::wire::action::posture_undo;
use crate::wire::{DeviceQuery, ListedApp, RawScreen, RawScreenQuery, ScreenState};

/// One connection to a leased phone. A lease has a new connection for each case that it runs.
pub(super) struct RemotePhone {
    lease: Arc<LeaseClient>,
    facts: DeviceFacts,
    state: Mutex<ConnectionState>,
}

#[derive(Default)]
struct ConnectionState {
    observer: Option<OperationObserver>,
    /// The notices that have arrived and have not been taken yet.
    notices: Vec<DeviceNotice>,
    /// True if `notices` came with a snapshot and no action has followed, so the host need not be asked for more.
    are_notices_current: bool,
    /// The actions that undo this connection's rotation and folding. Only the Python tool's host is sent them.
    /// Our own host remembers the original posture, and is simply asked to restore it.
    posture_undos: Vec<Action>,
    /// The Python tool's host does not wait for a screen to settle, so the client does that with these two fields.
    unsettled: Option<UnsettledAction>,
    last_fingerprint: Option<u64>,
}

impl RemotePhone {
    pub fn new(lease: Arc<LeaseClient>, facts: DeviceFacts, observer: OperationObserver) -> Self {
        let state = ConnectionState { observer: Some(observer), ..ConnectionState::default() };
        Self { lease, facts, state: Mutex::new(state) }
    }

    fn state(&self) -> MutexGuard<'_, ConnectionState> {
        self.state.lock()
    }

    /// Runs `work`, and then reports it to the observer as the operation `op`.
    async fn run_observed<T>(
        &self,
        op: &str,
        args: Value,
        is_action: bool,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let started = Instant::now();
        let result = work.await;
        let observer = self.state().observer.clone();
        if let Some(observer) = observer {
            observer(DeviceOp::finished(
                op,
                args.into(),
                is_action,
                Some("farm"),
                &result,
                started.elapsed(),
            ));
        }
        result
    }

    async fn query<T: DeserializeOwned>(&self, query: DeviceQuery, policy: RetryPolicy) -> Result<T> {
        let op = query.kind().as_str();
        let args = json!(query)["args"].take();
        let work = async {
            let reply = self.lease.send_query(&query, policy).await?;
            serde_json::from_value(reply.result).map_err(|error| DeviceError::failed(op, error))
        };
        self.run_observed(op, args, false, work).await
    }

    /// Sends a query that only our own host supports. With the Python tool's host, the result is empty.
    async fn query_if_supported<T: DeserializeOwned + Default>(&self, query: DeviceQuery) -> Result<T> {
        if self.lease.has_python_host() {
            return Ok(T::default());
        }
        self.query(query, RetryPolicy::Always).await
    }

    fn collect_notices(&self, screen: &mut ScreenState) {
        self.lease.events_received.store(screen.event_count, Ordering::Relaxed);
        self.state().notices.extend(screen.events.drain(..).filter_map(UiEvent::into_notice));
    }

    async fn fetch_raw_snapshot(
        &self,
        with_screenshot: bool,
        settle: SettleOptions,
    ) -> Result<ScreenSnapshot> {
        let millis = |time: Duration| time.as_millis().try_into().unwrap_or(u32::MAX);
        let query = RawScreenQuery {
            events_received: self.lease.events_received.load(Ordering::Relaxed),
            interval_ms: millis(settle.interval),
            patience_ms: millis(settle.patience),
            limit_ms: millis(settle.limit),
        };
        let (mut screen, screenshot) = self.lease.fetch_screen(with_screenshot, Some(&query)).await?;
        self.collect_notices(&mut screen);
        let Some(RawScreen { layout, back_stack, fold, moving }) = screen.raw else {
            return Err(DeviceError::failed(READING_THE_SCREEN, "the farm gave no layout"));
        };
        Ok(ScreenSnapshot {
            layout: layout.into_bytes(),
            screenshot,
            back_stack,
            fold,
            moving,
            is_unconfirmed: false,
        })
    }

    /// Fetches observations from the Python tool's host until the screen has settled.
    async fn poll_for_snapshot(
        &self,
        with_screenshot: bool,
        settle: SettleOptions,
    ) -> Result<ScreenSnapshot> {
        let read = |with_screenshot| async move {
            let (mut screen, screenshot) = self.lease.fetch_screen(with_screenshot, None).await?;
            self.collect_notices(&mut screen);
            let snapshot = ScreenSnapshot { screenshot, ..python_host::parse_snapshot(screen)? };
            let fingerprint = device::fingerprint(&snapshot.layout)?;
            self.state().last_fingerprint = Some(fingerprint);
            Ok((fingerprint, snapshot))
        };
        let unsettled = self.state().unsettled.take();
        let (snapshot, moving) = settle.read(unsettled, with_screenshot, read).await?;
        Ok(ScreenSnapshot { moving, ..snapshot })
    }

    async fn perform(&self, action: &Action) -> Result<ActionOutcome> {
        if self.lease.has_python_host() {
            return python_host::perform(&self.lease, action).await;
        }
        let reply = self.lease.send_action(action, action.kind()).await?;
        Ok(reply.outcome.unwrap_or(ActionOutcome::Done))
    }
}

#[async_trait]
impl Device for RemotePhone {
    fn facts(&self) -> &DeviceFacts {
        &self.facts
    }

    fn observe(&self, observer: Option<OperationObserver>) {
        self.state().observer = observer;
    }

    async fn act(&self, action: &Action) -> Result<ActionOutcome> {
        let kind = action.kind();
        let outcome =
            self.run_observed(kind.as_str(), action.logged_args(), true, self.perform(action)).await;
        let mut state = self.state();
        state.are_notices_current = false;
        state.unsettled = Some(UnsettledAction::after(state.last_fingerprint));
        // Only the first change of each kind started from the original posture.
        if let Some(undo) = posture_undo(action)
            && state.posture_undos.iter().all(|earlier| earlier.kind() != kind)
        {
            state.posture_undos.push(undo);
        }
        outcome
    }

    async fn snapshot(&self, screenshot: bool, settle: SettleOptions) -> Result<ScreenSnapshot> {
        let read = async {
            if self.lease.has_python_host() {
                self.poll_for_snapshot(screenshot, settle).await
            } else {
                self.fetch_raw_snapshot(screenshot, settle).await
            }
        };
        let snapshot = self.run_observed("get_state", json!({"screenshot": screenshot}), false, read).await?;
        self.state().are_notices_current = true;
        Ok(snapshot)
    }

    async fn take_notices(&self) -> Result<Vec<DeviceNotice>> {
        let are_current = std::mem::take(&mut self.state().are_notices_current);
        if !are_current {
            let mut screen = if self.lease.has_python_host() {
                self.lease.fetch_screen(false, None).await?.0
            } else {
                let events_received = self.lease.events_received.load(Ordering::Relaxed);
                self.query(DeviceQuery::GetEvents { events_received }, RetryPolicy::Always).await?
            };
            self.collect_notices(&mut screen);
        }
        Ok(std::mem::take(&mut self.state().notices))
    }

    async fn apps(&self) -> Result<Vec<App>> {
        let query = DeviceQuery::GetApps { include_system: Some(true) };
        let listed: Vec<ListedApp> = self.query(query, RetryPolicy::Always).await?;
        let to_app =
            |ListedApp { package, label }| App { name: label.filter(|label| *label != package), package };
        Ok(listed.into_iter().map(to_app).collect())
    }

    async fn app_version(&self, package: &str) -> Result<Option<String>> {
        self.query_if_supported(DeviceQuery::GetAppVersion { package: package.to_owned() }).await
    }

    async fn date(&self) -> Result<String> {
        self.query(DeviceQuery::GetDate {}, RetryPolicy::Always).await
    }

    async fn recent_log(&self, lines: usize) -> Result<Vec<LogLine>> {
        self.query_if_supported(DeviceQuery::GetLog { lines }).await
    }

    async fn fault_log(&self, package: &str) -> Result<Option<String>> {
        self.query_if_supported(DeviceQuery::GetFaultLog { package: package.to_owned() }).await
    }

    async fn start_recording(&self) -> Result<()> {
        self.query(DeviceQuery::StartScreenRecording {}, RetryPolicy::OnlyIfUnsent).await
    }

    async fn stop_recording(&self) -> Result<Vec<u8>> {
        let op = "stop_screen_recording";
        let build_request = || self.lease.request(Method::POST, "/recording").timeout(LONG_TIMEOUT);
        let fetch = self.lease.send_with_retries(op, RetryPolicy::OnlyIfUnsent, build_request);
        self.run_observed(op, json!({}), false, fetch).await
    }

    /// Restores only the posture. The lease continues for the next case, and the host restores the phone's
    /// other settings when the lease ends.
    async fn close(&self) -> Result<()> {
        let undos = std::mem::take(&mut self.state().posture_undos);
        if !undos.is_empty() && !self.lease.has_python_host() {
            return self.query(DeviceQuery::RestorePosture {}, RetryPolicy::Always).await;
        }
        for action in undos {
            self.perform(&action).await?;
        }
        Ok(())
    }
}
