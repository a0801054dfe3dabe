//! Repairs JSON in which a string was cut inside an emoji. JavaScript and Python write the half that is left, such as
//! `\ud83d`, and a strict parser refuses it.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// Matches an escaped backslash, a whole pair of surrogates, or a lone surrogate, which is captured.
static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern =
        r"\\\\|\\u(?i-u:d[89ab][0-9a-f]{2})\\u(?i-u:d[c-f][0-9a-f]{2})|(\\u(?i-u:d[89a-f][0-9a-f]{2}))";
    Regex::new(pattern).expect("the pattern is valid")
});

/// Replaces each lone surrogate in `json` by the replacement character.
pub(crate) fn replace_lone_surrogates(json: &str) -> Cow<'_, str> {
    if !json.contains("\\ud") && !json.contains("\\uD") {
        return json.into();
    }
    ESCAPE.replace_all(
        json,
        |found: &Captures| if found.get(1).is_some() { r"\ufffd".to_owned() } else { found[0].to_owned() },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_half_of_a_pair_is_replaced() {
        let json = r#""\ud83d\ude00 \uD83D \ude00 \\ud83d \\\ud83d""#;
        let text: String = serde_json::from_str(&replace_lone_surrogates(json)).unwrap();
        assert_eq!(text, "😀 \u{fffd} \u{fffd} \\ud83d \\\u{fffd}");
    }
}
