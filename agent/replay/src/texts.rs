//! The texts of a screen, and how a quoted text is looked for in them.

use events::{Element, normalize};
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
    texts_before(text, words).next().is_some()
}

/// Returns true if `text` mentions `words` and does not negate them, as `Not paid` and `-¥49` do.
pub(crate) fn states(text: &str, words: &str) -> bool {
    states_folded(&folded(text), &folded(words))
}

pub(crate) fn states_folded(text: &str, words: &str) -> bool {
    let is_a_number = words.starts_with(|letter: char| letter.is_ascii_digit() || "¥$€£".contains(letter));
    texts_before(text, words).any(|before| {
        let is_a_minus = before
            .strip_suffix(['-', '−'])
            .is_some_and(|rest| !rest.ends_with(|letter: char| letter.is_ascii_alphanumeric()));
        let earlier =
            before.strip_suffix(' ').map(|rest| rest.trim_end_matches(" be").trim_end_matches(" been"));
        let last_word = earlier.and_then(|rest| rest.rsplit(' ').next());
        let is_negated =
            matches!(last_word, Some("not" | "no" | "cannot")) || before.ends_with(['未', '不', '非']);
        // `支付成功后可查看` speaks of what would follow a payment, and does not report one.
        let is_a_condition = ["后可", "后将", "后即", "后才", "后会"]
            .iter()
            .any(|next| text[before.len() + words.len()..].starts_with(next));
        !if is_a_number { is_a_minus } else { is_negated || is_a_condition }
    })
}

/// Returns what stands before each place at which `text` mentions `words`.
fn texts_before<'a>(text: &'a str, words: &'a str) -> impl Iterator<Item = &'a str> {
    let is_digit = |letter: char| letter.is_ascii_digit();
    let is_letter = |letter: char| letter.is_ascii_alphabetic();
    text.match_indices(words).filter(|_| !words.is_empty()).filter_map(move |(start, _)| {
        let (before, after) = (&text[..start], &text[start + words.len()..]);
        let continues_a_number = before.strip_suffix(['.', ',']).unwrap_or(before).ends_with(is_digit)
            && words.starts_with(is_digit);
        let after = after.strip_prefix(".00").filter(|_| !words.contains('.')).unwrap_or(after);
        let number_goes_on = after.strip_prefix(['.', ',']).unwrap_or(after).starts_with(is_digit)
            && words.ends_with(is_digit);
        let continues_a_word = before.ends_with(is_letter) && words.starts_with(is_letter);
        let word_goes_on = after.starts_with(is_letter) && words.ends_with(is_letter);
        (!(continues_a_number || number_goes_on || continues_a_word || word_goes_on)).then_some(before)
    })
}

/// Returns true if the two folded texts have an English word or two Chinese characters in common.
pub(crate) fn share_a_word(one: &str, other: &str) -> bool {
    const SHORTEST_WORD: usize = 4;
    let mut words = one.split(|letter: char| !letter.is_ascii_alphabetic());
    let letters: Vec<_> = one.chars().collect();
    let is_chinese = |pair: &&[char]| pair.iter().all(|letter| letter.is_alphabetic() && !letter.is_ascii());
    words.any(|word| word.len() >= SHORTEST_WORD && mentions_folded(other, word))
        || letters.windows(2).filter(is_chinese).any(|pair| other.contains(&String::from_iter(pair)))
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
            skipped_below = element.role.is_system_overlay().then_some(element.depth);
        }
        skipped_below.is_none()
    })
}

/// Returns the page's texts from top to bottom, without what fields hold.
pub fn shown_texts(elements: &[Element]) -> impl Iterator<Item = &str> {
    content(elements).filter(|(_, element)| element.index.is_some()).flat_map(|(_, element)| labels(element))
}

/// Returns true if `label` is `words`, apart from a translation beside them, as in `购物车 Cart`. Both are folded.
pub(crate) fn is_the_whole_label(label: &str, words: &str) -> bool {
    let is_in_their_script = |letter: char| letter.is_alphanumeric() && letter.is_ascii() == words.is_ascii();
    mentions_folded(label, words) && !label.replacen(words, "", 1).contains(is_in_their_script)
}

/// Returns the elements of the app's own page, which leaves out the status bar, the keyboard and any toast.
pub fn page_elements(elements: &[Element]) -> impl Iterator<Item = &Element> {
    content(elements).map(|(_, element)| element)
}

/// How much of an element's text some words must be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Match {
    Whole,
    /// A part will do, if no element has them as a whole text.
    WholeOrPart,
}

/// Returns the numbered elements that have `words` as a text or a hint, in any letter case.
pub fn elements_with_text<'a>(elements: &'a [Element], words: &str, kind: Match) -> Vec<&'a Element> {
    let words = folded(words);
    let having = |test: fn(&str, &str) -> bool| -> Vec<_> {
        let has_it = |element: &&Element| {
            labels(element).chain(element.placeholder.as_deref()).any(|text| test(&folded(text), &words))
        };
        page_elements(elements).filter(|element| element.index.is_some()).filter(has_it).collect()
    };
    let whole: [fn(&str, &str) -> bool; 2] = [|text, words| text == words, is_the_whole_label];
    let tests = whole.into_iter().chain((kind == Match::WholeOrPart).then_some(mentions_folded as _));
    tests.map(having).find(|found| !found.is_empty()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quote_is_not_found_within_a_longer_word_or_number() {
        for (text, words, expected) in [
            ("Total ¥49.", "¥49", true),
            ("total\u{a0}￥４９, paid", "Total ¥49", true),
            ("¥49.00", "¥49", true),
            ("¥49.001", "¥49", false),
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

    #[test]
    fn a_quote_is_not_stated_by_its_opposite() {
        for (text, words) in [
            ("Not paid", "Paid"),
            ("优惠-¥399", "¥399"),
            ("支付未成功", "成功"),
            ("Could not be saved", "Saved"),
            ("支付成功后可查看订单", "支付成功"),
        ] {
            assert!(mentions(text, words) && !states(text, words), "{text}");
        }
        assert!(states("A-49", "49") && states("Not paid", "not paid") && states("Piano lessons", "lessons"));
    }
}
