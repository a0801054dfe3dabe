//! The passwords that a goal or a case states or types. Each gets a name, which replaces it in the log.

use std::sync::{Arc, LazyLock};

use events::{PASSWORD_PLACEHOLDER, Redactor, secret_placeholder, stated_passwords};
use parking_lot::Mutex;
use regex::Regex;
use sha2::{Digest, Sha256};
use tokio::sync::Notify;

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$\{secret:(PASSWORD[0-9]+(?:_[A-Z0-9_]+)?)\}").expect("the pattern is valid")
});

/// The passwords of one goal or case, with their names.
///
/// The names are `PASSWORD1`, `PASSWORD2` and so on. In a case they end with its id, as in `PASSWORD1_SIGN_IN`.
#[derive(Clone, Default)]
pub struct Passwords {
    suffix: String,
    /// The name and the value of each password.
    named: Vec<(String, String)>,
    /// The texts of the goal or case. A short password is recognised wherever one of them is repeated.
    texts: Vec<String>,
}

impl Passwords {
    /// Names the passwords that `texts` state, and each of the `known` passwords that occurs in them.
    pub fn stated_in<'a>(
        case_id: Option<&str>,
        texts: impl IntoIterator<Item = &'a str>,
        known: &[String],
    ) -> Self {
        let texts: Vec<_> = texts.into_iter().collect();
        let mut passwords = Self {
            suffix: case_id.map(suffix_for).unwrap_or_default(),
            named: Vec::new(),
            texts: texts.iter().map(|text| (*text).to_owned()).collect(),
        };
        let stated = texts.iter().flat_map(|text| stated_passwords(text));
        let repeated =
            known.iter().map(String::as_str).filter(|value| texts.iter().any(|text| text.contains(value)));
        for value in stated.chain(repeated) {
            passwords.add(value);
        }
        passwords
    }

    /// Gives `value` the next free name, unless it has a name already.
    pub fn add(&mut self, value: &str) {
        if self.named.iter().any(|(_, own)| own == value) {
            return;
        }
        let is_free = |name: &String| {
            self.named.iter().all(|(own, _)| own != name)
                && !self.texts.iter().any(|text| text.contains(&secret_placeholder(name)))
        };
        let mut names = (1..).map(|number| format!("PASSWORD{number}{}", self.suffix));
        let name = names.find(is_free).expect("only finitely many names are taken");
        self.named.push((name, value.to_owned()));
    }

    /// Recovers the values of names by comparing `recorded`, a redacted text in a log, with `written`, the same
    /// text in the suite. Nothing is recovered if the two differ in any other way.
    pub fn recover(&mut self, recorded: &str, written: &str) {
        let names: Vec<_> = Self::names_in(recorded).collect();
        if names.is_empty() {
            return;
        }
        // Only a password that the text plainly states may have a space in it.
        let values = self.named.iter().map(|(_, value)| regex::escape(value)).chain(["[!-~]+".to_owned()]);
        let any_value = format!("({})", values.collect::<Vec<_>>().join("|"));
        let fixed_parts: Vec<_> = PLACEHOLDER.split(recorded).map(regex::escape).collect();
        let Ok(template) = Regex::new(&format!("^{}$", fixed_parts.join(&any_value))) else { return };
        let Some(found) = template.captures(written) else { return };
        for (name, value) in names.into_iter().zip(found.iter().skip(1).flatten()) {
            if value.as_str() != secret_placeholder(name) {
                self.named.retain(|(own_name, own_value)| own_name != name && own_value != value.as_str());
                self.named.push((name.to_owned(), value.as_str().to_owned()));
            }
        }
    }

    /// Returns the words of `written` that were replaced by names or by dots in `recorded`, its copy in a log.
    pub fn redacted_in(recorded: &str, written: &str) -> Vec<String> {
        // A suite run's own log has dots, because it is shared by cases that have different names for one password.
        let mut parts = recorded.split(PASSWORD_PLACEHOLDER);
        let mut named = parts.next().unwrap_or("").to_owned();
        for (part, number) in parts.zip(1..) {
            named += &format!("{}{part}", secret_placeholder(&format!("PASSWORD{number}_DOTS")));
        }
        let mut passwords = Self::default();
        passwords.recover(&named, written);
        passwords.values().map(str::to_owned).collect()
    }

    /// Returns the names of passwords, such as `PASSWORD1`, that the placeholders in `text` refer to.
    pub fn names_in(text: &str) -> impl Iterator<Item = &str> {
        PLACEHOLDER.captures_iter(text).filter_map(|found| Some(found.get(1)?.as_str()))
    }

    /// Returns the password that has `name`.
    pub fn value_of(&self, name: &str) -> Option<&str> {
        self.named.iter().find(|(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    /// Returns the passwords without their names.
    pub fn values(&self) -> impl Iterator<Item = &str> {
        self.named.iter().map(|(_, value)| value.as_str())
    }

    pub(crate) fn pairs(&self) -> impl Iterator<Item = &(String, String)> {
        self.named.iter()
    }

    pub(crate) fn texts(&self) -> Vec<&str> {
        self.texts.iter().map(String::as_str).collect()
    }

    /// Returns a redactor that replaces each password with its placeholder, and redacts nothing else.
    pub fn redactor(&self) -> Redactor {
        Redactor::new(self.named.iter().map(|(name, value)| (value.clone(), secret_placeholder(name))))
            .with_goal_lines(&self.texts())
    }
}

/// Returns the end of the names in a case. A shell cannot set a variable with Chinese in its name, so such an id is
/// represented by a digest.
fn suffix_for(case_id: &str) -> String {
    let plain = device::serial_suffix(case_id);
    if case_id.is_ascii() {
        return format!("_{plain}");
    }
    let digest = Sha256::digest(case_id);
    format!("_{}{:02X}{:02X}", plain.trim_matches('_'), digest[0], digest[1])
}

/// The passwords of all the cases that one command runs. It grows as cases type passwords that no text stated.
#[derive(Clone, Default)]
pub struct SuitePasswords {
    values: Arc<Mutex<Vec<String>>>,
    added: Arc<Notify>,
}

impl SuitePasswords {
    /// Collects the passwords that `texts` state. Clones share the same list.
    pub fn stated_in<'a>(texts: impl IntoIterator<Item = &'a str>) -> Self {
        let mut values: Vec<_> = texts.into_iter().flat_map(stated_passwords).map(str::to_owned).collect();
        values.sort_unstable();
        values.dedup();
        Self { values: Arc::new(Mutex::new(values)), added: Arc::default() }
    }

    /// Returns the passwords that are known so far.
    pub fn values(&self) -> Vec<String> {
        self.values.lock().clone()
    }

    /// Adds a password, and wakes [`Self::wait_for_new`] if it is new.
    pub fn add(&self, value: &str) {
        let mut values = self.values.lock();
        if !values.iter().any(|own| own == value) {
            values.push(value.to_owned());
            self.added.notify_one();
        }
    }

    /// Waits until a password has been added since the last call.
    pub async fn wait_for_new(&self) {
        self.added.notified().await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn recovered(recorded: &str, written: &str) -> String {
        let mut passwords = Passwords::stated_in(Some("sign-in"), [written], &[]);
        passwords.recover(recorded, written);
        passwords.redactor().redact_goal(written)
    }

    #[test]
    fn a_password_keeps_its_name_when_its_value_changes_in_the_suite() {
        let recorded = "Log in as bob / ${secret:PASSWORD1_SIGN_IN}, then pay";
        assert_eq!(recovered(recorded, "Log in as bob / swordfish, then pay"), recorded);
        assert_ne!(recovered(recorded, "Log in as bob / swordfish and leave, then pay"), recorded);
        let stated = r#"Use password "${secret:PASSWORD1_SIGN_IN}""#;
        assert_eq!(recovered(stated, r#"Use password "correct horse""#), stated);
    }

    #[test]
    fn a_name_is_never_one_that_the_author_declared_and_two_cases_never_share_one() {
        let text = "Use password ${secret:PASSWORD1}, then password Abc12345";
        assert_eq!(Passwords::stated_in(None, [text], &[]).value_of("PASSWORD2"), Some("Abc12345"));
        assert_ne!(suffix_for("登录"), suffix_for("注册"));
    }

    #[test]
    fn passwords_are_numbered_in_order_and_named_after_their_case() {
        let check = |case_id, text, known: &[String], expected: &str| {
            assert_eq!(Passwords::stated_in(case_id, [text], known).redactor().redact_goal(text), expected);
        };
        let three = "Try password Abc12345, password Xyz67890, then password Abc12345";
        let named = "Try password ${secret:PASSWORD1}, password ${secret:PASSWORD2}, then password ${secret:PASSWORD1}";
        check(None, three, &[], named);
        check(Some("sign-in"), "Use password Abc12345", &[], "Use password ${secret:PASSWORD1_SIGN_IN}");
        check(None, "Enter swordfish", &[], "Enter swordfish");
        check(None, "Enter swordfish", &["absent".into(), "swordfish".into()], "Enter ${secret:PASSWORD1}");
    }

    #[test]
    fn a_password_is_found_where_a_suite_runs_log_has_dots() {
        let recorded = format!("Enter {PASSWORD_PLACEHOLDER}, then pay");
        assert_eq!(Passwords::redacted_in(&recorded, "Enter swordfish, then pay"), ["swordfish"]);
        assert_eq!(Passwords::redacted_in(&recorded, "Enter swordfish, then leave"), [""; 0]);
    }
}
