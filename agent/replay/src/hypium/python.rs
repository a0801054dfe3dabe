//! Recorded text as Python, in which it stays text.

use std::fmt::Write;

/// What is put in place of a declared secret.
const OPENING: &str = "${secret:";

/// With every letter escaped that could end a line, or turn the direction in which code is read.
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

/// `text` with a look-up for each `${secret:NAME}`, whose names are added to `secrets`.
pub(super) fn expression(text: &str, secrets: &mut Vec<String>) -> String {
    let (mut parts, mut rest) = (Vec::new(), text);
    while let Some((before, after)) = rest.split_once(OPENING)
        && let Some((name, after)) = after.split_once('}')
    {
        parts.extend((!before.is_empty()).then(|| literal(before)));
        parts.push(format!("secret({})", literal(name)));
        secrets.push(name.to_owned());
        rest = after;
    }
    parts.extend((!rest.is_empty() || parts.is_empty()).then(|| literal(rest)));
    parts.join(" + ")
}

/// It names the file too, which Hypium imports by that name in place of any module that has it.
pub(super) fn class_name(id: &str) -> String {
    const LONGEST: usize = 60;
    let is_kept =
        |letter: char| letter.is_ascii_alphanumeric() || ('\u{4e00}'..='\u{9fa5}').contains(&letter);
    let name: String =
        id.chars().take(LONGEST).map(|letter| if is_kept(letter) { letter } else { '_' }).collect();
    let is_taken = include_str!("../../hypium/taken_names.txt")
        .split_whitespace()
        .any(|taken| taken.eq_ignore_ascii_case(&name));
    if is_taken || !name.starts_with(char::is_alphabetic) { format!("TC_{name}") } else { name }
}

pub(super) fn share(value: f64) -> String {
    // Hypium takes 0 and 1 for pixels.
    format!("{:.3}", value.clamp(0.005, 0.995))
}

pub(super) fn spot(spot: crate::Spot) -> String {
    format!("({}, {})", share(spot.x), share(spot.y))
}
