//! Finds the passwords that a goal, a case or a note states in its text.
//!
//! A model sees each value that is found here only as a placeholder, and types that. Where the end of a value
//! is uncertain, as in `bob/s3cret`, the text is therefore cut into small pieces and each is judged alone. A
//! model can put pieces together again, but it cannot take a placeholder apart.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

/// Words that often follow "password" in a test case, and are not its value.
const ORDINARY_WORDS: &str = "accepted again also area back before being below blank both boxes button cannot \
    change changed changes checks cleared confirm confirmation contains correct details dialog disabled displayed \
    does empty enabled enter entered entry error expired expires false field fields filled first form from have here \
    hidden hint icon incorrect input instead into invalid label left length link login long manager masked match \
    matches message missing mode must needed none null once only option page password prompt protection provided \
    recovery rejected required reset rules same saved screen section settings short should shown shows sign still \
    strength strong that then this toast toggle true twice type unchanged until update updated used valid value \
    visibility visible weak were when which while will with without wrong generator policy automatically correctly \
    directly incorrectly manually normally properly quickly slowly successfully";

const MIN_PASSWORD_LENGTH: usize = 4;
/// A value must be this long if the only evidence is that it is near the word "password".
const MIN_NEARBY_LENGTH: usize = 6;
/// The words that introduce a value are looked for within this many bytes of it.
const CONTEXT_BYTES: usize = 120;

const PASSWORD_EN: &str = r"(?:(?i-u:password|passwd|passcode|passphrase|(?:\b|_)(?:pwd?|psw)\b|\bpin code)|(?i-u:\bpass) ?[:：=]|(?-u:\bPIN\b)码?)";
const PASSWORD_ZH: &str = "(?:密码|密碼|口令|账密)";
const TYPING_VERB: &str = r"(?:(?i-u:\b(?:enter|type|input|use|fill in|put)s?)|输入|填写|填入|填|使用|用)";
const ACCOUNT: &str =
    r"(?:(?i-u:\b(?:user ?(?:name)?|account|e-?mail|phone|login))|[账帐][号户]|用户名?|手机号?|邮箱)";

/// The regular expressions for finding passwords. A "prefix" is matched against the text just before a value.
struct PasswordPatterns {
    /// Matches a word for "password", or a phrase about signing in with a user's name and another value.
    names_a_password: Regex,
    /// Matches a quoted text, or a piece of text that has no separator in it.
    candidate: Regex,
    /// Matches words that leave no doubt that a password follows, such as `password:`.
    sure_prefix: Regex,
    /// Matches words that a password or the next word of the sentence may follow, such as `password is`.
    possible_prefix: Regex,
    /// Matches words such as `with password`, after which even a plain word is a password if it ends the
    /// clause.
    plain_word_prefix: Regex,
    /// Matches the text after a value if the clause ends there.
    clause_end: Regex,
    /// Matches a verb such as "enter" just before a value.
    typing_verb: Regex,
    /// Matches the text after a value if it says that the value goes into a password field.
    into_a_password_field: Regex,
    /// Matches words that introduce a user's name and a password together, such as `账号/密码：`.
    pair_prefix: Regex,
    /// Matches everything before the password in such a pair.
    second_of_pair_prefix: Regex,
    /// Matches words that introduce something else, such as an account or an order number.
    other_value_prefix: Regex,
    /// Matches the start of the next field in a list without spaces, such as `;account:`.
    next_field: Regex,
    /// Matches a value that is a length, a measure, a date, a step's number, an amount, an address or a
    /// dotted name.
    other_value: Regex,
}

