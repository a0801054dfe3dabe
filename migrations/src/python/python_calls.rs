//! Parses tool calls in Python's notation, such as `type({'index': 3, 'text': 'tea'})`.

use std::str::Chars;

use events::Json;
use serde_json::Value;

/// Returns the tool's name and its arguments as JSON, or `None` if `line` is not a whole call.
pub(super) fn parse_call(line: &str) -> Option<(String, Json)> {
    let (name, rest) = line.trim().split_once('(')?;
    let mut letters = rest.strip_suffix(')')?.chars();
    let mut json = String::new();
    let mut between_strings = String::new();
    loop {
        let letter = letters.next();
        if let Some(plain) = letter.filter(|letter| !matches!(letter, '\'' | '"')) {
            between_strings.push(plain);
            continue;
        }
        json += &between_strings.replace("True", "true").replace("False", "false").replace("None", "null");
        between_strings.clear();
        let Some(quote) = letter else { break };
        json += &Value::from(read_string(quote, &mut letters)?).to_string();
    }
    Some((name.to_owned(), serde_json::from_str(&json).ok()?))
}

/// Reads the rest of a string literal, up to and including its closing `quote`.
fn read_string(quote: char, letters: &mut Chars) -> Option<String> {
    let mut text = String::new();
    loop {
        let letter = match letters.next()? {
            '\\' => match letters.next()? {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                'x' => read_code_point(letters, 2)?,
                'u' => read_code_point(letters, 4)?,
                'U' => read_code_point(letters, 8)?,
                itself => itself,
            },
            end if end == quote => return Some(text),
            plain => plain,
        };
        text.push(letter);
    }
}

fn read_code_point(letters: &mut Chars, digits: usize) -> Option<char> {
    char::from_u32(u32::from_str_radix(&letters.take(digits).collect::<String>(), 16).ok()?)
}
