//! The texts of a screen, and how a quoted text is looked for in them.

use events::{Element, find_word, normalize_lowercase, page_elements};
use regex::Regex;

pub(crate) fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

pub(crate) fn has_a_digit(text: &str) -> bool {
    text.contains(|letter: char| letter.is_ascii_digit())
}

/// Does what [`events::contains_word`] does, for two texts that are normalized and in lower case already.
pub(crate) fn has_word(text: &str, words: &str) -> bool {
    find_word(text, words).next().is_some()
}

/// Returns true if `text` contains `words` and does not negate them, as `Not paid` and `-¥49` do.
pub(crate) fn states(text: &str, words: &str) -> bool {
    states_lowercase(&normalize_lowercase(text), &normalize_lowercase(words))
}

/// Does what [`states`] does, for two texts that are normalized and in lower case already.
pub(crate) fn states_lowercase(text: &str, words: &str) -> bool {
    let is_a_number = words.starts_with(|letter: char| letter.is_ascii_digit() || "¥$€£".contains(letter));
    find_word(text, words).any(|start| {
        let before = &text[..start];
        let after = &text[start + words.len()..];
        if is_a_number {
            !ends_with_a_minus(before)
        } else {
            !ends_with_a_negation(before) && !starts_a_condition(after)
        }
    })
}

/// Returns true if `text` ends with a minus sign. A hyphen within a word, as in `A-49`, is none.
fn ends_with_a_minus(text: &str) -> bool {
    text.strip_suffix(['-', '−'])
        .is_some_and(|rest| !rest.ends_with(|letter: char| letter.is_ascii_alphanumeric()))
}

fn ends_with_a_negation(text: &str) -> bool {
    let Some(words) = text.strip_suffix(' ') else { return text.ends_with(['未', '不', '非']) };
    let last_word = words.trim_end_matches(" be").trim_end_matches(" been").rsplit(' ').next();
    matches!(last_word, Some("not" | "no" | "cannot"))
}

/// Returns true if `text` turns the words before it into a condition.
/// `支付成功后可查看` describes what would follow a payment, and does not report one.
fn starts_a_condition(text: &str) -> bool {
    ["后可", "后将", "后即", "后才", "后会"].iter().any(|start| text.starts_with(start))
}

/// Returns true if two lower-case texts have an English word or two Chinese characters in common.
pub(crate) fn share_a_word(one: &str, other: &str) -> bool {
    const MIN_WORD_LENGTH: usize = 4;
    let mut words = one.split(|letter: char| !letter.is_ascii_alphabetic());
    let letters: Vec<_> = one.chars().collect();
    let is_chinese = |pair: &&[char]| pair.iter().all(|letter| letter.is_alphabetic() && !letter.is_ascii());
    words.any(|word| word.len() >= MIN_WORD_LENGTH && has_word(other, word))
        || letters.windows(2).filter(is_chinese).any(|pair| other.contains(&String::from_iter(pair)))
}

/// Returns an element's texts, including those merged from its children. What a field holds is not among them.
pub(crate) fn labels(element: &Element) -> impl Iterator<Item = &str> {
    element.text.split(" | ").filter(|text| !text.trim().is_empty() && !element.is_editable())
}

/// Returns the elements inside `elements[position]`, at any depth.
pub(crate) fn descendants(elements: &[Element], position: usize) -> impl Iterator<Item = &Element> {
    let depth = elements[position].depth;
    elements[position + 1..].iter().take_while(move |inner| inner.depth > depth)
}

/// Returns the page's texts from top to bottom, without what fields hold.
pub fn shown_texts(elements: &[Element]) -> impl Iterator<Item = &str> {
    page_elements(elements).filter(|element| element.index.is_some()).flat_map(labels)
}

/// Returns true if `label` is `words`, apart from a translation beside them, as in `购物车 Cart`.
/// Both must be normalized and in lower case.
pub(crate) fn is_the_whole_label(label: &str, words: &str) -> bool {
    let is_in_their_script = |letter: char| letter.is_alphanumeric() && letter.is_ascii() == words.is_ascii();
    has_word(label, words) && !label.replacen(words, "", 1).contains(is_in_their_script)
}

/// How much of an element's text the words of a search must cover.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TextMatch {
    /// The words must be a whole text, apart from a translation beside them.
    Whole,
    /// A part of a text is accepted too, but only if no element has the words as a whole text.
    WholeOrPart,
}

/// Returns the indexed elements of the page that have `words` as a text or a hint, in any letter case.
pub fn elements_with_text<'a>(elements: &'a [Element], words: &str, kind: TextMatch) -> Vec<&'a Element> {
    let words = normalize_lowercase(words);
    let find = |is_match: fn(&str, &str) -> bool| -> Vec<_> {
        let has_a_match = |element: &&Element| {
            let mut texts = labels(element).chain(element.placeholder.as_deref());
            texts.any(|text| is_match(&normalize_lowercase(text), &words))
        };
        page_elements(elements).filter(|element| element.index.is_some()).filter(has_a_match).collect()
    };
    let mut found = find(|text, words| text == words);
    if found.is_empty() {
        found = find(is_the_whole_label);
    }
    if found.is_empty() && kind == TextMatch::WholeOrPart {
        found = find(has_word);
    }
    found
}

#[cfg(test)]
mod tests {
    use events::contains_word;

    use super::*;
    use crate::selector::tests::screen;

    #[test]
    fn a_search_prefers_a_whole_text_to_a_part_of_one() {
        let elements = screen(&["Text:Add to cart", "Text:购物车 Cart", "Text:Pay", "Text:支付 Pay"]);
        for (words, kind, expected) in [
            ("pay", TextMatch::WholeOrPart, &[3][..]),
            ("cart", TextMatch::WholeOrPart, &[2]),
            ("add", TextMatch::WholeOrPart, &[1]),
            ("add", TextMatch::Whole, &[]),
        ] {
            let found = elements_with_text(&elements, words, kind);
            assert_eq!(
                found.iter().filter_map(|element| element.index).collect::<Vec<_>>(),
                expected,
                "{words}"
            );
        }
    }

    #[test]
    fn a_quote_is_not_stated_by_its_opposite() {
        for (text, words) in [
            ("Not paid", "Paid"),
            ("优惠-¥399", "¥399"),
            ("支付未成功", "成功"),
            ("Could not be saved", "Saved"),
            ("支付成功后可查看订单", "支付成功"),
        ] {
            assert!(contains_word(text, words) && !states(text, words), "{text}");
        }
        assert!(states("A-49", "49") && states("Not paid", "not paid") && states("Piano lessons", "lessons"));
    }
}
