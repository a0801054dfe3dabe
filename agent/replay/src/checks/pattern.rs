//! A recorded text, and which of its values may differ in a replay.
//!
//! A time or a date may differ. A number may differ once it has been seen to differ between two passes.
//! An amount never may, and neither may a value that the case's author wrote.

use std::fmt;
use std::sync::LazyLock;

use events::{ValueKind, find_times, find_values, normalize, normalize_lowercase};
use regex::Regex;

use crate::identifiers::{ends_with_an_identifier_label, find_values_and_identifiers};
use crate::texts::{has_word, regex};

/// A plain number beside one of these words is an amount too.
static AMOUNT_LABEL: LazyLock<Regex> = LazyLock::new(|| {
    regex(concat!(
        r"(?i-u:\b(?:total|subtotal|amount|balance|price|cost|fee|tax|discount|points|credits?|paid|pay|refund|quantity|qty|coins?|stock)\b)",
        "|[合总小共]计|金额|余额|价|费|积分|优惠|折扣|[实应]付|退款|数量|金币|库存|[×¥$€£₩]"
    ))
});

/// Matches an hour in words, or a word such as "alarm" or "deadline". Such a time is stored data, not the
/// current time.
static FIXED_TIME: LazyLock<Regex> = LazyLock::new(|| {
    regex(concat!(
        r"[0-9一两三四五六七八九十]点|生日|时长|闹钟|有效期|到期|截止|送达|预约",
        r"|(?i-u:[0-9] ?[ap]m\b|o'clock|\b(?:birth|duration|alarm|expir|deadline|due\b|delivery|appointment))"
    ))
});

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum TextVariability {
    /// The fragment must stay as it is, whatever other passes show.
    Fixed,
    /// The fragment must stay as it is, until another pass shows that it varies.
    NotSeenToVary,
    /// Any value of the same kind matches.
    Free,
}

/// One value in a text, or the words between two values.
#[derive(Clone, Debug, PartialEq)]
struct TextFragment {
    text: String,
    /// The kind of value, or `None` for words.
    kind: Option<ValueKind>,
    variability: TextVariability,
}

impl TextFragment {
    fn is(&self, kind: ValueKind) -> bool {
        self.kind == Some(kind)
    }
}

/// A text from a recorded screen, in which some values may be allowed to differ.
///
/// It is displayed with `‹any time›` or `‹any number›` in place of those values.
#[derive(Clone, Debug, PartialEq)]
pub struct TextPattern {
    /// The recorded text, normalized.
    text: String,
    fragments: Vec<TextFragment>,
    /// Another pass showed other words here, so any text without an amount matches.
    is_any_text: bool,
}

/// The texts that appear before and after a text on the screen.
#[derive(Clone, Copy, Default)]
pub(super) struct NeighbourTexts<'a> {
    pub before: &'a str,
    pub after: &'a str,
}

impl NeighbourTexts<'_> {
    /// Returns true if the next text is a unit, such as `元`, that makes `number` an amount.
    fn has_unit_for(&self, number: &str) -> bool {
        let may_be_a_unit = !self.after.contains(|letter: char| letter.is_ascii_digit() || letter == ' ');
        may_be_a_unit && contains_an_amount(&format!("{number}{}", self.after))
    }
}

/// The values that a case's author wrote in a checkpoint and in the steps.
#[derive(Default)]
pub(super) struct AuthoredValues {
    /// The checkpoint and the steps together, normalized and in lower case.
    lowercase: String,
    /// The numbers of each time or date, so that `7:30` is recognised in `07:30`.
    times: Vec<Vec<u32>>,
    /// The screen may write that time in a form that is not recognised, so no time varies until it is seen to.
    checkpoint_has_a_time: bool,
}

impl AuthoredValues {
    pub fn new(checkpoint: &str, task: &str) -> Self {
        let times_in = |text: &str| -> Vec<Vec<u32>> {
            let text = normalize(text);
            find_times(&text).map(|range| numbers_in(&text[range])).collect()
        };
        let checkpoint_times = times_in(checkpoint);
        Self {
            lowercase: normalize_lowercase(&format!("{checkpoint} {task}")),
            checkpoint_has_a_time: !checkpoint_times.is_empty() || FIXED_TIME.is_match(checkpoint),
            times: [checkpoint_times, times_in(task)].concat(),
        }
    }

