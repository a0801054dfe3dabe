//! Checks a skill's input and output against its contract: two JSON Schemas, and rules across their fields.

use std::path::Path;

use events::{Redactor, RunFiles};
use serde_json::{Value, json};
use user_files::{Document, DocumentMistake, Schema, child_pointer};

use crate::expression::Expression;
use crate::{ExpressionError, Scope};

const MAX_REPORTED_MISTAKES: usize = 5;
/// The keywords with which a schema takes its fields from other schemas.
const COMPOSITION_KEYWORDS: [&str; 4] = ["$ref", "allOf", "anyOf", "oneOf"];

/// How a value violates a schema or a rule.
#[derive(Debug, thiserror::Error)]
pub enum ContractError {
    /// The value does not match its JSON Schema. The text lists the first few mistakes.
    #[error("{0}")]
    Schema(String),
    /// The rule with this source is false.
    #[error("the rule `{0}` is false")]
    RuleViolated(String),
    /// A rule cannot be evaluated.
    #[error(transparent)]
    Expression(#[from] ExpressionError),
}

impl ContractError {
    /// Redacts the values that the message quotes.
    pub(crate) fn redact(self, redactor: &Redactor) -> Self {
        match self {
            Self::Schema(text) => Self::Schema(redactor.redact_goal(&text)),
            Self::RuleViolated(_) => self,
            Self::Expression(error) => Self::Expression(error.redact(redactor)),
        }
    }
}

pub(crate) struct SkillContract {
    pub input: Schema,
    pub output: Schema,
    rules: Vec<Expression>,
}

impl SkillContract {
    /// Reads the keys `input`, `output` and `rules` of the manifest of the skill in `folder`.
    pub fn parse(manifest: &Value, folder: &Path) -> Result<Self, Vec<DocumentMistake>> {
        let input = read_schema(manifest, "input", folder)
            .and_then(|keywords| compile_schema(forbid_unlisted_fields(keywords), "input"));
        let output =
            read_schema(manifest, "output", folder).and_then(|keywords| compile_schema(keywords, "output"));
        let (input, output) = match (input, output) {
            (Ok(input), Ok(output)) => (input, output),
            (input, output) => return Err([input, output].into_iter().filter_map(Result::err).collect()),
        };
        let schemas = input_and_output(&input.definition, &output.definition);
        let mut rules = Vec::new();
        let mut mistakes = Vec::new();
        for (index, source) in as_list(&manifest["rules"]).iter().filter_map(Value::as_str).enumerate() {
            let pointer = child_pointer("/rules", index);
            match Expression::parse(source) {
                Ok(rule) => match rule.check_condition(&schemas) {
                    Ok(()) => rules.push(rule),
                    Err(error) => mistakes.push(DocumentMistake::new(pointer, error.to_string())),
                },
                Err(error) => mistakes.push(DocumentMistake::new(pointer, error.to_string())),
            }
        }
        if mistakes.is_empty() { Ok(Self { input, output, rules }) } else { Err(mistakes) }
    }

    pub fn rule_sources(&self) -> Vec<&str> {
        self.rules.iter().map(|rule| rule.source.as_str()).collect()
    }

    /// Returns true if the input `name` is required and has no default.
    pub fn requires_input(&self, name: &str) -> bool {
        let schema = &self.input.definition;
        as_list(&schema["required"]).iter().any(|required| required == name)
            && schema["properties"][name].get("default").is_none()
    }

    /// Checks the input's schema, and the rules that do not use the output.
    pub fn check_input(&self, input: &Value) -> Result<(), ContractError> {
        validate(&self.input, "input", input)?;
        let values = Scope::from_iter([("input".to_owned(), input.clone())]);
        check_rules(self.rules.iter().filter(|rule| !rule.uses("output")), &values)
    }

    /// Checks the output's schema, and the rules that use the output.
    pub fn check_output(&self, input: &Value, output: &Value) -> Result<(), ContractError> {
        validate(&self.output, "output", output)?;
        check_rules(self.rules.iter().filter(|rule| rule.uses("output")), &input_and_output(input, output))
    }
}

fn input_and_output(input: &Value, output: &Value) -> Scope {
    Scope::from_iter([("input".to_owned(), input.clone()), ("output".to_owned(), output.clone())])
}

fn check_rules<'a>(rules: impl Iterator<Item = &'a Expression>, values: &Scope) -> Result<(), ContractError> {
    for rule in rules {
        if !rule.evaluate_condition(values)? {
            return Err(ContractError::RuleViolated(rule.source.clone()));
        }
    }
    Ok(())
}

/// Returns the keywords of the schema under `key`. The manifest holds the schema, or the name of its file.
fn read_schema(manifest: &Value, key: &str, folder: &Path) -> Result<Scope, DocumentMistake> {
    let mistake = |message: &str| DocumentMistake::new(child_pointer("", key), message);
    let schema = match manifest[key].as_str() {
        Some(name) if RunFiles::is_plain_name(name) => {
            Document::read(&folder.join(name)).map_err(|error| mistake(&error.to_string()))?.value
        }
        Some(name) => return Err(mistake(&format!("{name} is not a path within the skill's folder"))),
        None => manifest[key].clone(),
    };
    let mut keywords = match schema {
        Value::Object(keywords) if keywords.get("type").is_none_or(|kind| kind == "object") => keywords,
        _ => return Err(mistake("this must be the schema of an object")),
    };
    let mut object_keywords =
        ["type", "properties", "additionalProperties"].into_iter().chain(COMPOSITION_KEYWORDS);
    if !keywords.is_empty() && !object_keywords.any(|keyword| keywords.contains_key(keyword)) {
        return Err(mistake("put its fields under `properties`"));
    }
    keywords.insert("type".to_owned(), "object".into());
    Ok(keywords)
}

