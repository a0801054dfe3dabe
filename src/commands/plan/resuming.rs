//! `harmonyrun plan resume`.

use std::path::PathBuf;

use events::{Status, TRACE_LOG, is_being_written};
use skills::plan::{Plan, Progress};

use super::running::print_output;
use super::{Running, Where};
use crate::commands::options::parse_name_value;
use crate::commands::runs_folder::locate_path_or_id;
use crate::error::{CliError, CliResult, Exit};
use crate::terminal::print_stderr;

#[derive(clap::Args)]
pub struct Arguments {
    /// A plan's run, by its folder or its id
    run: PathBuf,
    /// Run this step again, and all that rests on it, as a new run
    #[arg(long, value_name = "STEP")]
    from: Option<String>,
    /// This step's outcome is unknown, and it may be run again; may be repeated
    #[arg(long, value_name = "STEP")]
    repeat: Vec<String>,
    /// This step did its work, and this is its output; may be repeated
    #[arg(long, value_name = "STEP=JSON", value_parser = parse_name_value)]
    given: Vec<(String, String)>,
    #[command(flatten)]
    running: Running,
}

pub async fn run(arguments: Arguments, place: &Where) -> CliResult {
    let (mut loaded, dir) =
        (place.load_only()?, locate_path_or_id(Some(arguments.run), place.config.as_deref())?.target_path());
    let refused = |why: String| CliError::usage(format!("{} cannot be resumed: {why}", dir.display()));
    if is_being_written(&dir.join(TRACE_LOG)) {
        return Err(refused("it is still running".to_owned()));
    }
    let mut progress = Progress::read(&dir).map_err(refused)?;
    if progress.run().status() == Status::Passed && arguments.from.is_none() {
        print_stderr("It has finished already.");
        print_output(&progress.run());
        return Ok(Exit::Passed);
    }
    let named = place.folders.len();
    loaded.config.skills.paths.splice(named..named, progress.recipe.folders.iter().cloned());
    loaded.config.logging.trajectory_path = dir.with_file_name("");
    let told = |mistakes: Vec<user_files::Mistake>| {
        refused(mistakes.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))
    };
    let (plan, registry) =
        (Plan::parse(&progress.recipe.plan).map_err(told)?, loaded.skill_engine().registry);
    let mistakes = plan.check(&registry);
    if !mistakes.is_empty() {
        return Err(told(mistakes));
    }
    arguments
        .repeat
        .iter()
        .try_for_each(|step| progress.allow_repeat(&plan, step))
        .map_err(CliError::usage)?;
    for (step, output) in &arguments.given {
        let output = serde_json::from_str(output).map_err(|error| error.to_string());
        output
            .and_then(|output| progress.give(&plan, &registry, step, output))
            .map_err(|why| CliError::usage(format!("--given {step}: {why}")))?;
    }
    arguments.from.iter().try_for_each(|step| progress.go_back_to(&plan, step)).map_err(CliError::usage)?;
    if let [first, ..] = progress.doubtful(&plan, &registry)[..] {
        let all = progress.doubtful(&plan, &registry).join(", ");
        return Err(CliError::error(format!("it is not known whether these did their work, and their skills are not safe to repeat: {all}"))
            .help(format!("find out, then add --repeat {first} if it did not, or --given '{first}={{…}}' with its output if it did")));
    }
    match arguments.from {
        Some(_) => {
            arguments.running.perform(loaded, &plan, progress.into_a_new_run().map_err(refused)?, None).await
        }
        None => arguments.running.perform(loaded, &plan, progress, Some(dir)).await,
    }
}