    fn contains(&self, value: &TextFragment) -> bool {
        if has_word(&self.lowercase, &normalize_lowercase(&value.text)) {
            return true;
        }
        let numbers = numbers_in(&value.text);
        value.is(ValueKind::Time) && self.times.iter().any(|time| !time.is_empty() && numbers.ends_with(time))
    }
}

fn numbers_in(text: &str) -> Vec<u32> {
    text.split(|letter: char| !letter.is_ascii_digit()).filter_map(|digits| digits.parse().ok()).collect()
}

impl TextPattern {
    pub(super) fn new(text: &str, neighbours: NeighbourTexts, authored: &AuthoredValues) -> Self {
        let text = normalize(text);
        let mut fragments = split(&text);
        mark_amounts(&text, &mut fragments, neighbours);
        for fragment in &mut fragments {
            fragment.variability = match fragment.kind {
                None | Some(ValueKind::Amount) => TextVariability::Fixed,
                Some(_) if authored.contains(fragment) => TextVariability::Fixed,
                Some(ValueKind::Time) if !authored.checkpoint_has_a_time => TextVariability::Free,
                Some(ValueKind::Time | ValueKind::Number) => TextVariability::NotSeenToVary,
            };
        }
        Self { text, fragments, is_any_text: false }
    }

    /// Returns the recorded text, normalized.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Returns true if only the recorded text matches.
    pub(crate) fn is_exact(&self) -> bool {
        !self.is_any_text
            && self.fragments.iter().all(|fragment| fragment.variability != TextVariability::Free)
    }

    pub(super) fn has_an_amount(&self) -> bool {
        self.fragments.iter().any(|fragment| fragment.is(ValueKind::Amount))
    }

    /// Returns true if another pass could show that more of the text varies.
    pub(super) fn can_learn(&self) -> bool {
        self.fragments.iter().any(|fragment| fragment.variability == TextVariability::NotSeenToVary)
    }

    /// Returns the pieces of text between the values that may differ.
    pub(crate) fn fixed_texts(&self) -> Vec<String> {
        if self.is_any_text {
            return Vec::new();
        }
        let groups = self.fragments.split(|fragment| fragment.variability == TextVariability::Free);
        let texts =
            groups.map(|group| group.iter().map(|fragment| fragment.text.as_str()).collect::<String>());
        texts.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty()).collect()
    }

    /// Returns true if `text`, which must be normalized, differs from the recorded text only where it may.
    pub(super) fn matches(&self, text: &str) -> bool {
        if self.text == text {
            return true;
        }
        if self.is_any_text {
            return !text.is_empty() && !contains_an_amount(text);
        }
        !self.is_exact()
            && self.differs_only_in(&split(text), |variability| variability == TextVariability::Free)
    }

    /// Returns true if each of `others` equals its own fragment, or has the same kind where `may_differ` allows it.
    fn differs_only_in(&self, others: &[TextFragment], may_differ: impl Fn(TextVariability) -> bool) -> bool {
        self.fragments.len() == others.len()
            && self.fragments.iter().zip(others).all(|(own, other)| {
                own.text == other.text || (may_differ(own.variability) && own.kind == other.kind)
            })
    }

    /// Leaves each number out of the comparison that is no amount and that the author did not write.
    pub(super) fn exclude_unmentioned_numbers(&mut self) {
        for fragment in &mut self.fragments {
            if fragment.is(ValueKind::Number) && fragment.variability == TextVariability::NotSeenToVary {
                fragment.variability = TextVariability::Free;
            }
        }
    }

    /// Lets the values vary in which `other`, the same element's text in another pass, differs.
    pub(super) fn learn_numbers(&mut self, other: &str) {
        let others = split(other);
        if !self.differs_only_in(&others, |variability| variability != TextVariability::Fixed) {
            return;
        }
        for (own, other) in self.fragments.iter_mut().zip(&others) {
            if own.text != other.text {
                own.variability = TextVariability::Free;
            }
        }
    }

    /// Lets the whole text vary if `other` differs in its words, as a recommendation does.
    pub(super) fn learn_words(&mut self, other: &str) {
        let has_a_fixed_value = self
            .fragments
            .iter()
            .any(|fragment| fragment.kind.is_some() && fragment.variability == TextVariability::Fixed);
        if !self.matches(other) && !has_a_fixed_value && !contains_an_amount(other) {
            self.is_any_text = !self.text.is_empty() && !other.is_empty();
        }
    }
}

