//! The folder of runs that a command is about.

use std::path::PathBuf;

use migrations::{LocateError, Location};

use crate::config::{Config, Variables};
use crate::failure::{Failure, Outcome};

/// `path`, or else the configured trajectory folder.
pub fn locate(path: Option<PathBuf>, config_file: Option<PathBuf>) -> Outcome<Location> {
    let was_given = path.is_some();
    let path = match path {
        Some(path) => path,
        None => Config::load_if_present(config_file.as_deref(), &Variables::load()?)?.logging.trajectory_path,
    };
    Location::of(&path).map_err(|error| match error {
        LocateError::Missing(_) if was_given => {
            Failure::usage(error).help("name a folder of runs, a suite, a suite run or a run")
        }
        LocateError::Missing(_) => Failure::usage(error)
            .help("name the folder of runs, or set logging.trajectory_path in the config"),
        _ => Failure::usage(error),
    })
}
