//! Recovers tool calls that a server left in the text of a reply, because it did not parse the model's
//! syntax.

use serde_json::{Deserializer, Map, Value};

use crate::Tool;
use crate::partial_reply::{PartialCall, PartialReply};
use crate::protocol::as_list;

/// These two limits bound the work on a text that is full of unfinished calls.
const MAX_TEXT_BYTES: usize = 1 << 20;
const MAX_CANDIDATES: usize = 64;
const ARGUMENT_KEYS: [&str; 4] = ["arguments", "parameters", "args", "input"];

struct TextCall<'a> {
    tool: &'a Tool,
    args: Map<String, Value>,
}

/// The calls at the start of a text and the text after them, or `None` if it does not start with a valid
/// call.
type ParsedCalls<'a> = Option<(Vec<TextCall<'a>>, &'a str)>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum CallSyntax {
    /// The call starts with `<tool_call>`, and holds JSON or the syntax of Qwen or GLM.
    Tagged,
    /// The call starts with Qwen's `<function=`.
    Function,
    /// The call is inside a Markdown code fence.
    Fenced,
    /// The call is JSON at the start of a line.
    Bare,
}

/// Moves well-formed calls of `tools` from the text to the calls, if the reply has no real call.
pub(crate) fn recover(partial: &mut PartialReply, tools: &[Tool]) {
    if !partial.calls.is_empty() || tools.is_empty() || partial.text.len() > MAX_TEXT_BYTES {
        return;
    }
    // A call that the model only considered while thinking is not run.
    let answer = partial.text.rsplit("</think>").next().unwrap_or_default();
    if answer.contains("<think>") {
        return;
    }
    let mut prose = partial.text[..partial.text.len() - answer.len()].to_owned();
    let mut rest = answer;
    for _ in 0..MAX_CANDIDATES {
        let Some((start, syntax)) = next_candidate(rest) else { break };
        if !partial.calls.is_empty() && !rest[..start].trim().is_empty() {
            break;
        }
        prose.push_str(&rest[..start]);
        rest = &rest[start..];
        match parse(syntax, rest, tools) {
            Some((calls, after)) => {
                partial.calls.extend(calls.into_iter().map(|call| PartialCall {
                    name: call.tool.name.clone(),
                    arguments: Value::Object(call.args).to_string(),
                    ..PartialCall::default()
                }));
                rest = after;
            }
            // Later calls may depend on a broken one, so none of them is run.
            None if matches!(syntax, CallSyntax::Tagged | CallSyntax::Function) => break,
            None => {
                let after = skip(syntax, rest);
                prose.push_str(&rest[..rest.len() - after.len()]);
                rest = after;
            }
        }
    }
    // A model puts its calls at the end of its reply. A call that has words after it is only quoted, perhaps
    // from the screen.
    let after_calls = rest.trim_start();
    let broken_call_follows = after_calls.starts_with("<tool_call>") || after_calls.starts_with("<function=");
    if !after_calls.is_empty() && !broken_call_follows {
        partial.calls.clear();
    }
    if !partial.calls.is_empty() {
        partial.text = (prose + rest).trim().to_owned();
    }
}

/// Finds where a call may start. Bare JSON counts only at the start of a line.
fn next_candidate(text: &str) -> Option<(usize, CallSyntax)> {
    let mut starts_line = true;
    text.char_indices().find_map(|(at, character)| {
        let syntax = match character {
            '<' if text[at..].starts_with("<tool_call>") => Some(CallSyntax::Tagged),
            '<' if text[at..].starts_with("<function=") => Some(CallSyntax::Function),
            '`' if text[at..].starts_with("```") => Some(CallSyntax::Fenced),
            '{' | '[' if starts_line => Some(CallSyntax::Bare),
            _ => None,
        };
        starts_line = character == '\n' || (starts_line && character.is_whitespace());
        Some((at, syntax?))
    })
}

/// Returns the text after a fence or JSON value that holds no call.
fn skip(syntax: CallSyntax, text: &str) -> &str {
    match syntax {
        CallSyntax::Fenced => text[3..].split_once("```").map_or("", |(_, after)| after),
        _ => leading_json(text).map_or(&text[1..], |(_, after)| after),
    }
}

fn parse<'a>(syntax: CallSyntax, text: &'a str, tools: &'a [Tool]) -> ParsedCalls<'a> {
    match syntax {
        CallSyntax::Tagged => {
            let inner = strip_tag(text, "<tool_call>")?;
            match parse_json_calls(inner, tools).or_else(|| parse_qwen_call(inner, tools)) {
                // A server that uses the closing tag as a stop sequence leaves it out of the text.
                Some((calls, after)) if after.trim().is_empty() => Some((calls, after)),
                Some((calls, after)) => Some((calls, strip_tag(after, "</tool_call>")?)),
                None => parse_glm_call(inner, tools),
            }
        }
        CallSyntax::Function => {
            let (calls, after) = parse_qwen_call(text, tools)?;
            Some((calls, strip_tag(after, "</tool_call>").unwrap_or(after)))
        }
        CallSyntax::Fenced => {
            let after_language = text[3..].trim_start_matches(|c: char| c.is_ascii_alphabetic() || c == '_');
            let inner = after_language.trim_start();
            let (calls, after) = parse_json_calls(inner, tools)
                .or_else(|| parse(CallSyntax::Tagged, inner, tools))
                .or_else(|| parse(CallSyntax::Function, inner, tools))?;
            Some((calls, strip_tag(after, "```")?))
        }
        CallSyntax::Bare => {
            let (calls, after) = parse_json_calls(text, tools)?;
            let after = strip_tag(after, "</tool_call>").unwrap_or(after);
            let rest_of_line = after.lines().next().unwrap_or_default();
            rest_of_line.trim().is_empty().then_some((calls, after))
        }
    }
}

