//! The pages of a run or a suite run as files that open from disk.

mod standalone;

use std::collections::HashSet;
use std::io;
use std::path::Path;

use events::{Mask, Status};
use runs::{Location, SuiteFolder};
use standalone::Standalone;

use crate::folder::Folder;
use crate::page::Page;
use crate::{address, run_page, suite_page};

pub const REPORT_FILE: &str = "report.html";

/// The reports of the run or suite run at one location.
pub struct Report {
    location: Location,
    language: &'static str,
    secrets: Mask,
    /// The cases that have their file, and what was hidden in them.
    written: (HashSet<String>, Mask),
}

fn gone() -> io::Error {
    io::Error::new(io::ErrorKind::NotFound, "the run is gone")
}

impl Report {
    /// `secrets` are hidden as well as the passwords that were typed.
    pub fn new(location: Location, is_chinese: bool, secrets: Mask) -> Self {
        Self {
            location,
            language: if is_chinese { "zh" } else { "en" },
            secrets,
            written: Default::default(),
        }
    }

    pub fn write_run(&self, file: &Path) -> io::Result<()> {
        self.write_case(
            &Folder::at_one_moment(self.location.clone(), self.secrets.clone()),
            &self.location.path,
            &|_| None,
            file,
        )
    }

    fn write_case(
        &self,
        folder: &Folder,
        path: &str,
        links: &standalone::Links,
        file: &Path,
    ) -> io::Result<()> {
        let (opened, own) = (folder.open_run(path).ok_or_else(gone)?, address::run(path));
        let (html, parts) = run_page::in_parts(folder, path, &opened, &Page::of_a_file(self.language, &own))?;
        Standalone::new(folder, &own, links).write(&html, &parts, file)
    }

    /// Writes the suite run's page into `dir`, and under `cases/` that of each case which has
    /// ended. Called again, it leaves a case's file alone unless a new password is to be hidden.
    pub fn write_suite_run(&mut self, dir: &Path) -> io::Result<()> {
        let (folder, path) =
            (Folder::at_one_moment(self.location.clone(), self.secrets.clone()), self.location.path.as_str());
        let (opened, own) = (folder.open_suite_run(path).ok_or_else(gone)?, address::suite_run(path));
        if self.written.1.misses_some_of(&opened.mask) {
            self.written = (HashSet::new(), opened.mask.clone());
        }
        // The folder may hold the report of another suite run.
        let earlier = dir.join("cases").read_dir().into_iter().flatten().flatten();
        for case in earlier
            .filter(|case| case.file_name().to_str().is_none_or(|name| !opened.runs.contains_key(name)))
        {
            _ = std::fs::remove_file(case.path().join(REPORT_FILE))
                .and_then(|()| std::fs::remove_dir(case.path()));
        }
        let to_the_suite = |address: &str| (address == own).then(|| format!("../../{REPORT_FILE}"));
        for (name, _) in opened.runs.iter().filter(|(_, run)| run.status() != Status::Running) {
            if !self.written.0.contains(name) {
                let file = dir.join("cases").join(name).join(REPORT_FILE);
                self.write_case(&folder, &SuiteFolder::case_path(path, name), &to_the_suite, &file)?;
                self.written.0.insert(name.clone());
            }
        }
        let cases: HashSet<_> =
            self.written.0.iter().map(|name| address::run(&SuiteFolder::case_path(path, name))).collect();
        let to_a_case =
            |address: &str| Some(format!("cases/{}/{REPORT_FILE}", cases.get(address)?.rsplit('/').next()?));
        let html =
            suite_page::html(&folder, path, &opened, &Page::of_a_file(self.language, &own), String::new())?;
        Standalone::new(&folder, &own, &to_a_case).write(&html, &[], &dir.join(REPORT_FILE))
    }
}
