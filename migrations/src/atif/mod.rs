//! ATIF, the Agent Trajectory Interchange Format, 1.0 to 1.8: other agents' runs, a JSON file each.

mod document;
mod translate;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use events::{Problem, RunFiles, decode_text};

use crate::Recording;
use crate::screens::unreadable;

/// Every query asks this of every JSON file that lies outside a run.
const BYTES_LOOKED_AT: u64 = 16 << 10;

pub fn has_its_ending(name: &Path) -> bool {
    name.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("json"))
}

/// The version is optional and may come last, so the keys of its other parts count too.
pub fn is_trajectory(path: &Path) -> bool {
    if !has_its_ending(path) || !path.symlink_metadata().is_ok_and(|metadata| metadata.is_file()) {
        return false;
    }
    let mut head = Vec::new();
    _ = File::open(path).and_then(|file| file.take(BYTES_LOOKED_AT).read_to_end(&mut head));
    let head = decode_text(&head).0;
    let has = |text| head.contains(text);
    head.trim_start().starts_with('{')
        && (head.split("\"schema_version\"").nth(1).is_some_and(|rest| {
            rest.trim_start_matches([':', ' ', '\t', '\r', '\n']).starts_with("\"ATIF-v")
        }) || (has("\"agent\"") && (has("\"step_id\"") || has("\"tool_definitions\""))))
}

/// `name` is the file's, among `files`.
pub fn read(files: &RunFiles, name: &str) -> Result<Recording, Problem> {
    let text = files.read_text(name).map_err(|error| unreadable(name, &error))?;
    let trajectory: document::Trajectory = serde_json::from_str(&text).map_err(|error| {
        // The parser's own words would quote the text, which is not masked.
        let why = if error.is_eof() { "is cut short" } else { "is not valid ATIF" };
        Problem::at_line(name, error.line(), format!("{why}, at column {}", error.column()))
    })?;
    if let Some(version) =
        trajectory.schema_version.as_ref().filter(|version| !version.starts_with("ATIF-v1."))
    {
        return Err(Problem::in_file(name, format!("is {version}, and this release reads only ATIF-v1")));
    }
    let events = translate::events(name, &trajectory);
    Ok(Recording {
        format: "atif",
        events,
        screens: Default::default(),
        problems: Vec::new(),
        is_live: false,
    })
}
