//! The rules for comparing a text that a person wrote with a text that a screen shows.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

static QUOTATION: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = concat!(
        r#"["“”＂]([^"“”＂]+)["“”＂]|「([^」]+)」|『([^』]+)』|【([^】]+)】"#,
        r"|‘([^’]+)’|(?-u:\B)'([^']+)'(?-u:\B)|`([^`]+)`"
    );
    Regex::new(pattern).expect("the pattern is valid")
});

/// Returns `text` in the form in which texts are compared.
///
/// Any run of white space becomes one space, and outer spaces are dropped. Full-width forms and
/// curly quotes become their plain forms. Letter case is kept.
pub fn normalize(text: &str) -> String {
    normalized_chars(text).collect()
}

/// Returns `text` [normalized](normalize) and in lower case, for comparisons that ignore letter case.
pub fn normalize_lowercase(text: &str) -> String {
    normalize(text).to_lowercase()
}

fn normalized_chars(text: &str) -> impl Iterator<Item = char> {
    let spaced_words = text.split_whitespace().flat_map(|word| [' '].into_iter().chain(word.chars()));
    spaced_words.skip(1).map(plain_form)
}

fn plain_form(letter: char) -> char {
    /// The full-width forms of ASCII are in one block, in the order of ASCII.
    const DISTANCE_TO_ASCII: u32 = '！' as u32 - '!' as u32;
    match letter {
        '！'..='～' => char::from_u32(letter as u32 - DISTANCE_TO_ASCII).unwrap_or(letter),
        '￠' => '¢',
        '￡' => '£',
        '￥' => '¥',
        '￦' => '₩',
        '‘' | '’' => '\'',
        '“' | '”' => '"',
        _ => letter,
    }
}

/// Returns true if the two texts are equal once they are normalized.
pub fn is_same_text(one: &str, other: &str) -> bool {
    normalized_chars(one).eq(normalized_chars(other))
}

/// Returns true if `part` occurs anywhere in `text` once both are normalized.
pub fn contains_text(text: &str, part: &str) -> bool {
    normalize(text).contains(&normalize(part))
}

/// Returns true if `word` occurs in `text`, and not as a part of a longer Latin word or number.
///
/// Both are normalized first, and letter case is ignored. `word` may be several words. `¥499` and `¥49.5` do not
/// contain `¥49`, but `¥49.00` does. `unpaid` does not contain `paid`. No text contains the empty word.
pub fn contains_word(text: &str, word: &str) -> bool {
    find_word(&normalize_lowercase(text), &normalize_lowercase(word)).next().is_some()
}

/// Returns each byte offset at which `word` appears in `text` by the rule of [`contains_word`].
///
/// It compares the texts exactly as they are, so a caller that searches often can normalize them once.
pub fn find_word<'a>(text: &'a str, word: &'a str) -> impl Iterator<Item = usize> {
    let starts = text.match_indices(word).map(|(start, _)| start);
    starts.filter(move |&start| {
        !word.is_empty() && stands_alone(&text[..start], word, &text[start + word.len()..])
    })
}

fn stands_alone(before: &str, word: &str, after: &str) -> bool {
    let is_digit = |letter: char| letter.is_ascii_digit();
    let is_letter = |letter: char| letter.is_ascii_alphabetic();
    let after = if word.contains('.') { after } else { after.strip_prefix(".00").unwrap_or(after) };
    let digit_precedes = before.strip_suffix(['.', ',']).unwrap_or(before).ends_with(is_digit);
    let digit_follows = after.strip_prefix(['.', ',']).unwrap_or(after).starts_with(is_digit);
    let is_in_a_number =
        (digit_precedes && word.starts_with(is_digit)) || (digit_follows && word.ends_with(is_digit));
    let is_in_a_word = (before.ends_with(is_letter) && word.starts_with(is_letter))
        || (after.starts_with(is_letter) && word.ends_with(is_letter));
    !is_in_a_number && !is_in_a_word
}

/// Returns the texts that appear between English or Chinese quotation marks in `text`, in order.
///
/// Outer spaces and a final `!`, `！` or `。` are dropped, because authors add and omit those freely.
/// An apostrophe inside a word, as in `user's`, is not a quotation mark.
pub fn quotations(text: &str) -> Vec<&str> {
    find_quotations(text).map(|(_, quoted)| quoted).collect()
}

/// Returns the same texts as [`quotations`], each with its byte range in `text`. The range includes the marks.
pub fn find_quotations(text: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    QUOTATION.captures_iter(text).filter_map(|found| {
        let inside = found.iter().skip(1).flatten().next()?.as_str().trim();
        let without_stop = inside.trim_end_matches(['!', '！', '。']);
        let quoted = if without_stop.is_empty() { inside } else { without_stop };
        (!quoted.is_empty()).then(|| (found.get_match().range(), quoted))
    })
}

/// Keeps the first `max_chars` characters of `text`, and adds `…` if there were more.
pub fn truncate(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_is_not_found_within_a_longer_word_or_number() {
        for (text, word, expected) in [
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
            ("Anything", "", false),
        ] {
            assert_eq!(contains_word(text, word), expected, "{text}");
        }
    }

    #[test]
    fn quotations_are_found_between_every_kind_of_mark() {
        for (text, expected) in [
            (r#"It shows "Paid" and 'Mug', or `Tea`"#, &["Paid", "Mug", "Tea"][..]),
            ("提示“保存成功！”，点击【确定】或「取消」", &["保存成功", "确定", "取消"]),
            (r#"It shows " " and "!""#, &["!"]),
            ("The user's cart doesn't change", &[]),
        ] {
            assert_eq!(quotations(text), expected, "{text}");
        }
    }

    #[test]
    fn spaces_of_any_kind_and_full_width_forms_equal_their_plain_forms() {
        for (shown, written) in [
            ("Total\u{a0}49\u{202f}CNY", "Total 49 CNY"),
            ("Try again\r\n later ", "Try again later"),
            ("合计：￥４９（含税）", "合计:¥49(含税)"),
            ("合计\u{3000}49", "合计 49"),
            ("Don’t", "Don't"),
        ] {
            assert!(is_same_text(shown, written), "{shown}");
            assert!(contains_text(&format!("<{shown}>"), written), "{shown}");
        }
    }

    #[test]
    fn letter_case_missing_spaces_and_powers_still_differ() {
        for (shown, written) in [("paid", "Paid"), ("1 000", "1000"), ("10²", "102")] {
            assert!(!is_same_text(shown, written), "{shown}");
        }
    }
}
