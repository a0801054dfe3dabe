//! The inputs of a plan or a skill, from the command line.

use std::path::PathBuf;

use serde_json::{Value, json};
use user_files::Document;

use crate::commands::options::parse_name_value;
use crate::error::{CliError, CliResult};

#[derive(clap::Args)]
pub struct Inputs {
    /// An input. Its value is JSON, unless it is meant to be a text
    #[arg(value_name = "NAME=VALUE", value_parser = parse_name_value)]
    given: Vec<(String, String)>,
    /// Inputs in JSON or YAML, to which those are added
    #[arg(long, value_name = "FILE")]
    inputs: Option<PathBuf>,
}

impl Inputs {
    pub fn read(self, schema: &Value) -> CliResult<Value> {
        let file = self.inputs.as_deref().map(Document::read).transpose().map_err(CliError::usage)?;
        let mut inputs = file.map_or(json!({}), |file| file.value);
        let fields = inputs
            .as_object_mut()
            .ok_or_else(|| CliError::usage("--inputs names a file that holds no object"))?;
        for (name, text) in self.given {
            let field = &schema["properties"][&name];
            let takes_text = field["type"] == "string"
                || field["type"].as_array().is_some_and(|types| types.contains(&"string".into()))
                || field["enum"].as_array().is_some_and(|choices| choices.contains(&text.as_str().into()));
            fields.insert(
                name,
                serde_json::from_str(&text).ok().filter(|_| !takes_text).unwrap_or(text.into()),
            );
        }
        Ok(inputs)
    }
}
