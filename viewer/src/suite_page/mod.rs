//! The page of a suite run.

mod charts;
mod groups;
mod rows;

use std::sync::Arc;

use askama::Template;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Redirect, Response};
use charts::Charts;
use events::{Problem, RunFiles, SuiteRun};
use groups::Group;
use rows::{CaseRow, STATUSES, has_status};

use crate::folder::{Folder, OpenedSuiteRun, blocking};
use crate::page::{Page, Paging};
use crate::{address, format, live};

const CASES_A_PAGE: usize = 200;
const GROUPS_A_PAGE: usize = 6;

#[derive(Template)]
#[template(path = "suite.html")]
struct SuitePage<'a> {
    page: &'a Page,
    path: &'a str,
    suite: &'a SuiteRun,
    folder: &'a Folder,
    version: String,
    problems: &'a [Problem],
    counts: Vec<(&'static str, usize)>,
    charts: Charts<'a>,
    groups: &'a [Group<'a>],
    previous: Option<String>,
    failure_paging: Paging,
    rows: &'a [&'a CaseRow<'a>],
    paging: Paging,
    files: Vec<&'static str>,
}

impl SuitePage<'_> {
    fn title(&self) -> &str {
        self.suite.started.name.as_deref().unwrap_or(&self.suite.started.suite_id)
    }

    fn sort_address(&self, column: &str) -> String {
        let is_current = self.page.parameter("sort") == column;
        self.page.with("sort", if is_current { format!("-{column}") } else { column.to_owned() }) + "#cases"
    }

    fn sort_state(&self, column: &str) -> &'static str {
        match self.page.parameter("sort").strip_suffix(column) {
            Some("") => "ascending",
            Some("-") => "descending",
            _ => "none",
        }
    }

    fn cases_sql(&self) -> String {
        address::sql(&format!(
            "SELECT * FROM runs WHERE suite_run_id = {} ORDER BY started_at",
            address::sql_literal(self.path)
        ))
    }
}

pub async fn page(State(folder): State<Arc<Folder>>, Path(path): Path<String>, page: Page) -> Response {
    blocking(move || {
        let path = path.trim_end_matches('/');
        if let Err(why) = folder.fetch(|archive| archive.bring(path)) {
            return page.unreachable(why);
        }
        let version = live::version_of(&folder, path);
        match folder.open_suite_run(path) {
            Some(opened) => respond(&folder, path, &opened, &page, version),
            None => page.not_found(path),
        }
    })
    .await
}

fn respond(folder: &Folder, path: &str, opened: &OpenedSuiteRun, page: &Page, version: String) -> Response {
    if let Some(address) = neighbouring_failure(&rows::of(path, opened), page) {
        return Redirect::temporary(&address.unwrap_or_else(|| address::suite_run(path))).into_response();
    }
    crate::page::respond(html(folder, path, opened, page, version))
}

pub fn html(
    folder: &Folder,
    path: &str,
    opened: &OpenedSuiteRun,
    page: &Page,
    version: String,
) -> askama::Result<String> {
    let all = rows::of(path, opened);
    let shown = rows::filtered_and_sorted(&all, page);
    let mut groups = groups::of(shown.iter().copied().filter(|row| row.went_wrong()), opened);
    let paging = Paging::new(page, "page", CASES_A_PAGE, shown.len());
    let failure_paging = Paging::new(page, "failure_page", GROUPS_A_PAGE, groups.len());
    let examples = failure_paging
        .of(&groups)
        .iter()
        .filter_map(|group| Some(group.rows[0].attempt?.slot.case_id.as_str()));
    let siblings = folder.siblings(path, &examples.collect::<Vec<_>>(), true);
    let previous = siblings
        .previous()
        .map(|dir| folder.relative(dir))
        .filter(|path| !path.is_empty() && folder.resolve(path).is_some());
    groups::explain(
        &mut groups[failure_paging.start()..failure_paging.end()],
        folder,
        page,
        &siblings,
        opened,
    );
    let flaky = (opened.suite.flaky() > 0).then_some("flaky");
    let count = |status| (status, all.iter().filter(|row| has_status(row, status)).count());
    let files = RunFiles::new(&folder.location.root.join(path));
    SuitePage {
        page,
        path,
        suite: &opened.suite,
        folder,
        version,
        problems: &opened.problems,
        counts: STATUSES.into_iter().chain(flaky).map(count).collect(),
        charts: Charts::new(&opened.suite, &all),
        groups: failure_paging.of(&groups),
        previous,
        failure_paging,
        rows: paging.of(&shown),
        paging,
        files: ["report.json", "meta.json", "suite.jsonl", "junit.xml", "console.log"]
            .into_iter()
            .filter(|name| files.locate(name).is_ok())
            .collect(),
    }
    .render()
}

/// A case's page asks for `?failure_after=` or `?failure_before=` its own path, so that it need
/// not open its siblings. The answer is `Some(None)` if there is no further failure.
fn neighbouring_failure(all: &[CaseRow], page: &Page) -> Option<Option<String>> {
    let position =
        |parameter| all.iter().position(|row| row.path.as_deref() == Some(page.parameter(parameter)));
    let found = match (position("failure_after"), position("failure_before")) {
        (Some(own), _) => all[own + 1..].iter().find(|row| row.went_wrong()),
        (_, Some(own)) => all[..own].iter().rfind(|row| row.went_wrong()),
        _ => return None,
    };
    Some(found.and_then(CaseRow::address))
}
