//! The texts of a screen, and what it takes for two to be the same.

use std::sync::LazyLock;

use events::{Element, STATUS_BAR_CLASS};
use regex::{Captures, Regex};

/// Times, dates, ages and serial numbers. An amount of money is none of these, however long.
static VOLATILE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = concat!(
        r"(?<amount>[¥￥$€£]\s?[\d,.]+|[\d,.]+\s?元|\d+\.\d+)|\d{1,2}:\d\d(:\d\d)?|\d{4}[-/年]\d{1,2}[-/月]\d{1,2}|\d{1,2}月\d{1,2}日",
        r"|\d{6,}|\d+\s*(\w+ ago|(秒|分钟|小时|天)前)|(?i:no\.|number|[单编]号)[\s:：#]*\d+"
    );
    Regex::new(pattern).expect("the pattern is valid")
});

/// `text` without what differs between any two runs.
pub(crate) fn steady(text: &str) -> String {
    let keep_amounts =
        |found: &Captures| found.name("amount").map_or("#", |amount| amount.as_str()).to_owned();
    VOLATILE.replace_all(text.trim(), keep_amounts).into_owned()
}

pub fn is_steady(text: &str) -> bool {
    steady(text) == text.trim()
}

/// In any letter case, and never as a part of a longer number: `¥499` and `¥49.5` do not mention `¥49`.
pub(crate) fn mentions(text: &str, words: &str) -> bool {
    let (text, words) = (text.to_lowercase(), words.trim().to_lowercase());
    let is_digit = |letter: char| letter.is_ascii_digit();
    text.match_indices(&words).any(|(start, _)| {
        let (before, after) = (&text[..start], &text[start + words.len()..]);
        let runs_in = before.strip_suffix(['.', ',']).unwrap_or(before).ends_with(is_digit)
            && words.starts_with(is_digit);
        let runs_on = after.strip_prefix(['.', ',']).unwrap_or(after).starts_with(is_digit)
            && words.ends_with(is_digit);
        !runs_in && !runs_on
    })
}

/// The texts that it has absorbed. What a field holds is not among them.
pub(crate) fn labels(element: &Element) -> impl Iterator<Item = &str> {
    element.text.split(" | ").filter(|text| !text.trim().is_empty() && !element.is_editable())
}

/// Those of the app's own page: without the status bar, the keyboard and any toast.
pub(crate) fn content(elements: &[Element]) -> impl Iterator<Item = &Element> {
    let mut skipped_below = None;
    elements.iter().filter(move |element| {
        if skipped_below.is_none_or(|depth| element.depth <= depth) {
            skipped_below = matches!(element.class.as_str(), STATUS_BAR_CLASS | "Keyboard" | "Toast")
                .then_some(element.depth);
        }
        skipped_below.is_none()
    })
}

/// From top to bottom, without what fields hold.
pub fn shown_texts(elements: &[Element]) -> impl Iterator<Item = &str> {
    content(elements).filter(|element| element.index.is_some()).flat_map(labels)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_not_found_within_a_longer_one() {
        for (text, is_mentioned) in [
            ("Total ¥49.", true),
            ("total ¥49, paid", true),
            ("¥499", false),
            ("¥49.5", false),
            ("¥49,000", false),
        ] {
            assert_eq!(mentions(text, "¥49"), is_mentioned, "{text}");
        }
        assert!(!mentions("1.49 kg", "49") && !mentions("149", "49") && mentions("No. 49", "49"));
    }

    #[test]
    fn times_and_serial_numbers_may_change_but_amounts_may_not() {
        assert_eq!(steady("订单号 Order no. 1001 · ¥1299000 at 09:41"), "订单号 Order # · ¥1299000 at #");
        assert!(["×2", "1500000元", "Version 10.123456"].into_iter().all(is_steady));
    }
}
