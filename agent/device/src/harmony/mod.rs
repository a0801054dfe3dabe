//! Implements [`Device`] for a HarmonyOS phone that is reached through hdc. Each submodule adds one group of
//! operations to [`SharedPhone`].

mod apps;
mod facts;
mod gestures;
mod install;
mod journal;
mod notices;
mod posture;
mod power;
mod read_back;
mod read_history;
mod recent_apps;
mod recording;
mod recovery;
mod screen;
mod tab_tracker;
mod text_commands;
mod typing;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use events::{Action, DeviceNotice, DeviceOp, Key};
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

pub(crate) use self::facts::{read_facts, read_parameter};
use self::journal::{PhoneChange, UndoJournal};
use self::notices::NoticeTracker;
use self::posture::OriginalPosture;
use self::read_history::ReadHistory;
pub(crate) use self::screen::take_screenshot;
use self::tab_tracker::TabTracker;
use self::text_commands::TextCommand;
use crate::error::ignore_unless_lost;
use crate::hdc::{Command, Shell};
use crate::parsers::bundles::LaunchAbility;
use crate::parsers::display::DisplayPosture;
use crate::uitest::{AgentStatus, Transport, Uitest};
use crate::{
    ActionOutcome, App, Device, DeviceFacts, DeviceSettings, Hdc, LogLine, OperationObserver, Result,
    ScreenSnapshot, SettleOptions, Size, UnsettledAction,
};

/// The pause between two checks of something that is expected to change.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// A connection to a HarmonyOS phone or emulator, through hdc and uitest.
pub struct HarmonyDevice {
    phone: Arc<SharedPhone>,
    /// The tasks that keep the phone awake, follow its log and read ahead. Dropping the set ends them. It is
    /// `None` once the device is closed.
    background: Mutex<Option<JoinSet<()>>>,
}

/// The part of a [`HarmonyDevice`] that its background tasks share.
struct SharedPhone {
    shell: Shell,
    uitest: tokio::sync::Mutex<Uitest>,
    /// This lock is held for a whole snapshot or action, so that neither overlaps a snapshot in the
    /// background.
    screen_lock: tokio::sync::Mutex<()>,
    facts: DeviceFacts,
    settings: DeviceSettings,
    state: Mutex<ConnectionState>,
}

/// What the connection remembers between operations.
#[derive(Default)]
struct ConnectionState {
    observer: Option<OperationObserver>,
    /// The last known size of the screen, in its current rotation.
    size: Option<Size>,
    /// The fingerprint of the last layout.
    fingerprint: Option<u64>,
    /// The last action, until a snapshot has seen the screen settle after it.
    unsettled: Option<UnsettledAction>,
    read_history: ReadHistory,
    /// The crashes and freezes that an early snapshot has fetched for the next call of `take_notices`.
    early_faults: Option<Vec<DeviceNotice>>,
    /// The app that was in front when the back stack was last read, and that back stack.
    back_stack: Option<(Option<String>, Vec<String>)>,
    /// The posture that was last read.
    posture: Option<DisplayPosture>,
    /// The cached launch ability of each app, by bundle name.
    launch_abilities: HashMap<String, LaunchAbility>,
    original: OriginalPosture,
    /// Whether the screen timeout has been changed and must be restored.
    holds_screen_on: bool,
    journal: Option<UndoJournal>,
    text_command: TextCommand,
    /// The file name of the screen recording in progress.
    recording: Option<String>,
    tabs: TabTracker,
    notices: NoticeTracker,
}

/// The result of an operation, together with the route by which it reached the phone.
type WithTransport<T> = Result<(T, Transport)>;

async fn via_shell<T>(work: impl Future<Output = Result<T>>) -> WithTransport<T> {
    Ok((work.await?, Transport::Shell))
}

impl HarmonyDevice {
    /// Connects to the phone `serial`, which [`Hdc::choose`] returned, and prepares it as `settings` say.
    ///
    /// Connecting succeeds if the phone stays locked because no PIN is set. It fails if the phone refuses the
    /// PIN.
    pub async fn connect(
        hdc: &Hdc,
        serial: &str,
        settings: DeviceSettings,
        observer: Option<OperationObserver>,
    ) -> Result<Self> {
        let shell = Shell { hdc: hdc.clone(), serial: serial.to_owned() };
        let (mut facts, posture) = read_facts(&shell).await?;
        facts.has_pin = settings.pin.is_some();
        let size = posture.size.or(facts.screens.first().copied());
        let state = Mutex::new(ConnectionState {
            observer,
            size,
            posture: Some(posture),
            ..ConnectionState::default()
        });
        let phone = Arc::new(SharedPhone {
            uitest: Uitest::new(shell.clone()).into(),
            screen_lock: Default::default(),
            shell,
            facts,
            settings,
            state,
        });
        match phone.prepare().await {
            Ok(background) => Ok(Self { phone, background: Mutex::new(Some(background)) }),
            Err(error) => {
                _ = phone.restore_and_disconnect().await;
                Err(error)
            }
        }
    }

