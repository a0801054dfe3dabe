//! Implements `--html`, which writes a `report.html` in the folder of each run and suite run.

use std::io;
use std::path::Path;

use config::LoadedConfig;
use export::BackgroundWriter;
use runs::Location;
use runs::layout::HTML_REPORT_FILE;
use viewer::HtmlReport;

use crate::error::report_write_error;

fn open_report(dir: &Path, loaded: &LoadedConfig) -> io::Result<HtmlReport> {
    let location = Location::of(dir).map_err(io::Error::other)?;
    Ok(HtmlReport::new(
        location,
        loaded.prefers_chinese(),
        loaded.known_secrets(),
        crate::replay_checks::list_replay_checks,
    ))
}

pub fn write_run_report(dir: &Path, loaded: &LoadedConfig) {
    let file = dir.join(HTML_REPORT_FILE);
    if let Err(error) = open_report(dir, loaded).and_then(|report| report.write_run(&file)) {
        report_write_error(file.display(), error);
    }
}

/// Keeps a suite run's report up to date. It holds no writer if the folder could not be opened.
pub struct SuiteReport(Option<BackgroundWriter>);

impl SuiteReport {
    pub fn start(dir: &Path, loaded: &LoadedConfig) -> Self {
        let file = dir.join(HTML_REPORT_FILE);
        let report = open_report(dir, loaded).inspect_err(|error| report_write_error(file.display(), error));
        let Ok(mut report) = report else { return Self(None) };
        let dir = dir.to_owned();
        let write = move || report.write_suite_run(&dir);
        Self(Some(BackgroundWriter::start(write, move |error| report_write_error(file.display(), error))))
    }

    pub fn update(&self) {
        if let Some(writer) = &self.0 {
            writer.update();
        }
    }
}
