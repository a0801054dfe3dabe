//! Reporting a run to those who can fix it: a masked bundle of its files, and the text of an issue.

mod bundle;
mod issue;
mod repository;

use std::path::{Path, PathBuf};

pub use bundle::Bundle;
use events::{Mask, SuiteRun};
pub use issue::{Issue, Remarks};
pub use repository::Repository;
use runs::{OpenedRun, SuiteFolder, is_suite_run, open_run};

/// A run or a suite run, masked.
pub struct Subject {
    path: PathBuf,
    kind: Kind,
    mask: Mask,
    /// The folders of the cases whose free text is withheld.
    withheld_cases: Vec<String>,
}

enum Kind {
    Run(Box<OpenedRun>),
    /// With the folders of its cases, and whether each could be read, and so masked.
    SuiteRun(Box<SuiteRun>, Vec<(String, bool)>),
}

impl Subject {
    /// `secrets` are hidden as well as the passwords that were typed.
    pub fn open(path: &Path, secrets: &Mask) -> Self {
        if !is_suite_run(path) {
            let opened = open_run(path, secrets);
            let mask = opened.mask.clone();
            return Self {
                path: path.to_owned(),
                mask,
                withheld_cases: Vec::new(),
                kind: Kind::Run(Box::new(opened)),
            };
        }
        let (mut cases, mut withheld_cases) = (Vec::new(), Vec::new());
        let (suite, mask) = SuiteFolder::masked_summary(path, secrets, |name, opened| {
            withheld_cases.extend(opened.mask.withholds_free_text().then(|| format!("cases/{name}/")));
            cases.push((name.to_owned(), opened.format.is_some()))
        });
        Self { path: path.to_owned(), mask, withheld_cases, kind: Kind::SuiteRun(Box::new(suite), cases) }
    }

    /// Returns true if a log has lost lines that may have typed a password, so that its free text is withheld.
    pub fn withholds_text(&self) -> bool {
        self.mask.withholds_free_text() || !self.withheld_cases.is_empty()
    }

    /// Masks `text`, which is that of the file `name` in the subject's folder.
    fn masked_document(&self, name: &str, text: &str) -> String {
        if self.withheld_cases.iter().any(|folder| name.starts_with(folder)) {
            return self.mask.clone().withholding(&[]).document(name, text);
        }
        self.mask.document(name, text)
    }

    pub fn mask(&self) -> &Mask {
        &self.mask
    }

    pub fn has_step(&self, number: u32) -> bool {
        matches!(&self.kind, Kind::Run(opened) if opened.run.step(number).is_some())
    }

    fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }
}
