//! Finds the schemas that describe a value, to learn whether one of them marks it as a password.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::Plan;
use crate::Registry;
use crate::contract::as_list;

/// The schemas of the skills' fields that receive an input, by the name of that input.
pub(super) type FieldSchemas = HashMap<String, Vec<Value>>;

/// Returns true if one of `schemas` marks its value as a password.
pub(super) fn marks_password(schemas: &[&Value]) -> bool {
    with_subschemas(schemas)
        .iter()
        .any(|schema| schema["format"] == "password" || schema["writeOnly"] == true)
}

/// Returns the schemas of the items of a list that `schemas` describe.
pub(super) fn schemas_of_items<'a>(schemas: &[&'a Value]) -> Vec<&'a Value> {
    with_subschemas(schemas).into_iter().map(|schema| &schema["items"]).collect()
}

/// Returns the schemas of the field `key` of an object that `schemas` describe.
pub(super) fn schemas_of_field<'a>(schemas: &[&'a Value], key: &str) -> Vec<&'a Value> {
    let of_field =
        |schema: &'a Value| schema["properties"].get(key).unwrap_or(&schema["additionalProperties"]);
    with_subschemas(schemas).into_iter().map(of_field).collect()
}

/// Returns `schemas`, and the schemas that they combine with `allOf`, `anyOf` or `oneOf`.
fn with_subschemas<'a>(schemas: &[&'a Value]) -> Vec<&'a Value> {
    let mut all = schemas.to_vec();
    let mut index = 0;
    while let Some(&schema) = all.get(index) {
        all.extend(["allOf", "anyOf", "oneOf"].into_iter().flat_map(|keyword| as_list(&schema[keyword])));
        index += 1;
    }
    all
}

impl Plan {
    /// Finds the fields to which the steps pass an input whole, as in `token: ${inputs.key}`.
    pub(super) fn find_field_schemas(&self, registry: &Registry) -> FieldSchemas {
        let mut found = FieldSchemas::new();
        for step in &self.steps {
            if let Ok(skill) = registry.resolve(&step.call.skill)
                && let Some(call) = self.definition.pointer(&step.call.pointer)
            {
                collect_field_schemas(&call["inputs"], &[skill.input_schema()], &mut found);
            }
        }
        found
    }
}

/// Searches `template`, which is the part of a step's inputs that `schemas` describe.
fn collect_field_schemas(template: &Value, schemas: &[&Value], found: &mut FieldSchemas) {
    // Everything inside a password is a password too.
    let password = json!({"writeOnly": true});
    let inherited = if marks_password(schemas) { vec![&password] } else { Vec::new() };
    match template {
        Value::Array(items) => {
            let item_schemas = [schemas_of_items(schemas), inherited].concat();
            for item in items {
                collect_field_schemas(item, &item_schemas, found);
            }
        }
        Value::Object(fields) => {
            for (key, field) in fields {
                collect_field_schemas(
                    field,
                    &[schemas_of_field(schemas, key), inherited.clone()].concat(),
                    found,
                );
            }
        }
        Value::String(text) => {
            if let Some(input) = whole_input_name(text) {
                found.entry(input).or_default().extend(schemas.iter().copied().cloned());
            }
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

/// Returns `NAME` if `text` is exactly `${inputs.NAME}` or `${inputs["NAME"]}`, with either kind of quotes.
fn whole_input_name(text: &str) -> Option<String> {
    let selector = text.strip_prefix("${")?.strip_suffix('}')?.trim().strip_prefix("inputs")?;
    if let Some(name) = selector.strip_prefix('.') {
        let is_name = name.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
        return is_name.then(|| name.to_owned());
    }
    let quoted = selector.strip_prefix('[')?.strip_suffix(']')?.trim();
    match quoted.strip_prefix('\'') {
        Some(rest) => rest.strip_suffix('\'').filter(|name| !name.contains('\'')).map(str::to_owned),
        None => serde_json::from_str(quoted).ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lone_reference_passes_an_input_whole() {
        for (text, expected) in [
            ("${inputs.key}", Some("key")),
            ("${ inputs['a-b'] }", Some("a-b")),
            (r#"${inputs["密码"]}"#, Some("密码")),
            ("${inputs.key.part}", None),
            ("${inputs['a'] + inputs['b']}", None),
            ("$${inputs.key}", None),
        ] {
            assert_eq!(whole_input_name(text).as_deref(), expected, "{text}");
        }
    }
}
