//! The pool's way to real phones, models and files.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use crate::{Assignment, CaseExecutor, Prepared, Suite, SuiteCase, SuiteObserver, SuiteRunWriter};
use async_trait::async_trait;
use events::{Action, FailureKind, Mask, Run, RunFinished, RunStarted};
use runtime::{CasePlan, Job, Passwords, Posture, Recorder, Secrets, Setup, Storage, SuitePasswords, Work};
use tokio_util::sync::CancellationToken;

use crate::device_provider::DeviceProvider;
use crate::error::{Result, RunnerError};
use crate::recording::Recording;
use crate::recordings::{Recordings, Wanted};
use crate::session::{SuiteRequest, SuiteSession};
use config::{FoldState, LoadedConfig, SaveTrajectory, suite_overrides};

const USUAL_PHASE_TIMEOUT: Duration = Duration::from_secs(600);

/// The config of the cases that have the same overrides.
struct Configured {
    loaded: LoadedConfig,
    setup: Setup,
    /// Why there is no model, though these cases have no recording.
    lack_of_a_model: Option<String>,
}

impl Configured {
    /// A replay's computer may have no key, and its unrecorded cases may all be skipped.
    fn new(loaded: LoadedConfig, needs_a_model: bool, may_do_without: bool) -> Result<Self> {
        let roles = if needs_a_model { loaded.roles(false) } else { Vec::new() };
        let (setup, lack_of_a_model) = match loaded.setup(USUAL_PHASE_TIMEOUT, &roles) {
            Err(failure) if may_do_without => {
                (loaded.setup(USUAL_PHASE_TIMEOUT, &[])?, Some(failure.in_one_line()))
            }
            setup => (setup?, None),
        };
        Ok(Self { loaded, setup, lack_of_a_model })
    }
}

pub(crate) struct AgentExecutor {
    pub source: Box<dyn DeviceProvider>,
    loaded: LoadedConfig,
    packages: Vec<PathBuf>,
    suites: Vec<Arc<Suite>>,
    /// By the positions of the suite and the case.
    configs: HashMap<(usize, usize), Arc<Configured>>,
    originals: Recordings,
    passwords: SuitePasswords,
    /// The secrets of every case on every phone, which the suite runs' own files must hide.
    all_secrets: Secrets,
    /// For a replay, the version of each suite's app, by the phone's serial and the app.
    installed: Option<Mutex<HashMap<(String, String), String>>>,
    /// One for all, so that its limit and its breaker hold across the pool.
    engine: Arc<skills::Engine>,
    interrupt: CancellationToken,
    observer: Arc<dyn SuiteObserver>,
    /// The labels of each suite run, by its position.
    labels: Vec<BTreeMap<String, String>>,
}

impl AgentExecutor {
    pub fn new(
        test: &SuiteSession,
        orders: &[SuiteRequest],
        originals: Recordings,
        passwords: SuitePasswords,
        source: Box<dyn DeviceProvider>,
        interrupt: CancellationToken,
    ) -> Result<Self> {
        let mut base = test.loaded.config.clone();
        // Many configs say `none` for single runs, but a suite is there to leave a record.
        base.logging.save_trajectory = SaveTrajectory::Step;
        let (mut configs, mut made) = (HashMap::new(), HashMap::new());
        let mut with_options = test.loaded.clone();
        test.options.recording.apply(&mut with_options.config);
        let engine = Arc::new(with_options.skill_engine());
        for (batch, order) in orders.iter().enumerate() {
            for &position in &order.cases {
                let layers = [&order.read.suite.overrides, &order.read.suite.cases[position].overrides];
                let needs_a_model = test.options.heal || !originals.has(batch, position);
                let key = (serde_json::json!(layers).to_string(), needs_a_model);
                if !made.contains_key(&key) {
                    let mut loaded = LoadedConfig {
                        config: suite_overrides::applied(&base, layers),
                        ..test.loaded.clone()
                    };
                    test.options.recording.apply(&mut loaded.config);
                    let may_do_without = test.options.replay && !test.options.heal;
                    let mut configured = Configured::new(loaded, needs_a_model, may_do_without)?;
                    configured.setup.skills = engine.clone();
                    made.insert(key.clone(), Arc::new(configured));
                }
                for call in order.read.suite.cases[position].plan.calls() {
                    engine
                        .registry
                        .find(&call.skill)
                        .and_then(|skill| engine.check_ready(skill))
                        .map_err(RunnerError::invalid)?;
                }
                configs.insert((batch, position), made[&key].clone());
            }
        }
        Ok(Self {
            source,
            loaded: test.loaded.clone(),
            packages: test.options.install.clone(),
            suites: orders.iter().map(|order| order.read.suite.clone()).collect(),
            configs,
            originals,
            passwords,
            all_secrets: Secrets::default(),
            installed: test.options.replay.then(Mutex::default),
            engine,
            interrupt,
            observer: test.observer.clone(),
            labels: Vec::new(),
        })
    }

