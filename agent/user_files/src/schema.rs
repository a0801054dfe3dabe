//! Validates a value against a JSON Schema, and explains each violation to the file's author.

use jsonschema::error::ValidationErrorKind as Kind;
use jsonschema::{ValidationError, Validator};
use serde_json::Value;

use crate::pointer::is_within;
use crate::{DocumentMistake, child_pointer, suggest};

/// A compiled JSON Schema.
///
/// Beside a `pattern`, the schema may have a `patternDescription`, which is shown when a value does not
/// match.
pub struct Schema {
    /// The JSON from which the schema was compiled.
    pub definition: Value,
    validator: Validator,
}

impl Schema {
    /// Compiles a schema that is embedded in the program. It panics if `json` is not a valid schema.
    pub fn built_in(json: &str) -> Self {
        let definition = serde_json::from_str(json).expect("a built-in schema is JSON");
        Self::new(definition).expect("a built-in schema is valid")
    }

    /// Compiles a schema that a user wrote. A `$ref` to another document is a mistake, as nothing is fetched.
    pub fn new(definition: Value) -> Result<Self, DocumentMistake> {
        let validator = jsonschema::validator_for(&definition).map_err(|error| {
            DocumentMistake::new(
                error.instance_path().as_str(),
                format!("this is not a valid JSON Schema: {error}"),
            )
        })?;
        Ok(Self { definition, validator })
    }

    /// Returns every mistake in `value`. An empty list means that the value is valid.
    pub fn validate(&self, value: &Value) -> Vec<DocumentMistake> {
        self.validate_partial(value, &[])
    }

    /// Validates a value of which some parts are not known yet. `placeholders` are the JSON pointers of those
    /// parts. A mistake is returned only if it remains whatever replaces them.
    pub fn validate_partial(&self, value: &Value, placeholders: &[&str]) -> Vec<DocumentMistake> {
        let mut mistakes = Vec::new();
        for error in self.validator.iter_errors(value) {
            if placeholders.iter().any(|placeholder| depends_on(&error, placeholder)) {
                continue;
            }
            let pointer = error.instance_path().as_str();
            let rule = self.find_violated_rule(&error);
            if let Kind::AdditionalProperties { unexpected } = error.kind() {
                mistakes.extend(unexpected.iter().map(|key| unknown_key_mistake(pointer, key, rule)));
            } else {
                mistakes.push(DocumentMistake::new(pointer, explain(&error, rule)));
            }
        }
        mistakes
    }

    /// Returns the part of the schema that holds the violated keyword, or null if it cannot be found.
    fn find_violated_rule(&self, error: &ValidationError) -> &Value {
        let keyword_pointer = error.schema_path().as_str();
        let rule_pointer = keyword_pointer.rsplit_once('/').map_or("", |(parent, _)| parent);
        self.definition.pointer(rule_pointer).unwrap_or(&Value::Null)
    }
}

/// Returns whether another value at `placeholder` could make the error go away.
fn depends_on(error: &ValidationError, placeholder: &str) -> bool {
    let pointer = error.instance_path().as_str();
    // The type and the keys of an object or list do not depend on the values inside it.
    let is_about_shape =
        matches!(error.kind(), Kind::Required { .. } | Kind::AdditionalProperties { .. } | Kind::Type { .. });
    is_within(pointer, placeholder) || (is_within(placeholder, pointer) && !is_about_shape)
}

fn unknown_key_mistake(parent: &str, key: &str, rule: &Value) -> DocumentMistake {
    let known: Vec<_> = match rule["properties"].as_object() {
        Some(properties) => properties.keys().map(String::as_str).collect(),
        None => Vec::new(),
    };
    DocumentMistake::new(
        child_pointer(parent, key),
        format!("there is no such key; {}", suggest(key, &known)),
    )
}

fn explain(error: &ValidationError, rule: &Value) -> String {
    match error.kind() {
        Kind::Required { property } => format!("{property} is missing"),
        Kind::Enum { options } => explain_unknown_choice(error.instance(), options),
        Kind::MinLength { limit: 1 } | Kind::MinItems { limit: 1 } => "it must not be empty".to_owned(),
        Kind::AnyOf { .. } if rule["anyOf"][0]["required"].is_array() => {
            let alternatives = as_list(&rule["anyOf"]).iter();
            let keys: Vec<_> =
                alternatives.flat_map(|alternative| as_strings(&alternative["required"])).collect();
            format!("it needs one of {}", keys.join(", "))
        }
        Kind::Type { .. } => explain_wrong_type(error.instance(), &rule["type"]),
        Kind::Pattern { .. } if let Some(description) = rule["patternDescription"].as_str() => {
            description.to_owned()
        }
        // The value is left out of the library's message, because it may be long or secret.
        _ => error.masked().to_string(),
    }
}

