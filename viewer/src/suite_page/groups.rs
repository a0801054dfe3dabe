//! A suite run's failures by their cause.

use analysis::{Cause, Siblings};
use events::{CaseFinished, SuiteStatus};

use super::rows::CaseRow;
use crate::folder::{Folder, OpenedSuiteRun};
use crate::page::Page;
use crate::parting::{Compared, Parting};

pub struct Group<'a> {
    /// The first is the example.
    pub rows: Vec<&'a CaseRow<'a>>,
    cause: Cause,
    /// Whether the suite run before had no such failure; `None` if there was none before.
    pub is_new: Option<bool>,
    pub parting: Option<Parting>,
}

pub fn of<'a>(failures: impl Iterator<Item = &'a CaseRow<'a>>, opened: &OpenedSuiteRun) -> Vec<Group<'a>> {
    let cause_of = |attempt: &CaseFinished| {
        opened.causes.get(&attempt.folder).cloned().or_else(|| Cause::of_summary(attempt))
    };
    let groups = Cause::group(failures.filter_map(|row| Some((cause_of(row.attempt?)?, row))));
    groups.into_iter().map(|(cause, rows)| Group { rows, cause, is_new: None, parting: None }).collect()
}

/// Adds what only the suite's other runs can tell.
pub fn explain(
    groups: &mut [Group],
    folder: &Folder,
    page: &Page,
    siblings: &Siblings,
    opened: &OpenedSuiteRun,
) {
    let previous = siblings
        .previous()
        .filter(|_| !groups.is_empty())
        .and_then(|dir| folder.open_suite_run(&folder.relative(dir)));
    let known: Option<Vec<_>> = previous.as_ref().map(|previous| {
        previous
            .suite
            .results
            .iter()
            .filter_map(|result| previous.causes.get(&result.last()?.folder))
            .collect()
    });
    for group in groups {
        group.is_new = known.as_ref().map(|known| !known.contains(&&group.cause));
        // A running suite is read afresh for each case that is opened.
        let path = group.rows[0].path.as_deref().filter(|_| opened.suite.status != SuiteStatus::Running);
        if let Some((path, example)) = path.and_then(|path| Some((path, folder.open_run(path)?))) {
            group.parting =
                Parting::from_latest_pass(folder, page, siblings, Compared { path, opened: &example });
        }
    }
}
