//! Parsing a query, and refusing one that would write, overwhelm the planner or mislead its author.

use datafusion::config::Dialect;
use datafusion::error::DataFusionError;
use datafusion::prelude::SessionContext;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};

use super::QueryError;

const LONGEST_QUERY_BYTES: usize = 256 << 10;
/// The planner recurses into each, and cannot be stopped while it does.
const MOST_OPERATORS: usize = 400;

const JSON_PATH_HINT: &str = "take one key at a time, as in data->'args'->>'x'";

fn invalid<T>(message: &str, hint: &str) -> Result<T, QueryError> {
    Err(QueryError::Invalid {
        message: message.to_owned(),
        place: None,
        hint: Some(hint.to_owned()).filter(|hint| !hint.is_empty()),
    })
}

pub(super) fn parse(context: &SessionContext, sql: &str) -> Result<Statement, QueryError> {
    if sql.len() > LONGEST_QUERY_BYTES {
        return invalid(&format!("the query is longer than {} KiB", LONGEST_QUERY_BYTES >> 10), "");
    }
    // Text that is not even made of tokens gets the parser's message, which has the place.
    if let Ok(mut tokens) = Tokenizer::new(&PostgreSqlDialect {}, sql).tokenize() {
        tokens.retain(|token| !matches!(token, Token::Whitespace(_)));
        check(&tokens)?;
    }
    let statement =
        context.state().sql_to_statement(sql, &Dialect::PostgreSQL).map_err(|error| match error {
            DataFusionError::NotImplemented(_) => QueryError::Invalid {
                message: "give one statement at a time".to_owned(),
                place: None,
                hint: None,
            },
            other => other.into(),
        })?;
    if only_reads(&statement) { Ok(statement) } else { Err(QueryError::Refused) }
}

fn check(tokens: &[Token]) -> Result<(), QueryError> {
    if tokens.is_empty() {
        return invalid("the query is empty", "");
    }
    if tokens.iter().filter(|token| is_operator(token)).count() > MOST_OPERATORS {
        return invalid(
            &format!("the query has more than {MOST_OPERATORS} operators"),
            "write many alternatives as IN (…)",
        );
    }
    let is_word = |token: &Token, wanted: &str| matches!(token, Token::Word(word) if word.value.eq_ignore_ascii_case(wanted));
    let formats_a_time = tokens.iter().any(|token| is_word(token, "to_char"));
    // The engine takes each of these, and answers null or nonsense.
    for position in 0..tokens.len() {
        match &tokens[position..] {
            [Token::HashArrow | Token::HashLongArrow, ..] => {
                return invalid("#> and #>> are not supported", JSON_PATH_HINT);
            }
            [Token::Arrow | Token::LongArrow, Token::SingleQuotedString(key), ..]
                if key.starts_with("$.") =>
            {
                return invalid("a JSON key cannot be a path", JSON_PATH_HINT);
            }
            [Token::Arrow, Token::SingleQuotedString(_), Token::RParen, Token::DoubleColon, kind, ..]
                if ["int", "integer", "bigint"].iter().any(|name| is_word(kind, name)) =>
            {
                return invalid(
                    "casting the result of -> to an integer loses every number with a fraction",
                    "write (data->>'key')::double",
                );
            }
            [Token::SingleQuotedString(pattern), ..]
                if formats_a_time && ["YYYY", "HH24", "MM-DD"].iter().any(|part| pattern.contains(part)) =>
            {
                return invalid("to_char takes another kind of pattern here", "write it as '%Y-%m-%d %H:%M'");
            }
            [Token::Word(word), ..]
                if word.quote_style.is_none()
                    && word.value.contains(['，', '（', '）', '；', '‘', '’', '＝']) =>
            {
                return invalid(
                    &format!("{} has full-width punctuation", word.value),
                    "switch the keyboard to English for , ( ) ; ' =",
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

fn only_reads(statement: &Statement) -> bool {
    use ast::Statement::{ExplainTable, Query, ShowColumns, ShowFunctions, ShowTables};
    match statement {
        Statement::Statement(inner) => matches!(
            **inner,
            Query(_) | ExplainTable { .. } | ShowTables { .. } | ShowColumns { .. } | ShowFunctions { .. }
        ),
        Statement::Explain(explain) => only_reads(&explain.statement),
        _ => false,
    }
}
