//! Groups a suite run's failures by cause, and compares them with the suite's other runs.

use analysis::Cause;
use events::CaseFinished;

use super::rows::CaseRow;
use crate::divergence::{ComparedRun, DivergenceView};
use crate::opened_suite_run::OpenedSuiteRun;
use crate::page::Page;
use crate::runs_folder::{OpenResultExt, RunsFolder};
use index::StoreError;

/// Cases that failed for the same cause.
pub(crate) struct FailureGroup<'a> {
    /// There is at least one row. The page shows the first as the group's example.
    pub rows: Vec<&'a CaseRow<'a>>,
    cause: Cause,
    /// Whether the previous suite run had no failure with this cause. It is `None` if there is no previous one.
    pub is_new: Option<bool>,
    /// Where the example first differs from its last pass.
    pub divergence_view: Option<DivergenceView>,
}

pub(crate) fn group_failures<'a>(rows: &[&'a CaseRow<'a>], opened: &OpenedSuiteRun) -> Vec<FailureGroup<'a>> {
    let cause_of = |attempt: &CaseFinished| {
        opened.cause_of(&attempt.folder).cloned().or_else(|| Cause::of_summary(attempt))
    };
    let failures = rows.iter().copied().filter(|row| row.is_final_failure());
    let groups = Cause::group(failures.filter_map(|row| Some((cause_of(row.attempt?)?, row))));
    let new_group = |(cause, rows)| FailureGroup { rows, cause, is_new: None, divergence_view: None };
    groups.into_iter().map(new_group).collect()
}

/// Sets `is_new` and `divergence_view` in each group of the suite run at `path`. Returns the path of the
/// previous suite run, if there is one that the viewer can open.
#[tracing::instrument(level = "debug", skip_all)]
pub(crate) fn compare_with_history(
    groups: &mut [FailureGroup],
    folder: &RunsFolder,
    path: &str,
    opened: &OpenedSuiteRun,
    page: &Page,
) -> Result<Option<String>, StoreError> {
    // The page of a running suite is refreshed often, and a search for a baseline may read many suite runs.
    let opens_examples = !opened.is_running();
    let examples = groups.iter().filter(|_| opens_examples).filter_map(|group| group.rows[0].attempt);
    let example_ids: Vec<_> = examples.map(|attempt| attempt.slot.case_id.as_str()).collect();
    let siblings = folder.find_siblings(path, &example_ids, true)?;

    let previous_path = siblings.previous().map(ToString::to_string);
    if !groups.is_empty()
        && let Some(path) = &previous_path
        && let Some(previous) = folder.open_suite_run(path).optional()?
    {
        mark_new_causes(groups, &previous);
    }

    if opens_examples {
        for group in groups {
            let Some(path) = group.rows[0].path.as_deref() else { continue };
            let Some(example) = folder.open_run(path).optional()? else { continue };
            let subject = ComparedRun { path, opened: &example };
            group.divergence_view = DivergenceView::against_last_pass(folder, page, &siblings, subject)?;
        }
    }
    Ok(previous_path)
}

fn mark_new_causes(groups: &mut [FailureGroup], previous: &OpenedSuiteRun) {
    let final_attempts = previous.suite.results.iter().filter_map(|result| result.last());
    let known_causes: Vec<_> =
        final_attempts.filter_map(|attempt| previous.cause_of(&attempt.folder)).collect();
    for group in groups {
        group.is_new = Some(!known_causes.contains(&&group.cause));
    }
}
