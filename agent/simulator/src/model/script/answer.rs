//! The model's two minor roles: choosing an app to open, and turning a result into structured output.

use serde_json::Value;

use crate::model::prompt::items;
use crate::{CAMERA, SETTINGS, SHOP};

const MAX_SCHEMA_DEPTH: usize = 8;
const PURPOSES: [(&str, &[&str]); 3] = [
    (CAMERA, &["photo", "picture", "拍照", "照相"]),
    (SHOP, &["buy", "store", "购物", "商店", "买"]),
    (SETTINGS, &["preferences", "configur", "选项", "配置"]),
];

/// Returns the listed bundle that the request names, or whose purpose the request describes.
pub(super) fn choose_app<'a>(request: &str, apps: &'a str) -> Option<&'a str> {
    let request = request.to_lowercase();
    let apps = || apps.lines().filter_map(|line| line.trim().split_once('\t'));
    let named =
        apps().find(|(_, name)| name.to_lowercase().split_whitespace().any(|word| request.contains(word)));
    let serves = |bundle: &str| {
        PURPOSES
            .iter()
            .any(|(known, words)| *known == bundle && words.iter().any(|word| request.contains(word)))
    };
    named.or_else(|| apps().find(|(bundle, _)| serves(bundle))).map(|(bundle, _)| bundle)
}

/// Builds a value of the schema's shape from the text of the result. A value that the result does not give is
/// null.
pub(super) fn fill(schema: &Value, result: &str) -> Value {
    SchemaFiller { root: schema, result }.value("", schema, MAX_SCHEMA_DEPTH)
}

struct SchemaFiller<'a> {
    root: &'a Value,
    result: &'a str,
}

impl SchemaFiller<'_> {
    fn value(&self, name: &str, schema: &Value, depth: usize) -> Value {
        let Some(depth) = depth.checked_sub(1) else { return Value::Null };
        let referred = schema["$ref"].as_str().and_then(|path| self.root.pointer(path.strip_prefix('#')?));
        if let Some(other) = referred.or(items(&schema["anyOf"]).first()) {
            return self.value(name, other, depth);
        }
        if let Some(choices) = schema["enum"].as_array() {
            let mentioned = |choice: &&Value| {
                choice
                    .as_str()
                    .is_some_and(|choice| self.words().any(|word| word.eq_ignore_ascii_case(choice)))
            };
            return choices.iter().find(mentioned).cloned().unwrap_or_default();
        }
        match schema["type"].as_str().or(schema["type"][0].as_str()).unwrap_or("object") {
            "object" => {
                let properties = schema["properties"].as_object().into_iter().flatten();
                Value::Object(
                    properties
                        .map(|(name, schema)| (name.clone(), self.value(name, schema, depth)))
                        .collect(),
                )
            }
            "array" => Value::Array(vec![self.value(name, &schema["items"], depth)]),
            "boolean" => {
                (!["Could not", " is off", "未能", "已关闭"].iter().any(|words| self.result.contains(words)))
                    .into()
            }
            "number" | "integer" => {
                let priced = self.result.split_once('¥').map_or(self.result, |(_, price)| price);
                priced
                    .split(|character: char| !character.is_ascii_digit())
                    .find_map(|digits| digits.parse::<u64>().ok())
                    .into()
            }
            _ if name.contains("model") || name.contains("型号") => {
                self.words().find(|word| word.starts_with("SIM-")).into()
            }
            _ => self.result.into(),
        }
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        self.result.split(|character: char| !character.is_ascii_alphanumeric() && character != '-')
    }
}
