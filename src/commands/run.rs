//! `harmonyrun run`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use device::{DeviceError, Reservation};
use events::{FailureKind, Run, RunFinished, RunStarted};
use runtime::{
    AnswerSchema, CasePlan, Connector, Job, Passwords, Recorder, Role, Secrets, Storage, Work, folder_stamp,
};
use tokio_util::sync::CancellationToken;

use super::farm::{FarmOptions, Farms};
use super::options::{PerceptionMode, Recording, switch};
use super::replay::Original;
use crate::config::{Config, Loaded, hdc, text_file};
use crate::failure::{Exit, Failure, Outcome};
use crate::sinks::{Telemetry, write_run_report};
use crate::terminal::{ConsoleLog, Narrator, counted, lines, show_debug_lines, wording};

const USUAL_TIMEOUT: Duration = Duration::from_secs(1000);
const LONGEST_GOAL_BYTES: usize = 100 << 10;

#[derive(clap::Args)]
#[command(
    after_help = "Each switch has a --no- form. Exit codes: 0 passed, 1 failed, 2 wrong usage, 3 error, 130 interrupted."
)]
pub struct Arguments {
    /// What to do, in any language. ${secret:NAME} is typed from the environment, unseen by the model
    goal: String,
    /// A serial, or address:port [default: device.serial, else the first phone]
    #[arg(short, long, value_name = "SERIAL")]
    device: Option<String>,
    /// With --model: one model for every role, in place of the config's
    #[arg(short, long, requires = "model", value_name = "NAME")]
    provider: Option<String>,
    /// With --provider
    #[arg(short, long, requires = "provider", value_name = "NAME")]
    model: Option<String>,
    /// The address of that model, or else of every profile
    #[arg(short = 'u', long = "base_url", alias = "base-url", value_name = "URL")]
    base_url: Option<String>,
    /// Likewise
    #[arg(long, value_name = "F")]
    temperature: Option<f64>,
    /// The most model turns
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    steps: Option<u32>,
    /// What the model sees
    #[arg(long, value_enum, ignore_case = true, value_name = "MODE")]
    perception_mode: Option<PerceptionMode>,
    /// A manager plans and an executor acts
    #[arg(long, overrides_with = "no_reasoning")]
    reasoning: bool,
    #[arg(long, hide = true)]
    no_reasoning: bool,
    /// Print the model's words as they arrive
    #[arg(long, overrides_with = "no_stream")]
    stream: bool,
    #[arg(long, hide = true)]
    no_stream: bool,
    /// Print more, and keep each model call as a file in log/
    #[arg(long, overrides_with = "no_debug")]
    debug: bool,
    #[arg(long, hide = true)]
    no_debug: bool,
    /// Print the answer as JSON that fits this JSON Schema
    #[arg(long, value_name = "FILE")]
    output_schema: Option<PathBuf>,
    #[command(flatten)]
    recording: Recording,
}

impl Arguments {
    fn apply(&self, config: &mut Config) {
        if let Some(provider) = self.provider.clone() {
            let profile = llm::Profile { provider, model: self.model.clone(), ..llm::Profile::default() };
            config.llm_profiles = [(Role::FastAgent.as_str().to_owned(), profile)].into();
        }
        config.override_profiles(self.base_url.as_deref(), self.temperature);
        config.device.serial = self.device.clone().or(config.device.serial.take());
        let agent = &mut config.agent;
        agent.max_steps = self.steps.unwrap_or(agent.max_steps);
        agent.perception_mode = self.perception_mode.map_or(agent.perception_mode, Into::into);
        switch(&mut agent.reasoning, self.reasoning, self.no_reasoning);
        switch(&mut agent.streaming, self.stream, self.no_stream);
        switch(&mut config.logging.debug, self.debug, self.no_debug);
        self.recording.apply(config);
    }
}

/// `remote` names the farms to take the phone from, and how long to wait for one.
pub async fn run(arguments: Arguments, remote: Option<(FarmOptions, Duration)>) -> Outcome {
    if arguments.goal.trim().is_empty() || arguments.goal.len() > LONGEST_GOAL_BYTES {
        return Err(Failure::usage(format!(
            "a goal needs some text, and at most {} KiB of it",
            LONGEST_GOAL_BYTES >> 10
        )));
    }
    let mut loaded = Loaded::load(arguments.recording.config.as_deref())?;
    // That is one of this computer's phones.
    loaded.config.device.serial.take_if(|_| remote.is_some());
    arguments.apply(&mut loaded.config);
    show_debug_lines(loaded.config.logging.debug);
    let answer = arguments.output_schema.as_deref().map(read_schema).transpose()?;
    if arguments.recording.html && !loaded.config.is_recorded() {
        return Err(Failure::usage("--html needs the run to be recorded").help("add --save-trajectory step"));
    }
    let farms =
        remote.map(|(options, patience)| options.open(&loaded).map(|farms| (farms, patience))).transpose()?;
    let errand = Errand {
        loaded: &loaded,
        farms: farms.as_ref(),
        goal: &arguments.goal,
        answer: answer.as_ref(),
        repeats: None,
        is_on_the_terminal: true,
        writes_html: arguments.recording.html,
    };
    let run = errand.perform(&crate::interrupt::listen()).await;
    if let Some((farms, _)) = &farms {
        farms.close().await;
    }
    Ok(run?.map_or(Exit::Interrupted, |run| Exit::of([run.status()])))
}

