//! `harmonyrun plan resume`.

use std::path::PathBuf;

use skills::plan::{PlanProgress, ResumeError, ResumeOptions};

use super::{CommonOptions, PlanInputs, RunOptions};
use crate::commands::options::parse_name_value;
use crate::commands::runs_folder::locate_path_or_id;
use crate::error::{CliError, CliResult, Exit};
use crate::terminal::{print_stderr, print_stdout};

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder or id of a plan's run
    run: PathBuf,
    #[command(flatten)]
    inputs: PlanInputs,
    /// Run this step and every step that depends on it again, as a new run
    #[arg(long, value_name = "STEP")]
    from: Option<String>,
    /// Allow a step with an unknown outcome to run again; may be repeated
    #[arg(long, value_name = "STEP")]
    repeat: Vec<String>,
    /// Supply the output of a step that did its work; may be repeated
    #[arg(long, value_name = "STEP=JSON", value_parser = parse_name_value)]
    given: Vec<(String, String)>,
    #[command(flatten)]
    options: RunOptions,
}

pub async fn run(arguments: Arguments, common: &CommonOptions) -> CliResult {
    let Arguments { run, inputs, from, repeat, given, options } = arguments;
    let mut loaded = common.load_base_config()?;
    let dir = locate_path_or_id(Some(run), common.config.as_deref())?.target_path();
    let refuse = |error: ResumeError| {
        let message = format!("{} cannot be resumed: {error}", dir.display());
        let is_unconfirmed = matches!(error, ResumeError::UnconfirmedSteps(_));
        let mut failure = if is_unconfirmed { CliError::error(message) } else { CliError::usage(message) };
        failure.help = error.help();
        failure
    };
    let mut progress = PlanProgress::load(&dir, &inputs.into()).map_err(refuse)?;
    if let Some(output) = progress.passed_output().filter(|_| from.is_none()) {
        print_stderr("It has finished already.");
        print_stdout(format_args!("{output:#}"));
        return Ok(Exit::Passed);
    }
    common.add_skill_folders(&mut loaded, progress.skill_folders());
    loaded.config.logging.trajectory_path = dir.with_file_name("");
    let decisions = ResumeOptions { from, repeat, given };
    let plan = progress.prepare_resume(&decisions, &loaded.skill_engine().registry).map_err(refuse)?;
    options.execute(loaded, &plan, &progress).await
}
