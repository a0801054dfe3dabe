//! Running a plan, and telling of it.

use std::path::PathBuf;
use std::sync::Arc;

use console::style;
use events::{AgentNoticeKind, Body, Event, Mask, Run, Status};
use query::printable;
use runtime::{Listener, folder_stamp};
use serde_json::Value;
use skills::plan::{Plan, PlanRun, Progress, Recipe};

use super::phone::OwnPhone;
use crate::commands::options::parse_name_value;
use crate::error::{CliError, CliResult, Exit};
use crate::sinks::Telemetry;
use crate::terminal::{ConsoleLog, counted, print_stdout, printable_lines, wording};
use config::{LoadedConfig, SaveTrajectory};

#[derive(clap::Args)]
pub struct Running {
    /// For skills that are goals [default: device.serial, else the first phone]
    #[arg(short, long, value_name = "SERIAL")]
    device: Option<String>,
    /// The most skills at work at once [default: skills.max_concurrent]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1000))]
    max_concurrent: Option<u32>,
    /// Add a label to the record, such as build=412; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_name_value)]
    label: Vec<(String, String)>,
}

impl Running {
    /// `resumed` is the folder of the run that `progress` was read from.
    pub async fn perform(
        self,
        mut loaded: LoadedConfig,
        plan: &Plan,
        mut progress: Progress,
        resumed: Option<PathBuf>,
    ) -> CliResult {
        let config = &mut loaded.config;
        config.device.serial = self.device.or(config.device.serial.take());
        config.skills.max_concurrent = self.max_concurrent.unwrap_or(config.skills.max_concurrent);
        config.logging.labels.extend(self.label);
        config.logging.save_trajectory = SaveTrajectory::Step;
        let dir = resumed.unwrap_or_else(|| config.logging.trajectory_path.join(folder_stamp()));
        let labels = config.logging.labels.clone();
        config.logging.labels.insert(
            "plan_run".to_owned(),
            dir.file_name().unwrap_or_default().to_string_lossy().into_owned(),
        );

        let (engine, cancel) = (loaded.skill_engine(), crate::interrupt::listen());
        if plan.check_ready(&engine).map_err(CliError::usage)? {
            loaded.models(&loaded.roles(true))?;
        }
        progress.recipe.folders.clone_from(&engine.registry.folders);
        let telemetry = Telemetry::start(&loaded, Some(&loaded.config.logging.trajectory_path));
        let narrator = Arc::new(RunPrinter(ConsoleLog::in_folder(Some(&dir))));
        let listener = telemetry.beside(narrator.clone(), Some(&dir));
        let performing = PlanRun {
            engine: &engine,
            plan,
            progress: &progress,
            dir: &dir,
            labels,
            mask: Mask::union([&loaded.known_secrets(), &stated_passwords_of(&progress.recipe)]),
            listener: &|event, run| listener.event(event, run),
            phone: &OwnPhone { loaded: &loaded, cancel: &cancel },
            cancel: &cancel,
        };
        let run = performing.perform().await;
        telemetry.finish().await;
        let (run, log, argument) = (run.map_err(CliError::error)?, &narrator.0, export::shell_argument(&dir));
        log.print_stderr(&format!(
            "{}{}: {}",
            wording::status(run.status()).for_stderr(),
            wording::kind(&run),
            printable_lines(run.reason().unwrap_or(""))
        ));
        log.print_stderr(&format!(
            "{}, {}\nSee it with: harmonyrun view {argument}",
            counted(run.steps.len(), "step"),
            wording::seconds(run.duration_ms())
        ));
        match run.status() {
            Status::Passed => print_output(&run),
            _ if plan.step_count() > 1 => {
                log.print_stderr(&format!("Go on with: harmonyrun plan resume {argument}"))
            }
            _ => {}
        }
        Ok(Exit::from_statuses([run.status()]))
    }
}

/// Names each password that the plan's steps spell out, so that the recorded plan has it as a secret.
///
/// An input cannot be a secret, and a resumed run needs its value, so a password that is an input is recorded.
fn stated_passwords_of(recipe: &Recipe) -> Mask {
    fn lines_of(name: &str, value: &Value) -> Vec<String> {
        match value {
            Value::String(text) => vec![format!("{name}: {text}")],
            Value::Array(items) => items.iter().flat_map(|item| lines_of(name, item)).collect(),
            Value::Object(fields) => fields.iter().flat_map(|(name, field)| lines_of(name, field)).collect(),
            _ => Vec::new(),
        }
    }
    let (lines, inputs) = (lines_of("", &recipe.plan), recipe.inputs.to_string());
    let lines = lines.iter().map(String::as_str);
    let states_no_input =
        |line: &&str| !events::stated_passwords(line).iter().any(|value| inputs.contains(value));
    runtime::Passwords::stated_in(None, lines.filter(states_no_input), &[]).mask()
}

pub(super) fn print_output(run: &Run) {
    let output = run.finished.as_ref().and_then(|finished| finished.output.as_ref());
    print_stdout(format_args!("{:#}", output.map(events::Json::to_value).unwrap_or_default()));
}

struct RunPrinter(ConsoleLog);

impl Listener for RunPrinter {
    fn event(&self, event: &Event, run: &Run) {
        let Some(step) = event.step.and_then(|number| run.step(number)) else { return };
        let name = step.name.as_deref().unwrap_or("");
        let remark = |kind: &str, text: &str| {
            format!("  {name} {} {}", style(format!("{kind}:")).yellow().for_stderr(), printable(text))
        };
        let skill_of = |call_id: &str| {
            step.tools.iter().find(|tool| tool.call.call_id == call_id)?.call.skill.as_deref()
        };
        self.0.print_stderr(&match &event.body {
            Body::ToolReturned(outcome) if outcome.ok => {
                format!(
                    "{} {name} {} {}",
                    style("✓").green().for_stderr(),
                    skill_of(&outcome.call_id).unwrap_or(""),
                    outcome.duration_ms.map(|took| wording::seconds(Some(took))).unwrap_or_default()
                )
            }
            Body::ToolReturned(outcome) => {
                let first_line = outcome.result.as_deref().and_then(|why| why.lines().next());
                format!("{} {name} {}", style("✗").red().for_stderr(), printable(first_line.unwrap_or("")))
            }
            Body::SkillPending(_) => remark("pending", "it is asked again later"),
            Body::AgentNotice(notice) if notice.kind != AgentNoticeKind::Error => {
                remark(&notice.kind.as_str().replace('_', " "), &notice.text)
            }
            _ => return,
        });
    }
}
