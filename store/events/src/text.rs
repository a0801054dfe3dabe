//! The one way to compare a text that a person wrote with a text that a screen shows.

/// Returns `text` in the form in which texts are compared.
///
/// Any run of white space becomes one space, and outer spaces are dropped. Full-width forms and
/// curly quotes become their plain forms. Letter case is kept.
pub fn normalize(text: &str) -> String {
    plain_letters(text).collect()
}

fn plain_letters(text: &str) -> impl Iterator<Item = char> {
    let spaced_words = text.split_whitespace().flat_map(|word| [' '].into_iter().chain(word.chars()));
    spaced_words.skip(1).map(plain_form)
}

fn plain_form(letter: char) -> char {
    /// The full-width forms of ASCII lie in one block, in the order of ASCII.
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
    plain_letters(one).eq(plain_letters(other))
}

/// Returns true if `part` occurs anywhere in `text` once both are normalized.
pub fn contains_text(text: &str, part: &str) -> bool {
    normalize(text).contains(&normalize(part))
}

#[cfg(test)]
mod tests {
    use super::*;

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