fn read_schema(path: &Path) -> Outcome<AnswerSchema> {
    let schema = serde_json::from_str(&text_file::read(path)?).map_err(|error| error.to_string());
    schema
        .and_then(AnswerSchema::new)
        .map_err(|error| Failure::usage(format!("{} is not a JSON Schema: {error}", path.display())))
}

/// One goal, with its config settled.
pub struct Errand<'a> {
    pub loaded: &'a Loaded,
    /// With how long to wait for a free phone. Without them, the phone is this computer's.
    pub farms: Option<&'a (Farms, Duration)>,
    pub goal: &'a str,
    pub answer: Option<&'a AnswerSchema>,
    /// The run to replay, and its case if it has one.
    pub repeats: Option<(&'a Original, Option<&'a CasePlan>)>,
    pub is_on_the_terminal: bool,
    pub writes_html: bool,
}

struct Taken {
    /// A run that finds no phone is recorded too.
    phone: Result<Box<dyn Connector>, DeviceError>,
    secrets: Secrets,
    _reservation: Option<Reservation>,
}

impl Errand<'_> {
    fn secrets(&self, serial: &str) -> Outcome<Secrets> {
        let recorded = self.repeats.iter().flat_map(|(original, _)| original.texts_with_secrets());
        let passwords = match self.repeats {
            Some((original, _)) => original.passwords.clone(),
            None => Passwords::stated_in(None, [self.goal], &[]),
        };
        self.loaded.secrets([self.goal].into_iter().chain(recorded), passwords, serial)
    }

    async fn take_phone(&self) -> Outcome<Taken> {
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

    /// `None` if it was stopped while waiting for its phone.
    pub async fn perform(&self, cancel: &CancellationToken) -> Outcome<Option<Run>> {
        self.perform_in(None, cancel).await
    }

    /// `folder` is the name of the run's folder, if that is settled already.
    pub async fn perform_in(&self, folder: Option<&str>, cancel: &CancellationToken) -> Outcome<Option<Run>> {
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

        let dir = config
            .is_recorded()
            .then(|| config.logging.trajectory_path.join(folder.map_or_else(folder_stamp, str::to_owned)));
        let narrator =
            Arc::new(Narrator::new(ConsoleLog::in_folder(dir.as_deref()), self.is_on_the_terminal));
        let storage = dir.clone().map(|dir| Storage { dir, logs_calls: config.logging.debug });
        let cannot_record = |error| {
            Failure::error(error).help(
                "set logging.trajectory_path to a folder that can be written, or pass --save-trajectory none",
            )
        };
        let telemetry =
            Telemetry::start(loaded, dir.as_ref().map(|_| config.logging.trajectory_path.as_path()));
        let listener = telemetry.beside(narrator.clone(), dir.as_deref());
        let recorder = Recorder::new(storage, secrets, listener).map_err(cannot_record)?;
        let mut started = RunStarted {
            goal: Some(self.goal.to_owned()).filter(|goal| !goal.is_empty()),
            model: setup.model(),
            config: Some(config.for_the_record()),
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
        self.close(&narrator.log, &run, dir.as_deref());
        dir.iter().filter(|_| self.writes_html).for_each(|dir| write_run_report(dir, loaded));
        telemetry.finish().await;
        Ok(Some(run))
    }

    fn close(&self, log: &ConsoleLog, run: &Run, dir: Option<&Path>) {
        let verdict =
            |status| format!("{status}{}: {}", wording::kind(run), lines(run.reason().unwrap_or("")));
        let totals = format!(
            "{}, {}, {}",
            counted(run.steps.len(), "step"),
            wording::seconds(run.duration_ms()),
            wording::usage(&run.totals()) + &wording::saving(run.saved_tokens())
        );
        if !self.is_on_the_terminal {
            return log.keep(&format!("{}\n{totals}", verdict(wording::status(run.status()))));
        }
        if self.answer.is_some() {
            log.tell(&verdict(wording::status(run.status()).for_stderr()));
            log.say(
                run.finished
                    .as_ref()
                    .and_then(|finished| finished.output.as_ref())
                    .map_or("null", events::Json::as_str),
            );
        } else {
            log.say(&verdict(wording::status(run.status())));
        }
        log.tell(&totals);
        log.tell(&match dir {
            Some(dir) => format!("See it with: harmonyrun view {}", export::shell_argument(dir)),
            None => "Nothing was recorded. To record, pass --save-trajectory step, or set logging.save_trajectory to step.".to_owned(),
        });
    }
}
