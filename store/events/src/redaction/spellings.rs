//! The ways in which a value stands inside other text.

use std::fmt::Write;

/// `value` as it is, and as JSON, Python, a shell or a URL would quote it, or a field group it.
pub(super) fn spellings(value: &str) -> Vec<String> {
    let json = in_json(value);
    let mut all = vec![
        value.to_owned(),
        value.replace('\\', r"\\").replace('\'', r"\'"),
        value.replace('\\', r"\\"),
        value.replace('"', r#"\""#),
        value.replace('\'', r"'\''"),
        percent_encoded(value),
        ascii_only(&json),
        json.replace('/', r"\/"),
        in_json(&json),
        json,
    ];
    all.extend(grouped(value));
    all.sort();
    all.dedup();
    all
}

/// A phone number as 3-4-4, a card in fours, a code in threes.
fn grouped(digits: &str) -> Vec<String> {
    if digits.len() < 6 || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return Vec::new();
    }
    let group = |(first, later): (usize, usize), separator: char| {
        let mut text = digits.to_owned();
        (first..digits.len()).step_by(later).rev().for_each(|position| text.insert(position, separator));
        text
    };
    [(3, 4), (4, 4), (3, 3)].into_iter().flat_map(|sizes| [' ', '-'].map(|mark| group(sizes, mark))).collect()
}

fn in_json(value: &str) -> String {
    let quoted = serde_json::Value::from(value).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

fn ascii_only(json: &str) -> String {
    json.encode_utf16().fold(String::new(), |mut text, unit| {
        match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii() => text.push(byte.into()),
            _ => _ = write!(text, "\\u{unit:04x}"),
        }
        text
    })
}

fn percent_encoded(value: &str) -> String {
    value.bytes().fold(String::new(), |mut text, byte| {
        if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) {
            text.push(byte.into());
        } else {
            _ = write!(text, "%{byte:02X}");
        }
        text
    })
}
