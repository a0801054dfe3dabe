//! Parses and renders JSON values whose strings contain `${expression}` and `${secret:NAME}`.

use events::{Redactor, SECRET_PREFIX, secret_placeholder};
use serde_json::Value;
use user_files::{DocumentMistake, child_pointer};

use crate::expression::Expression;
use crate::redaction::{SecretLookup, visit_scalars};
use crate::type_check::{TypeError, check_compatible, schema_of_type};
use crate::{ExpressionError, Scope, SecretLookupError};

/// The parser tries this many closing braces as the end of one expression.
const MAX_CLOSING_BRACES: usize = 20;

/// A JSON value whose strings may contain `${expression}` and `${secret:NAME}`. `$${` is a literal `${`.
#[derive(Debug)]
pub struct JsonTemplate(TemplateNode);

#[derive(Debug)]
enum TemplateNode {
    Literal(Value),
    /// A string that contains `${`. If it is exactly one expression, its value keeps that expression's type.
    Text(Vec<TemplateSegment>),
    List(Vec<JsonTemplate>),
    Object(Vec<(String, JsonTemplate)>),
}

#[derive(Debug)]
enum TemplateSegment {
    Literal(String),
    Secret(String),
    Expression(Box<Expression>),
}

#[derive(Debug, thiserror::Error)]
enum SyntaxError {
    #[error("a `${{` is never closed; write `$${{` if you mean those two characters")]
    Unclosed,
    #[error("a secret's name has only letters, digits and _")]
    InvalidSecretName,
    #[error(transparent)]
    Expression(#[from] ExpressionError),
}

/// Why a [`JsonTemplate`] has no value.
#[derive(Debug, thiserror::Error)]
pub enum RenderError {
    /// One of its expressions cannot be evaluated.
    #[error(transparent)]
    Expression(#[from] ExpressionError),
    /// One of its secrets has no value.
    #[error(transparent)]
    Secret(#[from] SecretLookupError),
}

impl RenderError {
    /// Redacts the values that the message quotes.
    pub(crate) fn redact(self, redactor: &Redactor) -> Self {
        match self {
            Self::Expression(error) => Self::Expression(error.redact(redactor)),
            Self::Secret(_) => self,
        }
    }
}

/// What is known about a template's value before its variables have values.
#[derive(Default)]
pub(crate) struct PartialValue {
    /// The value, with null for each unknown part.
    pub value: Value,
    /// The JSON pointers of the unknown parts.
    pub unknown_parts: Vec<String>,
    /// The type errors of the unknown parts.
    pub mistakes: Vec<DocumentMistake>,
}

/// Escapes `value` so that, as a template, it has no expressions. Its `${secret:NAME}`s stay in effect.
pub fn escape_expressions(mut value: Value) -> Value {
    visit_scalars(&mut value, &|scalar| {
        if let Value::String(text) = scalar {
            *text = text.replace("${", "$${").replace("$${secret:", SECRET_PREFIX);
        }
    });
    value
}

fn parse_segments(text: &str) -> Result<Vec<TemplateSegment>, SyntaxError> {
    let mut segments = Vec::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            segments.push(TemplateSegment::Literal(format!("{before}${{")));
            rest = after;
            continue;
        }
        if !before.is_empty() {
            segments.push(TemplateSegment::Literal(before.to_owned()));
        }
        let (segment, remainder) = parse_until_closing_brace(after)?;
        segments.push(segment);
        rest = remainder;
    }
    if !rest.is_empty() {
        segments.push(TemplateSegment::Literal(rest.to_owned()));
    }
    Ok(segments)
}

/// Parses the text after a `${`, and returns the segment and the text after its `}`. An expression may
/// contain braces itself, so it ends at the first `}` before which it is valid.
fn parse_until_closing_brace(text: &str) -> Result<(TemplateSegment, &str), SyntaxError> {
    let mut first_error = None;
    for (end, _) in text.match_indices('}').take(MAX_CLOSING_BRACES) {
        match parse_segment(&text[..end]) {
            Ok(segment) => return Ok((segment, &text[end + 1..])),
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    Err(first_error.unwrap_or(SyntaxError::Unclosed))
}

fn parse_segment(source: &str) -> Result<TemplateSegment, SyntaxError> {
    let Some(name) = source.strip_prefix("secret:") else {
        return Ok(TemplateSegment::Expression(Box::new(Expression::parse(source)?)));
    };
    if name.is_empty() || !name.chars().all(|letter| letter.is_alphanumeric() || letter == '_') {
        return Err(SyntaxError::InvalidSecretName);
    }
    Ok(TemplateSegment::Secret(name.to_owned()))
}

impl JsonTemplate {
    /// Parses `value`. `pointer` is its JSON pointer in its file, which the mistake needs.
    pub fn parse(value: &Value, pointer: &str) -> Result<Self, DocumentMistake> {
        Ok(Self(match value {
            Value::String(text) if text.contains("${") => TemplateNode::Text(
                parse_segments(text).map_err(|error| DocumentMistake::new(pointer, error.to_string()))?,
            ),
            Value::Array(items) => {
                let parse_item = |(index, item)| Self::parse(item, &child_pointer(pointer, index));
                TemplateNode::List(items.iter().enumerate().map(parse_item).collect::<Result<_, _>>()?)
            }
            Value::Object(fields) => {
                let mut parsed = Vec::new();
                for (name, field) in fields {
                    parsed.push((name.clone(), Self::parse(field, &child_pointer(pointer, name))?));
                }
                TemplateNode::Object(parsed)
            }
            _ => TemplateNode::Literal(value.clone()),
        }))
    }

    /// Returns the fields of an object. Any other template has none.
    pub(crate) fn fields(&self) -> &[(String, Self)] {
        if let TemplateNode::Object(fields) = &self.0 { fields } else { &[] }
    }

    fn segments(&self) -> Vec<&TemplateSegment> {
        match &self.0 {
            TemplateNode::Literal(_) => Vec::new(),
            TemplateNode::Text(segments) => segments.iter().collect(),
            TemplateNode::List(items) => items.iter().flat_map(Self::segments).collect(),
            TemplateNode::Object(fields) => fields.iter().flat_map(|(_, field)| field.segments()).collect(),
        }
    }

    pub(crate) fn expressions(&self) -> impl Iterator<Item = &Expression> {
        self.segments().into_iter().filter_map(|segment| match segment {
            TemplateSegment::Expression(expression) => Some(&**expression),
            TemplateSegment::Literal(_) | TemplateSegment::Secret(_) => None,
        })
    }

    pub(crate) fn secret_names(&self) -> impl Iterator<Item = &str> {
        self.segments().into_iter().filter_map(|segment| match segment {
            TemplateSegment::Secret(name) => Some(name.as_str()),
            TemplateSegment::Literal(_) | TemplateSegment::Expression(_) => None,
        })
    }

    /// Returns the names of the variables that the expressions use. A name may appear more than once.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.expressions().flat_map(|expression| &expression.variables).map(String::as_str)
    }

    pub(crate) fn needs_skipped_output(&self, values: &Scope) -> bool {
        self.expressions().any(|expression| expression.needs_skipped_output(values))
    }

    /// Evaluates the expressions, and leaves each `${secret:NAME}` as it is.
    pub fn render(&self, values: &Scope) -> Result<Value, RenderError> {
        self.render_with_secrets(values, &|name| Ok(secret_placeholder(name)))
    }

    /// Works like [`Self::render`], and writes a value that is not a string as JSON.
    pub fn render_text(&self, values: &Scope) -> Result<String, RenderError> {
        self.render(values).map(into_text)
    }

    /// Evaluates the expressions and fills in the secrets that the author wrote. A placeholder in the value
    /// of an expression is never filled in, because it may come from an untrusted source.
    pub(crate) fn render_with_secrets(
        &self,
        values: &Scope,
        look_up_secret: SecretLookup<'_>,
    ) -> Result<Value, RenderError> {
        match &self.0 {
            TemplateNode::Literal(value) => Ok(value.clone()),
            TemplateNode::Text(segments) => {
                if let [TemplateSegment::Expression(expression)] = &segments[..] {
                    return Ok(expression.evaluate(values)?);
                }
                let mut text = String::new();
                for segment in segments {
                    match segment {
                        TemplateSegment::Literal(literal) => text += literal,
                        TemplateSegment::Secret(name) => text += &look_up_secret(name)?,
                        TemplateSegment::Expression(expression) => {
                            text += &into_text(expression.evaluate(values)?)
                        }
                    }
                }
                Ok(text.into())
            }
            TemplateNode::List(items) => {
                items.iter().map(|item| item.render_with_secrets(values, look_up_secret)).collect()
            }
            TemplateNode::Object(fields) => {
                let mut rendered = Scope::new();
                for (name, field) in fields {
                    rendered.insert(name.clone(), field.render_with_secrets(values, look_up_secret)?);
                }
                Ok(rendered.into())
            }
        }
    }

    /// Checks the types of the expressions. `schemas` holds the JSON Schema of each variable, and `pointer`
    /// is the template's JSON pointer in its file.
    pub fn check(&self, schemas: &Scope, pointer: &str) -> Vec<DocumentMistake> {
        self.render_partial(schemas, &Value::Null, pointer).mistakes
    }

    /// Renders the literal parts, and checks the types of the other parts against the schema `expected`.
    pub(crate) fn render_partial(&self, schemas: &Scope, expected: &Value, pointer: &str) -> PartialValue {
        let mut partial = PartialValue::default();
        partial.value = self.render_literals(schemas, expected, pointer, &mut partial);
        partial
    }

    fn render_literals(
        &self,
        schemas: &Scope,
        expected: &Value,
        pointer: &str,
        partial: &mut PartialValue,
    ) -> Value {
        match &self.0 {
            TemplateNode::Literal(value) => value.clone(),
            TemplateNode::Text(segments) => {
                partial.unknown_parts.push(pointer.to_owned());
                if let Err(error) = check_text_type(segments, schemas, expected) {
                    partial.mistakes.push(DocumentMistake::new(pointer, error.to_string()));
                }
                Value::Null
            }
            TemplateNode::List(items) => {
                let mut rendered = Vec::new();
                for (index, item) in items.iter().enumerate() {
                    let pointer = child_pointer(pointer, index);
                    rendered.push(item.render_literals(schemas, &expected["items"], &pointer, partial));
                }
                rendered.into()
            }
            TemplateNode::Object(fields) => {
                let mut rendered = Scope::new();
                for (name, field) in fields {
                    let pointer = child_pointer(pointer, name);
                    let value =
                        field.render_literals(schemas, &expected["properties"][name], &pointer, partial);
                    rendered.insert(name.clone(), value);
                }
                rendered.into()
            }
        }
    }
}

fn check_text_type(segments: &[TemplateSegment], schemas: &Scope, expected: &Value) -> Result<(), TypeError> {
    if let [TemplateSegment::Expression(expression)] = segments {
        return check_compatible(&expression.infer_type(schemas)?, expected);
    }
    for segment in segments {
        if let TemplateSegment::Expression(expression) = segment {
            expression.infer_type(schemas)?;
        }
    }
    check_compatible(&schema_of_type("string"), expected)
}

/// Returns a string without its quotes, and any other value as JSON.
pub(crate) fn into_text(value: Value) -> String {
    if let Value::String(text) = value { text } else { value.to_string() }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Renders `source`. An expected error is the start of its message.
    #[track_caller]
    fn check(source: Value, expected: Result<Value, &str>) {
        let values = json!({"x": {"n": 2, "list": [1], "untrusted": "${secret:PW}"}});
        let look_up = |name: &str| match name {
            "PW" => Ok("hunter2".to_owned()),
            _ => Err(SecretLookupError::Unset(name.to_owned())),
        };
        let actual =
            JsonTemplate::parse(&source, "").map_err(|mistake| mistake.to_string()).and_then(|template| {
                template
                    .render_with_secrets(values.as_object().unwrap(), &look_up)
                    .map_err(|error| error.to_string())
            });
        match (actual, expected) {
            (Err(actual), Err(expected)) => assert!(actual.starts_with(expected), "{actual}"),
            (actual, expected) => assert_eq!(actual, expected.map_err(str::to_owned)),
        }
    }

    #[test]
    fn only_a_lone_expression_keeps_its_type() {
        check(json!({"a": ["${x.n}", 5, "${x.list}"]}), Ok(json!({"a": [2, 5, [1]]})));
        check(json!("${x.n} ${x.list}"), Ok(json!("2 [1]")));
        check(json!("${x.n} of ${ {'a': '}'}.a }"), Ok(json!("2 of }")));
    }

    #[test]
    fn only_the_authors_secrets_are_filled_in() {
        check(json!("${secret:PW} ${x.untrusted}"), Ok(json!("hunter2 ${secret:PW}")));
        check(json!("${secret:OTHER}"), Err("the secret OTHER has no value"));
    }

    #[test]
    fn escaped_expressions_stay_as_they_are() {
        check(json!("$${x.n} $5"), Ok(json!("${x.n} $5")));
        check(
            escape_expressions(json!("${x.n} $${a} ${ ${secret:PW}")),
            Ok(json!("${x.n} $${a} ${ hunter2")),
        );
    }

    #[test]
    fn a_syntax_error_names_its_place() {
        check(json!({"a": ["${x.n"]}), Err("a[0]: a `${` is never closed; write `$${`"));
        check(json!({"a": "${secret:A-B}"}), Err("a: a secret's name has only"));
        check(json!({"a": "${x.} ${x.n}"}), Err("a: `x.` is not CEL"));
    }

    #[test]
    fn a_partial_value_has_the_literals_and_checks_the_types_of_the_rest() {
        let template = JsonTemplate::parse(&json!({"a": 1, "b": "${n}", "c": ["n is ${n}"]}), "").unwrap();
        let number = schema_of_type("number");
        let expected = json!({"properties": {"b": number, "c": {"items": number}}});
        let partial = template.render_partial(&Scope::from_iter([("n".to_owned(), number)]), &expected, "");
        assert_eq!(partial.value, json!({"a": 1, "b": null, "c": [null]}));
        assert_eq!(partial.unknown_parts, ["/b", "/c/0"]);
        let mistakes: Vec<_> = partial.mistakes.iter().map(DocumentMistake::to_string).collect();
        assert_eq!(mistakes, ["c[0]: it is of the type string, where number is expected"]);
    }
}
