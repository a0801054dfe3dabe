//! `harmonyrun hypium generate`.

use std::path::PathBuf;

use query::printable;
use replay::hypium::{
    HypiumCase, HypiumProject, RecordedAttempt, SaveError, ScriptAdviser, SkipReason, select_cases,
};
use runs::{LocationKind, MediaChoice, RunSelection, SuiteRunFolder};
use runtime::ModelRole;

use crate::commands::runs_folder::{locate_anywhere, newest_suite_run_in};
use crate::error::{CliError, CliResult, Exit};
use crate::terminal::{counted, print_stderr, print_stdout, show_debug_lines};
use config::LoadedConfig;

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder, id or store address of a suite run. For a suite or a folder of runs, the newest suite run is used
    suite_run: PathBuf,
    /// Where to write the project [default: hypium_project in the suite run, or here for a suite run in a store]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Convert only this case, even if it did not pass; may be repeated
    #[arg(long, value_name = "ID")]
    case: Vec<String>,
    /// Do not generate TestSuite_All, the suite that runs every case
    #[arg(long)]
    no_suite: bool,
    /// Have a model choose further assertions and title the steps [default: if llm_profiles has `hypium`]
    #[arg(long, overrides_with = "no_model")]
    with_model: bool,
    /// Do not use a model
    #[arg(long)]
    no_model: bool,
    /// Overwrite files that have been edited
    #[arg(long)]
    force: bool,
    /// The config file
    #[arg(short, long, value_name = "PATH")]
    config: Option<PathBuf>,
    /// Print debug messages
    #[arg(long, overrides_with = "no_debug")]
    debug: bool,
    #[arg(long, hide = true)]
    no_debug: bool,
}

pub async fn run(arguments: Arguments) -> CliResult {
    show_debug_lines(arguments.debug);
    let loaded = crate::settings::load_if_present(arguments.config.as_deref())?;
    let location = locate_anywhere(Some(arguments.suite_run), arguments.config.as_deref()).await?;
    let location = newest_suite_run_in(location, &loaded.known_secrets()).await?;
    let suite_run = location.selection();
    if suite_run.kind != LocationKind::SuiteRun {
        return Err(CliError::usage(format!("{} is not a suite run", suite_run.address()))
            .help("to convert one case, name its suite run and add --case"));
    }
    let mut cases = load_cases(&suite_run, &arguments.case, &loaded)?;
    if arguments.with_model || (!arguments.no_model && loaded.config.llm_profiles.contains_key("hypium")) {
        add_advice(&mut cases, &loaded).await?;
    }

    let project = HypiumProject::generate(&cases, !arguments.no_suite);
    let parent = location.folder().map(runs::Location::target_path).unwrap_or_default();
    let output = arguments.output.unwrap_or(parent.join(runs::layout::HYPIUM_PROJECT_FOLDER));
    project.save(&output, arguments.force).map_err(|error| match error {
        SaveError::Edited(_) => {
            CliError::usage(error).help("name another folder with -o, or overwrite it with --force")
        }
        SaveError::Write { .. } => CliError::error(error),
    })?;
    for omission in &project.omissions {
        tracing::warn!("a script cannot pass until you write the part that it leaves out: {omission}");
    }
    if !project.secrets.is_empty() {
        print_stderr(format_args!("Set these before running it: {}", printable(&project.secrets.join(", "))));
    }
    print_stdout(format_args!("{} in {}", counted(cases.len(), "case"), output.display()));
    print_stderr(format_args!("Run it with: harmonyrun hypium run {}", export::shell_argument(&output)));
    Ok(Exit::Passed)
}

fn load_cases(
    suite_run: &RunSelection,
    wanted_ids: &[String],
    loaded: &LoadedConfig,
) -> CliResult<Vec<HypiumCase>> {
    let dir = &suite_run.fetch(MediaChoice::None)?;
    let mut attempts = Vec::new();
    SuiteRunFolder::open(dir, &loaded.known_secrets()).open_cases(
        &SuiteRunFolder::case_names(dir),
        |_, opened| {
            attempts.push(RecordedAttempt {
                reviewed_status: opened.reviewed_status(),
                awaits_acceptance: opened.awaits_acceptance(),
                run: opened.run,
                screens: opened.screens,
            });
        },
    );
    let selection = select_cases(attempts, wanted_ids).map_err(|unknown| {
        CliError::usage(format!("this suite run has no case `{}`", unknown.id))
            .help(super::suggest_case(&unknown))
    })?;
    for (id, reason) in &selection.skipped {
        match reason {
            SkipReason::DidNotPass | SkipReason::AwaitsAcceptance => {
                tracing::info!("{id} is left out: {reason}")
            }
            SkipReason::NoSteps | SkipReason::NotRepeatable(_) => {
                tracing::warn!("{id} is left out: {reason}")
            }
        }
    }
    if selection.cases.is_empty() {
        return Err(CliError::usage(format!("{} has no case to convert", suite_run.address()))
            .help("--case converts one that did not pass"));
    }
    Ok(selection.cases)
}

async fn add_advice(cases: &mut [HypiumCase], loaded: &LoadedConfig) -> CliResult<()> {
    let model = loaded.models(&[ModelRole::Hypium])?.main;
    let system_prompt = match loaded.prompts()?.plain("hypium.md") {
        Ok(prompt) => prompt,
        Err(error) => {
            tracing::warn!("the cases are converted without the model's advice: {error}");
            return Ok(());
        }
    };
    let adviser = ScriptAdviser { model, options: loaded.config.call_options(), system_prompt };
    for case in cases {
        match adviser.advise(case).await {
            Ok(advice) => case.advice = advice,
            Err(error) => tracing::warn!("{} is converted without the model's advice: {error}", case.id()),
        }
    }
    Ok(())
}