static PATTERNS: LazyLock<PasswordPatterns> = LazyLock::new(|| {
    let regex = |pattern: String| Regex::new(&pattern).expect("the pattern is valid");
    let name = format!("(?:{PASSWORD_EN}|{PASSWORD_ZH})");
    let opening = r"[ (（\[]*";
    let closing = r#"["'”」】]?"#;
    let pair = format!(r"(?:{ACCOUNT} ?(?:and|[/和与及、])? ?{name}|账密) ?[为是]? ?[:：]?{opening}");
    let signs_in = r"(?:(?i-u:\b(?:sign|log) ?in (?:as|with))|[账帐][号户])";
    // This matches a phrase such as `使用 bob/s3cret 登录`.
    let signs_in_with = r"用 ?[!-.0-~]+ ?/ ?[!-~]+ ?登[录陆]";
    PasswordPatterns {
        names_a_password: regex(format!("{name}|{signs_in}.*[/:]|{signs_in_with}")),
        candidate: regex(concat!(
            r#"(?:["“‘「【`]|(?-u:\B)')(?<quoted>[ -!#-&(-_a-~]+)["'”’」】`]"#,
            r"|[0-9A-Za-z０-９Ａ-Ｚａ-ｚ!#$%*+\-.?@\\^_|~＃＄％＊＠]+"
        ).to_owned()),
        sure_prefix: regex(format!(
            concat!(
                r"(?:{name}{closing}(?i-u: field| box)? ?[:：=]",
                r"|{PASSWORD_ZH}{closing}(?:(?:输入)?[框栏][中里内]?[，,]?)? ?[均都]?(?:输入|填写|填入|填|设置?|修?改|重置|默认)? ?[为是成]? ?[:：]?",
                r"|{name}{closing} (?i-u:field|box),? (?:(?i-u:and )?{TYPING_VERB}|with)){opening}$"
            ),
            name = name, closing = closing, opening = opening, PASSWORD_ZH = PASSWORD_ZH, TYPING_VERB = TYPING_VERB
        )),
        possible_prefix: regex(format!(r"{name}(?: (?i-u:code|is|to|of|as|-)| ?[为是]| ?输入)?[:：]?{opening}$")),
        plain_word_prefix: regex(format!(
            r"(?i)(?:(?:(?:(?-u:\b)(?:with|using|and)|{TYPING_VERB}) (?:the )?|[,，] ?)(?:(?:new|old|wrong) )?{PASSWORD_EN}|(?:my|his|her|whose) {PASSWORD_EN} is) $"
        )),
        clause_end: regex(r"^ *(?:$|[,.;)，。；]|(?i-u:(?:and|then|to|in|into|on|for)\b))".to_owned()),
        next_field: regex("[;&,][A-Za-z_]+[:=]".to_owned()),
        typing_verb: regex(format!("{TYPING_VERB} *$")),
        into_a_password_field: regex(format!(
            r#"^ *(?:(?i-u:as|for|in|into) (?:[A-Za-z]+ ){{0,2}}|(?:作为|到|至)[新旧]?)["'“「【]?{name}"#
        )),
        pair_prefix: regex(format!("{pair}$")),
        second_of_pair_prefix: regex(format!(r"(?:{pair}[!-.0-~]+ ?[/,，、 ]|(?:{signs_in}|使?用)[:： ]*[!-.0-9;-~]+ ?/|(?i-u:in (?:as|with) [\w.@]+:)) ?$")),
        other_value_prefix: regex(format!(
            r#"(?:{ACCOUNT}|(?i-u:\b(?:in as|for|code|id|order|version|shows?))|显示|提示|[验证校错误]码|[单编]号|版本|[¥￥])(?i-u: is)?[ :：=为是"“]*$"#
        )),
        other_value: regex(concat!(
            r"^(?:[0-9]{1,2}[-~][0-9]{1,2}|[0-9]{1,4}-?(?:digits?|char\w*|letters?|ms|sec|min|px|vp)|[0-9]{4}-[0-9]{2}-[0-9]{2}",
            r"|[\w.+-]+@[\w-]+(?:\.[a-z]{2,})+|[a-z]+(?:\.[a-z]+){2,}|(?i:step)[0-9]+|[0-9]{1,2}\.[A-Za-z]+|\$?[0-9]+\.[0-9]{1,2})$"
        ).to_owned()),
    }
});

