//! Parses a query, and refuses one that would write, overwhelm the planner or give a misleading answer.

use datafusion::config::Dialect;
use datafusion::error::DataFusionError;
use datafusion::prelude::SessionContext;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};

use super::QueryError;

const MAX_QUERY_BYTES: usize = 256 << 10;
/// The planner recurses into each operator, and cannot be interrupted while it does.
const MAX_OPERATORS: usize = 400;

const JSON_PATH_HINT: &str = "take one key at a time, as in data->'args'->>'x'";

fn invalid<T>(message: &str, hint: Option<&str>) -> Result<T, QueryError> {
    Err(QueryError::Invalid { message: message.to_owned(), position: None, hint: hint.map(str::to_owned) })
}

pub(crate) fn parse(context: &SessionContext, sql: &str) -> Result<Statement, QueryError> {
    if sql.len() > MAX_QUERY_BYTES {
        return invalid(&format!("the query is longer than {} KiB", MAX_QUERY_BYTES >> 10), None);
    }
    // If the text cannot be split into tokens, the parser reports that below, with the position.
    if let Ok(mut tokens) = Tokenizer::new(&PostgreSqlDialect {}, sql).tokenize() {
        tokens.retain(|token| !matches!(token, Token::Whitespace(_)));
        check_tokens(&tokens)?;
    }
    let statement =
        context.state().sql_to_statement(sql, &Dialect::PostgreSQL).map_err(|error| match error {
            DataFusionError::NotImplemented(_) => QueryError::Invalid {
                message: "give one statement at a time".to_owned(),
                position: None,
                hint: None,
            },
            other => other.into(),
        })?;
    if is_read_only(&statement) { Ok(statement) } else { Err(QueryError::Refused) }
}

fn check_tokens(tokens: &[Token]) -> Result<(), QueryError> {
    if tokens.is_empty() {
        return invalid("the query is empty", None);
    }
    if tokens.iter().filter(|token| is_operator(token)).count() > MAX_OPERATORS {
        return invalid(
            &format!("the query has more than {MAX_OPERATORS} operators"),
            Some("write many alternatives as IN (…)"),
        );
    }
    let is_word = |token: &Token, wanted: &str| matches!(token, Token::Word(word) if word.value.eq_ignore_ascii_case(wanted));
    let formats_a_time = tokens.iter().any(|token| is_word(token, "to_char"));
    // DataFusion accepts each of these mistakes, and then returns null or a wrong value.
    for position in 0..tokens.len() {
        match &tokens[position..] {
            [Token::HashArrow | Token::HashLongArrow, ..] => {
                return invalid("#> and #>> are not supported", Some(JSON_PATH_HINT));
            }
            [Token::Arrow | Token::LongArrow, Token::SingleQuotedString(key), ..]
                if key.starts_with("$.") =>
            {
                return invalid("a JSON key cannot be a path", Some(JSON_PATH_HINT));
            }
            [Token::Arrow, Token::SingleQuotedString(_), Token::RParen, Token::DoubleColon, kind, ..]
                if ["int", "integer", "bigint"].iter().any(|name| is_word(kind, name)) =>
            {
                return invalid(
                    "casting the result of -> to an integer loses every number with a fraction",
                    Some("write (data->>'key')::double"),
                );
            }
            [Token::SingleQuotedString(pattern), ..]
                if formats_a_time && ["YYYY", "HH24", "MM-DD"].iter().any(|part| pattern.contains(part)) =>
            {
                return invalid(
                    "to_char takes another kind of pattern here",
                    Some("write it as '%Y-%m-%d %H:%M'"),
                );
            }
            [Token::Word(word), ..]
                if word.quote_style.is_none()
                    && word.value.contains(['，', '（', '）', '；', '‘', '’', '＝']) =>
            {
                return invalid(
                    &format!("{} has full-width punctuation", word.value),
                    Some("switch the keyboard to English for , ( ) ; ' ="),
                );
            }
            _ => {}
        }
    }
    Ok(())
}

fn is_operator(token: &Token) -> bool {
    use Keyword::{AND, EXCEPT, ILIKE, IN, INTERSECT, IS, JOIN, LIKE, OR, UNION};
    match token {
        Token::Word(word) => {
            [AND, OR, IS, IN, LIKE, ILIKE, JOIN, UNION, EXCEPT, INTERSECT].contains(&word.keyword)
        }
        Token::Number(..)
        | Token::SingleQuotedString(_)
        | Token::Comma
        | Token::Period
        | Token::LParen
        | Token::RParen => false,
        _ => true,
    }
}

fn is_read_only(statement: &Statement) -> bool {
    use ast::Statement::{ExplainTable, Query, ShowColumns, ShowFunctions, ShowTables};
    match statement {
        Statement::Statement(inner) => matches!(
            **inner,
            Query(_) | ExplainTable { .. } | ShowTables { .. } | ShowColumns { .. } | ShowFunctions { .. }
        ),
        Statement::Explain(explain) => is_read_only(&explain.statement),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statements_that_write_or_mislead_are_refused() {
        let check = |sql: &str, expected: &str| {
            let outcome =
                parse(&SessionContext::new(), sql).map_or_else(|error| error.to_string(), |_| "ok".into());
            assert!(outcome.starts_with(expected), "{sql}: {outcome}");
        };
        check("EXPLAIN SELECT data->'a'->>'b' FROM events", "ok");
        check(" -- nothing", "the query is empty");
        check("DROP TABLE runs", "SQL here is read-only");
        check("EXPLAIN ANALYZE COPY runs TO 'out.csv'", "SQL here is read-only");
        check("SELECT 1; SELECT 2", "give one statement");
        check("SELECT data->>'$.a' FROM events", "a JSON key cannot be a path");
        check("SELECT (data->'a')::int FROM events", "casting the result of ->");
        check("SELECT to_char(ts, 'YYYY') FROM events", "to_char takes");
        check("SELECT a，b FROM runs", "a，b has full-width punctuation");
        check(&format!("SELECT 1{}", " + 1".repeat(MAX_OPERATORS + 1)), "the query has more than");
    }
}
