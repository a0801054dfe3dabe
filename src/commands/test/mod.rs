//! `harmonyrun test`.

mod arguments;
mod progress;
mod reports;

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

pub use arguments::Arguments;
use config::{LoadedConfig, Occasion};
use events::{Status, SuiteRun};
use progress::SuiteProgress;
use runner::{SuiteFile, SuiteReader, SuiteSession};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use user_files::Schema;

use crate::case_history::StoredHistory;
use crate::error::{CliResult, Exit};
use crate::sinks::post_summary;
use crate::terminal::{counted, print_stdout};

pub static SUITE_SCHEMA: LazyLock<Schema> =
    LazyLock::new(|| Schema::built_in(include_str!("../../../docs/suite.schema.json")));

pub async fn run(arguments: Arguments) -> CliResult {
    let began = Instant::now();
    let options = arguments.options();
    let config_file = arguments.recording.config.as_deref();
    let load_config = || config::LoadedConfig::load_if_present(config_file);
    let (suites, suite_runs) = runner::read_suites(&SuiteReader {
        options: &options,
        schema: &SUITE_SCHEMA,
        load_config: &load_config,
    })?;
    let chosen = runner::choose(&suites, &options)?;
    if arguments.check {
        for (read, cases) in suites.iter().zip(chosen) {
            print_stdout(format_args!(
                "{}: {} of {} can be run",
                read.path.display(),
                counted(cases.len(), "case"),
                read.suite.id
            ));
        }
        return Ok(Exit::Passed);
    }
    let mut loaded = crate::settings::load(arguments.recording.config.as_deref())?;
    // That is one of this computer's phones.
    loaded.config.device.serial.take_if(|_| arguments.farms.are_given());
    let (webhook, interrupt) = (crate::settings::webhook(&loaded)?, crate::interrupt::listen());
    let command = TestCommand { arguments: &arguments, loaded: &loaded, began, is_quiet: false };
    let finished = command.run(suites, suite_runs, &interrupt).await?;

    if finished.is_empty() {
        print_stdout("No case failed or was left unfinished last time, so there is nothing to run again.");
    }
    reports::close(&finished, &arguments);
    for (dir, suite) in &finished {
        super::push::push_suite_run(dir, &loaded).await;
        let is_uneventful = suite.verdict() == Status::Passed
            && suite.results_to_look_at().is_empty()
            && suite.retired.is_empty();
        if let Some(webhook) =
            webhook.as_ref().filter(|_| !is_uneventful || loaded.config.webhook.when == Occasion::Always)
        {
            post_summary(webhook, &loaded, dir).await.unwrap_or_else(|why| tracing::warn!("{why}"));
        }
    }
    let verdicts = finished.iter().map(|(_, suite)| suite.verdict());
    // A deadline or a budget leaves cases undone, which CI must not take for a pass or for its own cancelling.
    let as_seen_by_ci = |verdict| if verdict == Status::Interrupted { Status::Error } else { verdict };
    Ok(if interrupt.is_cancelled() {
        Exit::Interrupted
    } else {
        Exit::from_statuses(verdicts.map(as_seen_by_ci))
    })
}

/// One use of the command, with its config loaded.
pub struct TestCommand<'a> {
    pub arguments: &'a Arguments,
    pub loaded: &'a LoadedConfig,
    pub began: Instant,
    /// Nothing is printed, and only the files are written.
    pub is_quiet: bool,
}

impl TestCommand<'_> {
    /// Wires the runner to the terminal, the index and the farms. Returns each suite run with its folder.
    pub async fn run(
        &self,
        suites: Vec<SuiteFile>,
        suite_runs: Vec<PathBuf>,
        interrupt: &CancellationToken,
    ) -> CliResult<Vec<(PathBuf, SuiteRun)>> {
        let farms =
            self.arguments.farms.are_given().then(|| self.arguments.farms.open(self.loaded)).transpose()?;
        let progress = Arc::new(SuiteProgress::new(self));
        let session = SuiteSession {
            options: &self.arguments.options(),
            loaded: self.loaded,
            began: self.began,
            farms: farms.as_ref(),
            history: &StoredHistory::of(self.loaded),
            observer: &(progress.clone() as _),
        };
        let finished = session.run(suites, suite_runs, interrupt).await;
        progress.finish().await;
        if let Some(farms) = farms {
            farms.close().await;
        }
        Ok(finished?)
    }
}
