//! The addresses of pages and files.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const KEPT_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'_').remove(b'-').remove(b'.');

fn under(prefix: &str, path: &str) -> String {
    format!("{prefix}{}", utf8_percent_encode(path, KEPT_IN_PATHS))
}

pub fn run(path: &str) -> String {
    under("/runs/", path)
}

pub fn step(path: &str, step: impl std::fmt::Display) -> String {
    format!("{}?step={step}", run(path))
}

pub fn suite_run(path: &str) -> String {
    under("/suites/", path)
}

pub fn file(folder: &str, name: &str) -> String {
    under("/files/", &format!("{folder}/{name}"))
}

pub fn bundle(path: &str) -> String {
    under("/bundle/", path)
}

pub fn issue_form(path: &str) -> String {
    under("/issue/", path)
}

pub fn with_query<'a>(path: &str, pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    format!("{path}?{}", serde_urlencoded::to_string(Vec::from_iter(pairs)).unwrap_or_default())
}

pub fn comparison(one: &str, other: &str) -> String {
    with_query("/compare", [("run", one), ("run", other)])
}

pub fn history(suite_id: &str) -> String {
    with_query("/history", [("suite", suite_id)])
}

pub fn runs_of_suite(suite_id: &str) -> String {
    with_query("/", [("suite", suite_id)])
}

pub fn runs_of_case(suite_id: &str, case_id: &str) -> String {
    with_query("/", [("suite", suite_id), ("case", case_id)]) + "#runs"
}

pub fn csv(query: &str) -> String {
    with_query("/sql.csv", [("q", query)])
}

pub fn sql(query: &str) -> String {
    with_query("/sql", [("q", query)])
}

/// `text` as an SQL string, for a query that is shown to the reader.
pub fn sql_literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// Of the run in the folder `name`, which lies beside the run at `path`.
pub fn run_beside(path: &str, name: &str) -> String {
    run(&path.rsplit_once('/').map_or_else(|| name.to_owned(), |(around, _)| format!("{around}/{name}")))
}