    fn case(&self, batch: usize, position: usize) -> &SuiteCase {
        &self.suites[batch].cases[position]
    }

    /// Returns the secrets that the cases, the goals of their skills and the `further` texts declare.
    fn secrets<'a>(
        &self,
        cases: impl IntoIterator<Item = &'a SuiteCase>,
        further: &[&str],
        passwords: Passwords,
        serial: &str,
    ) -> Result<Secrets> {
        let cases: Vec<_> = cases.into_iter().collect();
        let skills = cases
            .iter()
            .flat_map(|case| case.plan.calls())
            .filter_map(|call| self.engine.registry.find(&call.skill).ok());
        let of_goals: String = skills.flat_map(|skill| skill.secrets_of_its_goal()).collect();
        let texts = cases
            .iter()
            .flat_map(|case| case.texts())
            .chain([of_goals.as_str()])
            .chain(further.iter().copied());
        Ok(self.loaded.secrets(texts, passwords, serial)?.in_suite(&self.passwords))
    }

    /// Any case may go to any phone, so each phone needs every secret.
    pub fn check_secrets(&mut self, serials: &[String]) -> Result<()> {
        let mut all = Secrets::default().in_suite(&self.passwords);
        for serial in serials {
            let cases = self.configs.keys().map(|(batch, position)| self.case(*batch, *position));
            let its_own = cases.filter(|case| case.requires.serial.as_ref().is_none_or(|own| own == serial));
            all.hide_those_of(self.secrets(its_own, &[], Passwords::default(), serial)?);
        }
        self.all_secrets = all;
        Ok(())
    }

    /// Returns the case's recording for this phone, if it is to be replayed.
    fn original(&self, assignment: &Assignment, passwords: &Passwords, serial: &str) -> Option<Recording> {
        let (suite, case) = (&*self.suites[assignment.batch], self.case(assignment.batch, assignment.case));
        let versions =
            self.installed.as_ref().filter(|_| self.originals.has(assignment.batch, assignment.case))?;
        let key = (serial.to_owned(), suite.app.clone());
        let version = versions.lock().unwrap_or_else(PoisonError::into_inner).get(&key).cloned();
        let wanted = Wanted { suite, case, passwords };
        tokio::task::block_in_place(|| {
            self.originals.choose(wanted, &self.loaded, version.as_deref(), serial)
        })
    }

    pub fn begin(&mut self, batches: &[SuiteRunWriter], serials: &[String]) {
        self.labels = batches.iter().map(|batch| batch.fold().started.labels).collect();
        self.observer.begin(batches, serials);
    }

    fn recorder(
        &self,
        assignment: &Assignment,
        secrets: Secrets,
        serial: &str,
    ) -> Result<(Recorder, RunStarted)> {
        let Configured { loaded, setup, .. } = &*self.configs[&(assignment.batch, assignment.case)];
        let dir = Some(&assignment.dir).filter(|_| loaded.config.is_recorded());
        let listener = self.observer.case_listener(serial, dir.map(PathBuf::as_path));
        let storage = dir.map(|dir| Storage { dir: dir.clone(), logs_calls: loaded.config.logging.debug });
        let started = RunStarted {
            model: setup.model(),
            config: Some(loaded.config.to_logged_json()),
            labels: self.labels[assignment.batch].clone(),
            ..assignment.started.clone()
        };
        Ok((Recorder::new(storage, secrets, listener).map_err(RunnerError::unavailable)?, started))
    }

    async fn try_to_perform(
        &self,
        assignment: &Assignment,
        serial: &str,
        cancel: &CancellationToken,
    ) -> Result<Run> {
        let (Configured { loaded, setup, lack_of_a_model }, case) = (
            &*self.configs[&(assignment.batch, assignment.case)],
            self.case(assignment.batch, assignment.case),
        );
        let passwords = case.passwords(&self.passwords.values());
        let original = self.original(assignment, &passwords, serial);
        let (typed, passwords) = match &original {
            Some(original) => (original.texts_with_secrets().collect(), original.passwords.clone()),
            None => (Vec::new(), passwords),
        };
        let (phone, secrets) =
            (self.source.connector(loaded, serial)?, self.secrets([case], &typed, passwords, serial)?);
        let (recorder, mut started) = self.recorder(assignment, secrets, serial)?;
        match &original {
            Some(original) => started = original.replayed_as(started),
            None if setup.models.is_some() => {}
            None => {
                let why = lack_of_a_model.as_deref().unwrap_or("the one that it had at the start is gone");
                let reason = format!("It has no recording, and {why}");
                return Ok(recorder
                    .record_without_phone(started, RunFinished::failure(FailureKind::Setup, Some(reason))));
            }
        }
        let device = &loaded.config.device;
        let posture = Posture {
            orientation: device.orientation,
            expanded: device.fold_display.map(|fold| fold == FoldState::Expanded),
        };
        let plan = CasePlan { posture, ..case.plan.clone() };
        Ok(Job {
            setup,
            work: Work::Case { plan: &plan, abandon: &self.interrupt },
            replay: original.as_ref().map(|original| &original.replay),
            started,

            recorder,
            cancel,
        }
        .perform(phone.as_ref())
        .await)
    }

    async fn take_and_install(&self, serial: &str) -> Result<Prepared, String> {
        let (device, reservation) = self.source.take(&self.loaded, serial).await?;
        for package in &self.packages {
            self.observer.phone_status(serial, format!("installing {}", package.display()));
            device
                .act(&Action::InstallApp { path: package.clone() })
                .await
                .map_err(|error| error.to_string())?;
        }
        if let Some(installed) = &self.installed {
            for app in self.suites.iter().map(|suite| &suite.app).collect::<HashSet<_>>() {
                let version = device.app_version(app).await.unwrap_or_default();
                let entry = version.map(|version| ((serial.to_owned(), app.clone()), version));
                installed.lock().unwrap_or_else(PoisonError::into_inner).extend(entry);
            }
        }
        device.close().await.map_err(|error| error.to_string())?;
        Ok(Prepared { facts: Box::new(device.facts().clone()), reservation })
    }
}

