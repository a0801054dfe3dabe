//! `harmonyrun compact`.

use std::path::PathBuf;
use std::time::Duration;

use index::{CompactionReport, CompactionSettings, FolderIndex, IndexUpdate};
use indicatif::HumanBytes;

use super::options::parse_duration;
use super::runs_folder::{known_secrets, locate, team_store};
use crate::error::{CliError, CliResult, Exit};
use crate::terminal::{counted, indexing_progress, print_stdout, printable_lines, warn_about_problems};

#[derive(clap::Args)]
pub struct Arguments {
    /// A runs folder or a team store [default: logging.trajectory_path]
    path: Option<PathBuf>,
    /// In a team store, keep replaced files this long, so that running queries can finish. Use 0 only if nobody is reading the store [default: 1h]
    #[arg(long, value_name = "LENGTH", value_parser = parse_grace_period)]
    grace: Option<Duration>,
    /// In a team store, also download every table file and repair any whose contents are damaged
    #[arg(long)]
    verify: bool,
    /// The config file that sets the default runs folder
    #[arg(short, long, value_name = "PATH")]
    config: Option<PathBuf>,
}

pub const DEFAULT_GRACE_PERIOD: Duration = Duration::from_secs(3600);

fn parse_grace_period(text: &str) -> Result<Duration, config::InvalidValue> {
    if matches!(text, "0" | "0s") { Ok(Duration::ZERO) } else { parse_duration(text) }
}

pub fn print_repairs_and_leftovers(compacted: &CompactionReport) {
    if compacted.runs_derived > 0 {
        let runs = counted(compacted.runs_derived, "run");
        print_stdout(format_args!(
            "The rows of {runs} were stale or damaged, and were derived again from the logs."
        ));
    }
    for path in &compacted.lost_entries {
        tracing::warn!(
            "{} had lost its rows and has no logs here, so it has left the store; push it again",
            printable_lines(path)
        );
    }
    if compacted.has_leftovers {
        print_stdout("Replaced files are kept for running queries. A later `compact` deletes them.");
    }
}

pub async fn run(arguments: Arguments) -> CliResult {
    let secrets = known_secrets(arguments.config.as_deref())?;
    if let Some(store_client) = team_store(arguments.path.as_deref(), arguments.config.as_deref()).await? {
        let grace = arguments.grace.unwrap_or(DEFAULT_GRACE_PERIOD);
        let settings =
            CompactionSettings { grace, verifies_files: arguments.verify, secrets, ..Default::default() };
        let compacted = index::compact(&store_client, settings).await?;
        let segments = counted(compacted.segments_after, "segment");
        let freed = HumanBytes(compacted.bytes_freed);
        print_stdout(format_args!("{segments}, from {}; {freed} freed", compacted.segments_before));
        print_repairs_and_leftovers(&compacted);
        return Ok(Exit::Passed);
    }
    let location = locate(arguments.path, arguments.config)?;
    let index = location.root.join(runs::layout::INDEX_FOLDER);
    let compacted = FolderIndex::new(location, indexing_progress()).compact(&secrets);
    let IndexUpdate { snapshot, runs_read, running, index_bytes } = compacted.map_err(|error| {
        CliError::error(error).help("`view` and `sql` work without an index, only more slowly")
    })?;
    warn_about_problems(&snapshot.problems, snapshot.problem_count);
    let runs = counted(snapshot.run_count, "run");
    let size = HumanBytes(index_bytes);
    print_stdout(format_args!("{runs}, {runs_read} read now; {size} in {}", index.display()));
    if running > 0 {
        print_stdout(format_args!("Still running, so each query reads them again: {running}"));
    }
    Ok(Exit::Passed)
}
