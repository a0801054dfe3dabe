//! `harmonyrun hypium run`.

use std::path::PathBuf;

use replay::hypium::{LaunchError, LaunchOptions};

use crate::error::{CliError, CliResult, Exit};
use crate::terminal::show_debug_lines;
use config::EnvVariables;

#[derive(clap::Args)]
#[command(
    after_help = "Exit codes: 0 passed, 1 a case failed, 2 wrong usage, 3 a case was blocked or could not run."
)]
pub struct Arguments {
    /// The folder that `hypium generate` wrote
    project: PathBuf,
    /// Run only the case with this id or class name; may be repeated
    #[arg(long, value_name = "ID")]
    case: Vec<String>,
    /// The phone to run on [default: any]
    #[arg(short, long, value_name = "SERIAL")]
    device: Option<String>,
    /// Where Hypium writes its report; -rp works too [default: reports in the project]
    #[arg(long, value_name = "DIR")]
    report_path: Option<PathBuf>,
    /// The Python that has Hypium installed
    #[arg(long, value_name = "PROGRAM", default_value = if cfg!(windows) { "python" } else { "python3" })]
    python: PathBuf,
    /// Print debug messages
    #[arg(long, overrides_with = "no_debug")]
    debug: bool,
    #[arg(long, hide = true)]
    no_debug: bool,
}

pub fn run(arguments: Arguments) -> CliResult {
    show_debug_lines(arguments.debug);
    let variables = EnvVariables::load()?;
    let default_report_dir = arguments.project.join("reports").join(runtime::folder_stamp());
    let launch = LaunchOptions {
        project: &arguments.project,
        cases: &arguments.case,
        device: arguments.device.as_deref(),
        python: &arguments.python,
        report_dir: &arguments.report_path.unwrap_or(default_report_dir),
    };
    let status = launch.run(|name| variables.get(name)).map_err(|error| match &error {
        LaunchError::NoCases(_) => CliError::usage(&error).help("`hypium generate` writes a project"),
        LaunchError::UnknownCase(unknown) => CliError::usage(&error).help(super::suggest_case(unknown)),
        LaunchError::InvalidDescription(_)
        | LaunchError::InvalidPath(_)
        | LaunchError::ReportDirNotEmpty(_) => CliError::usage(&error),
        LaunchError::CannotStart { .. } => {
            CliError::error(&error).help("install Python and `pip install hypium`, or name it with --python")
        }
        LaunchError::NoSummary(_) => CliError::error(&error).help("is it installed? pip install hypium"),
    })?;
    Ok(Exit::from_statuses([status]))
}
