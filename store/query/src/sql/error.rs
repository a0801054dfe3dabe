//! Turns DataFusion's errors into messages and hints for the author of a query.

use std::fmt::Display;
use std::io;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use datafusion::common::SchemaError;
use datafusion::error::DataFusionError;
use futures::FutureExt;
use index::{IndexError, StoreError, TABLES};
use unicode_width::UnicodeWidthStr;

use super::VIEWS;

/// The reason why a query gave no answer.
#[derive(Debug, thiserror::Error)]
pub enum QueryError {
    /// The query has a mistake.
    #[error("{message}")]
    Invalid {
        /// What is wrong.
        message: String,
        /// The line and column of the mistake, both counted from 1.
        position: Option<(usize, usize)>,
        /// How to correct the query.
        hint: Option<String>,
    },
    /// The statement would change something.
    #[error("SQL here is read-only: one SELECT, WITH, VALUES, EXPLAIN, DESCRIBE or SHOW TABLES at a time")]
    Refused,
    /// The query ran for longer than this limit.
    #[error("the query took longer than {} s and was stopped; narrow it, or select fewer rows", .0.as_secs_f64())]
    TimedOut(Duration),
    /// The query exceeded its limit on memory.
    #[error("the query needs more memory than it may use; narrow it")]
    OutOfMemory,
    /// The engine panicked, or the query's process could not be started or ended unexpectedly.
    #[error("the query could not be finished: {0}")]
    Failed(String),
    /// A segment's file could not be read. Another snapshot may succeed.
    #[error("the index changed or is damaged, and could not be read: {0}")]
    Unreadable(String),
    /// The index could not be updated, or the team store could not be read.
    #[error(transparent)]
    Index(#[from] IndexError),
    /// The result could not be written.
    #[error("cannot write the result: {0}")]
    Output(#[from] io::Error),
}

impl QueryError {
    pub(crate) fn failed(reason: impl Display) -> Self {
        Self::Failed(reason.to_string())
    }

    /// Returns the line of `query` that has the mistake, and under it a line with a caret at the position.
    pub fn pointer_into(&self, query: &str) -> Option<String> {
        let Self::Invalid { position: Some((line, column)), .. } = self else { return None };
        let line = query.lines().nth(line - 1)?.replace('\t', " ");
        let before: String = line.chars().take(column.saturating_sub(1)).collect();
        Some(format!("{line}\n{}^", " ".repeat(before.width())))
    }
}

/// Turns a panic of `work` into an error. Arrow panics on some valid queries, as when a column outgrows 2 GiB.
pub(crate) async fn catch_panic<T>(
    work: impl Future<Output = Result<T, QueryError>>,
) -> Result<T, QueryError> {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|panic| {
        let message =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(QueryError::failed(format!(
            "the SQL engine failed ({}); try fewer rows or shorter values",
            message.unwrap_or("it gave no reason")
        )))
    })
}

impl From<DataFusionError> for QueryError {
    fn from(error: DataFusionError) -> Self {
        let root = error.find_root();
        if let DataFusionError::External(cause) = root
            && let Some(cause) = cause.downcast_ref::<StoreError>()
        {
            return Self::Index(cause.clone().into());
        }
        if matches!(root, DataFusionError::ResourcesExhausted(_)) {
            return Self::OutOfMemory;
        }
        if is_unreadable_file(root) {
            return Self::Unreadable(root.to_string());
        }
        let (message, hint) = message_and_hint(root);
        let span = error.diagnostic().and_then(|diagnostic| diagnostic.span);
        let position = span
            .map(|span| (span.start.line as usize, span.start.column as usize))
            .filter(|(line, _)| *line > 0)
            .or_else(|| position_in(&message));
        Self::Invalid { message, position, hint }
    }
}

fn is_unreadable_file(error: &DataFusionError) -> bool {
    match error {
        DataFusionError::ObjectStore(_) | DataFusionError::ParquetError(_) | DataFusionError::IoError(_) => {
            true
        }
        DataFusionError::ArrowError(arrow, _) => arrow.to_string().starts_with("Parquet"),
        _ => false,
    }
}

fn message_and_hint(error: &DataFusionError) -> (String, Option<String>) {
    match error {
        DataFusionError::SchemaError(schema, _) => explain_schema_error(schema),
        DataFusionError::Plan(message) => explain_plan_error(message),
        DataFusionError::SQL(syntax, _) => {
            (syntax.to_string().trim_start_matches("sql parser error: ").to_owned(), None)
        }
        other => (other.strip_backtrace(), None),
    }
}

fn explain_schema_error(error: &SchemaError) -> (String, Option<String>) {
    let SchemaError::FieldNotFound { field, valid_fields } = error else { return (error.to_string(), None) };
    let names: Vec<_> = valid_fields.iter().map(|column| column.name()).collect();
    let suggestion = suggest_name(field.name(), &names).map(|text| text + " ").unwrap_or_default();
    let hint =
        format!("{suggestion}A text goes in 'single quotes', and `DESCRIBE runs` lists a table's columns");
    (format!("there is no column {}", field.quoted_flat_name()), Some(hint))
}

/// DataFusion has no types for these errors, so they are recognised by their wording.
fn explain_plan_error(message: &str) -> (String, Option<String>) {
    if let Some(name) = missing_table(message) {
        let tables = TABLES.iter().map(|table| table.name);
        let names: Vec<_> = tables.chain(VIEWS.iter().map(|view| view.name)).collect();
        let hint = suggest_name(name, &names)
            .unwrap_or_else(|| format!("SQL here reads no files, only {}", names.join(", ")));
        return (format!("there is no table {name}"), Some(hint));
    }
    if ["No function matches", "Internal error", "coerce"].iter().any(|phrase| message.contains(phrase)) {
        let start = message.find("No function matches").unwrap_or(0);
        let first_sentence = message[start..].split(". ").next().unwrap_or(message);
        let hint = "cast a value, as in (data->>'x')::double or (status = 'passed')::int";
        return (first_sentence.to_owned(), Some(hint.to_owned()));
    }
    if let Some((name, _)) = message.strip_prefix("Invalid function '").and_then(|rest| rest.split_once('\''))
    {
        let hint = format!("{}`SHOW FUNCTIONS` lists them", suggest_function(name));
        return (format!("there is no function {name}"), Some(hint));
    }
    (message.to_owned(), None)
}

/// Returns the replacement for a function that users know from other databases, or an empty string.
fn suggest_function(function: &str) -> &'static str {
    match function {
        "date" | "day" => "use local_day(time); ",
        "strftime" => "use to_char(time, '%Y-%m-%d'); ",
        _ if function.starts_with("json") => "use data->'a'->>'b'; ",
        _ => "",
    }
}

fn missing_table(message: &str) -> Option<&str> {
    let name = message.strip_prefix("table '")?.strip_suffix("' not found")?;
    Some(name.trim_start_matches("datafusion.public."))
}

/// The parser ends its messages with `at Line: 1, Column: 8`.
fn position_in(message: &str) -> Option<(usize, usize)> {
    let (line, column) = message.rsplit_once("Line: ")?.1.split_once(", Column: ")?;
    Some((line.parse().ok()?, column.parse().ok()?))
}

fn suggest_name(word: &str, names: &[&str]) -> Option<String> {
    let scored = names.iter().map(|name| (strsim::jaro_winkler(&word.to_lowercase(), name), name));
    let (_, name) =
        scored.filter(|(score, _)| *score > 0.8).max_by(|left, right| left.0.total_cmp(&right.0))?;
    Some(format!("did you mean {name}?"))
}
