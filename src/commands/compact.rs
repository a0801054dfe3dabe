//! `harmonyrun compact`.

use std::path::PathBuf;
use std::time::Duration;

use index::Compacted;
use indicatif::HumanBytes;
use query::Compaction;

use super::options::parse_duration;
use super::runs_folder::{known_secrets, locate, team_store, whole_store};
use crate::error::{CliError, CliResult, Exit};
use crate::terminal::{counted, print_stdout, warn_about_problems};

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder of runs, or a team's store [default: logging.trajectory_path]
    path: Option<PathBuf>,
    /// In a store, keep replaced files this long for those who are reading them; 0 only if nobody is [default: 1h]
    #[arg(long, value_name = "LENGTH", value_parser = grace)]
    grace: Option<Duration>,
    /// The config file that names the default folder
    #[arg(short, long, value_name = "PATH")]
    config: Option<PathBuf>,
}

pub const DEFAULT_GRACE_PERIOD: Duration = Duration::from_secs(3600);

fn grace(text: &str) -> Result<Duration, &'static str> {
    if matches!(text, "0" | "0s") { Ok(Duration::ZERO) } else { parse_duration(text) }
}

pub fn print_leftovers_note(compacted: &Compacted) {
    if compacted.has_leftovers {
        print_stdout("What was replaced stays for those who are reading it. A later `compact` deletes it.");
    }
}

pub async fn run(arguments: Arguments) -> CliResult {
    if let Some(place) = team_store(arguments.path.as_deref(), arguments.config.as_deref()).await? {
        let compacted =
            index::compact(&place, &Default::default(), arguments.grace.unwrap_or(DEFAULT_GRACE_PERIOD))
                .await?;
        let Compacted { segments_before, segments_after, bytes_freed, .. } = compacted;
        print_stdout(format_args!(
            "{}, from {segments_before}; {} freed",
            counted(segments_after, "segment"),
            HumanBytes(bytes_freed)
        ));
        print_leftovers_note(&compacted);
        return Ok(Exit::Passed);
    }
    let secrets = known_secrets(arguments.config.as_deref())?;
    let location = locate(arguments.path, arguments.config)?;
    let index = location.root.join(runs::INDEX_FOLDER);
    let compacted = whole_store(location, &secrets).compact();
    let Compaction { snapshot, runs_read, running, index_bytes } = compacted.map_err(|error| {
        CliError::error(error).help("`view` and `sql` work without an index, only more slowly")
    })?;
    warn_about_problems(&snapshot.problems);
    print_stdout(format_args!(
        "{}, {runs_read} read now; {} in {}",
        counted(snapshot.run_count, "run"),
        HumanBytes(index_bytes),
        index.display()
    ));
    if running > 0 {
        print_stdout(format_args!("Still running, and so read afresh by each query: {running}"));
    }
    Ok(Exit::Passed)
}
