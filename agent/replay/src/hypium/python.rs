//! Formats recorded values as Python. A recorded text always stays a string, and can never become code.

use std::fmt::Write;

/// The start of a secret's placeholder, which has the form `${secret:NAME}`.
const SECRET_PREFIX: &str = "${secret:";

/// Returns a string literal. It escapes every character that could end a line or reverse the direction of
/// text.
pub(super) fn literal(text: &str) -> String {
    let mut quoted = String::from('"');
    for letter in text.chars() {
        _ = match letter {
            '"' | '\\' => write!(quoted, "\\{letter}"),
            '\n' => write!(quoted, "\\n"),
            '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}' => {
                write!(quoted, "\\u{:04x}", letter as u32)
            }
            _ if letter.is_control() => write!(quoted, "\\x{:02x}", letter as u32),
            _ => write!(quoted, "{letter}"),
        };
    }
    quoted + "\""
}

/// Returns an expression for `text` that reads each `${secret:NAME}` from the environment, and adds those names
/// to `secrets`.
pub(super) fn expression(text: &str, secrets: &mut Vec<String>) -> String {
    let mut parts = Vec::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once(SECRET_PREFIX)
        && let Some((name, after)) = after.split_once('}')
    {
        if !before.is_empty() {
            parts.push(literal(before));
        }
        parts.push(format!("secret({})", literal(name)));
        secrets.push(name.to_owned());
        rest = after;
    }
    if !rest.is_empty() || parts.is_empty() {
        parts.push(literal(rest));
    }
    parts.join(" + ")
}

/// Returns a class name for a case's id.
///
/// The file gets the same name, and Hypium imports it in place of any other module of that name. So a name
/// that Python or Hypium uses gets the prefix `TC_`.
pub(super) fn class_name(id: &str) -> String {
    const MAX_LENGTH: usize = 60;
    let is_kept =
        |letter: char| letter.is_ascii_alphanumeric() || ('\u{4e00}'..='\u{9fa5}').contains(&letter);
    let name: String =
        id.chars().take(MAX_LENGTH).map(|letter| if is_kept(letter) { letter } else { '_' }).collect();
    let is_taken = include_str!("../../hypium/taken_names.txt")
        .split_whitespace()
        .any(|taken| taken.eq_ignore_ascii_case(&name));
    if is_taken || !name.starts_with(char::is_alphabetic) { format!("TC_{name}") } else { name }
}

pub(super) fn fraction(value: f64) -> String {
    // Hypium would read 0 and 1 as pixels.
    format!("{:.3}", value.clamp(0.005, 0.995))
}

pub(super) fn point(point: crate::RelativePoint) -> String {
    format!("({}, {})", fraction(point.x), fraction(point.y))
}