/// A text that may be a password, with the text around it in its line.
struct PasswordCandidate<'a> {
    before: &'a str,
    value: &'a str,
    after: &'a str,
    is_quoted: bool,
}

/// Returns each password that `text` states, once, in the order in which they appear.
pub fn stated_passwords(text: &str) -> Vec<&str> {
    // Most texts name no password, and need not pay for compiling the patterns.
    let lower = text.to_ascii_lowercase();
    let hints = ["pass", "pw", "psw", "pin", "密", "口令", "/", "in as", "in with"];
    if !hints.iter().any(|hint| lower.contains(hint)) {
        return Vec::new();
    }
    let mut passwords = Vec::new();
    // This is the previous line, if it names a password and does not give its value.
    let mut open_line = None;
    for line in text.lines() {
        if PATTERNS.names_a_password.is_match(line) {
            let found = passwords_in_line(line);
            open_line = found.is_empty().then_some(line);
            passwords.extend(found);
        } else if let Some(previous) = open_line.take() {
            passwords.extend(passwords_in_next_line(previous, line));
        }
    }
    let mut seen = HashSet::new();
    passwords.retain(|value| seen.insert(*value));
    passwords
}

fn passwords_in_line(line: &str) -> Vec<&str> {
    let mut passwords = Vec::new();
    for candidate in candidates(line) {
        if candidate.is_a_password() {
            passwords.push(candidate.value);
        } else if candidate.is_quoted {
            // The quoted text may be a whole sentence that states a password, so search it too.
            passwords.extend(stated_passwords(candidate.value));
        }
    }
    passwords
}

/// Handles a password that has a line of its own, or that is typed one step after the field was tapped.
fn passwords_in_next_line<'a>(previous: &str, line: &'a str) -> impl Iterator<Item = &'a str> + use<'a> {
    let has_sure_prefix = PATTERNS.sure_prefix.is_match(previous);
    let is_password = move |candidate: &PasswordCandidate| {
        let fills_the_line = has_sure_prefix && candidate.value == line.trim();
        (fills_the_line || PATTERNS.typing_verb.is_match(candidate.before))
            && candidate.looks_like_a_password()
    };
    candidates(line).filter(is_password).map(|candidate| candidate.value)
}

fn candidates(line: &str) -> impl Iterator<Item = PasswordCandidate<'_>> {
    let mut taken_until = 0;
    PATTERNS.candidate.captures_iter(line).filter_map(move |found| {
        let whole = found.get_match();
        let quoted = found.name("quoted");
        let before =
            &line[line.floor_char_boundary(whole.start().saturating_sub(CONTEXT_BYTES))..whole.start()];
        if whole.start() < taken_until || before.ends_with("${secret:") || before.ends_with("${") {
            return None;
        }
        let has_sure_prefix = PATTERNS.sure_prefix.is_match(before) && !PATTERNS.pair_prefix.is_match(before);
        let value = match quoted {
            Some(quoted) => quoted.as_str(),
            None if has_sure_prefix => extend_value(&line[whole.start()..], whole.len()),
            None => whole.as_str().trim_end_matches('.'),
        };
        taken_until = if quoted.is_some() { whole.end() } else { whole.start() + value.len() };
        let is_an_address = has_sure_prefix && value.contains('@');
        let is_plausible = value.chars().count() >= MIN_PASSWORD_LENGTH
            && value.contains(char::is_alphanumeric)
            && (is_an_address || !PATTERNS.other_value.is_match(value));
        is_plausible.then_some(PasswordCandidate {
            before,
            value,
            after: &line[taken_until..],
            is_quoted: quoted.is_some(),
        })
    })
}

