//! Two runs side by side, or what changed between two suite runs.

use std::sync::Arc;

use analysis::{ChangedCase, Comparison, changes_between};
use askama::Template;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use events::{CaseFinished, SuiteRun};
use runs::SuiteFolder;

use crate::folder::{Folder, blocking};
use crate::page::{Page, Paging, render};
use crate::parting::{Compared, Parting, Side};
use crate::{address, format};

const ROWS_A_PAGE: usize = 100;

struct Row {
    sides: [Option<Side>; 2],
    matches: bool,
    is_the_parting: bool,
}

#[derive(Template)]
#[template(path = "compare/runs.html")]
struct Runs<'a> {
    page: &'a Page,
    /// The baseline first.
    both: [Compared<'a>; 2],
    parting: Option<Parting>,
    rows: Vec<Row>,
    paging: Paging,
}

#[derive(Template)]
#[template(path = "compare/suites.html")]
struct SuiteRuns<'a> {
    page: &'a Page,
    /// The earlier first.
    both: [(&'a str, &'a SuiteRun); 2],
    changed: &'a [ChangedCase<'a>],
    paging: Paging,
}

impl SuiteRuns<'_> {
    fn durations(&self, case: &ChangedCase) -> String {
        [case.before, case.after]
            .map(|attempt| format::duration(attempt.and_then(|attempt| attempt.duration_ms)))
            .join(" → ")
    }

    fn tokens(&self, case: &ChangedCase) -> String {
        let totals = [case.before, case.after].map(|attempt| attempt?.totals);
        totals
            .map(|totals| {
                format::tokens(
                    totals.and_then(|totals| totals.tokens()),
                    totals.map(|totals| totals.unmetered_calls),
                )
            })
            .join(" → ")
    }

    fn costs(&self, case: &ChangedCase) -> String {
        [case.before, case.after]
            .map(|attempt| format::cost(attempt.and_then(|attempt| attempt.totals?.cost_usd)))
            .join(" → ")
    }

    fn address_of(&self, case: &ChangedCase) -> String {
        let path = |side: usize, attempt: Option<&CaseFinished>| {
            Some(SuiteFolder::case_path(self.both[side].0, &attempt?.folder))
        };
        match (path(0, case.before), path(1, case.after)) {
            (Some(before), Some(after)) => address::comparison(&before, &after),
            (before, after) => address::run(&after.or(before).unwrap_or_default()),
        }
    }
}

pub async fn page(State(folder): State<Arc<Folder>>, page: Page) -> Response {
    blocking(move || {
        let unusable = || {
            page.problem(StatusCode::BAD_REQUEST, "compare.title", page.t("compare.pick_two").into_owned())
        };
        let [first, second] = page.parameters("run").collect::<Vec<_>>()[..] else { return unusable() };
        if let Some((one, other)) = folder.open_run(first).zip(folder.open_run(second)) {
            let mut both =
                [Compared { path: first, opened: &one }, Compared { path: second, opened: &other }];
            if !Comparison::is_baseline(&one, &other) {
                both.reverse();
            }
            return runs(&folder, &page, both);
        }
        let Some((one, other)) = folder.open_suite_run(first).zip(folder.open_suite_run(second)) else {
            return unusable();
        };
        let mut both = [(first, &one.suite), (second, &other.suite)];
        both.sort_by_key(|(_, suite)| suite.started_at);
        let changed = changes_between(both[0].1, both[1].1);
        let paging = Paging::new(&page, "page", ROWS_A_PAGE, changed.len());
        render(&SuiteRuns { page: &page, both, changed: paging.of(&changed), paging })
    })
    .await
}

fn runs(folder: &Folder, page: &Page, both: [Compared; 2]) -> Response {
    let Comparison { divergence, alignment } = Comparison::of(both[0].opened, both[1].opened);
    let paging = Paging::new(page, "page", ROWS_A_PAGE, alignment.len());
    let side = |which: usize, step: Option<u32>| both[which].side(folder, page, step?);
    let rows = paging.of(&alignment).iter().map(|pair| Row {
        sides: [side(0, pair.baseline_step), side(1, pair.step)],
        matches: pair.matches,
        is_the_parting: divergence.as_ref().is_some_and(|divergence| Some(divergence.step) == pair.step),
    });
    let rows = rows.collect();
    let parting = divergence.and_then(|divergence| Parting::new(folder, page, both, divergence));
    render(&Runs { page, both, parting, rows, paging })
}