fn explain_unknown_choice(value: &Value, choices: &Value) -> String {
    let without_quotes = |choice: &Value| choice.as_str().map_or_else(|| choice.to_string(), str::to_owned);
    let choices: Vec<_> = as_list(choices).iter().map(without_quotes).collect();
    let choices: Vec<_> = choices.iter().map(String::as_str).collect();
    format!("{value} is not a choice; {}", suggest(value.as_str().unwrap_or(""), &choices))
}

fn explain_wrong_type(value: &Value, allowed_types: &Value) -> String {
    let types = as_strings(allowed_types);
    let needs_quotes = types.contains(&"string") && (value.is_number() || value.is_boolean());
    let hint = if needs_quotes { "; put it in quotes" } else { "" };
    format!("it must be of the type {}{hint}", types.join(" or "))
}

fn as_list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Reads a keyword whose value is one string or a list of strings.
fn as_strings(value: &Value) -> Vec<&str> {
    match value.as_str() {
        Some(text) => vec![text],
        None => as_list(value).iter().filter_map(Value::as_str).collect(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const SCHEMA: &str = r##"{
        "type": "object", "required": ["id"], "additionalProperties": false,
        "properties": {
            "id": {"type": "string", "minLength": 1},
            "ids": {"type": "array", "minItems": 1, "uniqueItems": true},
            "level": {"enum": ["smoke", "full", 3]},
            "count": {"type": ["integer", "null"], "maximum": 9},
            "step": {"anyOf": [{"required": ["goal"]}, {"required": ["skill"]}]},
            "name": {"$ref": "#/$defs/name"}
        },
        "$defs": {"name": {"type": "string", "pattern": "^[a-z]+$", "patternDescription": "use a to z"}}
    }"##;

    #[track_caller]
    fn check(value: Value, placeholders: &[&str], expected: &[&str]) {
        let mistakes = Schema::built_in(SCHEMA).validate_partial(&value, placeholders);
        assert_eq!(mistakes.iter().map(DocumentMistake::to_string).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn each_violation_is_explained() {
        check(json!({"id": "a"}), &[], &[]);
        check(json!({}), &[], &["\"id\" is missing"]);
        for (key, value, expected) in [
            ("id", json!(""), "id: it must not be empty"),
            ("ids", json!([]), "ids: it must not be empty"),
            ("id", json!(7), "id: it must be of the type string; put it in quotes"),
            ("id", json!([]), "id: it must be of the type string"),
            ("count", json!("7"), "count: it must be of the type integer or null"),
            ("count", json!(10), "count: value is greater than the maximum of 9"),
            ("levle", json!(3), "levle: there is no such key; did you mean `level`?"),
            ("level", json!("smok"), "level: \"smok\" is not a choice; did you mean `smoke`?"),
            ("level", json!(4), "level: 4 is not a choice; use one of: smoke, full, 3"),
            ("step", json!({}), "step: it needs one of goal, skill"),
            ("name", json!("A"), "name: use a to z"),
            ("name", json!(true), "name: it must be of the type string; put it in quotes"),
        ] {
            let mut document = json!({"id": "a"});
            document[key] = value;
            check(document, &[], &[expected]);
        }
    }

    #[test]
    fn a_placeholder_hides_only_the_mistakes_that_depend_on_it() {
        check(json!({"id": null}), &["/id"], &[]);
        check(json!({"id": "a", "ids": [null, null]}), &["/ids/1"], &[]);
        check(json!({"id": null, "ids": []}), &["/id"], &["ids: it must not be empty"]);
        check(json!({"level": null}), &["/level"], &["\"id\" is missing"]);
        check(json!({"id": [null]}), &["/id/0"], &["id: it must be of the type string"]);
    }

    #[test]
    fn an_invalid_schema_is_a_mistake() {
        let mistake = Schema::new(json!({"properties": {"id": {"type": "text"}}})).err().unwrap();
        assert_eq!(mistake.pointer, "/properties/id/type");
        assert!(mistake.message.starts_with("this is not a valid JSON Schema: "), "{mistake}");
    }
}
