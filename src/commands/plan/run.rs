//! Runs a plan, and prints its progress and its result.

use std::sync::Arc;

use config::{LoadedConfig, SaveTrajectory};
use console::style;
use events::{AgentNotice, AgentNoticeKind, Body, Event, Redactor, Run, Status};
use query::printable;
use runner::RunRequest;
use runtime::{AnswerSchema, Listener, Passwords, folder_stamp};
use serde_json::Value;
use skills::plan::{InputArguments, Plan, PlanProgress, PlanRun, StepUpdate, output_of};
use skills::{EventSink, GoalRunner, SkillError, SkillGoal};
use tokio_util::sync::CancellationToken;

use crate::commands::options::parse_name_value;
use crate::commands::run::RunOutput;
use crate::error::{CliError, CliResult, Exit};
use crate::sinks::Telemetry;
use crate::terminal::{ConsoleLog, counted, print_stdout, printable_lines, wording};

#[derive(clap::Args)]
pub struct RunOptions {
    /// The phone for skills that are goals [default: device.serial, or the first phone]
    #[arg(short, long, value_name = "SERIAL")]
    device: Option<String>,
    /// The maximum number of skills that run at the same time [default: skills.max_concurrent]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1000))]
    max_concurrent: Option<u32>,
    /// Add a label to the run, such as build=412; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_name_value)]
    label: Vec<(String, String)>,
}

impl RunOptions {
    /// Runs `plan` from its beginning.
    pub async fn start(self, loaded: LoadedConfig, plan: &Plan, inputs: &InputArguments) -> CliResult {
        let progress = PlanProgress::new(plan, inputs).map_err(CliError::usage)?;
        self.execute(loaded, plan, &progress).await
    }

    pub(super) async fn execute(
        self,
        mut loaded: LoadedConfig,
        plan: &Plan,
        progress: &PlanProgress,
    ) -> CliResult {
        let config = &mut loaded.config;
        config.device.serial = self.device.or(config.device.serial.take());
        config.skills.max_concurrent = self.max_concurrent.unwrap_or(config.skills.max_concurrent);
        config.logging.labels.extend(self.label);
        config.logging.save_trajectory = SaveTrajectory::Step;
        let new_dir = config.logging.trajectory_path.join(folder_stamp());
        let dir = progress.dir().unwrap_or(&new_dir);
        let labels = config.logging.labels.clone();
        // The runs of goals are labelled with the plan's run, and can type and redact its passwords.
        let run_id = dir.file_name().unwrap_or_default().display().to_string();
        config.logging.labels.insert("plan_run".to_owned(), run_id);
        for (name, value) in progress.input_passwords() {
            loaded.variables.add_secret(name, value);
        }

        let engine = loaded.skill_engine();
        plan.check_setup(&engine).map_err(CliError::usage)?;
        if plan.has_goals(&engine.registry) {
            loaded.models(&loaded.roles(true))?;
        }
        let cancel = crate::interrupt::listen();
        let telemetry = Telemetry::start(&loaded, Some(&loaded.config.logging.trajectory_path));
        let printer = Arc::new(StepPrinter(ConsoleLog::in_folder(Some(dir))));
        let listener = telemetry.wrap_listener(printer.clone(), Some(dir));
        let stated = Passwords::stated_in(None, progress.plan_texts().iter().map(String::as_str), &[]);
        let plan_run = PlanRun {
            engine: &engine,
            plan,
            progress,
            dir,
            labels,
            redactor: Redactor::union([&loaded.known_secrets(), &stated.redactor()]),
            listener: &|event, run| listener.event(event, run),
            goal_runner: &PlanGoalRunner { loaded: &loaded, cancel: &cancel },
            cancel: &cancel,
        };
        let result = plan_run.execute().await;
        telemetry.finish().await;
        let run = result.map_err(CliError::error)?;

        let log = &printer.0;
        let status = wording::status(run.status()).for_stderr();
        log.print_stderr(&format!(
            "{status}{}: {}",
            wording::kind(&run),
            printable_lines(run.reason().unwrap_or(""))
        ));
        log.print_stderr(&format!(
            "{}, {}",
            counted(run.steps.len(), "step"),
            wording::seconds(run.duration_ms())
        ));
        log.print_stderr(&format!("See it with: {}", wording::view_command(dir)));
        if run.status() == Status::Passed {
            print_stdout(format_args!("{:#}", output_of(&run)));
        } else if plan.step_count() > 1 {
            log.print_stderr(&format!(
                "Resume it with: harmonyrun plan resume {}",
                export::shell_argument(dir)
            ));
        }
        Ok(Exit::from_statuses([run.status()]))
    }
}

/// Runs each step that is a goal as a separate run, beside the plan's run.
struct PlanGoalRunner<'a> {
    loaded: &'a LoadedConfig,
    cancel: &'a CancellationToken,
}

#[async_trait::async_trait]
impl GoalRunner for PlanGoalRunner<'_> {
    async fn run_goal(&self, goal: SkillGoal<'_>, sink: &dyn EventSink) -> Result<Value, SkillError> {
        let mut loaded = self.loaded.clone();
        let timeout = goal.timeout.and_then(|timeout| timeout.as_secs_f64().try_into().ok());
        loaded.config.agent.timeout = timeout.or(loaded.config.agent.timeout);
        let answer = goal.answer.cloned().map(AnswerSchema::new).transpose().map_err(SkillError::setup)?;
        let folder = folder_stamp();
        let link = AgentNotice { kind: AgentNoticeKind::Run, text: folder.clone() };
        sink.record(Body::AgentNotice(link)).map_err(SkillError::setup)?;
        let plain = RunRequest::new(&loaded, goal.text);
        let request = RunRequest { answer: answer.as_ref(), folder: Some(&folder), ..plain };
        match RunOutput::default().perform(&request, self.cancel).await {
            Ok(Some(run)) => goal.output_of(&run),
            Ok(None) => Err(SkillError::interrupted()),
            Err(failure) => Err(SkillError::setup(failure.in_one_line())),
        }
    }
}

/// Prints one line for each result and notice of a step.
struct StepPrinter(ConsoleLog);

impl Listener for StepPrinter {
    fn event(&self, event: &Event, run: &Run) {
        let Some((name, update)) = StepUpdate::from_event(event, run) else { return };
        self.0.print_stderr(&match update {
            StepUpdate::Succeeded { skill, duration_ms } => {
                let duration = duration_ms.map(|ms| wording::seconds(Some(ms))).unwrap_or_default();
                format!("{} {name} {skill} {duration}", style("✓").green().for_stderr())
            }
            StepUpdate::Failed(error) => {
                format!("{} {name} {}", style("✗").red().for_stderr(), printable(error))
            }
            StepUpdate::Notice { kind, text } => {
                format!("  {name} {} {}", style(format!("{kind}:")).yellow().for_stderr(), printable(text))
            }
        });
    }
}
