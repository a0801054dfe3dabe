//! The texts of a screen, and how a quoted text is looked for in them.

use events::{Element, STATUS_BAR_CLASS, normalize};
use regex::Regex;

pub(crate) fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// Returns true if `words` occur in `text`, in any letter case, and not as a part of a longer word or number.
///
/// `¥499` and `¥49.5` do not mention `¥49`, and `unpaid` does not mention `paid`.
pub(crate) fn mentions(text: &str, words: &str) -> bool {
    mentions_folded(&folded(text), &folded(words))
}

pub(crate) fn folded(text: &str) -> String {
    normalize(text).to_lowercase()
}

/// Does what [`mentions`] does, for two texts that have been through [`folded`].
pub(crate) fn mentions_folded(text: &str, words: &str) -> bool {
    let is_digit = |letter: char| letter.is_ascii_digit();
    let is_letter = |letter: char| letter.is_ascii_alphabetic();
    !words.is_empty()
        && text.match_indices(words).any(|(start, _)| {
            let (before, after) = (&text[..start], &text[start + words.len()..]);
            let continues_a_number = before.strip_suffix(['.', ',']).unwrap_or(before).ends_with(is_digit)
                && words.starts_with(is_digit);
            let number_goes_on = after.strip_prefix(['.', ',']).unwrap_or(after).starts_with(is_digit)
                && words.ends_with(is_digit);
            let continues_a_word = before.ends_with(is_letter) && words.starts_with(is_letter);
            let word_goes_on = after.starts_with(is_letter) && words.ends_with(is_letter);
            !(continues_a_number || number_goes_on || continues_a_word || word_goes_on)
        })
}

/// Returns the texts that an element has absorbed from its children. What a field holds is not among them.
pub(crate) fn labels(element: &Element) -> impl Iterator<Item = &str> {
    element.text.split(" | ").filter(|text| !text.trim().is_empty() && !element.is_editable())
}

/// Returns the elements of the app's own page, without the status bar, the keyboard and any toast.
pub(crate) fn content(elements: &[Element]) -> impl Iterator<Item = (usize, &Element)> {
    let mut skipped_below = None;
    elements.iter().enumerate().filter(move |(_, element)| {
        if skipped_below.is_none_or(|depth| element.depth <= depth) {
            skipped_below = matches!(element.class.as_str(), STATUS_BAR_CLASS | "Keyboard" | "Toast")
                .then_some(element.depth);
        }
        skipped_below.is_none()
    })
}

/// Returns the page's texts from top to bottom, without what fields hold.
pub fn shown_texts(elements: &[Element]) -> impl Iterator<Item = &str> {
    content(elements).filter(|(_, element)| element.index.is_some()).flat_map(|(_, element)| labels(element))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quote_is_not_found_within_a_longer_word_or_number() {
        for (text, words, expected) in [
            ("Total ¥49.", "¥49", true),
            ("total\u{a0}￥４９, paid", "Total ¥49", true),
            ("¥499", "¥49", false),
            ("¥49.5", "¥49", false),
            ("¥49,000", "¥49", false),
            ("1.49 kg", "49", false),
            ("No. 49", "49", true),
            ("Order unpaid", "paid", false),
            ("智能手表Watch", "手表", true),
        ] {
            assert_eq!(mentions(text, words), expected, "{text}");
        }
    }
}
