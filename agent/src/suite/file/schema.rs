//! Checking a suite against the published JSON Schema, in words for the suite's author.

use jsonschema::error::ValidationErrorKind as Kind;
use jsonschema::{ValidationError, Validator};
use serde_json::Value;

use super::Mistake;
use crate::suggest;

/// `docs/suite.schema.json`, which lies outside this crate.
pub struct Schema {
    rules: Value,
    validator: Validator,
}

impl Schema {
    pub fn new(published: &str) -> Self {
        let rules = serde_json::from_str(published).expect("the schema is JSON");
        Self { validator: jsonschema::validator_for(&rules).expect("the schema is valid"), rules }
    }

    pub(super) fn mistakes_in(&self, suite: &Value) -> Vec<Mistake> {
        self.validator.iter_errors(suite).flat_map(|error| explain(&self.rules, &error)).collect()
    }
}

fn explain(rules: &Value, error: &ValidationError) -> Vec<Mistake> {
    let (at, found) = (error.instance_path().as_str(), error.instance());
    let rule_path = error.schema_path().as_str();
    let rule = |keyword: &str| {
        rules
            .pointer(&format!("{}/{keyword}", rule_path.rsplit_once('/').map_or("", |(parent, _)| parent)))
            .unwrap_or(&Value::Null)
    };
    let words = |list: &'_ Value| {
        list.as_array()
            .into_iter()
            .flatten()
            .filter_map(|word| word.as_str().map(str::to_owned))
            .collect::<Vec<_>>()
    };
    let message = match error.kind() {
        Kind::AdditionalProperties { unexpected } => {
            let known: Vec<_> = rule("properties")
                .as_object()
                .into_iter()
                .flat_map(|properties| properties.keys().map(String::as_str))
                .collect();
            let unknown = |key: &String| {
                Mistake::new(
                    format!("{at}/{}", key.replace('~', "~0").replace('/', "~1")),
                    format!("there is no such key; {}", suggest(key, &known)),
                )
            };
            return unexpected.iter().map(unknown).collect();
        }
        Kind::Required { property } => format!("{property} is missing"),
        Kind::Enum { options } => {
            let options = words(options);
            format!(
                "{found} is not a choice; {}",
                suggest(
                    found.as_str().unwrap_or(""),
                    &options.iter().map(String::as_str).collect::<Vec<_>>()
                )
            )
        }
        Kind::MinLength { .. } | Kind::MinItems { .. } => "it must not be empty".to_owned(),
        Kind::AnyOf { .. } => {
            let keys: Vec<_> = rule("anyOf")
                .as_array()
                .into_iter()
                .flatten()
                .flat_map(|choice| words(&choice["required"]))
                .collect();
            format!("it needs one of {}", keys.join(", "))
        }
        Kind::Type { .. } => {
            let kinds =
                rule("type").as_str().map_or_else(|| words(rule("type")), |kind| vec![kind.to_owned()]);
            let wants_quotes =
                kinds.iter().any(|kind| kind == "string") && (found.is_number() || found.is_boolean());
            format!(
                "it must be of the type {}{}",
                kinds.join(" or "),
                if wants_quotes { "; put it in quotes" } else { "" }
            )
        }
        _ => error.masked().to_string(),
    };
    vec![Mistake::new(at, message)]
}