    /// Wakes and unlocks the phone if [`DeviceSettings::auto_wake`] is set, as connecting does.
    pub async fn wake(&self) -> Result<()> {
        self.phone.wake_if_enabled().await
    }

    /// Undoes any rotating and folding, as closing does.
    pub async fn restore_posture(&self) -> Result<()> {
        self.phone.restore_posture().await
    }
}

impl SharedPhone {
    /// Locks the state. The guard must never be held across an `await`.
    fn state(&self) -> MutexGuard<'_, ConnectionState> {
        self.state.lock()
    }

    /// Opens the socket, undoes the changes of killed runs, wakes the phone, and starts the background tasks.
    async fn prepare(self: &Arc<Self>) -> Result<JoinSet<()>> {
        let (port, other_journals) = tokio::join!(self.open_socket(), self.start_journal());
        let forward = port?.map(|port| PhoneChange::Forward { port });
        ignore_unless_lost(self.undo_killed_runs(other_journals?).await)?;
        self.wake_if_enabled().await?;
        let mut background = JoinSet::new();
        if let Some(interval) = self.settings.keep_awake {
            ignore_unless_lost(self.hold_screen_on(forward).await)?;
            background.spawn(Arc::clone(self).keep_awake_loop(interval));
        } else if let Some(forward) = forward {
            self.record_change(forward).await?;
        }
        if self.settings.watch {
            // The first call records the faults that already exist, so that they are not reported.
            self.new_faults().await?;
            if let Some(old_lines) = ignore_unless_lost(self.overlay_log().await)? {
                background.spawn(Arc::clone(self).follow_log(old_lines));
            }
        }
        Ok(background)
    }

    /// Returns the forwarded port, or `None` if the connection has to use the shell.
    async fn open_socket(&self) -> Result<Option<u16>> {
        if !self.settings.uitest.socket {
            return Ok(None);
        }
        let mut uitest = self.uitest.lock().await;
        let opened = match AgentStatus::read(&self.shell, self.facts.cpu.as_deref()).await {
            Ok(agent_status) => uitest.open_socket(&agent_status, &self.settings.uitest).await,
            Err(error) => Err(error),
        };
        match opened {
            Err(error) if error.is_lost() => return Err(error),
            Err(error) => uitest.fall_back(&error).await?,
            Ok(()) => {}
        }
        Ok(uitest.port())
    }

    /// Undoes this connection's changes to the phone. It tries every step, and returns the first failure.
    async fn undo_changes(&self) -> Result<()> {
        self.shell.check_alive().await?;
        let recording = self.discard_recording().await;
        let posture = self.restore_posture().await;
        let screen = self.release_screen_and_remove_journal().await;
        recording.and(posture).and(screen)
    }

    async fn restore_and_disconnect(&self) -> Result<()> {
        let restored = self.undo_changes().await;
        // If the journal could not be removed, dropping it tells the next connection that its owner has gone.
        self.state().journal = None;
        // The forward belongs to the hdc server, so it can be removed even if the phone is gone.
        restored.and(self.uitest.lock().await.close().await)
    }

    async fn act(&self, action: &Action) -> Result<ActionOutcome> {
        self.state().read_history.request_count += 1;
        let _guard = self.screen_lock.lock().await;
        if let Action::InputText { text, into, .. } = action {
            typing::check_typable(text)?;
            if let Some(point) = *into {
                self.report_action(&Action::Tap(point)).await?;
            }
        }
        self.report_action(action).await
    }

    /// Performs `action`, reports it to the observer, and marks the screen as unsettled.
    async fn report_action(&self, action: &Action) -> Result<ActionOutcome> {
        let before = self.state().fingerprint;
        let outcome =
            self.report(action.kind().as_str(), action.logged_args(), true, self.perform(action)).await;
        let mut state = self.state();
        state.unsettled = Some(UnsettledAction::after(before));
        let has_read_screen =
            matches!(outcome, Ok(ActionOutcome::Opened { .. } | ActionOutcome::Typed { confirmed: true }));
        state.read_history.record_action(has_read_screen);
        outcome
    }

    async fn perform(&self, action: &Action) -> WithTransport<ActionOutcome> {
        let done = |transport| (ActionOutcome::Done, transport);
        let shell_done = |()| done(Transport::Shell);
        match action {
            Action::Tap(point) => self.tap(*point).await.map(done),
            Action::DoubleTap(point) => {
                self.touch(Command::new("uitest uiInput doubleClick"), *point).await.map(done)
            }
            Action::LongPress(point) => {
                self.touch(Command::new("uitest uiInput longClick"), *point).await.map(done)
            }
            Action::Swipe { from, to, duration_ms, fast } => {
                self.swipe(*from, *to, *duration_ms, *fast).await.map(done)
            }
            Action::Drag { from, to, duration_ms } => self.drag(*from, *to, *duration_ms).await.map(done),
            Action::Pinch { centre, scale_percent } => self.pinch(*centre, *scale_percent).await.map(done),
            Action::PressKey(Key::RECENT_APPS) => self.show_recent_apps().await.map(done),
            Action::PressKey(key) => self.press(&[*key]).await.map(done),
            Action::InputText { text, into, clear } => via_shell(self.input_text(text, *into, *clear)).await,
            Action::StartApp { package, ability } => {
                via_shell(self.start_app(package, ability.as_deref())).await
            }
            Action::StopApp { package } => self.stop_app(package).await.map(shell_done),
            Action::ClearAppData { package } => self.clear_app_data(package).await.map(shell_done),
            Action::InstallApp { path } => self.install_app(path).await.map(shell_done),

            Action::Rotate(orientation) => self.rotate(*orientation).await.map(shell_done),
            Action::Fold { expanded } => self.fold(*expanded).await.map(shell_done),
            Action::Unlock => self.unlock().await.map(shell_done),
        }
    }

    /// Runs `work`, and then reports it to the observer as the operation `op`. `acts` says whether it changes
    /// the phone.
    async fn report<T>(
        &self,
        op: &str,
        args: Value,
        acts: bool,
        work: impl Future<Output = WithTransport<T>>,
    ) -> Result<T> {
        let started = Instant::now();
        let result = work.await;
        let observer = self.state().observer.clone();
        if let Some(observer) = observer {
            let transport = result.as_ref().ok().map(|(_, transport)| transport.as_str());
            observer(DeviceOp::finished(op, args.into(), acts, transport, &result, started.elapsed()));
        }
        result.map(|(value, _)| value)
    }

    /// Runs and reports a shell operation that the log does not count as an action.
    async fn query<T>(&self, op: &str, args: Value, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.report(op, args, false, via_shell(work)).await
    }
}

