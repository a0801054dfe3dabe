//! `harmonyrun run`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use events::Run;
use runner::RunRequest;
use runtime::{AnswerSchema, Role};
use tokio_util::sync::CancellationToken;

use super::farm::FarmOptions;
use super::options::{PerceptionMode, RecordingArguments, apply_switch};
use crate::error::{CliError, CliResult, Exit};
use crate::sinks::{Telemetry, write_run_report};
use crate::terminal::{ConsoleLog, RunPrinter, counted, printable_lines, show_debug_lines, wording};
use config::{Config, text_file};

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
    recording: RecordingArguments,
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
        apply_switch(&mut agent.reasoning, self.reasoning, self.no_reasoning);
        apply_switch(&mut agent.streaming, self.stream, self.no_stream);
        apply_switch(&mut config.logging.debug, self.debug, self.no_debug);
        self.recording.apply(config);
    }
}

/// `remote` names the farms to take the phone from, and how long to wait for one.
pub async fn run(arguments: Arguments, remote: Option<(FarmOptions, Duration)>) -> CliResult {
    if arguments.goal.trim().is_empty() || arguments.goal.len() > LONGEST_GOAL_BYTES {
        return Err(CliError::usage(format!(
            "a goal needs some text, and at most {} KiB of it",
            LONGEST_GOAL_BYTES >> 10
        )));
    }
    let mut loaded = crate::settings::load(arguments.recording.config.as_deref())?;
    // That is one of this computer's phones.
    loaded.config.device.serial.take_if(|_| remote.is_some());
    arguments.apply(&mut loaded.config);
    show_debug_lines(loaded.config.logging.debug);
    let answer = arguments.output_schema.as_deref().map(read_schema).transpose()?;
    if arguments.recording.html && !loaded.config.is_recorded() {
        return Err(CliError::usage("--html needs the run to be recorded").help("add --save-trajectory step"));
    }
    let farms =
        remote.map(|(options, patience)| options.open(&loaded).map(|farms| (farms, patience))).transpose()?;
    let request = RunRequest {
        farms: farms.as_ref(),
        answer: answer.as_ref(),
        ..RunRequest::new(&loaded, &arguments.goal)
    };
    let output = RunOutput { is_on_the_terminal: true, writes_html: arguments.recording.html };
    let run = output.perform(&request, &crate::interrupt::listen()).await;
    if let Some((farms, _)) = &farms {
        farms.close().await;
    }
    Ok(run?.map_or(Exit::Interrupted, |run| Exit::from_statuses([run.status()])))
}

fn read_schema(path: &Path) -> CliResult<AnswerSchema> {
    let schema = serde_json::from_str(&text_file::read(path)?).map_err(|error| error.to_string());
    schema
        .and_then(AnswerSchema::new)
        .map_err(|error| CliError::usage(format!("{} is not a JSON Schema: {error}", path.display())))
}

/// Where a run is shown, besides its log.
#[derive(Clone, Copy, Default)]
pub struct RunOutput {
    pub is_on_the_terminal: bool,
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
        let listener_for = |dir: Option<&Path>| {
            telemetry =
                Telemetry::start(loaded, dir.map(|_| loaded.config.logging.trajectory_path.as_path()));
            telemetry
                .beside(Arc::new(RunPrinter::new(ConsoleLog::in_folder(dir), self.is_on_the_terminal)), dir)
        };
        let Some((run, dir)) = request.perform(listener_for, cancel).await? else { return Ok(None) };
        self.print_verdict(&run, dir.as_deref(), request.answer.is_some());
        if let Some(dir) = dir.filter(|_| self.writes_html) {
            write_run_report(&dir, loaded);
        }
        telemetry.finish().await;
        Ok(Some(run))
    }

    fn print_verdict(self, run: &Run, dir: Option<&Path>, has_an_answer: bool) {
        let log = ConsoleLog::in_folder(dir);
        let verdict = |status| {
            format!("{status}{}: {}", wording::kind(run), printable_lines(run.reason().unwrap_or("")))
        };
        let totals = format!(
            "{}, {}, {}",
            counted(run.steps.len(), "step"),
            wording::seconds(run.duration_ms()),
            wording::usage(&run.totals()) + &wording::saving(run.saved_tokens())
        );
        if !self.is_on_the_terminal {
            return log.keep(&format!("{}\n{totals}", verdict(wording::status(run.status()))));
        }
        if has_an_answer {
            log.print_stderr(&verdict(wording::status(run.status()).for_stderr()));
            log.print_stdout(
                run.finished
                    .as_ref()
                    .and_then(|finished| finished.output.as_ref())
                    .map_or("null", events::Json::as_str),
            );
        } else {
            log.print_stdout(&verdict(wording::status(run.status())));
        }
        log.print_stderr(&totals);
        log.print_stderr(&match dir {
            Some(dir) => format!("See it with: harmonyrun view {}", export::shell_argument(dir)),
            None => "Nothing was recorded. To record, pass --save-trajectory step, or set logging.save_trajectory to step.".to_owned(),
        });
    }
}