/// Returns the whole value at the start of `text`. After a sure prefix it may have any sign in it, as in
/// `Qw(12)&x`.
fn extend_value(text: &str, first_piece_bytes: usize) -> &str {
    let rest =
        text[first_piece_bytes..].split(|letter: char| !letter.is_ascii_graphic()).next().unwrap_or("");
    let rest = PATTERNS.next_field.find(rest).map_or(rest, |next| &rest[..next.start()]);
    let run = &text[..first_piece_bytes + rest.len()];
    run.trim_end_matches(|last| ".,;\"'`]}".contains(last) || (last == ')' && !run.contains('(')))
}

fn is_ordinary(value: &str) -> bool {
    let is_a_label =
        value.contains(' ') && value.split(' ').any(|word| word.eq_ignore_ascii_case("password"));
    is_a_label || ORDINARY_WORDS.split(' ').any(|word| word.eq_ignore_ascii_case(value))
}

/// Returns true if `word` has a digit, a sign other than a hyphen, or a capital after its first letter.
fn is_unlike_prose(word: &str) -> bool {
    word.chars().skip(1).any(char::is_uppercase)
        || word.trim_end_matches(['!', '?']).contains(|letter: char| !letter.is_alphabetic() && letter != '-')
}

impl PasswordCandidate<'_> {
    fn is_a_password(&self) -> bool {
        let Self { before, value, after, is_quoted } = *self;
        let patterns = &*PATTERNS;
        if is_ordinary(value)
            || value.contains("${")
            || (patterns.pair_prefix.is_match(before) && self.has_a_second_value())
        {
            return false;
        }
        let has_sure_prefix =
            patterns.sure_prefix.is_match(before) || patterns.second_of_pair_prefix.is_match(before);
        if is_quoted || is_unlike_prose(value) {
            return has_sure_prefix
                || patterns.possible_prefix.is_match(before)
                || (patterns.typing_verb.is_match(before) && patterns.into_a_password_field.is_match(after))
                || (self.is_near_the_word_password() && self.looks_like_a_password());
        }
        let names_a_control =
            ["键", "按钮", "提示", "弹", "页", "图标"].iter().any(|noun| after.starts_with(noun));
        let is_in_chinese = after.trim_start().starts_with(|letter: char| !letter.is_ascii());
        (has_sure_prefix || patterns.plain_word_prefix.is_match(before))
            && !names_a_control
            && (is_in_chinese || patterns.clause_end.is_match(after))
    }

    fn has_a_second_value(&self) -> bool {
        let rest = self.after.trim_start_matches([' ', '/', ',', '，', '、']);
        let next = rest.split(|letter: char| !letter.is_ascii_graphic()).next().unwrap_or("");
        !next.is_empty() && (self.after.trim_start().starts_with('/') || is_unlike_prose(next))
    }

    /// Returns true if the value's own clause names a password. An earlier clause counts too, if the value's
    /// clause types it or gives it as an example.
    fn is_near_the_word_password(&self) -> bool {
        const ENDS: [char; 5] = ['，', '；', '。', ',', ';'];
        let start = self.before.rsplit(ENDS).next().unwrap_or("");
        let end = self.after.split(ENDS).next().unwrap_or("");
        let names_password = |text: &str| PATTERNS.names_a_password.is_match(text);
        names_password(start)
            || names_password(end)
            || (names_password(self.before)
                && (PATTERNS.typing_verb.is_match(start) || start.ends_with('如')))
    }

    /// Returns true for a value that has digits or signs as a password does, and that nothing calls something else.
    fn looks_like_a_password(&self) -> bool {
        let Self { before, value, after, .. } = *self;
        let is_a_phone_number = value.len() >= 11 && value.bytes().all(|byte| byte.is_ascii_digit());
        let is_in_an_address = before.rsplit(' ').next().is_some_and(|word| word.contains("://"));
        value.chars().count() >= MIN_NEARBY_LENGTH
            && value.contains(|letter: char| letter.is_ascii_digit() || "@#$%*".contains(letter))
            && !value.contains(' ')
            && !is_a_phone_number
            && !is_in_an_address
            && !after.starts_with('元')
            && !PATTERNS.other_value_prefix.is_match(before)
    }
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
            (r#"Enter "swordfish" as the password"#, &["swordfish"]),
            (r#"Enter "swordfish" in the "Password" field"#, &["swordfish"]),
            ("In the password field, enter swordfish", &["swordfish"]),
            ("Enter the PIN 1234", &["1234"]),
            ("输入PIN码1018", &["1018"]),
            ("change the password to n3wSecret from password 0ldSecret", &["n3wSecret", "0ldSecret"]),
            ("用账号bob、密码swordfish登录", &["swordfish"]),
            ("在密码框中输入“Abc 1234”", &["Abc 1234"]),
            ("输入密码 888888。", &["888888"]),
            ("账号/密码：bob / swordfish", &["swordfish"]),
            ("输入密码：Abc&12345，新密码：Qw(12)er34", &["Abc&12345", "Qw(12)er34"]),
            ("password: Xy7=kLm9+, 密码：Test@163.com", &["Xy7=kLm9+", "Test@163.com"]),
            ("Enter password butterfly for user bob", &["butterfly"]),
            ("支付密码默认 8642", &["8642"]),
            ("密码由Old@2026改为New@2027", &["Old@2026", "New@2027"]),
        ] {
            assert_eq!(stated_passwords(text), expected, "{text}");
        }
    }

    #[test]
    fn a_value_is_found_without_the_brackets_names_and_words_around_it() {
        for wording in [
            "密码为：X，点击登录",
            "把密码改为X",
            "输入正确的密码（X）",
            "输入用户名和密码（test01/X）",
            "输入账号和密码：test01，X",
            "账号密码 test01/X",
            "账号test01，密码X，验证码123456",
            "使用账号 test01 / X 登录",
            "密码：`X`",
            "密码:X;account:bob",
            "在“密码”输入框中输入X",
            "在【密码】栏填写X",
            "点击密码输入框，输入X",
            "1. 点击密码输入框\n2. 输入X",
            "新密码和确认密码均输入X",
            "错误密码，如X",
            "输入X到密码框",
            "the password X has expired",
            "password (X)",
            "password=X&next=1",
            "new_password=X",
            r#"{"password":"X","user":"test01"}"#,
            "Type X into the confirm password field",
            "Fill the password field with X",
            "The password for test01 is X",
            "Password - X",
            "Sign in as test01 with phone 13800138000 and password X",
            "Log in as bob / X",
            "Login with bob:X",
            "使用 test01/X 登录",
            "账密：test01/X",
            "user: bob, pass: X",
            "密码：\nX",
            "Set the password for bob as X",
            "使用test002登录，密码X",
            "连接WLAN“Office-5G”，输入密码X",
            r#"{"goal":"Sign in with password X"}"#,
        ] {
            for value in ["Aa1002xx", "P@ss_w0rd!"] {
                assert_eq!(stated_passwords(&wording.replace('X', value)), [value], "{wording}");
            }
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
            r#"Tap "Continue" in the password dialog"#,
            "Sign in with password ${secret:SHOP_PASSWORD1}",
            r#"Pin "Alice" to the top, and drop a pin 100m away"#,
            "The password cannot be empty",
            "2. Enter password\n3.Tap Login",
            "输入密码:\n1.Click",
            "Enter the username and password correctly",
            "Enter the password: Cart page opens",
            "提示“密码错误”，密码长度6-20位",
            "点击“密码 Password”",
            "修改密码Toast提示成功，输入密码Enter键",
            "Type something into the password field",
            "输入支付密码后，实付金额显示 199.00",
            "Enter the PIN, then transfer 100000 to Bob",
            "密码为空时，提示 ERR_1001",
            "Use the password generator to fill it in",
            "Reset the password of bob@example.com at https://example.com/reset2027",
        ] {
            assert_eq!(stated_passwords(text), [""; 0], "{text}");
        }
    }
}
