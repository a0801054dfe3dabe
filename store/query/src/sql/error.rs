//! Why a query gave no answer, in its author's terms.

use std::io;
use std::time::Duration;

use datafusion::common::SchemaError;
use datafusion::error::DataFusionError;
use unicode_width::UnicodeWidthStr;

use super::VIEWS;
use crate::{IndexError, TABLES};

#[derive(Debug, thiserror::Error)]
pub enum QueryError {
    /// `place` is a line and column, from 1.
    #[error("{message}")]
    Invalid { message: String, place: Option<(usize, usize)>, hint: Option<String> },
    #[error("SQL here is read-only: one SELECT, WITH, VALUES, EXPLAIN, DESCRIBE or SHOW TABLES at a time")]
    Refused,
    #[error("the query took longer than {} s and was stopped; narrow it, or select fewer rows", .0.as_secs_f64())]
    TimedOut(Duration),
    #[error("the index changed or is damaged, and could not be read: {0}")]
    Unreadable(String),
    #[error(transparent)]
    Index(#[from] IndexError),
    #[error("cannot write the result: {0}")]
    Output(#[from] io::Error),
}

impl QueryError {
    /// The line of `query` that is at fault and, under it, a mark at the place.
    pub fn pointer_into(&self, query: &str) -> Option<String> {
        let Self::Invalid { place: Some((line, column)), .. } = self else { return None };
        let line = query.lines().nth(line - 1)?.replace('\t', " ");
        let before: String = line.chars().take(column.saturating_sub(1)).collect();
        Some(format!("{line}\n{}^", " ".repeat(before.width())))
    }
}

impl From<DataFusionError> for QueryError {
    fn from(error: DataFusionError) -> Self {
        let root = error.find_root();
        let mut hint = None;
        let message = match root {
            DataFusionError::ObjectStore(_)
            | DataFusionError::ParquetError(_)
            | DataFusionError::IoError(_) => {
                return Self::Unreadable(root.to_string());
            }
            DataFusionError::ArrowError(arrow, _) if arrow.to_string().starts_with("Parquet") => {
                return Self::Unreadable(root.to_string());
            }
            DataFusionError::SchemaError(schema, _) => match &**schema {
                SchemaError::FieldNotFound { field, valid_fields } => {
                    let names: Vec<_> = valid_fields.iter().map(|column| column.name()).collect();
                    let guess = nearest(field.name(), &names).map(|guess| guess + " ").unwrap_or_default();
                    hint = Some(format!(
                        "{guess}A text goes in 'single quotes', and `DESCRIBE runs` lists a table's columns"
                    ));
                    format!("there is no column {}", field.quoted_flat_name())
                }
                other => other.to_string(),
            },
            DataFusionError::SQL(syntax, _) => {
                syntax.to_string().trim_start_matches("sql parser error: ").to_owned()
            }
            DataFusionError::ResourcesExhausted(_) => {
                "the query needs more memory than it may use; narrow it".to_owned()
            }
            DataFusionError::Plan(message) => match missing_table(message) {
                Some(name) => {
                    let names: Vec<_> = TABLES
                        .iter()
                        .map(|table| table.name)
                        .chain(VIEWS.iter().map(|view| view.name))
                        .collect();
                    hint = nearest(name, &names)
                        .or_else(|| Some(format!("SQL here reads no files, only {}", names.join(", "))));
                    format!("there is no table {name}")
                }
                None if message.contains("No function matches")
                    || message.contains("Internal error")
                    || message.contains("coerce") =>
                {
                    hint = Some(
                        "cast a value, as in (data->>'x')::double or (status = 'passed')::int".to_owned(),
                    );
                    let start = message.find("No function matches").unwrap_or(0);
                    message[start..].split(". ").next().unwrap_or(message).to_owned()
                }
                None => {
                    match message.strip_prefix("Invalid function '").and_then(|rest| rest.split_once('\'')) {
                        Some((name, _)) => {
                            hint = Some(format!("{}`SHOW FUNCTIONS` lists them", instead_of(name)));
                            format!("there is no function {name}")
                        }
                        None => message.clone(),
                    }
                }
            },
            other => other.strip_backtrace(),
        };
        let span = error.diagnostic().and_then(|diagnostic| diagnostic.span);
        let place = span
            .map(|span| (span.start.line as usize, span.start.column as usize))
            .filter(|(line, _)| *line > 0);
        Self::Invalid { place: place.or_else(|| place_in(&message)), message, hint }
    }
}

/// For the functions that people bring from other databases.
fn instead_of(function: &str) -> &'static str {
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
fn place_in(message: &str) -> Option<(usize, usize)> {
    let (line, column) = message.rsplit_once("Line: ")?.1.split_once(", Column: ")?;
    Some((line.parse().ok()?, column.parse().ok()?))
}

fn nearest(word: &str, names: &[&str]) -> Option<String> {
    let scored = names.iter().map(|name| (strsim::jaro_winkler(&word.to_lowercase(), name), name));
    let (_, name) =
        scored.filter(|(score, _)| *score > 0.8).max_by(|left, right| left.0.total_cmp(&right.0))?;
    Some(format!("did you mean {name}?"))
}
