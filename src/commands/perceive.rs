//! `harmonyrun perceive`.

use std::path::PathBuf;

use super::options::PerceptionMode;
use crate::error::{CliError, CliResult, Exit};
use crate::terminal::print_stdout;
use config::text_file;

#[derive(clap::Args)]
pub struct Arguments {
    /// From `hdc shell uitest dumpLayout`, or from a run's uitest_raw/
    layout: PathBuf,
    /// What the model sees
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
    let perception = device::perceive(text_file::read(&arguments.layout)?.as_bytes(), &options);
    print_stdout(
        perception
            .map_err(|error| CliError::usage(format!("{}: {error}", arguments.layout.display())))?
            .text
            .trim_end(),
    );
    Ok(Exit::Passed)
}
