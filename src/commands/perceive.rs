//! `harmonyrun perceive`.

use std::path::PathBuf;

use config::text_file;

use super::options::PerceptionMode;
use crate::error::{CliError, CliResult, Exit};
use crate::terminal::print_stdout;

#[derive(clap::Args)]
pub struct Arguments {
    /// A layout file from `hdc shell uitest dumpLayout`, or from a run's uitest_raw/ folder
    layout: PathBuf,
    /// What the model gets: the screen text (a11y), a screenshot, or both
    #[arg(long, value_enum, ignore_case = true, value_name = "MODE")]
    perception_mode: Option<PerceptionMode>,
    /// The config file whose perception settings apply
    #[arg(short, long, value_name = "PATH")]
    config: Option<PathBuf>,
}

pub fn run(arguments: Arguments) -> CliResult {
    let mut options =
        crate::settings::load_if_present(arguments.config.as_deref())?.config.perceive_options();
    options.mode = arguments.perception_mode.map_or(options.mode, Into::into);
    let layout = text_file::read(&arguments.layout)?;
    let perception = device::perceive(layout.as_bytes(), &options)
        .map_err(|error| CliError::usage(format!("{}: {error}", arguments.layout.display())))?;
    print_stdout(perception.text.trim_end());
    Ok(Exit::Passed)
}