/// Turns every plain number into an amount if `text` has an amount or a word that names one.
///
/// Such a number may be a part of the amount, as in `¥1 299` and `¥10-20`, or a quantity, as in `¥49 x2`.
/// The one exception is a number right after an identifier label, as in `Order no. 1001 · ¥49`.
fn mark_amounts(text: &str, fragments: &mut [TextFragment], neighbours: NeighbourTexts) {
    let is_unlabelled_number = |&position: &usize| {
        let before = position.checked_sub(1).map_or(neighbours.before, |previous| &fragments[previous].text);
        fragments[position].is(ValueKind::Number) && !ends_with_an_identifier_label(before)
    };
    let numbers: Vec<_> = (0..fragments.len()).filter(is_unlabelled_number).collect();
    let follows_amount_label = numbers.first() == Some(&0) && AMOUNT_LABEL.is_match(neighbours.before);
    let is_about_an_amount = follows_amount_label
        || AMOUNT_LABEL.is_match(text)
        || fragments.iter().any(|fragment| fragment.is(ValueKind::Amount))
        || numbers.iter().any(|&position| neighbours.has_unit_for(&fragments[position].text));
    if is_about_an_amount {
        for position in numbers {
            fragments[position].kind = Some(ValueKind::Amount);
        }
    }
}

/// Returns the word in `text` that names an amount, such as "total".
pub(super) fn find_amount_label(text: &str) -> Option<&str> {
    AMOUNT_LABEL.find(text).map(|word| word.as_str()).filter(|word| word.chars().count() > 1)
}

/// Returns the numbers, amounts and times in `text`, normalized.
pub(super) fn values_in(text: &str) -> Vec<String> {
    let text = normalize(text);
    find_values(&text).map(|(range, _)| text[range].trim_end_matches(['.', ',']).to_owned()).collect()
}

fn contains_an_amount(text: &str) -> bool {
    find_values(text).any(|(_, kind)| kind == ValueKind::Amount)
}

fn split(text: &str) -> Vec<TextFragment> {
    let fragment =
        |text: &str, kind| TextFragment { text: text.to_owned(), kind, variability: TextVariability::Fixed };
    let mut fragments = Vec::new();
    let mut end = 0;
    for (range, kind) in find_values_and_identifiers(text) {
        if range.start > end {
            fragments.push(fragment(&text[end..range.start], None));
        }
        end = range.end;
        fragments.push(fragment(&text[range], Some(kind)));
    }
    if end < text.len() {
        fragments.push(fragment(&text[end..], None));
    }
    fragments
}

