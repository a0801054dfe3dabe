//! `harmonyrun export`, which writes runs in other formats or sends them to other services.

mod files;
mod otlp;

use std::path::PathBuf;

use config::LoadedConfig;
use index::StoreLocation;
use runs::LocationKind;

use super::runs_folder::{locate_anywhere, newest_suite_run_in};
use crate::error::{CliError, CliResult, Exit};
use crate::sinks::post_summary;
use crate::terminal::print_stdout;

#[derive(clap::Subcommand)]
pub enum Arguments {
    /// Write an HTML report that opens without a server: one file for a run, or a folder for a suite run
    Html(files::Html),
    /// Send traces, logs and metrics to a collector, Grafana Cloud or Phoenix
    Otlp(otlp::Arguments),
    /// Write runs in the Agent Trajectory Interchange Format
    Atif(files::Atif),
    /// Write a suite run as JUnit XML
    Junit(files::Junit),
    /// Post a suite run's summary to the configured chat
    Webhook(Source),
}

#[derive(clap::Args)]
pub struct Source {
    /// A run, a suite run, a suite or a folder of them, also in a team store [default: logging.trajectory_path]
    path: Option<PathBuf>,
    /// The config file
    #[arg(short, long, value_name = "PATH")]
    config: Option<PathBuf>,
}

impl Source {
    async fn open(self) -> CliResult<(StoreLocation, LoadedConfig)> {
        let location = locate_anywhere(self.path, self.config.as_deref()).await?;
        Ok((location, crate::settings::load_if_present(self.config.as_deref())?))
    }

    /// Returns the named suite run. For a suite or a folder of runs, it picks the newest one.
    async fn open_suite_run(self) -> CliResult<(StoreLocation, LoadedConfig)> {
        let (location, loaded) = self.open().await?;
        let location = newest_suite_run_in(location, &loaded.known_secrets()).await?;
        if location.selection().kind != LocationKind::SuiteRun {
            return Err(CliError::usage(format!("{} is not a suite run", location.selection().address()))
                .help("name a suite's folder, or one of its test_… folders"));
        }
        Ok((location, loaded))
    }
}

pub async fn run(arguments: Arguments) -> CliResult {
    match arguments {
        Arguments::Html(arguments) => files::html(arguments).await,
        Arguments::Otlp(arguments) => otlp::run(arguments).await,
        Arguments::Atif(arguments) => files::atif(arguments).await,
        Arguments::Junit(arguments) => files::junit(arguments).await,
        Arguments::Webhook(source) => webhook(source).await,
    }
}

async fn webhook(source: Source) -> CliResult {
    let (location, loaded) = source.open_suite_run().await?;
    let Some(webhook) = crate::settings::webhook(&loaded)? else {
        let help = "set HARMONYRUN_WEBHOOK_URL to the address of the chat's bot";
        return Err(CliError::usage("no webhook is configured").help(help));
    };
    post_summary(&webhook, &loaded, &location, std::time::Duration::MAX).await.map_err(CliError::error)?;
    print_stdout(format_args!("Posted the summary of {}", location.selection().address()));
    Ok(Exit::Passed)
}
