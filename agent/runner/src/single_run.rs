//! Runs one goal, or replays one recording, on one phone.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use config::{LoadedConfig, hdc, text_file};
use device::{DeviceError, Reservation};
use events::{Case, FailureKind, Run, RunFinished, RunStarted};
use farm::FarmPool;
use runtime::{
    AgentSetup, AnswerSchema, CasePlan, Connector, JobKind, Listener, Passwords, PhoneJob, Recorder,
    RunStorage, Secrets, folder_stamp,
};
use tokio_util::sync::CancellationToken;

use crate::RecordedRun;
use crate::error::{Result, RunnerError};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(1000);
const MAX_GOAL_BYTES: usize = 100 << 10;

/// Checks that a goal from the user is neither blank nor too long.
pub fn check_goal(goal: &str) -> Result<()> {
    if goal.trim().is_empty() || goal.len() > MAX_GOAL_BYTES {
        let max_kib = MAX_GOAL_BYTES >> 10;
        return Err(RunnerError::invalid(format!("a goal needs some text, and at most {max_kib} KiB of it")));
    }
    Ok(())
}

/// Reads the JSON Schema that a run's answer must match.
pub fn read_answer_schema(path: &Path) -> Result<AnswerSchema> {
    let invalid =
        |reason: String| RunnerError::invalid(format!("{} is not a JSON Schema: {reason}", path.display()));
    let schema = serde_json::from_str(&text_file::read(path)?).map_err(|error| invalid(error.to_string()))?;
    AnswerSchema::new(schema).map_err(|error| invalid(error.to_string()))
}

/// One goal or one replay, with everything that is needed to run it.
pub struct RunRequest<'a> {
    /// The config, with the command's options applied.
    pub loaded: &'a LoadedConfig,
    /// The farms to lease a phone from, and how long to wait for a free one. If `None`, a local phone is used.
    pub farms: Option<&'a (FarmPool, Duration)>,
    /// What the agent should do.
    pub goal: &'a str,
    /// The schema of the JSON answer, if one is wanted.
    pub answer: Option<&'a AnswerSchema>,
    /// The run to replay.
    pub recording: Option<&'a RecordedRun>,
    /// The recording's case, if it has one. It is run in place of the goal.
    pub case: Option<&'a CasePlan>,
    /// The name of the run's folder. If `None`, the name is made from the time.
    pub folder: Option<&'a str>,
}

struct AcquiredPhone {
    /// This is an error if no phone was found. Such a run is still recorded.
    connector: Result<Box<dyn Connector>, DeviceError>,
    secrets: Secrets,
    _reservation: Option<Reservation>,
}

impl<'a> RunRequest<'a> {
    /// Makes a request for a plain goal on one of this computer's phones.
    pub fn new(loaded: &'a LoadedConfig, goal: &'a str) -> Self {
        Self { loaded, farms: None, goal, answer: None, recording: None, case: None, folder: None }
    }

    /// Returns the run, with its folder if it was recorded. Returns `None` if it was stopped while waiting for a phone.
    ///
    /// `make_listener` is called with that folder once the phone has been acquired.
    pub async fn perform(
        &self,
        make_listener: impl FnOnce(Option<&Path>) -> Arc<dyn Listener>,
        cancel: &CancellationToken,
    ) -> Result<Option<(Run, Option<PathBuf>)>> {
        let replay = self.recording.map(|recording| &recording.replay);
        let needs_model = replay.is_none_or(|replay| replay.heals);
        let roles = if needs_model { self.loaded.roles(self.answer.is_some()) } else { Vec::new() };
        let setup = self.loaded.setup(DEFAULT_TIMEOUT, &roles)?;
        let Some(acquired) = cancel.run_until_cancelled(self.acquire_phone()).await else { return Ok(None) };
        let AcquiredPhone { connector, secrets, _reservation } = acquired?;

        let config = &self.loaded.config;
        let folder = self.folder.map_or_else(folder_stamp, str::to_owned);
        let dir = config.is_recorded().then(|| config.logging.trajectory_path.join(folder));
        let storage = dir.clone().map(|dir| RunStorage { dir, logs_calls: config.logging.debug });
        let recorder = Recorder::new(storage, secrets, make_listener(dir.as_deref())).map_err(|error| {
            RunnerError::unavailable(error).help(
                "set logging.trajectory_path to a folder that can be written, or pass --save-trajectory none",
            )
        })?;
        let started = self.first_event(&setup);
        let work = match self.case {
            Some(plan) => JobKind::Case { plan, abandon: cancel },
            None => JobKind::Goal { goal: self.goal, answer: self.answer },
        };
        let run = match connector {
            Ok(phone) => {
                PhoneJob { setup: &setup, work, replay, started, recorder, cancel }
                    .perform(phone.as_ref())
                    .await
            }
            Err(error) => {
                let finished = RunFinished::failure(FailureKind::Device, Some(error.to_string()));
                recorder.record_without_phone(started, finished)
            }
        };
        Ok(Some((run, dir)))
    }

    fn first_event(&self, setup: &AgentSetup) -> RunStarted {
        let config = &self.loaded.config;
        let started = RunStarted {
            goal: Some(self.goal.to_owned()).filter(|goal| !goal.is_empty()),
            model: setup.model(),
            config: Some(config.to_logged_json()),
            labels: config.logging.labels.clone(),
            ..RunStarted::default()
        };
        let Some(recording) = self.recording else { return started };
        let case = recording.started.case.clone().map(Case::without_slot);
        recording.mark_as_replay(RunStarted { case, app: recording.started.app.clone(), ..started })
    }

    fn secrets(&self, serial: &str) -> Result<Secrets> {
        let mut texts = vec![self.goal];
        let passwords = match self.recording {
            Some(recording) => {
                texts.extend(recording.texts_with_secrets());
                recording.passwords.clone()
            }
            None => Passwords::stated_in(None, [self.goal], &[]),
        };
        Ok(self.loaded.secrets(texts, passwords, serial)?)
    }

    async fn acquire_phone(&self) -> Result<AcquiredPhone> {
        let requested = self.loaded.config.device.serial.as_deref();
        if let Some((farms, max_wait)) = self.farms {
            let lease = farms.lease(requested, *max_wait, |serial| self.secrets(serial).map(drop)).await?;
            let secrets = self.secrets(&lease.name)?;
            return Ok(AcquiredPhone { connector: Ok(Box::new(lease)), secrets, _reservation: None });
        }
        let hdc = hdc(&self.loaded.variables)?;
        let chosen = hdc.choose(requested).await;
        let phone = self.loaded.phone(&hdc, chosen.as_deref().ok().or(requested).unwrap_or(""))?;
        let secrets = self.secrets(&phone.serial)?;
        if let Err(error) = chosen {
            return Ok(AcquiredPhone { connector: Err(error), secrets, _reservation: None });
        }
        let _reservation = Some(phone.reserve().await);
        Ok(AcquiredPhone { connector: Ok(Box::new(phone)), secrets, _reservation })
    }
}
