//! Saves the pages of a run or a suite run as HTML files that work without the viewer.

mod standalone;

use std::collections::HashSet;
use std::path::Path;
use std::{fs, io};

use events::{Redactor, Status};
use index::StoreLocation;
use runs::layout::{CASES_FOLDER, HTML_REPORT_FILE};
use standalone::{LinkResolver, StandaloneWriter};

use crate::language::Language;
use crate::opened_suite_run::OpenedSuiteRun;
use crate::page::Page;
use crate::runs_folder::RunsFolder;
use crate::{ReplayCheckSource, ViewerSettings, run_page, suite_page, urls};

/// Writes the HTML report of one run or suite run.
pub struct HtmlReport {
    location: StoreLocation,
    language: Language,
    settings: ViewerSettings,
    /// The folder names of the cases whose pages have been written.
    written_cases: HashSet<String>,
    /// The secrets that were redacted from those pages.
    written_redactor: Redactor,
}

impl HtmlReport {
    /// Prepares a report in Chinese or English. It redacts `secrets`, and the passwords that the runs typed.
    pub fn new(
        location: impl Into<StoreLocation>,
        is_chinese: bool,
        secrets: Redactor,
        replay_checks: ReplayCheckSource,
    ) -> Self {
        Self {
            location: location.into(),
            language: if is_chinese { Language::Chinese } else { Language::English },
            settings: ViewerSettings { secrets, ..ViewerSettings::new(replay_checks) },
            written_cases: HashSet::new(),
            written_redactor: Redactor::default(),
        }
    }

    /// Writes the run's page to `file`. This fails with `NotFound` if the location is not a run.
    pub fn write_run(&self, file: &Path) -> io::Result<()> {
        self.write_run_page(&self.open_folder(), &self.location.selection().path, &|_| None, file)
    }

    /// Writes the suite run's page into `dir`, and a page for each finished case under `dir/cases/`.
    ///
    /// Call this again to update the report while the suite runs. A case's page is written only once,
    /// unless a new password has been found that it might contain.
    pub fn write_suite_run(&mut self, dir: &Path) -> io::Result<()> {
        let folder = self.open_folder();
        let selection = self.location.selection();
        let path = selection.path.as_str();
        let opened = folder.open_suite_run(path)?;
        let url = urls::suite_run(path);
        if self.written_redactor.lacks_secrets_of(&opened.redactor) {
            self.written_cases.clear();
            self.written_redactor = opened.redactor.clone();
        }
        let cases_dir = dir.join(CASES_FOLDER);
        remove_pages_of_other_cases(&cases_dir, &opened);

        let link_to_suite_run = |target: &str| (target == url).then(|| format!("../../{HTML_REPORT_FILE}"));
        for (name, case) in &opened.cases {
            if case.run.status() != Status::Running && !self.written_cases.contains(name) {
                let file = cases_dir.join(name).join(HTML_REPORT_FILE);
                self.write_run_page(
                    &folder,
                    &runs::RunId::from(path).case_path(name),
                    &link_to_suite_run,
                    &file,
                )?;
                self.written_cases.insert(name.clone());
            }
        }

        let case_urls: HashSet<_> = self
            .written_cases
            .iter()
            .map(|name| urls::run(&runs::RunId::from(path).case_path(name)))
            .collect();
        let link_to_case = |target: &str| {
            let escaped_name = case_urls.get(target)?.rsplit('/').next()?;
            Some(format!("{CASES_FOLDER}/{escaped_name}/{HTML_REPORT_FILE}"))
        };
        let page = Page::for_saved_report(self.language, &url);
        let html = suite_page::render_html(&folder, path, &opened, &page, String::new())?;
        StandaloneWriter::new(&folder, &url, &link_to_case).write(&html, &[], &dir.join(HTML_REPORT_FILE))
    }

    fn open_folder(&self) -> RunsFolder {
        RunsFolder::frozen(self.location.clone(), self.settings.clone())
    }

    fn write_run_page(
        &self,
        folder: &RunsFolder,
        path: &str,
        resolve_link: &LinkResolver,
        file: &Path,
    ) -> io::Result<()> {
        let opened = folder.open_run(path)?;
        // Fetching the screenshots together is much faster than fetching each when it is embedded.
        let _with_screenshots = folder.run_store.fetch(path, runs::MediaChoice::Screenshots)?;
        let url = urls::run(path);
        let page = Page::for_saved_report(self.language, &url);
        let (html, fragments) = run_page::render_with_fragments(folder, path, &opened, &page)?;
        StandaloneWriter::new(folder, &url, resolve_link).write(&html, &fragments, file)
    }
}

/// Removes the case pages that the report of another suite run left in `cases_dir`.
fn remove_pages_of_other_cases(cases_dir: &Path, opened: &OpenedSuiteRun) {
    let Ok(entries) = cases_dir.read_dir() else { return };
    for entry in entries.flatten() {
        let is_own_case = entry.file_name().to_str().is_some_and(|name| opened.cases.contains_key(name));
        if !is_own_case && fs::remove_file(entry.path().join(HTML_REPORT_FILE)).is_ok() {
            // This fails, as it should, if the folder holds anything else.
            _ = fs::remove_dir(entry.path());
        }
    }
}
