//! Running one goal, or replaying one recording, on one phone.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use config::{LoadedConfig, hdc};
use device::{DeviceError, Reservation};
use events::{FailureKind, Run, RunFinished, RunStarted};
use farm::FarmPool;
use runtime::{
    AnswerSchema, CasePlan, Connector, Job, Listener, Passwords, Recorder, Secrets, Storage, Work,
    folder_stamp,
};
use tokio_util::sync::CancellationToken;

use crate::Recording;
use crate::error::{Result, RunnerError};

const USUAL_TIMEOUT: Duration = Duration::from_secs(1000);

/// One goal, with its config settled.
pub struct RunRequest<'a> {
    pub loaded: &'a LoadedConfig,
    /// With how long to wait for a free phone. Without them, the phone is this computer's.
    pub farms: Option<&'a (FarmPool, Duration)>,
    pub goal: &'a str,
    pub answer: Option<&'a AnswerSchema>,
    /// The run to replay, and its case if it has one.
    pub repeats: Option<(&'a Recording, Option<&'a CasePlan>)>,
    /// The name of the run's folder, if that is settled already.
    pub folder: Option<&'a str>,
}

impl<'a> RunRequest<'a> {
    /// Makes a request for a plain goal on one of this computer's phones.
    pub fn new(loaded: &'a LoadedConfig, goal: &'a str) -> Self {
        Self { loaded, farms: None, goal, answer: None, repeats: None, folder: None }
    }
}

struct Taken {
    /// A run that finds no phone is recorded too.
    phone: Result<Box<dyn Connector>, DeviceError>,
    secrets: Secrets,
    _reservation: Option<Reservation>,
}

impl RunRequest<'_> {
    fn secrets(&self, serial: &str) -> Result<Secrets> {
        let recorded = self.repeats.iter().flat_map(|(original, _)| original.texts_with_secrets());
        let passwords = match self.repeats {
            Some((original, _)) => original.passwords.clone(),
            None => Passwords::stated_in(None, [self.goal], &[]),
        };
        Ok(self.loaded.secrets([self.goal].into_iter().chain(recorded), passwords, serial)?)
    }

    async fn take_phone(&self) -> Result<Taken> {
        let (loaded, wanted) = (self.loaded, self.loaded.config.device.serial.as_deref());
        if let Some((farms, patience)) = self.farms {
            let loan = farms.borrow(wanted, *patience, |serial| self.secrets(serial).map(drop)).await?;
            let secrets = self.secrets(&loan.name)?;
            return Ok(Taken { phone: Ok(Box::new(loan)), secrets, _reservation: None });
        }
        let hdc = hdc(&loaded.variables)?;
        let chosen = hdc.choose(wanted).await;
        let phone = loaded.phone(&hdc, chosen.as_deref().ok().or(wanted).unwrap_or(""))?;
        let secrets = self.secrets(&phone.serial)?;
        let _reservation = if chosen.is_ok() { Some(phone.reserve().await) } else { None };
        Ok(Taken { phone: chosen.map(|_| Box::new(phone) as _), secrets, _reservation })
    }

    /// Returns the run and its folder, if it was recorded. Returns `None` if it was stopped while waiting for its phone.
    ///
    /// `listener_for` is given that folder once the phone has been taken.
    pub async fn perform(
        &self,
        listener_for: impl FnOnce(Option<&Path>) -> Arc<dyn Listener>,
        cancel: &CancellationToken,
    ) -> Result<Option<(Run, Option<PathBuf>)>> {
        let (loaded, config) = (self.loaded, &self.loaded.config);
        let (original, plan) = self.repeats.unzip();
        let replay = original.map(|original| &original.replay);
        let roles = if replay.is_none_or(|replay| replay.heals) {
            loaded.roles(self.answer.is_some())
        } else {
            Vec::new()
        };
        let setup = loaded.setup(USUAL_TIMEOUT, &roles)?;
        let Some(taken) = cancel.run_until_cancelled(self.take_phone()).await else { return Ok(None) };
        let Taken { phone, secrets, _reservation } = taken?;

        let dir = config.is_recorded().then(|| {
            config.logging.trajectory_path.join(self.folder.map_or_else(folder_stamp, str::to_owned))
        });
        let storage = dir.clone().map(|dir| Storage { dir, logs_calls: config.logging.debug });
        let cannot_record = |error| {
            RunnerError::unavailable(error).help(
                "set logging.trajectory_path to a folder that can be written, or pass --save-trajectory none",
            )
        };
        let listener = listener_for(dir.as_deref());
        let recorder = Recorder::new(storage, secrets, listener).map_err(cannot_record)?;
        let mut started = RunStarted {
            goal: Some(self.goal.to_owned()).filter(|goal| !goal.is_empty()),
            model: setup.model(),
            config: Some(config.to_logged_json()),
            labels: config.logging.labels.clone(),
            ..RunStarted::default()
        };
        if let Some(original) = original {
            let case = original.started.case.clone().map(events::Case::unplaced);
            started = original.replayed_as(RunStarted { case, app: original.started.app.clone(), ..started });
        }
        let work = match plan.flatten() {
            Some(plan) => Work::Case { plan, abandon: cancel },
            None => Work::Goal { goal: self.goal, answer: self.answer },
        };
        let run = match phone {
            Ok(phone) => {
                Job { setup: &setup, work, replay, started, recorder, cancel }.perform(phone.as_ref()).await
            }
            Err(error) => recorder.record_without_phone(
                started,
                RunFinished::failure(FailureKind::Device, Some(error.to_string())),
            ),
        };
        Ok(Some((run, dir)))
    }
}
