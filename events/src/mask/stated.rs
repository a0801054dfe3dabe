//! Finding the passwords that a goal, a case or a note spells out.

use std::sync::LazyLock;

use regex::Regex;

use super::detect::names_a_password;

/// Words that often follow "password" in a test case, and are not its value.
const ORDINARY_WORDS: &str = "accepted again also area back before being below blank both boxes button cannot \
    change changed changes checks cleared confirm confirmation contains correct dialog disabled displayed does \
    empty enabled entered entry error expired expires field fields filled first form from have here hidden hint \
    icon incorrect input instead into invalid label left length link login long manager masked match matches \
    message missing mode must needed only option page prompt protection provided recovery rejected required \
    reset rules same saved screen section settings short should shown shows sign still strength strong that \
    then this toggle twice type unchanged until update updated used valid value visibility visible weak were \
    when which while will with without wrong";

const SHORTEST_PASSWORD: usize = 4;

/// In each pattern, the group `quoted`, `marked` or `word` is the value. A `marked` value follows a sign
/// that plainly introduces one. A `word` may as well be the next word of the sentence.
static PATTERNS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
    let english = r"(?i-u:\b(?:password|passwd|passcode|passphrase|pwd|pin)\b)";
    let chinese = "(?:密码|密碼|口令)";
    let quoted = r#"["'“‘「【](?<quoted>[ -!#-&(-~]+)["'”’」】]"#;
    let value = "[!-~！-（＊＋－-９＜-＞＠-～]+";
    let into_field = r#"(?:\s+(?i-u:field|box))?"#;
    let patterns = [
        // password "x", password: x, password is x, password x
        format!(
            r"{english}(?:\s*[:：=]\s*|\s+(?:(?i-u:is|to|of|as)\s*[:：]?\s+)?){quoted}|{english}{into_field}\s*[:：=]\s*(?<marked>{value})|{english}\s+(?:(?i-u:is|to|of|as)\s+)?(?<word>{value})"
        ),
        // 密码是x, 密码：x, 在密码框中输入x
        format!(
            r"(?:{chinese}|{english})(?:(?:输入)?[框栏][中里内]?)?\s*(?:输入|填写|填入|填|设置|设|修改|改)?\s*[为是成]?\s*[:：=]?\s*(?:[“‘「【](?<quoted>[ -~]+)[”’」】])|{chinese}(?:(?:输入)?[框栏][中里内]?)?(?:\s*(?:输入|填写|填入|填|设置|设|修改|改))?\s*[为是成]?\s*[:：=]?\s*(?<marked>{value})"
        ),
        // x as the password, x into the password field, x作为密码
        format!(
            r"(?:{quoted}|(?<word>[!-~]+))(?:\s+(?i-u:as|for|in|into)\s+(?i-u:(?:the|a|your)\s+)?(?i-u:(?:new|old)\s+)?{english}|\s*作为{chinese})"
        ),
        // username/password: bob/x, 账号密码 bob/x
        format!(r"(?:{chinese}|{english})\s*[为是]?\s*[:：]?\s*[!-.0-~]+\s*/\s*(?<marked>{value})"),
    ];
    patterns.map(|pattern| Regex::new(&pattern).expect("the pattern is valid"))
});

/// Returns each password that `text` states, once, in the order in which they stand.
pub fn stated_passwords(text: &str) -> Vec<&str> {
    // Most texts name no password, and need not pay for compiling the patterns.
    if !names_a_password(text) {
        return Vec::new();
    }
    let mut found = Vec::new();
    for groups in PATTERNS.iter().flat_map(|pattern| pattern.captures_iter(text)) {
        let value = if let Some(quoted) = groups.name("quoted") {
            Some((quoted.start(), quoted.as_str()))
        } else if let Some(marked) = groups.name("marked") {
            Some((marked.start(), without_punctuation(marked.as_str())))
        } else {
            let word = groups.name("word").map(|word| (word.start(), without_punctuation(word.as_str())));
            word.filter(|(start, word)| is_unlike_prose(word) || is_offered_as_a_value(text, *start, word))
        };
        found.extend(value.filter(|(_, value)| can_be_a_password(value)));
    }
    found.sort_unstable();
    let mut passwords = Vec::new();
    for (_, value) in found {
        if !passwords.contains(&value) {
            passwords.push(value);
        }
    }
    passwords
}

