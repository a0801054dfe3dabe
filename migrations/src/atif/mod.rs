//! Imports versions 1.0 to 1.8 of ATIF, the Agent Trajectory Interchange Format. Each run is one JSON file.

mod document;
#[cfg(test)]
mod tests;
mod translate;

use std::path::Path;

use events::{Problem, Screens};

use crate::{Format, ImportedRun, Importer, RunSource, RunStorage};
use document::AtifTrajectory;

const FORMAT: Format = Format {
    name: "atif",
    has_stable_run_uid: false,
    writes_every_named_file: false,
    is_converted_to_share: false,
};

pub(crate) struct AtifImporter;

impl Importer for AtifImporter {
    fn storage(&self) -> &'static [RunStorage] {
        &[RunStorage::File { extension: "json" }]
    }

    /// The version is optional and may come last in the file, so the keys of an agent and its steps count
    /// too.
    fn recognizes(&self, _path: &Path, text: &str) -> bool {
        let has_version = || {
            let after_key = text.split_once("\"schema_version\"").map_or("", |(_, rest)| rest);
            after_key.trim_start_matches([':', ' ', '\t', '\r', '\n']).starts_with("\"ATIF-v")
        };
        let has_typical_keys = || {
            text.contains("\"agent\"")
                && (text.contains("\"step_id\"") || text.contains("\"tool_definitions\""))
        };
        text.trim_start().starts_with('{') && (has_version() || has_typical_keys())
    }

    fn import_runs(&self, &RunSource { name, text, .. }: &RunSource) -> Result<Vec<ImportedRun>, Problem> {
        let trajectory: AtifTrajectory = serde_json::from_str(text).map_err(|error| {
            // The parser's own message would quote the text, which is not redacted.
            let message = if error.is_eof() { "is cut short" } else { "is not valid ATIF" };
            Problem::at_line(name, error.line(), format!("{message}, at column {}", error.column()))
        })?;
        if let Some(version) = &trajectory.schema_version
            && !version.starts_with("ATIF-v1.")
        {
            return Err(Problem::in_file(name, format!("is {version}, and this release reads only ATIF-v1")));
        }
        let events = translate::translate(name, &trajectory);
        Ok(vec![ImportedRun {
            format: FORMAT,
            events,
            screens: Screens::new(),
            problems: Vec::new(),
            is_live: false,
        }])
    }
}
