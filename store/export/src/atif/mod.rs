//! Writes runs in the Agent Trajectory Interchange Format (ATIF), with one file for each run.

mod trajectory;

use std::io;
use std::path::{Path, PathBuf};

use events::Redactor;
use runs::layout::CASES_FOLDER;
use runs::{ListedEntry, LocationKind, MediaChoice, RunSelection, StoreError, files_of};

use crate::text::has_extension;

const DEFAULT_FOLDER: &str = "atif";
const TRAJECTORY_FILE: &str = "trajectory.json";

/// The reason why an ATIF export failed.
#[derive(Debug, thiserror::Error)]
pub enum AtifError {
    /// The output is one `.json` file, but the source is not one run.
    #[error("an ATIF file holds one run")]
    SeveralRunsInOneFile,
    /// The output is inside the folder of runs, where ATIF files are read as runs too.
    #[error("{} is inside the folder of runs, so each exported run would be counted twice", .0.display())]
    OutputAmongRuns(PathBuf),
    /// The source has no readable run.
    #[error("{0} has no run that can be read")]
    NoRuns(String),
    /// The team store that keeps the runs could not be read.
    #[error(transparent)]
    TeamStore(#[from] StoreError),
    /// A file could not be written, or another program's file is in its place.
    #[error("cannot write {}: {error}", path.display())]
    Write {
        /// The file or folder that was to be written.
        path: PathBuf,
        /// The reason why writing failed.
        error: io::Error,
    },
}

/// The result of an ATIF export.
#[derive(Debug)]
pub struct AtifExport {
    /// The trajectory file if one run was named, and otherwise the folder that holds all the files.
    pub path: PathBuf,
    /// The number of runs that were written.
    pub runs: usize,
}

/// Writes the selected runs, one entry at a time, with `secrets` and their passwords redacted. Unreadable runs
/// are left out.
///
/// `output` is a folder, or a `.json` file for one run. Its default is `atif` in the working directory.
/// It must not be in `runs_folder`, which is the local folder in which the runs are searched for, if any.
/// `progress` gets the number of runs that are done, and the total.
pub fn write_atif(
    selection: &RunSelection,
    runs_folder: Option<&Path>,
    output: Option<PathBuf>,
    secrets: &Redactor,
    progress: &dyn Fn(usize, usize),
) -> Result<AtifExport, AtifError> {
    let is_one_run = selection.kind == LocationKind::Run;
    let output = output.unwrap_or_else(|| default_output(selection));
    let is_one_file = has_extension(&output, &["json"]);
    if is_one_file && !is_one_run {
        return Err(AtifError::SeveralRunsInOneFile);
    }
    if let Some(runs_folder) = runs_folder {
        check_outside_runs(runs_folder, &output)?;
    }
    let file_for = |run_path: &str| {
        if is_one_file {
            return output.clone();
        }
        // With a `cases` folder, the output would look like a suite run that has lost its files.
        let relative = run_path[selection.path.len()..].replace(&format!("/{CASES_FOLDER}/"), "/");
        let folder: PathBuf =
            relative.split('/').filter(|name| !name.is_empty()).map(runs::fitting_name).collect();
        output.join(folder).join(TRAJECTORY_FILE)
    };

    let entries = selection.entries()?.entries;
    let total = entries.iter().map(|entry| entry.run_count).sum();
    let mut done = 0;
    let mut written = 0;
    for entry in &entries {
        written += write_entry(selection, entry, secrets, &file_for)?;
        done += entry.run_count;
        progress(done, total);
    }
    if written == 0 {
        return Err(AtifError::NoRuns(selection.address()));
    }
    let path = if is_one_run && !is_one_file { output.join(TRAJECTORY_FILE) } else { output };
    Ok(AtifExport { path, runs: written })
}

fn default_output(selection: &RunSelection) -> PathBuf {
    let mut output = PathBuf::from(DEFAULT_FOLDER);
    if selection.kind == LocationKind::Run {
        output.push(runs::fitting_name(&selection.path.name().replace(".json", "")));
    }
    output
}

fn check_outside_runs(runs_folder: &Path, output: &Path) -> Result<(), AtifError> {
    let absolute =
        std::path::absolute(output).map_err(|error| AtifError::Write { path: output.to_owned(), error })?;
    // The output may not exist yet, so the links in its nearest existing ancestor are resolved.
    if let Some(existing) = absolute.ancestors().find_map(|ancestor| ancestor.canonicalize().ok())
        && let Ok(runs_folder) = runs_folder.canonicalize()
        && existing.starts_with(runs_folder)
    {
        return Err(AtifError::OutputAmongRuns(output.to_owned()));
    }
    Ok(())
}

/// Writes the runs of one entry until a write fails, and returns their number.
fn write_entry(
    selection: &RunSelection,
    entry: &ListedEntry,
    secrets: &Redactor,
    file_for: &dyn Fn(&str) -> PathBuf,
) -> Result<usize, AtifError> {
    let mut result = Ok(0);
    let left_out =
        selection.open_runs(entry, MediaChoice::Screenshots, secrets, |run_path, dir, opened| {
            if opened.format.is_none() {
                for problem in &opened.problems {
                    tracing::warn!("{run_path} is left out: {problem}");
                }
            } else if let Ok(written) = result {
                let path = file_for(run_path);
                result = match trajectory::write(&opened, &files_of(dir), &path) {
                    Ok(()) => Ok(written + 1),
                    Err(error) => Err(AtifError::Write { path, error }),
                };
            }
        })?;
    if let Some(problem) = left_out {
        tracing::warn!("{problem}");
    }
    result
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::test_data::write_run;

    fn export(source: &Path, output: PathBuf) -> Result<AtifExport, AtifError> {
        let location = runs::Location::of(source).unwrap();
        let runs_folder = location.root.join(&location.confined_to);
        write_atif(&location.into(), Some(&runs_folder), Some(output), &Redactor::default(), &|_, _| {})
    }

    #[test]
    fn a_run_is_written_with_its_screenshots() {
        let dir = tempfile::tempdir().unwrap();
        let run = write_run(&dir.path().join("runs"));
        let output = dir.path().join("out");
        let exported = export(&run, output.clone()).unwrap();
        assert_eq!((exported.runs, &exported.path), (1, &output.join("trajectory.json")));
        insta::assert_snapshot!("trajectory", fs::read_to_string(exported.path).unwrap());
        assert_eq!(fs::read(output.join("trajectory.images/00002.jpeg")).unwrap(), b"image");
        // Our own file may be replaced.
        assert_eq!(export(&run, output).unwrap().runs, 1);
    }

    #[test]
    fn unsuitable_outputs_are_refused() {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path().join("runs");
        let run = write_run(&root);
        let foreign = dir.path().join("foreign.json");
        fs::write(&foreign, "{}").unwrap();
        assert!(matches!(export(&root, foreign.clone()), Err(AtifError::SeveralRunsInOneFile)));
        assert!(matches!(export(&root, root.join("new/out")), Err(AtifError::OutputAmongRuns(_))));
        assert!(matches!(export(&run, foreign.clone()), Err(AtifError::Write { .. })));
        assert_eq!(fs::read(foreign).unwrap(), b"{}");
    }
}