impl fmt::Display for TextPattern {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_any_text {
            return out.write_str("‹any text›");
        }
        for fragment in &self.fragments {
            out.write_str(match fragment.variability {
                TextVariability::Free if fragment.is(ValueKind::Time) => "‹any time›",
                TextVariability::Free => "‹any number›",
                TextVariability::Fixed | TextVariability::NotSeenToVary => &fragment.text,
            })?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pattern(text: &str, before: &str) -> TextPattern {
        TextPattern::new(text, NeighbourTexts { before, after: "" }, &AuthoredValues::default())
    }

    #[test]
    fn only_plain_times_and_dates_vary_at_first() {
        for (text, expected) in [
            ("Paid ¥1299000 at 09:41", "Paid ¥1299000 at ‹any time›"),
            ("2027-01-02 下午3:05 周六", "‹any time› ‹any time› ‹any time›"),
            ("Jan 2, 2027 · 5 minutes ago · 1月2日", "‹any time› · ‹any time› · ‹any time›"),
            ("01-02 10:30, 昨天 09:00, 刚刚", "‹any time›, ‹any time›, ‹any time›"),
            ("150000", "150000"),
            ("Order no. 1001", "Order no. 1001"),
            ("Score 3:2, ratio 16:9, version 10.123456", "Score 3:2, ratio 16:9, version 10.123456"),
        ] {
            assert_eq!(pattern(text, "").to_string(), expected);
        }
    }

    #[test]
    fn a_time_that_the_author_speaks_of_must_stay() {
        for (text, checkpoint, steps) in [
            ("Alarm 07:30", "It is set", "Set an alarm for 7:30"),
            ("19:30", "闹钟为晚上7点半", ""),
            ("03:25", "视频时长显示正确", ""),
            ("1990-01-01", "生日为1990年1月1日", ""),
        ] {
            let authored = AuthoredValues::new(checkpoint, steps);
            assert!(TextPattern::new(text, NeighbourTexts::default(), &authored).is_exact(), "{text}");
        }
    }

    #[test]
    fn a_number_that_differed_between_passes_varies_but_an_amount_never_does() {
        for (before, first, second, third, expected) in [
            ("", "Order no. 1001", "Order no. 1002", "Order no. 77A", true),
            ("", "Order no. 1001", "Order no. 1002", "Order no. undefined", false),
            ("", "No. 1001 · ¥49", "No. 1002 · ¥49", "No. 1003 · ¥49", true),
            ("", "No. 1001, total ¥49", "No. 1002, total ¥49", "No. 1003, total ¥49", true),
            ("", "No. 1001 · ¥49", "No. 1002 · ¥49", "No. 1003 · ¥50", false),
            ("", "Total ¥1 299", "Total ¥1 399", "Total ¥1 999", false),
            ("Total", "1 299", "1 399", "1 999", false),
            ("", "1 299元", "1 399元", "1 999元", false),
            ("", "1 299元", "2 299元", "9 299元", false),
            ("", "¥10-20", "¥10-30", "¥10-90", false),
            ("", "10~50元", "20~50元", "30~50元", false),
            ("", "¥49 / 2", "¥49 / 3", "¥49 / 9", false),
            ("", "Mug ¥49 x2", "Mug ¥49 x3", "Mug ¥49 x9", false),
            ("", "Mug ¥49 ×2", "Mug ¥49 ×3", "Mug ¥49 ×9", false),
            ("", "杯子 ¥49 2件", "杯子 ¥49 3件", "杯子 ¥49 9件", false),
            ("", "No. 1001 ¥49", "No. 1001 ¥50", "No. 1001 ¥51", false),
            ("", "No. 1001 ¥49", "No. 1002 ¥49", "No. 1003 ¥49", true),
            ("", "退款单号 1001", "退款单号 1002", "退款单号 1003", true),
            ("退款单号", "1001", "1002", "1003", true),
            ("", "Order no. 1001 paid", "Order no. 1002 paid", "Order no. 1003 paid", true),
            ("", "Refund #1001", "Refund #1002", "Refund #1003", true),
            ("", "Refund ID: R-1001", "Refund ID: R-1002", "Refund ID: R-1003", true),
            ("", "Paid 1001", "Paid 1002", "Paid 1003", false),
            ("", "3 unread", "4 unread", "9 unread", true),
            ("", "¥49", "¥50", "¥51", false),
            ("", "49.00", "50.00", "51.00", false),
            ("¥", "399", "398", "0", false),
            ("余额", "150000", "149000", "999999", false),
            ("", "Balance 150000", "Balance 149000", "Balance 149000", false),
            ("", "Points 100 / 200", "Points 100 / 300", "Points 100 / 300", false),
            ("", "Mug ×1 ¥49", "Mug ×2 ¥49", "Mug ×2 ¥49", false),
        ] {
            let mut pattern = pattern(first, before);
            assert!(!pattern.matches(third));
            pattern.learn_numbers(second);
            assert_eq!(pattern.matches(third), expected, "{first}");
        }
    }
}
