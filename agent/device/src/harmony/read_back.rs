//! Decides from a field's text whether the field received what was typed.

use events::normalize;

/// The characters that fields add between groups of digits, and around an amount of money.
const FORMATTING: &str = " -()/,.:+¥$€£%";

/// The result of comparing a field's text with what was typed.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum ReadBack {
    /// The field holds the text, as it was typed or in the field's own format.
    Confirmed,
    /// The field hides its text or is no longer there, so nothing can be confirmed.
    Unverifiable,
    /// The field holds this other text.
    Mismatch(String),
}

/// The position of the cursor before typing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum CursorPosition {
    AtEnd,
    /// The field was not tapped, so the cursor stayed wherever it was.
    Unknown,
}

impl ReadBack {
    /// Compares `found`, the field's text now, with `typed`. `kept` is the text that the field held before
    /// typing.
    pub fn classify(found: &str, kept: &str, typed: &str, cursor: CursorPosition) -> Self {
        let first_place = if cursor == CursorPosition::AtEnd { kept.len() } else { 0 };
        let is_inserted = |at| {
            let (head, tail) = kept.split_at(at);
            found.strip_prefix(head).and_then(|rest| rest.strip_suffix(tail)) == Some(typed)
        };
        let mut places = (first_place..=kept.len()).filter(|&at| kept.is_char_boundary(at));
        if places.any(is_inserted) || is_formatted(found, &format!("{kept}{typed}")) {
            return Self::Confirmed;
        }
        let hidden = found.chars().filter(|character| "*•●·∙".contains(*character)).count();
        // A password field may show its last character for a moment.
        if hidden > 0 && hidden + 1 >= found.chars().count() {
            Self::Unverifiable
        } else {
            Self::Mismatch(found.to_owned())
        }
    }
}

/// Returns true if `found` is `typed` in groups, in capitals, or written as an amount.
fn is_formatted(found: &str, typed: &str) -> bool {
    let found = normalize(found);
    let typed = normalize(typed);
    // Separators may be missing only from a number. In words, a missing space is a lost key press.
    let is_a_number = !typed.contains(char::is_alphabetic);
    let mut wanted =
        typed.chars().filter(|character| !(is_a_number && " -(),".contains(*character))).peekable();
    let mut shown = found.chars();
    while let Some(next) = wanted.peek() {
        match shown.next() {
            Some(character) if character == *next || character == next.to_ascii_uppercase() => {
                _ = wanted.next()
            }
            Some(character) if FORMATTING.contains(character) => {}
            _ => return false,
        }
    }
    // An amount may be padded with zeros after its decimal point.
    let rest =
        shown.as_str().trim_end_matches(|character| FORMATTING.contains(character) || character == '元');
    let zeros = if typed.contains('.') { Some(rest) } else { rest.strip_prefix('.') };
    !typed.is_empty()
        && (rest.is_empty() || zeros.is_some_and(|zeros| zeros.bytes().all(|digit| digit == b'0')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_may_format_the_text_but_not_lose_or_add_a_part_of_it() {
        for (found, kept, typed, is_exact) in [
            ("130 0000 0000", "", "13000000000", true),
            ("130\u{a0}0000\u{a0}0000", "130 00", "000000", true),
            ("(415) 555-0100", "", "415-555-0100", true),
            ("13000000000", "", "130 0000 0000", true),
            ("¥1,200.00", "", "1200", true),
            ("12.50", "", "12.5", true),
            ("12/27", "", "1227", true),
            ("AB12-CD34", "", "ab12cd34", true),
            ("130 0000 000", "", "13000000000", false),
            ("15", "", "1.5", false),
            ("1200", "", "12", false),
            ("helloworld", "", "hello world", false),
            ("你好", "", "nihao", false),
            ("old", "", "", false),
        ] {
            assert_eq!(
                ReadBack::classify(found, kept, typed, CursorPosition::AtEnd) == ReadBack::Confirmed,
                is_exact,
                "{found}"
            );
        }
    }
}
