//! `.env` files, in the dialect that the Python tool reads.
//!
//! The Rust crates for this follow the shell instead: they expand the `$` of a password, and
//! refuse the backslashes and spaces of a Windows path.

use std::collections::HashMap;

#[derive(Default)]
pub struct Parsed {
    pub values: HashMap<String, String>,
    /// The numbers of lines that are not `NAME=value`.
    pub unreadable_lines: Vec<usize>,
}

/// `${NAME}` is looked up with `outer` first, as that is the value which the name will have.
pub fn parse(text: &str, outer: impl Fn(&str) -> Option<String>) -> Parsed {
    let mut parsed = Parsed::default();
    let (mut rest, mut line_number) = (text, 1);
    while !rest.is_empty() {
        let line_end = rest.find('\n').map_or(rest.len(), |end| end + 1);
        let line = rest[..line_end].trim();
        let mut used = line_end;
        match assignment(rest, line_end) {
            _ if line.is_empty() || line.starts_with('#') => {}
            Some((name, value, end)) => {
                let value = expand(&value, |name| outer(name).or_else(|| parsed.values.get(name).cloned()));
                parsed.values.insert(name.to_owned(), value);
                used = end;
            }
            None => parsed.unreadable_lines.push(line_number),
        }
        line_number += rest[..used].matches('\n').count();
        rest = &rest[used..];
    }
    parsed
}

/// The name, the value, and where it ends: a quoted value may have several lines.
fn assignment(text: &str, line_end: usize) -> Option<(&str, String, usize)> {
    let (name, value) = text[..line_end].split_once('=')?;
    let name = name.trim();
    let name = ["export ", "set "].iter().find_map(|word| name.strip_prefix(word)).unwrap_or(name).trim();
    if name.is_empty() || name.contains(|letter: char| letter.is_whitespace() || letter == '#') {
        return None;
    }
    let Some(quote) = value.trim_start().chars().next().filter(|first| matches!(first, '"' | '\'')) else {
        let comment = value.match_indices('#').find(|(at, _)| value[..*at].ends_with(char::is_whitespace));
        return Some((name, value[..comment.map_or(value.len(), |(at, _)| at)].trim().to_owned(), line_end));
    };
    let start = line_end - value.trim_start().len() + 1;
    let (value, length) = quoted(&text[start..], quote)?;
    let after = text[start + length..].split_inclusive('\n').next().unwrap_or("");
    (after.trim().is_empty() || after.trim().starts_with('#')).then_some((
        name,
        value,
        start + length + after.len(),
    ))
}

/// The value up to the closing quote, and the bytes that it took with that quote.
fn quoted(text: &str, quote: char) -> Option<(String, usize)> {
    if text.strip_prefix(r"\\").is_some_and(|share| share.starts_with(char::is_alphanumeric)) {
        return text.find(quote).map(|end| (text[..end].to_owned(), end + 1));
    }
    // In "C:\tools\new", nobody means a tab and a line break.
    let is_windows_path = text.get(1..3) == Some(":\\");
    let (mut value, mut letters) = (String::new(), text.char_indices().peekable());
    while let Some((at, letter)) = letters.next() {
        let escaped = match (letter, letters.peek().map(|(_, next)| *next)) {
            _ if letter == quote => return Some((value, at + 1)),
            ('\\', Some('\\')) => '\\',
            _ if is_windows_path || letter != '\\' => {
                value.push(letter);
                continue;
            }
            (_, Some(next)) if next == quote => quote,
            (_, Some('n')) if quote == '"' => '\n',
            (_, Some('r')) if quote == '"' => '\r',
            (_, Some('t')) if quote == '"' => '\t',
            _ => {
                value.push(letter);
                continue;
            }
        };
        value.push(escaped);
        letters.next();
    }
    None
}

/// Only `${NAME}` and `${NAME:-default}`; a bare `$` is itself.
fn expand(value: &str, lookup: impl Fn(&str) -> Option<String>) -> String {
    const LONGEST_VALUE: usize = 1 << 20;
    let (mut expanded, mut rest) = (String::new(), value);
    while let Some((before, after)) = rest.split_once("${")
        && let Some((inside, after)) = after.split_once('}')
        && expanded.len() < LONGEST_VALUE
    {
        let (name, default) = inside.split_once(":-").unwrap_or((inside, ""));
        expanded += before;
        expanded += lookup(name).as_deref().unwrap_or(default);
        rest = after;
    }
    expanded + rest
}