/// For a run whose folder cannot be made: its verdict still reaches the suite's log.
fn unrecorded(assignment: Assignment, finished: RunFinished) -> Run {
    let mut run = Run::default();
    (run.started, run.finished) = (assignment.started, Some(finished));
    run
}

#[async_trait]
impl CaseExecutor for AgentExecutor {
    async fn prepare(&self, serial: &str) -> Result<Prepared, String> {
        self.observer.phone_status(serial, "waiting".to_owned());
        let prepared = self.take_and_install(serial).await;
        self.observer
            .phone_status(serial, if prepared.is_ok() { "idle" } else { "out of the pool" }.to_owned());
        prepared
    }

    fn facts(&self, serial: &str) -> Option<device::DeviceFacts> {
        self.source.facts(serial)
    }

    fn holds(&self, serial: &str) -> bool {
        self.source.holds(serial)
    }

    async fn is_connected(&self, serial: &str) -> bool {
        self.source.may_come_back(serial).await
    }

    async fn perform(&self, assignment: Assignment, serial: &str, cancel: &CancellationToken) -> Run {
        match self.try_to_perform(&assignment, serial, cancel).await {
            Ok(run) => run,
            Err(failure) => {
                unrecorded(assignment, RunFinished::failure(FailureKind::Setup, Some(failure.in_one_line())))
            }
        }
    }

    fn record_without_phone(&self, assignment: Assignment, finished: RunFinished) -> Run {
        match self.recorder(&assignment, self.all_secrets.clone(), "") {
            Ok((recorder, started)) => recorder.record_without_phone(started, finished),
            Err(_) => unrecorded(assignment, finished),
        }
    }

    fn logged(&self, position: usize, batch: &SuiteRunWriter) {
        self.observer.logged(position, batch);
    }

    fn passwords(&self) -> &SuitePasswords {
        &self.passwords
    }

    fn mask(&self) -> Mask {
        self.all_secrets.mask()
    }
}