/// Returns the text after `tag`, or `None` if the text does not start with it. Leading whitespace is ignored.
fn strip_tag<'a>(text: &'a str, tag: &str) -> Option<&'a str> {
    text.trim_start().strip_prefix(tag)
}

fn find_tool<'a>(tools: &'a [Tool], name: &str) -> Option<&'a Tool> {
    tools.iter().find(|tool| tool.name == name.trim())
}

/// Parses the JSON value at the start of `text`, and also returns the text after it.
fn leading_json(text: &str) -> Option<(Value, &str)> {
    let mut values = Deserializer::from_str(text).into_iter();
    let value = values.next()?.ok()?;
    Some((value, &text[values.byte_offset()..]))
}

/// Reads `{"name": "tap", "arguments": {"index": 2}}`, or a list of such objects.
fn parse_json_calls<'a>(text: &'a str, tools: &'a [Tool]) -> ParsedCalls<'a> {
    let (value, after) = leading_json(text)?;
    let objects = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
    let calls: Vec<_> = objects.iter().map(|object| parse_json_call(object, tools)).collect::<Option<_>>()?;
    (!calls.is_empty()).then_some((calls, after))
}

fn parse_json_call<'a>(object: &Value, tools: &'a [Tool]) -> Option<TextCall<'a>> {
    let fields = object.get("function").unwrap_or(object).as_object()?;
    let tool = find_tool(tools, fields.get("name")?.as_str()?)?;
    // Any other key means that the object is data, or that it has arguments which would be lost.
    let mut others = fields.iter().filter(|(key, _)| !["name", "id", "type"].contains(&key.as_str()));
    let args = match (others.next(), others.next()) {
        (None, _) => Map::new(),
        (Some((key, args)), None) if ARGUMENT_KEYS.contains(&key.as_str()) => match args {
            Value::String(text) => serde_json::from_str(text).ok()?,
            args => args.as_object()?.clone(),
        },
        _ => return None,
    };
    Some(TextCall { tool, args })
}

/// Reads `<function=tap><parameter=index>2</parameter></function>`.
fn parse_qwen_call<'a>(text: &'a str, tools: &'a [Tool]) -> ParsedCalls<'a> {
    let (name, mut rest) = strip_tag(text, "<function=")?.split_once('>')?;
    let mut call = TextCall { tool: find_tool(tools, name)?, args: Map::new() };
    while let Some(parameter) = strip_tag(rest, "<parameter=") {
        let (key, after_key) = parameter.split_once('>')?;
        let (value, after) = after_key.split_once("</parameter>")?;
        if value.contains("<parameter=") {
            return None;
        }
        // Qwen's chat template puts a line break before and after each value.
        let value = value.strip_prefix('\n').unwrap_or(value);
        call.add_argument(key, value.strip_suffix('\n').unwrap_or(value));
        rest = after;
    }
    Some((vec![call], strip_tag(rest, "</function>")?))
}

/// Reads `tap<arg_key>index</arg_key><arg_value>2</arg_value></tool_call>`.
fn parse_glm_call<'a>(text: &'a str, tools: &'a [Tool]) -> ParsedCalls<'a> {
    let (name, mut rest) = text.split_at(text.find('<')?);
    let mut call = TextCall { tool: find_tool(tools, name)?, args: Map::new() };
    while let Some(argument) = strip_tag(rest, "<arg_key>") {
        let (key, after_key) = argument.split_once("</arg_key>")?;
        let (value, after) = strip_tag(after_key, "<arg_value>")?.split_once("</arg_value>")?;
        if value.contains("<arg_key>") {
            return None;
        }
        call.add_argument(key, value);
        rest = after;
    }
    Some((vec![call], strip_tag(rest, "</tool_call>")?))
}

impl TextCall<'_> {
    /// Adds an argument that was written without quotes. The tool's schema says whether `12` is text.
    fn add_argument(&mut self, key: &str, raw_value: &str) {
        let key = key.trim();
        let value = match raw_value.trim() {
            _ if allows_string(&self.tool.parameters["properties"][key]) => raw_value.into(),
            "True" => true.into(),
            "False" => false.into(),
            "None" => Value::Null,
            json => serde_json::from_str(json).unwrap_or_else(|_| raw_value.into()),
        };
        self.args.insert(key.to_owned(), value);
    }
}

fn allows_string(schema: &Value) -> bool {
    let listed = |key: &str| as_list(&schema[key]).iter();
    schema["type"] == "string"
        || listed("type").any(|name| name == "string")
        || listed("anyOf").chain(listed("oneOf")).any(allows_string)
}
