//! `harmonyrun run`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use config::Config;
use events::Run;
use runner::RunRequest;
use runtime::ModelRole;
use tokio_util::sync::CancellationToken;

use super::farm::FarmOptions;
use super::options::{PerceptionMode, RecordingArguments, apply_switch};
use crate::error::{CliError, CliResult, Exit};
use crate::sinks::{Telemetry, write_run_report};
use crate::terminal::{ConsoleLog, RunPrinter, counted, printable_lines, show_debug_lines, wording};

const NOT_RECORDED: &str =
    "Nothing was recorded. To record, pass --save-trajectory step, or set logging.save_trajectory to step.";

#[derive(clap::Args)]
#[command(after_help = "To turn a switch off, put no- before its name, as in --no-stream.\n\
    Exit codes: 0 passed, 1 failed, 2 invalid input, 3 error, 70 HarmonyRun crashed, 130 interrupted.")]
pub struct Arguments {
    /// What to do, in any language. For ${secret:NAME}, the agent types that environment variable, and the model never sees its value
    goal: String,
    /// The phone's serial or address:port [default: device.serial, or else the first phone]
    #[arg(short, long, value_name = "SERIAL")]
    device: Option<String>,
    /// The provider of --model
    #[arg(short, long, requires = "model", value_name = "NAME")]
    provider: Option<String>,
    /// Use this model for every role, instead of the models in the config. Needs --provider
    #[arg(short, long, requires = "provider", value_name = "NAME")]
    model: Option<String>,
    /// The API address of --model, or else of every model in the config
    #[arg(short = 'u', long = "base_url", alias = "base-url", value_name = "URL")]
    base_url: Option<String>,
    /// The temperature of --model, or else of every model in the config
    #[arg(long, value_name = "F")]
    temperature: Option<f64>,
    /// The maximum number of model turns
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    steps: Option<u32>,
    /// What the model gets: the screen text (a11y), a screenshot, or both
    #[arg(long, value_enum, ignore_case = true, value_name = "MODE")]
    perception_mode: Option<PerceptionMode>,
    /// Use two roles: a manager that plans, and an executor that acts
    #[arg(long, overrides_with = "no_reasoning")]
    reasoning: bool,
    #[arg(long, hide = true)]
    no_reasoning: bool,
    /// Print the model's reply as it arrives
    #[arg(long, overrides_with = "no_stream")]
    stream: bool,
    #[arg(long, hide = true)]
    no_stream: bool,
    /// Print debug messages, and save each model call in the run's log/ folder
    #[arg(long, overrides_with = "no_debug")]
    debug: bool,
    #[arg(long, hide = true)]
    no_debug: bool,
    /// Print the answer as JSON that matches this JSON Schema
    #[arg(long, value_name = "FILE")]
    output_schema: Option<PathBuf>,
    #[command(flatten)]
    recording: RecordingArguments,
}

impl Arguments {
    fn apply(&self, config: &mut Config) {
        if let Some(provider) = self.provider.clone() {
            let profile = llm::Profile { provider, model: self.model.clone(), ..llm::Profile::default() };
            config.llm_profiles = [(ModelRole::FastAgent.as_str().to_owned(), profile)].into();
        }
        config.override_profiles(self.base_url.as_deref(), self.temperature);
        config.device.serial = self.device.clone().or(config.device.serial.take());
        let agent = &mut config.agent;
        agent.max_steps = self.steps.unwrap_or(agent.max_steps);
        agent.perception_mode = self.perception_mode.map_or(agent.perception_mode, Into::into);
        apply_switch(&mut agent.reasoning, self.reasoning, self.no_reasoning);
        apply_switch(&mut agent.streaming, self.stream, self.no_stream);
        apply_switch(&mut config.logging.debug, self.debug, self.no_debug);
        self.recording.apply(config);
    }
}

/// `remote` names the farms to take the phone from, and how long to wait for one.
pub async fn run(arguments: Arguments, remote: Option<(FarmOptions, Duration)>) -> CliResult {
    runner::check_goal(&arguments.goal)?;
    let mut loaded = crate::settings::load(arguments.recording.config.as_deref())?;
    // The config's serial names a phone of this computer, which a farm does not have.
    loaded.config.device.serial.take_if(|_| remote.is_some());
    arguments.apply(&mut loaded.config);
    show_debug_lines(loaded.config.logging.debug);
    let answer = arguments.output_schema.as_deref().map(runner::read_answer_schema).transpose()?;
    if arguments.recording.html && !loaded.config.is_recorded() {
        return Err(CliError::usage("--html needs the run to be recorded").help("add --save-trajectory step"));
    }
    let farms =
        remote.map(|(options, max_wait)| options.open(&loaded).map(|farms| (farms, max_wait))).transpose()?;
    let request = RunRequest::new(&loaded, &arguments.goal);
    let request = RunRequest { farms: farms.as_ref(), answer: answer.as_ref(), ..request };
    let output = RunOutput { uses_terminal: true, writes_html: arguments.recording.html };
    let run = output.perform(&request, &crate::interrupt::listen()).await;
    if let Some((farms, _)) = &farms {
        farms.close().await;
    }
    Ok(run?.map_or(Exit::Interrupted, |run| Exit::from_statuses([run.status()])))
}

/// Where a run is shown, besides its log.
#[derive(Clone, Copy, Default)]
pub struct RunOutput {
    pub uses_terminal: bool,
    pub writes_html: bool,
}

impl RunOutput {
    /// Carries out `request`. Returns `None` if it was stopped while waiting for its phone.
    pub async fn perform(
        self,
        request: &RunRequest<'_>,
        cancel: &CancellationToken,
    ) -> CliResult<Option<Run>> {
        let loaded = request.loaded;
        let mut telemetry = Telemetry::default();
        let make_listener = |dir: Option<&Path>| {
            let runs_folder = dir.map(|_| loaded.config.logging.trajectory_path.as_path());
            telemetry = Telemetry::start(loaded, runs_folder);
            telemetry
                .wrap_listener(Arc::new(RunPrinter::new(ConsoleLog::in_folder(dir), self.uses_terminal)), dir)
        };
        let Some((run, dir)) = request.perform(make_listener, cancel).await? else { return Ok(None) };
        self.print_verdict(&run, dir.as_deref(), request.answer.is_some());
        if let Some(dir) = dir.filter(|_| self.writes_html) {
            write_run_report(&dir, loaded);
        }
        telemetry.finish().await;
        Ok(Some(run))
    }

    fn print_verdict(self, run: &Run, dir: Option<&Path>, has_answer: bool) {
        let log = ConsoleLog::in_folder(dir);
        let status = wording::status(run.status());
        let reason = format!("{}: {}", wording::kind(run), printable_lines(run.reason().unwrap_or("")));
        let totals = wording::totals(run.duration_ms(), &run.totals(), run.saved_tokens());
        let totals = format!("{}, {totals}", counted(run.steps.len(), "step"));
        if !self.uses_terminal {
            return log.append(&format!("{status}{reason}\n{totals}"));
        }
        if has_answer {
            log.print_stderr(&format!("{}{reason}", status.for_stderr()));
            let answer = run.finished.as_ref().and_then(|finished| finished.output.as_ref());
            log.print_stdout(answer.map_or("null", events::Json::as_str));
        } else {
            log.print_stdout(&format!("{status}{reason}"));
        }
        log.print_stderr(&totals);
        match dir {
            Some(dir) => log.print_stderr(&format!("See it with: {}", wording::view_command(dir))),
            None => log.print_stderr(NOT_RECORDED),
        }
    }
}
