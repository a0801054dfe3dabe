//! What a skill takes and gives: two JSON Schemas, and rules across their fields.

use std::path::Path;

use events::RunFiles;
use serde_json::{Value, json};
use user_files::{Document, Mistake, Schema, child_pointer};

use crate::Scope;
use crate::expression::Expression;

const MOST_MISTAKES_TOLD: usize = 5;

pub(crate) struct Contract {
    pub input: Schema,
    pub output: Schema,
    rules: Vec<Expression>,
}

/// `written` is the schema, or the name of its file in `folder`.
fn schema_of(written: &Value, folder: &Path, side: &str) -> Result<Schema, Mistake> {
    let wrong = |why: String| Mistake::new(child_pointer("", side), why);
    let mut rules = match written.as_str() {
        Some(name) if RunFiles::is_plain_name(name) => {
            Document::read(&folder.join(name)).map_err(|error| wrong(error.to_string()))?.value
        }
        Some(name) => return Err(wrong(format!("{name} is not a path within the skill's folder"))),
        None => written.clone(),
    };
    let Some(keywords) =
        rules.as_object_mut().filter(|keywords| keywords.get("type").is_none_or(|kind| kind == "object"))
    else {
        return Err(wrong("this must be the schema of an object".to_owned()));
    };
    if !keywords.is_empty()
        && !["type", "properties", "$ref", "allOf", "anyOf", "oneOf", "additionalProperties"]
            .iter()
            .any(|known| keywords.contains_key(*known))
    {
        return Err(wrong("put its fields under `properties`".to_owned()));
    }
    keywords.insert("type".to_owned(), "object".into());
    // A misspelt input would otherwise be passed on in silence.
    if side == "input"
        && !["$ref", "allOf", "anyOf", "oneOf"].iter().any(|keyword| keywords.contains_key(*keyword))
    {
        keywords.entry("properties").or_insert(json!({}));
        keywords.entry("additionalProperties").or_insert(false.into());
    }
    Schema::new(rules).map_err(|mistake| Mistake::new(format!("/{side}{}", mistake.pointer), mistake.message))
}

/// For each field that `schema` gives a default, and `value` lacks.
pub(crate) fn add_defaults(schema: &Value, value: &mut Value) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        if let Some((fields, default)) = value.as_object_mut().zip(field.get("default")) {
            fields.entry(name).or_insert_with(|| default.clone());
        }
    }
}

pub(crate) fn check_against(schema: &Schema, name: &str, value: &Value) -> Result<(), String> {
    let mistakes = schema.validate(value).into_iter().take(MOST_MISTAKES_TOLD);
    let told: Vec<_> = mistakes
        .map(|mistake| Mistake::new(format!("/{name}{}", mistake.pointer), mistake.message).to_string())
        .collect();
    if told.is_empty() { Ok(()) } else { Err(told.join("; ")) }
}

impl Contract {
    pub fn of(manifest: &Value, folder: &Path) -> Result<Self, Vec<Mistake>> {
        let (input, output) = match ["input", "output"].map(|side| schema_of(&manifest[side], folder, side)) {
            [Ok(input), Ok(output)] => (input, output),
            both => return Err(both.into_iter().filter_map(Result::err).collect()),
        };
        let shapes = Scope::from_iter([
            ("input".to_owned(), input.definition.clone()),
            ("output".to_owned(), output.definition.clone()),
        ]);
        let (mut rules, mut mistakes) = (Vec::new(), Vec::new());
        for (position, source) in
            manifest["rules"].as_array().into_iter().flatten().filter_map(Value::as_str).enumerate()
        {
            match Expression::parse(source).and_then(|rule| rule.check_as_a_condition(&shapes).map(|()| rule))
            {
                Ok(rule) => rules.push(rule),
                Err(why) => mistakes.push(Mistake::new(child_pointer("/rules", position), why)),
            }
        }
        if mistakes.is_empty() { Ok(Self { input, output, rules }) } else { Err(mistakes) }
    }

    pub fn rule_texts(&self) -> Vec<&str> {
        self.rules.iter().map(|rule| rule.source.as_str()).collect()
    }

    /// Whether it must be given, having no default.
    pub fn requires(&self, input: &str) -> bool {
        let rules = &self.input.definition;
        rules["required"].as_array().is_some_and(|names| names.iter().any(|name| name == input))
            && rules["properties"][input].get("default").is_none()
    }

    pub fn check_input(&self, input: &Value) -> Result<(), String> {
        check_against(&self.input, "input", input)?;
        self.check_rules(&Scope::from_iter([("input".to_owned(), input.clone())]))
    }

    pub fn check_output(&self, input: &Value, output: &Value) -> Result<(), String> {
        check_against(&self.output, "output", output)?;
        self.check_rules(&Scope::from_iter([
            ("input".to_owned(), input.clone()),
            ("output".to_owned(), output.clone()),
        ]))
    }

    /// Those that speak of the output if `values` has one, and else the others.
    fn check_rules(&self, values: &Scope) -> Result<(), String> {
        let is_due = |rule: &&Expression| {
            rule.variables.iter().any(|name| name == "output") == values.contains_key("output")
        };
        for rule in self.rules.iter().filter(is_due) {
            if !rule.holds(values)? {
                return Err(format!("the rule `{}` is false", rule.source));
            }
        }
        Ok(())
    }
}
