//! Finds characters that look like YAML's spaces and colons, but are not ASCII.
//!
//! Such characters come from a Chinese input method, or from text that was copied from a web page.

/// A character that was probably meant as YAML syntax. It prints as a hint for the user.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LookalikeCharacter {
    /// The line with this number has U+00A0 or U+3000 in its indentation or after its key.
    #[error("line {0} has a no-break or full-width space; replace it with an ordinary space")]
    Space(u64),
    /// The line with this number has U+FF1A after its key.
    #[error("line {0} has a full-width colon; replace it with `: `")]
    Colon(u64),
}

/// Looks for a lookalike character that explains a parser's error on `error_line`, which counts from 1.
///
/// The previous line is searched first, because a parser often fails one line after the cause.
pub fn find_lookalike(text: &str, error_line: u64) -> Option<LookalikeCharacter> {
    let lines_up_to_error = (1..=error_line).zip(text.lines());
    lines_up_to_error
        .filter(|(number, _)| number + 1 >= error_line)
        .find_map(|(number, line)| find_in_line(line, number))
}

/// Checks only the character after the line's indentation and key. A value may contain any character.
fn find_in_line(line: &str, number: u64) -> Option<LookalikeCharacter> {
    let after_key = line.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || " _-\"".contains(c));
    let after_colon = after_key.strip_prefix(':').unwrap_or(after_key);
    match after_colon.chars().next()? {
        '\u{a0}' | '\u{3000}' => Some(LookalikeCharacter::Space(number)),
        '：' => Some(LookalikeCharacter::Colon(number)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(text: &str, error_line: u64, expected: Option<LookalikeCharacter>) {
        assert_eq!(find_lookalike(text, error_line), expected);
    }

    #[test]
    fn a_lookalike_counts_only_where_syntax_is_expected() {
        check("name：shop", 1, Some(LookalikeCharacter::Colon(1)));
        check("  - \"case_id\"：1", 1, Some(LookalikeCharacter::Colon(1)));
        check("name:\u{a0}shop", 1, Some(LookalikeCharacter::Space(1)));
        check("\u{3000}name: shop", 1, Some(LookalikeCharacter::Space(1)));
        check("name: 提示：打开\u{3000}设置", 1, None);
        check("", 1, None);
    }

    #[test]
    fn only_the_error_line_and_the_one_before_it_are_searched() {
        let text = "a: 1\nb：2\nc: 3\nd: 4\n";
        check(text, 0, None);
        check(text, 1, None);
        check(text, 2, Some(LookalikeCharacter::Colon(2)));
        check(text, 3, Some(LookalikeCharacter::Colon(2)));
        check(text, 4, None);
    }
}