fn without_punctuation(word: &str) -> &str {
    word.trim_end_matches([',', '.', ';', ')', '"', '\'']).trim_start_matches(['"', '\''])
}

fn can_be_a_password(value: &str) -> bool {
    let is_a_length_range = value
        .split_once(['-', '~'])
        .is_some_and(|(low, high)| low.parse::<u8>().is_ok() && high.parse::<u8>().is_ok());
    let is_ordinary = ORDINARY_WORDS.split(' ').any(|word| word.eq_ignore_ascii_case(value));
    value.chars().count() >= SHORTEST_PASSWORD
        && value.contains(char::is_alphanumeric)
        && !is_a_length_range
        && !is_ordinary
        && !names_only_a_field(value)
        && !value.contains("${")
}

/// In `Type "Password" …` or `密码 Password`, the word is a field's label.
fn names_only_a_field(value: &str) -> bool {
    value.split(' ').any(|word| word.eq_ignore_ascii_case("password"))
}

/// A word of a sentence has only letters and hyphens, and no capital after its first letter.
fn is_unlike_prose(word: &str) -> bool {
    let is_a_length = word.split_once('-').is_some_and(|(count, unit)| {
        count.parse::<u8>().is_ok() && ["digit", "char", "letter"].iter().any(|own| unit.starts_with(own))
    });
    let has_inner_capital = word.chars().skip(1).any(char::is_uppercase);
    !is_a_length
        && (has_inner_capital
            || word.contains(|letter: char| !letter.is_alphabetic() && !"-'/(".contains(letter)))
}

/// Returns true for a plain word that stands where only a value can, as in "with password horse".
fn is_offered_as_a_value(text: &str, start: usize, word: &str) -> bool {
    static BEFORE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?i)(?:(?:\b(?:with|using|use|enter|type|input|and)\s+(?:the\s+)?|[,，]\s*)(?:(?:new|old|wrong)\s+)?(?:pass\w+|pwd|pin)\s+|\b(?:my|his|her|whose)\s+pass\w+\s+is\s+)$";
        Regex::new(pattern).expect("the pattern is valid")
    });
    static AFTER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)^\s*(?:$|[\r\n,.;)，。；]|(?:and|then|to|in|into|on)\b)")
            .expect("the pattern is valid")
    });
    BEFORE.is_match(&text[..start]) && AFTER.is_match(&text[start + word.len()..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_found_however_a_case_introduces_it() {
        for (text, expected) in [
            ("Sign in as bob with password Hunter2Secret", &["Hunter2Secret"][..]),
            ("sign in as bob with password correcthorse, then pay", &["correcthorse"]),
            ("Use the password horse and tap Sign in", &["horse"]),
            ("user: bob, Password: swordfish.", &["swordfish"]),
            ("The password is P@ssword!", &["P@ssword!"]),
            (r#"with password "correct horse battery""#, &["correct horse battery"]),
            ("Type Abc12345 into the password field", &["Abc12345"]),
            (r#"Enter "swordfish" as the password"#, &["swordfish"]),
            ("Enter the PIN 1234", &["1234"]),
            ("change the password to n3wSecret from password 0ldSecret", &["n3wSecret", "0ldSecret"]),
            ("用账号bob、密码swordfish登录", &["swordfish"]),
            ("密码为：Abc@1234，点击登录", &["Abc@1234"]),
            ("在密码框中输入“Abc 1234”", &["Abc 1234"]),
            ("输入密码 888888。", &["888888"]),
            ("把密码改为Test@2027", &["Test@2027"]),
            ("账号/密码：bob / swordfish", &["swordfish"]),
            ("the password Hunter2Secret has expired", &["Hunter2Secret"]),
        ] {
            assert_eq!(stated_passwords(text), expected, "{text}");
        }
    }

    #[test]
    fn a_sentence_about_passwords_states_none() {
        for text in [
            "Tap the password field, then Forgot password",
            "The password is hidden, and password strength is shown",
            "The page asks for a password of 6-20 characters, or a PIN 6-digit code",
            "Log in with password login",
            r#"Tap "Forgot password" below"#,
            "Sign in with password ${secret:SHOP_PASSWORD}",
            "Pin message to the top",
            "The password cannot be empty",
            "提示“密码错误”，密码长度6-20位",
            "点击“密码 Password”",
            "Type something into the password field",
        ] {
            assert_eq!(stated_passwords(text), [""; 0], "{text}");
        }
    }
}
