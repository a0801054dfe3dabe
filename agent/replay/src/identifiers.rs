//! Recognises numbers that name something, such as an order, as opposed to numbers that measure something.

use std::ops::Range;
use std::sync::LazyLock;

use events::{ValueKind, find_values};
use regex::Regex;

use crate::texts::regex;

/// Matches a label such as `no.` or `单号` at the end of a text. The `R-` of `ID R-1001` may follow it.
static IDENTIFIER_LABEL: LazyLock<Regex> = LazyLock::new(|| {
    regex(concat!(
        r"(?:(?<specific>(?i-u:\b(?:order|tracking|transaction|serial|ticket|reference|invoice) ?(?:no\.?|number|id|#))",
        r"|单号|流水号|交易号|编号|序列号)|(?i-u:\b(?:no\.|id))|#)[ :#]*(?:[A-Z]{1,4}-)?$"
    ))
});

/// Matches a weaker sign of an identifier at the end of a text, as in `Order 1001` or `取件码 4821`.
static IDENTIFIER_NOUN: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?:(?i-u:\b(?:order|ticket|invoice|code))|订单|码)[ :]*$"));

/// Matches an amount or a quantity that has the form of a code, such as `RMB2000` or `x1000`.
static PREFIXED_AMOUNT: LazyLock<Regex> =
    LazyLock::new(|| regex(r"^(?i-u:x|rmb|cny|usd|eur|gbp|hkd|jpy)[0-9]+$"));

/// Returns true if a number that directly follows the normalized `text` is labelled as an identifier.
pub(crate) fn ends_with_an_identifier_label(text: &str) -> bool {
    IDENTIFIER_LABEL.is_match(text)
}

/// Returns what [`find_values`] does, but reads `no. 1001 ¥49` as a number and `¥49`, not as `1001 ¥` and `49`.
pub(crate) fn find_values_and_identifiers(text: &str) -> Vec<(Range<usize>, ValueKind)> {
    let mut values = Vec::new();
    let mut start = 0;
    'rest: loop {
        for (range, kind) in find_values(&text[start..]) {
            let range = start + range.start..start + range.end;
            if let Some(number) = text[range.clone()].strip_suffix(['¥', '$', '€', '£'])
                && text[range.end..].starts_with(|letter: char| letter.is_ascii_digit())
                && ends_with_an_identifier_label(&text[..range.start])
            {
                start = range.start + number.trim_end_matches([' ', ',', '.']).len();
                values.push((range.start..start, ValueKind::Number));
                continue 'rest;
            }
            values.push((range, kind));
        }
        return values;
    }
}

/// Returns true if the number at `range` of the normalized `text` is likely to be another in the next run.
///
/// This is a guess, so it only serves to find a target. It has no say in whether a checkpoint holds.
pub(crate) fn looks_like_an_identifier(text: &str, range: Range<usize>) -> bool {
    /// A shorter number after a bare `#` or `No.` is usually a choice, as in `Option #2`.
    const MIN_LABELLED_DIGITS: usize = 3;
    /// A shorter number in a word is usually part of a name, as in `Mate60`.
    const MIN_CODE_DIGITS: usize = 4;
    /// A shorter number without a label may be an amount, as in `Top up 200000`.
    const MIN_UNLABELLED_DIGITS: usize = 9;
    let before = &text[..range.start];
    let number = &text[range];
    let digits = number.bytes().filter(u8::is_ascii_digit).count();
    if let Some(label) = IDENTIFIER_LABEL.captures(before) {
        return label.name("specific").is_some() || digits >= MIN_LABELLED_DIGITS;
    }
    if PREFIXED_AMOUNT.is_match(number) {
        return false;
    }
    let is_a_code =
        number.starts_with(|letter: char| letter.is_ascii_alphabetic()) || IDENTIFIER_NOUN.is_match(before);
    digits >= if is_a_code { MIN_CODE_DIGITS } else { MIN_UNLABELLED_DIGITS }
}