/// Calls `read` until `is_done` accepts its value or `limit` has passed, and returns the last value.
async fn poll_until<T, Read: Future<Output = Result<T>>>(
    limit: Duration,
    mut read: impl FnMut() -> Read,
    mut is_done: impl FnMut(&T) -> bool,
) -> Result<T> {
    let deadline = Instant::now() + limit;
    loop {
        let value = read().await?;
        if is_done(&value) || Instant::now() >= deadline {
            return Ok(value);
        }
        sleep(POLL_INTERVAL).await;
    }
}

#[async_trait]
impl Device for HarmonyDevice {
    fn facts(&self) -> &DeviceFacts {
        &self.phone.facts
    }

    fn observe(&self, observer: Option<OperationObserver>) {
        self.phone.state().observer = observer;
    }

    async fn act(&self, action: &Action) -> Result<ActionOutcome> {
        self.phone.act(action).await
    }

    async fn snapshot(&self, screenshot: bool, settle: SettleOptions) -> Result<ScreenSnapshot> {
        let mut snapshot = self.phone.snapshot(screenshot, settle).await?;
        self.phone.state().tabs.restore_covered_tab(&mut snapshot.layout);
        Ok(snapshot)
    }

    fn read_ahead(&self, screenshot: bool, settle: SettleOptions) {
        let mut background = self.background.lock();
        let Some(tasks) = background.as_mut() else { return };
        if !self.phone.state().read_history.is_slow() {
            return;
        }
        // Finished tasks are removed, so that the set does not grow with every call.
        while tasks.try_join_next().is_some() {}
        let phone = Arc::clone(&self.phone);
        let request_count = phone.state().read_history.request_count;
        tasks.spawn(async move { phone.read_ahead(request_count, screenshot, settle).await });
    }

    async fn take_notices(&self) -> Result<Vec<DeviceNotice>> {
        self.phone.take_notices().await
    }

    async fn apps(&self) -> Result<Vec<App>> {
        self.phone.query("get_apps", json!({"include_system": true}), self.phone.apps()).await
    }

    async fn app_version(&self, package: &str) -> Result<Option<String>> {
        let bundle =
            self.phone.query("get_app_version", json!({"package": package}), self.phone.bundle(package));
        Ok(bundle.await?.version_name.filter(|version| !version.is_empty()))
    }

    async fn date(&self) -> Result<String> {
        self.phone.query("get_date", json!({}), self.phone.shell.run_for_text(Command::new("date"))).await
    }

    async fn recent_log(&self, lines: usize) -> Result<Vec<LogLine>> {
        self.phone.query("get_log", json!({"lines": lines}), self.phone.recent_log(lines)).await
    }

    async fn fault_log(&self, package: &str) -> Result<Option<String>> {
        self.phone.query("get_fault_log", json!({"package": package}), self.phone.fault_log(package)).await
    }

    async fn start_recording(&self) -> Result<()> {
        self.phone.query(DeviceOp::START_RECORDING, json!({}), self.phone.start_recording()).await
    }

    async fn stop_recording(&self) -> Result<Vec<u8>> {
        self.phone.query("stop_screen_recording", json!({}), self.phone.stop_recording()).await
    }

    async fn close(&self) -> Result<()> {
        let background = self.background.lock().take();
        let Some(mut background) = background else { return Ok(()) };
        background.shutdown().await;
        self.phone.restore_and_disconnect().await
    }
}
