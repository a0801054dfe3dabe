//! The passwords that a goal or a case states or types, each under the name that stands for it in the record.

use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use events::{Mask, PASSWORD_PLACEHOLDER, stated_passwords};
use regex::Regex;
use sha2::{Digest, Sha256};
use tokio::sync::Notify;

use crate::secrets::placeholder;

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$\{secret:(PASSWORD[0-9]+(?:_[A-Z0-9_]+)?)\}").expect("the pattern is valid")
});

/// The names are `PASSWORD1`, `PASSWORD2` and so on, followed in a case by its id, as in `PASSWORD1_SIGN_IN`.
#[derive(Clone, Default)]
pub struct Passwords {
    suffix: String,
    /// Pairs of a name and a value.
    named: Vec<(String, String)>,
    /// The texts of the goal or case. A short password is recognised wherever one of them is repeated.
    texts: Vec<String>,
}

impl Passwords {
    /// Names the passwords that `texts` state, and those of `known` that occur in them.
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
        stated.chain(repeated).for_each(|value| passwords.add(value));
        passwords
    }

    /// Gives `value` the next free name, unless it has one.
    pub fn add(&mut self, value: &str) {
        if self.named.iter().any(|(_, own)| own == value) {
            return;
        }
        let is_free = |name: &String| {
            self.named.iter().all(|(own, _)| own != name)
                && !self.texts.iter().any(|text| text.contains(&placeholder(name)))
        };
        let name = (1..).map(|number| format!("PASSWORD{number}{}", self.suffix)).find(is_free);
        self.named.extend(name.map(|name| (name, value.to_owned())));
    }

    /// Takes from `written`, a text of the suite, the passwords that stand as names in `recorded`, its copy in a log.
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
            if value.as_str() != placeholder(name) {
                self.named.retain(|(own_name, own_value)| own_name != name && own_value != value.as_str());
                self.named.push((name.to_owned(), value.as_str().to_owned()));
            }
        }
    }

    /// Returns the words of `written` that stand as names or as dots in `recorded`, its copy in a log.
    pub fn redacted_in(recorded: &str, written: &str) -> Vec<String> {
        // A suite run's own log has dots, because it is shared by cases that have different names for one password.
        let mut parts = recorded.split(PASSWORD_PLACEHOLDER);
        let mut named = parts.next().unwrap_or("").to_owned();
        for (part, number) in parts.zip(1..) {
            named += &format!("{}{part}", placeholder(&format!("PASSWORD{number}_DOTS")));
        }
        let mut passwords = Self::default();
        passwords.recover(&named, written);
        passwords.values().map(str::to_owned).collect()
    }

    /// Returns the names of this kind that `text` refers to.
    pub fn names_in(text: &str) -> impl Iterator<Item = &str> {
        PLACEHOLDER.captures_iter(text).filter_map(|found| Some(found.get(1)?.as_str()))
    }

    pub fn value_of(&self, name: &str) -> Option<&str> {
        self.named.iter().find(|(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    pub fn values(&self) -> impl Iterator<Item = &str> {
        self.named.iter().map(|(_, value)| value.as_str())
    }

    pub(crate) fn pairs(&self) -> impl Iterator<Item = &(String, String)> {
        self.named.iter()
    }

    pub(crate) fn texts(&self) -> Vec<&str> {
        self.texts.iter().map(String::as_str).collect()
    }

    /// Returns a redactor that puts each password's name in its place, and hides nothing else.
    pub fn redactor(&self) -> Mask {
        Mask::new(self.named.iter().map(|(name, value)| (value.clone(), placeholder(name))))
            .with_passages(&self.texts())
    }
}

/// A shell cannot set a variable with Chinese in its name, so such an id is told apart by a digest.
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
    grown: Arc<Notify>,
}

impl SuitePasswords {
    pub fn stated_in<'a>(texts: impl IntoIterator<Item = &'a str>) -> Self {
        let mut values: Vec<_> = texts.into_iter().flat_map(stated_passwords).map(str::to_owned).collect();
        values.sort_unstable();
        values.dedup();
        Self { values: Arc::new(Mutex::new(values)), grown: Arc::default() }
    }

    pub fn values(&self) -> Vec<String> {
        self.values.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn add(&self, value: &str) {
        let mut values = self.values.lock().unwrap_or_else(PoisonError::into_inner);
        if !values.iter().any(|own| own == value) {
            values.push(value.to_owned());
            self.grown.notify_one();
        }
    }

    /// Waits until a password has been added since the last call.
    pub async fn grown(&self) {
        self.grown.notified().await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn recovered(recorded: &str, written: &str) -> String {
        let mut passwords = Passwords::stated_in(Some("sign-in"), [written], &[]);
        passwords.recover(recorded, written);
        passwords.redactor().goal(written)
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
}
