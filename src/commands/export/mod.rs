//! `harmonyrun export`.

mod files;
mod otlp;

use std::path::PathBuf;

use runs::{Location, Target};

use super::runs_folder::{locate_path_or_id, newest_suite_run_in};
use crate::error::{CliError, CliResult, Exit};
use crate::sinks::post_summary;
use crate::terminal::print_stdout;
use config::LoadedConfig;

#[derive(clap::Subcommand)]
pub enum Arguments {
    /// A run as one file, or a suite run as a folder, that opens with no server
    Html(files::Html),
    /// Send traces, logs and metrics to a collector, Grafana Cloud or Phoenix
    Otlp(otlp::Arguments),
    /// Runs in the Agent Trajectory Interchange Format
    Atif(files::Atif),
    /// A suite run as JUnit XML
    Junit(files::Junit),
    /// Post a suite run's summary to the configured chat
    Webhook(Source),
}

#[derive(clap::Args)]
pub struct Source {
    /// A run, a suite run, a suite or a folder of them [default: logging.trajectory_path]
    path: Option<PathBuf>,
    /// The config file
    #[arg(short, long, value_name = "PATH")]
    config: Option<PathBuf>,
}

impl Source {
    fn open(self) -> CliResult<(Location, LoadedConfig)> {
        Ok((
            locate_path_or_id(self.path, self.config.as_deref())?,
            crate::settings::load_if_present(self.config.as_deref())?,
        ))
    }

    /// Of a folder of runs or a suite, the newest.
    async fn open_suite_run(self) -> CliResult<(PathBuf, LoadedConfig)> {
        let (location, loaded) = self.open()?;
        let location = newest_suite_run_in(location, &loaded.known_secrets()).await?;
        if location.target != Target::SuiteRun {
            return Err(CliError::usage(format!("{} is not a suite run", location.target_path().display()))
                .help("name a suite's folder, or one of its test_… folders"));
        }
        Ok((location.target_path(), loaded))
    }
}

pub async fn run(arguments: Arguments) -> CliResult {
    match arguments {
        Arguments::Html(arguments) => files::html(arguments).await,
        Arguments::Otlp(arguments) => otlp::run(arguments).await,
        Arguments::Atif(arguments) => files::atif(arguments),
        Arguments::Junit(arguments) => files::junit(arguments).await,
        Arguments::Webhook(source) => webhook(source).await,
    }
}

async fn webhook(source: Source) -> CliResult {
    let (dir, loaded) = source.open_suite_run().await?;
    let unset = || {
        CliError::usage("no webhook is named")
            .help("set HARMONYRUN_WEBHOOK_URL to the address of the chat's bot")
    };
    post_summary(&crate::settings::webhook(&loaded)?.ok_or_else(unset)?, &loaded, &dir)
        .await
        .map_err(CliError::error)?;
    print_stdout(format_args!("Posted the summary of {}", dir.display()));
    Ok(Exit::Passed)
}