/// Makes a misspelt input an error, unless the schema explicitly allows other fields.
fn forbid_unlisted_fields(mut keywords: Scope) -> Scope {
    if !COMPOSITION_KEYWORDS.iter().any(|keyword| keywords.contains_key(*keyword)) {
        keywords.entry("properties").or_insert(json!({}));
        keywords.entry("additionalProperties").or_insert(false.into());
    }
    keywords
}

fn compile_schema(keywords: Scope, key: &str) -> Result<Schema, DocumentMistake> {
    Schema::new(keywords.into())
        .map_err(|mistake| DocumentMistake::new(format!("/{key}{}", mistake.pointer), mistake.message))
}

/// Returns the items of `value`, or none if it is not a list.
pub(crate) fn as_list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Adds to the object `value` each missing field that has a default in `schema`.
pub(crate) fn add_defaults(schema: &Value, value: &mut Value) {
    let Some(properties) = schema["properties"].as_object() else { return };
    let Some(fields) = value.as_object_mut() else { return };
    for (name, property) in properties {
        if let Some(default) = property.get("default") {
            fields.entry(name).or_insert_with(|| default.clone());
        }
    }
}

/// Validates `value`, which the error's message calls `name`.
pub(crate) fn validate(schema: &Schema, name: &str, value: &Value) -> Result<(), ContractError> {
    report_mistakes(schema.validate(value), name)
}

/// Turns the mistakes in the value `name` into an error, if there are any.
pub(crate) fn report_mistakes(mistakes: Vec<DocumentMistake>, name: &str) -> Result<(), ContractError> {
    let describe = |mistake: DocumentMistake| {
        DocumentMistake::new(format!("/{name}{}", mistake.pointer), mistake.message).to_string()
    };
    let lines: Vec<_> = mistakes.into_iter().take(MAX_REPORTED_MISTAKES).map(describe).collect();
    if lines.is_empty() { Ok(()) } else { Err(ContractError::Schema(lines.join("; "))) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn manifest() -> Value {
        json!({
            "input": {"required": ["n", "unit"], "properties": {"n": {"type": "integer"}, "unit": {"default": "C"}}},
            "output": {"required": ["twice"], "properties": {"twice": {"type": "number"}}},
            "rules": ["input.n > 0", "output.twice == input.n * 2"],
        })
    }

    /// Parses the contract and checks a call. `expected` is the first error, or "ok".
    #[track_caller]
    fn check(manifest: Value, mut input: Value, output: Value, expected: &str) {
        let actual = match SkillContract::parse(&manifest, Path::new("")) {
            Err(mistakes) => mistakes[0].to_string(),
            Ok(contract) => {
                add_defaults(&contract.input.definition, &mut input);
                let result =
                    contract.check_input(&input).and_then(|()| contract.check_output(&input, &output));
                result.map_or_else(|error| error.to_string(), |()| "ok".to_owned())
            }
        };
        assert!(actual.starts_with(expected), "{actual}");
    }

    #[test]
    fn a_call_must_match_both_schemas_and_all_rules() {
        for (input, output, expected) in [
            (json!({"n": 2}), json!({"twice": 4.0, "extra": 1}), "ok"),
            (json!({}), json!({}), "input: \"n\" is missing"),
            (json!({"n": 2, "uint": "F"}), json!({}), "input.uint: there is no such key"),
            (json!({"n": 0}), json!({}), "the rule `input.n > 0` is false"),
            (json!({"n": 2}), json!({"twice": "4"}), "output.twice: it must be of the type number"),
            (json!({"n": 2}), json!({"twice": 5}), "the rule `output.twice == input.n * 2` is false"),
        ] {
            check(manifest(), input, output, expected);
        }
    }

    #[test]
    fn an_invalid_contract_is_refused() {
        for (key, value, expected) in [
            ("input", json!({"type": "array"}), "input: this must be the schema of an object"),
            ("input", json!({"n": {"type": "integer"}}), "input: put its fields under `properties`"),
            ("output", json!("../output.json"), "output: ../output.json is not a path within"),
            ("rules", json!(["input.m > 0"]), "rules[0]: in `input.m > 0`, there is no field `m`"),
            ("rules", json!(["true", "input.n"]), "rules[1]: `input.n` is not a condition"),
        ] {
            let mut manifest = manifest();
            manifest[key] = value;
            check(manifest, json!({}), json!({}), expected);
        }
    }

    #[test]
    fn an_input_with_a_default_is_not_required() {
        let contract = SkillContract::parse(&manifest(), Path::new("")).unwrap();
        assert_eq!(["n", "unit", "other"].map(|name| contract.requires_input(name)), [true, false, false]);
    }
}
