//! Passwords that a goal or a case spells out, which a run that ends early never gets to type.

const NAMES: [&str; 8] = ["password", "passwd", "passcode", "pwd", "pin", "密码", "密碼", "口令"];
const LINKS: [&str; 7] = ["is ", "为", "是", "为：", ":", "：", "="];
const QUOTES: [(char, char); 5] = [('"', '"'), ('\'', '\''), ('“', '”'), ('「', '」'), ('【', '】')];

/// The word after "password" and the like, if it is in quotes or has a digit.
pub(super) fn stated_passwords(text: &str) -> Vec<&str> {
    let lower = text.to_ascii_lowercase();
    let mentions = NAMES.iter().flat_map(|name| lower.match_indices(name));
    let is_a_word = |(start, name): &(usize, &str)| {
        let touches = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
        !name.is_ascii()
            || !(lower[..*start].ends_with(touches) || lower[start + name.len()..].starts_with(touches))
    };
    mentions.filter(is_a_word).filter_map(|(start, name)| value_at(&text[start + name.len()..])).collect()
}

fn value_at(after_name: &str) -> Option<&str> {
    let mut rest = after_name.trim_start_matches(' ');
    while let Some(shorter) = LINKS.iter().find_map(|link| rest.strip_prefix(link)) {
        rest = shorter.trim_start_matches(' ');
    }
    // Straight after the name, a straight quote closes the label that the name ends.
    let is_closing = rest.len() == after_name.len() && rest.starts_with(['"', '\'']);
    let quoted = QUOTES
        .iter()
        .find_map(|(open, close)| Some(rest.strip_prefix(*open)?.split_once(*close)?.0))
        .filter(|_| !is_closing);
    let word = &rest[..rest.find(|letter: char| !letter.is_ascii_graphic()).unwrap_or(rest.len())];
    let word = word.trim_end_matches([',', '.', ';', ')', '"', '\'']);
    let is_a_range = word
        .split_once(['-', '~'])
        .is_some_and(|(low, high)| low.parse::<u8>().is_ok() && high.parse::<u8>().is_ok());
    let value = quoted.or(Some(word).filter(|word| {
        word.contains(|letter: char| letter.is_ascii_digit()) && !is_a_range && !is_closing
    }))?;
    (value.len() >= 4
        && value.chars().all(|letter| letter.is_ascii_graphic())
        && !value.starts_with("${secret:"))
    .then_some(value)
}
