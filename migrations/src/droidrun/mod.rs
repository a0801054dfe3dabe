//! Imports the trajectories of droidrun, from version 0.3 on. From version 0.6 the program is called mobilerun.
//!
//! `trajectory.json` lists the agent's turns, and `macro.json` lists what was done to the phone. Neither has times
//! or the model's name, and nothing links an action or a screen to its turn.

mod alignment;
mod macro_file;
mod screens;
#[cfg(test)]
mod tests;
mod translate;
mod turns;

use std::path::Path;

use events::Problem;
use macro_file::{MACRO_FILE, MacroFile};
use serde_json::Value;

use crate::screens::parse_problem;
use crate::surrogates::replace_lone_surrogates;
use crate::{Format, ImportedRun, Importer, META_FILE, RunSource, RunStorage};

const FORMAT: Format = Format {
    name: "droidrun",
    has_stable_run_uid: false,
    writes_every_named_file: false,
    is_converted_to_share: true,
};
const LOG: &str = "trajectory.json";

pub(crate) struct DroidrunImporter;

impl Importer for DroidrunImporter {
    /// Version 0.3.0 wrote a run as one file.
    fn storage(&self) -> &'static [RunStorage] {
        &[RunStorage::Folder { log: LOG }, RunStorage::File { extension: "json" }]
    }

    /// The Python tool wrote such a file too, but with a `meta.json` beside it.
    fn recognizes(&self, path: &Path, text: &str) -> bool {
        let is_python_run = || path.ends_with(LOG) && path.with_file_name(META_FILE).exists();
        let has_event = |name: &&str| text.contains(&format!("\"{name}\""));
        text.trim_start().starts_with('[') && turns::TURN_STARTS.iter().any(has_event) && !is_python_run()
    }

    fn import_runs(&self, source: &RunSource) -> Result<Vec<ImportedRun>, Problem> {
        let events: Vec<Value> = serde_json::from_str(&replace_lone_surrogates(source.text))
            .map_err(|error| parse_problem(source.name, &error))?;
        let mut problems = Vec::new();
        // The files beside a run that is one file belong to no run.
        let (macro_file, screens) = if source.name == LOG {
            (MacroFile::read(source.files, &mut problems), screens::read(source.files, &mut problems))
        } else {
            (None, Vec::new())
        };
        let translated = translate::translate(source, turns::split(&events), macro_file, screens);
        Ok(vec![translated.into_run(FORMAT, problems)])
    }

    /// A folder's time changes when a screen is added to it.
    fn companion_files(&self, path: &Path) -> Vec<String> {
        let names = [MACRO_FILE, screens::ELEMENTS_FOLDER, screens::SCREENSHOTS_FOLDER];
        if path.ends_with(LOG) { names.map(str::to_owned).into() } else { Vec::new() }
    }
}
