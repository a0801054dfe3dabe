//! Imports Midscene's reports, from version 0.26 on: HTML files, folders, split dumps and JSON dumps.
//!
//! Midscene calls the JSON of a run a *dump*. A dump has one *execution* for each call of its API, and an execution
//! has *tasks*, such as planning, locating an element and tapping it.

mod action;
mod dump;
mod html;
mod screen;
#[cfg(test)]
mod tests;
mod translate;

use std::collections::HashMap;
use std::path::Path;

use dump::{DumpFile, MidsceneDump};
use events::Problem;

use crate::pictures::text_without_pictures;
use crate::screens::parse_problem;
use crate::{Format, ImportedRun, Importer, RunSource, RunStorage, read_problem};

const FORMAT: Format = Format {
    name: "midscene",
    has_stable_run_uid: true,
    writes_every_named_file: false,
    is_converted_to_share: true,
};
/// A split dump is the files `1.execution.json`, `2.execution.json` and so on. The first stands for the run.
const SPLIT_SUFFIX: &str = ".execution.json";
const FIRST_OF_SPLIT: &str = "1.execution.json";

pub(crate) struct MidsceneImporter;

/// The contents of a report, in any of its forms.
#[derive(Default)]
struct MidsceneReport {
    runs: Vec<ReportedRun>,
    /// Maps the id of each picture that is in the report to the text that has replaced it.
    pictures: HashMap<String, String>,
    problems: Vec<Problem>,
}

#[derive(Default)]
struct ReportedRun {
    dump: MidsceneDump,
    /// The attributes of the run's tags in an HTML report, which describe its test.
    attributes: HashMap<String, String>,
}

impl Importer for MidsceneImporter {
    fn storage(&self) -> &'static [RunStorage] {
        &[RunStorage::File { extension: "html" }, RunStorage::File { extension: "json" }]
    }

    fn recognizes(&self, path: &Path, text: &str) -> bool {
        if is_html(path) {
            return html::is_report(path, text);
        }
        let is_dump = text.trim_start().starts_with('{')
            && text.contains("\"executions\"")
            && (text.contains("\"groupName\"") || text.contains("\"sdkVersion\""));
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_later_part = name.ends_with(SPLIT_SUFFIX) && later_parts(path).any(|part| part == name);
        is_dump && !is_later_part
    }

    fn import_runs(&self, source: &RunSource) -> Result<Vec<ImportedRun>, Problem> {
        let text = text_without_pictures(source.bytes);
        let report = if is_html(Path::new(source.name)) {
            html::parse(source.name, &text)
        } else {
            read_json(source, &text)?
        };
        if let ([], [problem, ..]) = (&report.runs[..], &report.problems[..]) {
            return Err(problem.clone());
        }
        let pictures =
            screen::PictureFinder { files: source.files, report: source.name, by_id: &report.pictures };
        let import = |run| translate::translate(run, &pictures).into_run(FORMAT, report.problems.clone());
        Ok(report.runs.iter().map(import).collect())
    }

    fn companion_files(&self, path: &Path) -> Vec<String> {
        if path.ends_with(FIRST_OF_SPLIT) { later_parts(path).collect() } else { Vec::new() }
    }
}

fn is_html(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("html"))
}

/// Returns the names of the second and later parts of the split dump that is in the same folder as `path`.
fn later_parts(path: &Path) -> impl Iterator<Item = String> {
    let names = (1..).map(|number| format!("{number}{SPLIT_SUFFIX}"));
    names.take_while(|name| path.with_file_name(name).is_file()).skip(1)
}

fn read_json(source: &RunSource, text: &str) -> Result<MidsceneReport, Problem> {
    let parse = |name: &str, text: &str| DumpFile::parse(text).map_err(|error| parse_problem(name, &error));
    let DumpFile { mut dump, pictures } = parse(source.name, text)?;
    let mut problems = Vec::new();
    for name in MidsceneImporter.companion_files(&source.files.dir().join(source.name)) {
        let text = source.files.read_text(&name).map_err(|error| read_problem(&name, &error));
        match text.and_then(|text| parse(&name, &text)) {
            Ok(part) => dump.update(part.dump),
            Err(problem) => problems.push(problem),
        }
    }
    Ok(MidsceneReport { runs: vec![ReportedRun { dump, attributes: HashMap::new() }], pictures, problems })
}
