//! Reads the inputs of a plan or a skill from the command line, and gives each its type.

use std::path::PathBuf;

use serde_json::Value;
use user_files::{Document, FileError};

use crate::contract::as_list;
use crate::{ContractError, Scope};

/// Why the inputs from the command line cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum InputError {
    /// The file of inputs is missing, or is not valid JSON or YAML.
    #[error(transparent)]
    File(#[from] FileError),
    /// The file of inputs holds something other than an object.
    #[error("the file of --inputs must hold an object")]
    NotAnObject,
    /// The inputs do not match the plan's `inputs`.
    #[error("{0}; give each input as NAME=VALUE")]
    Invalid(ContractError),
    /// An input contains `${secret:NAME}`.
    #[error("an input of a plan cannot contain ${{secret:NAME}}; write it in the step that needs it")]
    ContainsPlaceholder,
    /// On resuming, this input differs from the recorded one in more than its passwords.
    #[error("the input `{0}` differs from the recorded one; only passwords can be given again")]
    Changed(String),
}

/// The inputs as the user gave them.
#[derive(Default)]
pub struct InputArguments {
    /// Pairs of a name and a value. They take precedence over `file`.
    pub pairs: Vec<(String, String)>,
    /// A JSON or YAML file that holds an object of inputs.
    pub file: Option<PathBuf>,
}

impl InputArguments {
    /// Returns the inputs by name. `schemas` is an object that holds the JSON Schema of each input.
    pub(super) fn parse(&self, schemas: &Value) -> Result<Scope, InputError> {
        let mut inputs = match &self.file {
            None => Scope::new(),
            Some(path) => match Document::read(path)?.value {
                Value::Object(fields) => fields,
                _ => return Err(InputError::NotAnObject),
            },
        };
        for (name, text) in &self.pairs {
            inputs.insert(name.clone(), parse_value(text, &schemas[name]));
        }
        Ok(inputs)
    }
}

/// Reads `text` as JSON, unless `schema` accepts it as a string or it is not valid JSON.
fn parse_value(text: &str, schema: &Value) -> Value {
    let is_string = schema["type"] == "string"
        || as_list(&schema["type"]).iter().any(|name| name == "string")
        || as_list(&schema["enum"]).iter().any(|choice| choice == text);
    if is_string { text.into() } else { serde_json::from_str(text).unwrap_or_else(|_| text.into()) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_is_json_unless_its_schema_accepts_it_as_a_string() {
        for (text, schema, expected) in [
            ("100", json!({"type": "string"}), json!("100")),
            ("100", json!({"type": ["integer", "string"]}), json!("100")),
            ("100", json!({"type": "integer"}), json!(100)),
            ("1", json!({"enum": ["1", 2]}), json!("1")),
            ("2", json!({"enum": ["1", 2]}), json!(2)),
            ("[1]", Value::Null, json!([1])),
            ("two", json!({"type": "integer"}), json!("two")),
        ] {
            assert_eq!(parse_value(text, &schema), expected, "{schema}");
        }
    }
}
