//! `harmonyrun compact`.

use std::path::PathBuf;

use indicatif::HumanBytes;
use store::{Compaction, Store};

use super::runs_folder::locate;
use crate::failure::{Exit, Failure, Outcome};
use crate::terminal::{counted, indexing_progress, say, warn_of};

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder of runs [default: logging.trajectory_path]
    path: Option<PathBuf>,
    /// The config file that names the default folder
    #[arg(short, long, value_name = "PATH")]
    config: Option<PathBuf>,
}

pub fn run(arguments: Arguments) -> Outcome {
    let location = locate(arguments.path, arguments.config)?;
    let index = location.root.join(migrations::INDEX_FOLDER);
    let compacted = Store::of_root(location, indexing_progress()).compact();
    let Compaction { snapshot, runs_read, running, index_bytes } = compacted.map_err(|error| {
        Failure::error(error).help("`view` and `sql` work without an index, only more slowly")
    })?;
    warn_of(&snapshot.problems);
    say(format_args!(
        "{}, {runs_read} read now; {} in {}",
        counted(snapshot.run_count, "run"),
        HumanBytes(index_bytes),
        index.display()
    ));
    if running > 0 {
        say(format_args!("Still running, and so read afresh by each query: {running}"));
    }
    Ok(Exit::Passed)
}
