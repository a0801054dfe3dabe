//! Parses `.env` files in the dialect that the Python tool reads.
//!
//! The Rust crates for this follow the shell instead: they expand the `$` of a password, and
//! refuse the backslashes and spaces of a Windows path.

use std::collections::HashMap;

/// Expansion stops at this length, because each line can double the value of the line before it.
const MAX_VALUE_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct DotenvFile {
    pub values: HashMap<String, String>,
    /// The numbers of the lines that are not `NAME=value`.
    pub invalid_lines: Vec<usize>,
}

struct EnvAssignment<'a> {
    name: &'a str,
    value: String,
    /// The number of bytes up to the end of its last line. A quoted value may have several lines.
    length: usize,
}

/// Parses `text`. A `${NAME}` is looked up in `environment` first, because the environment overrides the file.
pub(crate) fn parse(text: &str, environment: impl Fn(&str) -> Option<String>) -> DotenvFile {
    let mut file = DotenvFile::default();
    let mut rest = text;
    let mut line_number = 1;
    while !rest.is_empty() {
        let line = first_line(rest);
        let mut consumed = line.len();
        if !is_blank_or_comment(line) {
            match parse_assignment(rest) {
                Some(EnvAssignment { name, value, length }) => {
                    let value =
                        expand(&value, |name| environment(name).or_else(|| file.values.get(name).cloned()));
                    file.values.insert(name.to_owned(), value);
                    consumed = length;
                }
                None => file.invalid_lines.push(line_number),
            }
        }
        line_number += rest[..consumed].matches('\n').count();
        rest = &rest[consumed..];
    }
    file
}

/// Returns the first line with its line break.
fn first_line(text: &str) -> &str {
    text.split_inclusive('\n').next().unwrap_or("")
}

fn is_blank_or_comment(line: &str) -> bool {
    line.trim().is_empty() || line.trim().starts_with('#')
}

/// Parses the assignment at the start of `text`.
fn parse_assignment(text: &str) -> Option<EnvAssignment<'_>> {
    let line = first_line(text);
    let (name, value) = line.split_once('=')?;
    let name = name.trim();
    let name = name.strip_prefix("export ").or(name.strip_prefix("set ")).unwrap_or(name).trim();
    if name.is_empty() || name.contains(|letter: char| letter.is_whitespace() || letter == '#') {
        return None;
    }
    let Some(quote @ ('"' | '\'')) = value.trim_start().chars().next() else {
        return Some(EnvAssignment {
            name,
            value: strip_comment(value).trim().to_owned(),
            length: line.len(),
        });
    };
    let start = line.len() - value.trim_start().len() + 1;
    let (value, quoted_length) = parse_quoted(&text[start..], quote)?;
    let end = start + quoted_length;
    let rest_of_line = first_line(&text[end..]);
    is_blank_or_comment(rest_of_line).then_some(EnvAssignment {
        name,
        value,
        length: end + rest_of_line.len(),
    })
}

/// A `#` starts a comment only after white space, so that a password may contain one.
fn strip_comment(value: &str) -> &str {
    let mut before_each_hash = value.match_indices('#').map(|(at, _)| &value[..at]);
    before_each_hash.find(|before| before.ends_with(char::is_whitespace)).unwrap_or(value)
}

/// Returns the value up to the closing quote, and the number of bytes up to and including that quote.
fn parse_quoted(text: &str, quote: char) -> Option<(String, usize)> {
    let is_network_path =
        text.strip_prefix(r"\\").is_some_and(|host| host.starts_with(char::is_alphanumeric));
    if is_network_path {
        return text.find(quote).map(|end| (text[..end].to_owned(), end + 1));
    }
    // In "C:\tools\new", nobody means a tab and a line break.
    let is_windows_path = text.get(1..3) == Some(":\\");
    let unescape = |letter: char| match letter {
        '\\' => Some('\\'),
        _ if is_windows_path => None,
        _ if letter == quote => Some(quote),
        'n' if quote == '"' => Some('\n'),
        'r' if quote == '"' => Some('\r'),
        't' if quote == '"' => Some('\t'),
        _ => None,
    };
    let mut value = String::new();
    let mut letters = text.char_indices().peekable();
    while let Some((at, letter)) = letters.next() {
        if letter == quote {
            return Some((value, at + 1));
        }
        if letter == '\\'
            && let Some(unescaped) = letters.peek().and_then(|(_, next)| unescape(*next))
        {
            value.push(unescaped);
            letters.next();
        } else {
            value.push(letter);
        }
    }
    None
}

/// Replaces `${NAME}` and `${NAME:-default}`. A `$` without braces stays as it is.
fn expand(value: &str, lookup: impl Fn(&str) -> Option<String>) -> String {
    let mut expanded = String::new();
    let mut rest = value;
    while let Some((before, after)) = rest.split_once("${")
        && let Some((reference, after)) = after.split_once('}')
        && expanded.len() < MAX_VALUE_BYTES
    {
        let (name, default) = reference.split_once(":-").unwrap_or((reference, ""));
        expanded += before;
        expanded += lookup(name).as_deref().unwrap_or(default);
        rest = after;
    }
    expanded + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(text: &str, value_of_a: &str, invalid_lines: &[usize]) {
        let file = parse(text, |name| (name == "OUTER").then(|| "environment".to_owned()));
        assert_eq!(file.values["A"], value_of_a);
        assert_eq!(file.invalid_lines, invalid_lines);
    }

    #[test]
    fn plain_values_keep_their_dollars_hashes_and_backslashes() {
        check("# note\n\n export A = two words \r\n", "two words", &[]);
        check("set A=pa$$w#rd # note", "pa$$w#rd", &[]);
        check(r"A=C:\Program Files\new", r"C:\Program Files\new", &[]);
        check("A=first\nA=b=c", "b=c", &[]);
        check("A=", "", &[]);
    }

    #[test]
    fn quoted_values_have_escapes_unless_they_are_windows_paths() {
        check(r#"A="a\tb\"c\\ # d" # note"#, "a\tb\"c\\ # d", &[]);
        check(r"A='a\tb\'c'", r"a\tb'c", &[]);
        check(r#"A="C:\tools\new\""#, r"C:\tools\new\", &[]);
        check(r#"A="\\server\team""#, r"\\server\team", &[]);
        check("A=\"第一\n第二\"", "第一\n第二", &[]);
    }

    #[test]
    fn references_are_expanded_from_the_environment_first() {
        check("OUTER=file\nB=b\nA=${OUTER}/${B}/${C}/${C:-default}/${", "environment/b//default/${", &[]);
    }

    #[test]
    fn invalid_lines_are_reported_by_number_and_skipped() {
        check("B='x\ny'\nno value\ntwo names=1\nC='x' y\nD=\"open\nA=1", "1", &[3, 4, 5, 6]);
    }
}
