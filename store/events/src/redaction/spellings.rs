//! The forms that a secret takes when it is escaped or formatted inside other text.

use std::fmt::Write;

/// Returns `value` as it is, as JSON, Python, a shell or a URL would escape it, and with its digits in
/// groups.
pub(super) fn spellings(value: &str) -> Vec<String> {
    let json = json_escaped(value);
    let mut all = vec![
        value.to_owned(),
        value.replace('\\', r"\\").replace('\'', r"\'"),
        value.replace('\\', r"\\"),
        value.replace('"', r#"\""#),
        value.replace('\'', r"'\''"),
        percent_encoded(value),
        unicode_escaped(&json),
        json.replace('/', r"\/"),
        json_escaped(&json),
        json,
    ];
    all.extend(digit_groupings(value));
    all.sort();
    all.dedup();
    all
}

/// Returns a long number as a field may format it: a phone number as 3-4-4, a card in fours, a code in threes.
fn digit_groupings(digits: &str) -> Vec<String> {
    if digits.len() < 6 || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return Vec::new();
    }
    let mut groupings = Vec::new();
    for (first_size, later_size) in [(3, 4), (4, 4), (3, 3)] {
        for separator in [' ', '-'] {
            let mut text = digits.to_owned();
            for position in (first_size..digits.len()).step_by(later_size).rev() {
                text.insert(position, separator);
            }
            groupings.push(text);
        }
    }
    groupings
}

fn json_escaped(value: &str) -> String {
    let quoted = serde_json::Value::from(value).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

fn unicode_escaped(json: &str) -> String {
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
