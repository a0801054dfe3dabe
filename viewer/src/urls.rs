//! Builds the URLs of pages and files. Each `path` is that of a run or suite run, relative to the root.

use std::fmt::Display;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const ESCAPED_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'_').remove(b'-').remove(b'.');

fn with_prefix(prefix: &str, path: &str) -> String {
    format!("{prefix}{}", utf8_percent_encode(path, ESCAPED_IN_PATHS))
}

pub(crate) fn with_query(base: &str, parameters: &[(&str, &str)]) -> String {
    format!("{base}?{}", serde_urlencoded::to_string(parameters).unwrap_or_default())
}

pub(crate) fn run(path: &str) -> String {
    with_prefix("/runs/", path)
}

/// Returns the URL of the run named `name` that is in the same folder as the run at `path`.
pub(crate) fn sibling_run(path: &str, name: &str) -> String {
    match path.rsplit_once('/') {
        Some((parent, _)) => run(&format!("{parent}/{name}")),
        None => run(name),
    }
}

pub(crate) fn step(path: &str, step: impl Display) -> String {
    format!("{}?step={step}", run(path))
}

pub(crate) fn span(path: &str, span_id: &str) -> String {
    with_query(&run(path), &[("tab", "spans"), ("span", span_id)])
}

pub(crate) fn suite_run(path: &str) -> String {
    with_prefix("/suites/", path)
}

pub(crate) fn file(path: &str, name: &str) -> String {
    with_prefix("/files/", &format!("{path}/{name}"))
}

pub(crate) fn bundle(path: &str) -> String {
    with_prefix("/bundle/", path)
}

pub(crate) fn issue_form(path: &str) -> String {
    with_prefix("/issue/", path)
}

pub(crate) fn comparison(first_path: &str, second_path: &str) -> String {
    with_query("/compare", &[("run", first_path), ("run", second_path)])
}

pub(crate) fn history(suite_id: &str) -> String {
    with_query("/history", &[("suite", suite_id)])
}

pub(crate) fn runs_of_suite(suite_id: &str) -> String {
    with_query("/", &[("suite", suite_id)])
}

pub(crate) fn runs_of_case(suite_id: &str, case_id: &str) -> String {
    with_query("/", &[("suite", suite_id), ("case", case_id)]) + "#runs"
}

pub(crate) fn csv(query: &str) -> String {
    with_query("/sql.csv", &[("q", query)])
}

pub(crate) fn sql(query: &str) -> String {
    with_query("/sql", &[("q", query)])
}

/// Quotes `text` as an SQL string, for a query that a page links to. The viewer's own queries use parameters.
pub(crate) fn sql_literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_and_parameters_are_escaped() {
        for (url, expected) in [
            (run("shop/a b?#"), "/runs/shop/a%20b%3F%23"),
            (step("a", 3), "/runs/a?step=3"),
            (file("店", "log/x.txt"), "/files/%E5%BA%97/log/x.txt"),
            (sibling_run("plans/a", "b"), "/runs/plans/b"),
            (sibling_run("a", "b"), "/runs/b"),
            (comparison("a&b", "c"), "/compare?run=a%26b&run=c"),
            (sql(&sql_literal("it's")), "/sql?q=%27it%27%27s%27"),
        ] {
            assert_eq!(url, expected);
        }
    }
}
