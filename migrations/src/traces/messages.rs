//! Reads prompts and replies. Each convention nests its messages differently, but they use few different keys, so one
//! reader serves them all.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Span;
use super::names::AttributeNames;
use crate::event_list::{text_of, text_or_json};
use crate::pictures::picture_name;

/// The JSON in a string may hold strings of JSON again, so nesting needs a limit of its own.
const MAX_DEPTH: usize = 24;
const NESTED_KEYS: [&str; 9] = [
    "config",
    "system_instruction",
    "messages",
    "message",
    "message_content",
    "contents",
    "content",
    "parts",
    "text",
];

/// A piece of a message.
pub(super) struct MessagePart {
    pub role: String,
    pub content: PartContent,
}

pub(super) enum PartContent {
    Text(String),
    Reasoning(String),
    /// The text is the picture's name among the run's files.
    Picture(String),
    ToolCall {
        id: Option<String>,
        name: String,
        args: Value,
    },
    ToolResult(String),
}

/// Returns the content under the first of `names` that `span` has, in an attribute or in an event.
pub(super) fn content_of(span: &Span, names: AttributeNames) -> Option<Value> {
    names.iter().find_map(|name| {
        let in_event = || span.events.iter().find_map(|event| event.attributes.get(*name));
        match span.attributes.get(*name).or_else(in_event) {
            Some(value) => Some(parse_if_json(value)).filter(|value| *value != serde_json::json!({})),
            None => unflatten(span, name),
        }
    })
}

/// Parses a string that holds a JSON object or array, and copies any other value.
pub(super) fn parse_if_json(value: &Value) -> Value {
    let json = value.as_str().filter(|text| text.trim_start().starts_with(['{', '[']));
    json.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_else(|| value.clone())
}

/// Builds a list from attributes such as `PREFIX.0.message.role`.
fn unflatten(span: &Span, prefix: &str) -> Option<Value> {
    let within = |name| str::strip_prefix(name, prefix)?.strip_prefix('.');
    let fields: Vec<_> =
        span.attributes.iter().filter_map(|(name, value)| Some((within(name)?, value))).collect();
    (!fields.is_empty()).then(|| nest(fields, 0))
}

fn nest(fields: Vec<(&str, &Value)>, depth: usize) -> Value {
    // Numbers come first in a key, so that they sort as numbers.
    let mut groups = BTreeMap::<(Option<u64>, &str), Vec<_>>::new();
    for (path, value) in fields {
        if path.is_empty() || depth == MAX_DEPTH {
            return value.clone();
        }
        let (key, rest) = path.split_once('.').unwrap_or((path, ""));
        groups.entry((key.parse().ok(), key)).or_default().push((rest, value));
    }
    let is_list = groups.keys().all(|(number, _)| number.is_some());
    let children = groups.into_iter().map(|((_, key), fields)| (key, nest(fields, depth + 1)));
    if is_list { children.map(|(_, child)| child).collect() } else { children.collect() }
}

/// Returns the parts of `messages`. A message without a role gets `role`. Pictures are in the file `file`.
pub(super) fn parts_of(messages: &Value, role: &str, file: &str) -> Vec<MessagePart> {
    let mut reader = MessageReader { file, parts: Vec::new() };
    reader.read(messages, role, 0);
    reader.parts
}

struct MessageReader<'a> {
    file: &'a str,
    parts: Vec<MessagePart>,
}

impl MessageReader<'_> {
    fn add(&mut self, role: &str, content: PartContent) {
        self.parts.push(MessagePart { role: role.to_owned(), content });
    }

    fn read(&mut self, value: &Value, role: &str, depth: usize) {
        match value {
            _ if depth > MAX_DEPTH => {}
            Value::String(text) => self.read_text(text, role, depth),
            Value::Array(items) => items.iter().for_each(|item| self.read(item, role, depth + 1)),
            Value::Object(_) => self.read_object(value, role, depth),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    fn read_text(&mut self, text: &str, role: &str, depth: usize) {
        // OpenLLMetry writes a message that has several parts as JSON.
        let is_part = |part: &Value| {
            part["type"]
                .as_str()
                .is_some_and(|kind| ["text", "image", "tool_"].iter().any(|word| kind.contains(word)))
        };
        if text.starts_with("[{")
            && let Ok(parts) = serde_json::from_str::<Vec<Value>>(text)
            && parts.iter().all(is_part)
        {
            self.read(&parts.into(), role, depth + 1);
        } else if let Some(name) = picture_name(text, self.file) {
            self.add(role, PartContent::Picture(name));
        } else if role == "tool" {
            self.add(role, PartContent::ToolResult(text.to_owned()));
        } else if !text.trim().is_empty() {
            self.add(role, PartContent::Text(text.to_owned()));
        }
    }

    fn read_object(&mut self, object: &Value, role: &str, depth: usize) {
        let role = match text_of(&object["role"]).unwrap_or(role) {
            "model" | "ai" => "assistant",
            "human" => "user",
            "developer" => "system",
            other => other,
        };
        let first_of =
            |keys: &[&str]| keys.iter().find_map(|key| object.get(key).filter(|value| !value.is_null()));
        match object["type"].as_str().unwrap_or("") {
            "tool_call" | "tool_use" | "function_call" => return self.add_tool_call(object, role),
            "tool_call_response" | "tool_result" | "function_call_output" => {
                return self.add_tool_result(first_of(&["response", "result", "content", "output"]));
            }
            "reasoning" | "thinking" => {
                let text = first_of(&["content", "thinking", "text"]).and_then(text_or_json);
                return self.parts.extend(text.map(|text| MessagePart {
                    role: role.to_owned(),
                    content: PartContent::Reasoning(text),
                }));
            }
            "blob" if self.find_picture(object).is_none() => {
                return self.add(role, PartContent::Text("[binary data]".to_owned()));
            }
            _ => {}
        }
        if let Some(picture) = first_of(&["image", "image_url", "inline_data", "source", "uri"]) {
            let content = self
                .find_picture(picture)
                .map_or(PartContent::Text("[image]".to_owned()), PartContent::Picture);
            return self.add(role, content);
        }
        if let Some(response) = first_of(&["function_response"]) {
            return self.add_tool_result(response.get("response"));
        }
        for key in NESTED_KEYS {
            self.read(&object[key], if key == "system_instruction" { "system" } else { role }, depth + 1);
        }
        for call in object["tool_calls"].as_array().into_iter().flatten().chain(first_of(&["function_call"]))
        {
            self.add_tool_call(call.get("tool_call").unwrap_or(call), role);
        }
    }

    fn find_picture(&self, value: &Value) -> Option<String> {
        match value {
            Value::Object(fields) => fields.values().find_map(|field| self.find_picture(field)),
            other => picture_name(other.as_str()?, self.file),
        }
    }

    fn add_tool_call(&mut self, call: &Value, role: &str) {
        let function = call.get("function").unwrap_or(call);
        let args = ["arguments", "args", "input"].iter().find_map(|key| function.get(key));
        let id = text_of(&call["call_id"]).or(text_of(&call["id"])).map(str::to_owned);
        let name = text_of(&function["name"]).unwrap_or("").to_owned();
        self.add(
            role,
            PartContent::ToolCall { id, name, args: args.map_or(serde_json::json!({}), parse_if_json) },
        );
    }

    fn add_tool_result(&mut self, result: Option<&Value>) {
        self.add("tool", PartContent::ToolResult(result.and_then(text_or_json).unwrap_or_default()));
    }
}
