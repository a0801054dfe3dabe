//! Reporting a run to those who can fix it: a masked bundle of its files, and the text of an issue.

mod bundle;
mod issue;
mod repository;

use std::path::{Path, PathBuf};

pub use bundle::Bundle;
use events::{Mask, SuiteRun};
pub use issue::{Issue, Remarks};
use migrations::{OpenedRun, SuiteFolder, is_suite_run, open_masked_run};
pub use repository::Repository;

/// A run or a suite run, masked.
pub struct Subject {
    path: PathBuf,
    kind: Kind,
    mask: Mask,
    is_damaged: bool,
}

enum Kind {
    Run(Box<OpenedRun>),
    /// With the folders of its cases, and whether each could be read, and so masked.
    SuiteRun(Box<SuiteRun>, Vec<(String, bool)>),
}

fn has_lost_lines(opened: &OpenedRun) -> bool {
    opened.problems.iter().any(|problem| problem.file == events::TRACE_LOG)
}

impl Subject {
    /// `secrets` are hidden as well as the passwords that were typed.
    pub fn open(path: &Path, secrets: &Mask) -> Self {
        if !is_suite_run(path) {
            let opened = open_masked_run(path, secrets);
            return Self {
                path: path.to_owned(),
                mask: opened.mask.clone(),
                is_damaged: has_lost_lines(&opened),
                kind: Kind::Run(Box::new(opened)),
            };
        }
        let (mut cases, mut is_damaged) = (Vec::new(), false);
        let (suite, mask) = SuiteFolder::masked_summary(path, secrets, |name, opened| {
            is_damaged |= has_lost_lines(opened);
            cases.push((name.to_owned(), opened.format.is_some()))
        });
        Self { path: path.to_owned(), mask, is_damaged, kind: Kind::SuiteRun(Box::new(suite), cases) }
    }

    /// Whether a log has lost lines, in which a password may have been typed.
    pub fn is_damaged(&self) -> bool {
        self.is_damaged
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
