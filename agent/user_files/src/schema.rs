//! Checking a value against a JSON Schema, in words for its author.

use jsonschema::error::ValidationErrorKind as Kind;
use jsonschema::{ValidationError, Validator};
use serde_json::Value;

use crate::{Mistake, inside, suggest};

pub struct Schema {
    pub rules: Value,
    validator: Validator,
}

impl Schema {
    /// One of our own.
    pub fn published(text: &str) -> Self {
        Self::new(serde_json::from_str(text).expect("the schema is JSON")).expect("the schema is valid")
    }

    /// A `$ref` to another document is a mistake: nothing is fetched.
    pub fn new(rules: Value) -> Result<Self, Mistake> {
        let invalid = |error: ValidationError| {
            Mistake::new(error.instance_path().as_str(), format!("this is no JSON Schema: {error}"))
        };
        Ok(Self { validator: jsonschema::validator_for(&rules).map_err(invalid)?, rules })
    }

    pub fn mistakes_in(&self, value: &Value) -> Vec<Mistake> {
        self.mistakes_around(value, &[])
    }

    /// Those that stand whatever will be put at `holes`, which are JSON pointers.
    pub fn mistakes_around(&self, value: &Value, holes: &[&str]) -> Vec<Mistake> {
        let is_within = |inner: &str, outer: &str| {
            inner.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        let stands = |error: &ValidationError| {
            let at = error.instance_path().as_str();
            let is_of_form = matches!(
                error.kind(),
                Kind::Required { .. } | Kind::AdditionalProperties { .. } | Kind::Type { .. }
            );
            holes.iter().all(|hole| !is_within(at, hole) && (is_of_form || !is_within(hole, at)))
        };
        self.validator
            .iter_errors(value)
            .filter(stands)
            .flat_map(|error| explain(&self.rules, &error))
            .collect()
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
                Mistake::new(inside(at, key), format!("there is no such key; {}", suggest(key, &known)))
            };
            return unexpected.iter().map(unknown).collect();
        }
        Kind::Required { property } => format!("{property} is missing"),
        Kind::Enum { options } => {
            let spelt = |option: &Value| option.as_str().map_or_else(|| option.to_string(), str::to_owned);
            let options: Vec<_> = options.as_array().into_iter().flatten().map(spelt).collect();
            format!(
                "{found} is not a choice; {}",
                suggest(
                    found.as_str().unwrap_or(""),
                    &options.iter().map(String::as_str).collect::<Vec<_>>()
                )
            )
        }
        Kind::MinLength { limit: 1 } | Kind::MinItems { limit: 1 } => "it must not be empty".to_owned(),
        Kind::AnyOf { .. } if rule("anyOf")[0]["required"].is_array() => {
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
        Kind::Pattern { .. } if rule("patternDescription").is_string() => {
            rule("patternDescription").as_str().unwrap_or("").to_owned()
        }
        _ => error.masked().to_string(),
    };
    vec![Mistake::new(at, message)]
}
