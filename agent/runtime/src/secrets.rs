//! Secrets: values that may be typed on the phone, but are redacted before they reach the disk or the model.

use std::collections::{BTreeMap, BTreeSet};

use device::{VariableLookup, serial_suffix};
use events::{PASSWORD_PLACEHOLDER, Redactor, SECRET_PREFIX, Text, secret_placeholder};

use crate::{Passwords, SuitePasswords};

const PIN_NAME: &str = "UNLOCK_PIN";

/// Why a `${secret:NAME}` placeholder cannot be used. Each variant has the name.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SecretError {
    /// No variable has a value for the name.
    #[error("${{secret:{0}}} has no value; set {0} in the environment or a .env file")]
    Unset(String),
    /// The name is that of a model's API key.
    #[error("${{secret:{0}}} is a model's key, which is never typed on a phone")]
    Key(String),
    /// The name is empty, has other characters, or lacks its closing brace.
    #[error("`${{secret:{0}` is not a secret's name; write ${{secret:NAME}} with letters, digits and _")]
    Malformed(String),
    /// The model asked to type a secret that the goal or the suite does not declare.
    #[error("${{secret:{0}}} is not one of this task's secrets")]
    Undeclared(String),
}

/// The secrets of one run: which values are redacted, and which of them may be typed by name.
#[derive(Clone, Default)]
pub struct Secrets {
    /// The values that the goal or the suite declares, by name. No other variable can be typed, whatever a screen
    /// talks the model into.
    typeable: BTreeMap<String, String>,
    /// The name and the value of each secret that is redacted, whether or not it is typeable.
    redacted: Vec<(String, String)>,
    /// The lock screen's PINs. No app shows them, so they are redacted only where they stand alone.
    pins: Vec<String>,
    /// The passwords that the goal or case states or has typed. They can be typed by name, as declared secrets can.
    passwords: Passwords,
    /// The passwords of the other cases, which are redacted but cannot be typed.
    suite_passwords: SuitePasswords,
}

/// Returns true if `text` has the start of a `${secret:NAME}` placeholder.
pub(crate) fn has_placeholder(text: &str) -> bool {
    text.contains(SECRET_PREFIX)
}

/// Returns the position and the name of each placeholder in `text`.
fn find_placeholders(text: &str) -> impl Iterator<Item = Result<(usize, &str), SecretError>> {
    text.match_indices(SECRET_PREFIX).map(|(start, _)| {
        let rest = &text[start + SECRET_PREFIX.len()..];
        let length =
            rest.find(|letter: char| !letter.is_alphanumeric() && letter != '_').unwrap_or(rest.len());
        let is_whole = length > 0 && rest[length..].starts_with('}');
        if is_whole {
            Ok((start, &rest[..length]))
        } else {
            Err(SecretError::Malformed(rest[..length].to_owned()))
        }
    })
}

impl Secrets {
    /// Looks up the value of each `${secret:NAME}` in `texts`. A name that `passwords` has needs no variable.
    ///
    /// The variable `NAME_<SERIAL>` is tried before `NAME`, so that each phone can have its own account.
    pub fn declared_in<'a>(
        texts: impl IntoIterator<Item = &'a str>,
        passwords: Passwords,
        serial: &str,
        variables: VariableLookup,
    ) -> Result<Self, SecretError> {
        let mut secrets = Self { passwords, ..Self::default() };
        for name in Self::check_names(texts)? {
            if secrets.passwords.value_of(name).is_some() {
                continue;
            }
            let value = variables(&format!("{name}_{}", serial_suffix(serial))).or_else(|| variables(name));
            secrets.allow(name, &value.ok_or_else(|| SecretError::Unset(name.to_owned()))?);
        }
        Ok(secrets)
    }

    /// Returns the names that `texts` declare, without looking up their values.
    pub fn check_names<'a>(
        texts: impl IntoIterator<Item = &'a str>,
    ) -> Result<BTreeSet<&'a str>, SecretError> {
        let mut names = BTreeSet::new();
        for found in texts.into_iter().flat_map(find_placeholders) {
            let (_, name) = found?;
            if llm::KEY_VARIABLES.iter().any(|key| key.eq_ignore_ascii_case(name)) {
                return Err(SecretError::Key(name.to_owned()));
            }
            names.insert(name);
        }
        Ok(names)
    }

    /// Also redacts the passwords of the whole suite, and adds to them any password that this case types.
    pub fn in_suite(self, suite_passwords: &SuitePasswords) -> Self {
        Self { suite_passwords: suite_passwords.clone(), ..self }
    }

    /// Adds a password that was found during the run. Returns false if there is nothing new to redact.
    pub(crate) fn add_password(&mut self, value: &str) -> bool {
        let is_known = self.redacted.iter().chain(self.passwords.pairs()).any(|(_, own)| own == value);
        if is_known || value.trim().is_empty() || has_placeholder(value) {
            return false;
        }
        self.passwords.add(value);
        self.suite_passwords.add(value);
        true
    }

    /// Also redacts the secrets and PINs of `other`, without making them typeable.
    pub fn redact_secrets_of(&mut self, other: Self) {
        self.redacted.extend(other.redacted);
        self.redacted.sort_unstable();
        self.redacted.dedup();
        self.pins.extend(other.pins);
    }

    /// Redacts `value`, and lets the model type it by its name.
    fn allow(&mut self, name: &str, value: &str) {
        self.typeable.insert(name.to_owned(), value.to_owned());
        self.redact(name, value);
    }

    /// Redacts the lock screen's PIN. If one of `texts` spells the PIN out, the model sees a placeholder there, so
    /// the PIN also becomes typeable.
    pub fn redact_pin(&mut self, pin: &str, texts: &[&str]) {
        let alone = Redactor::default().with_codes([(pin.to_owned(), String::new())]);
        if texts.iter().any(|text| alone.redact_goal(text) != *text) {
            self.allow(PIN_NAME, pin);
        } else {
            self.pins.push(pin.to_owned());
        }
    }

    /// Redacts `value` as `${secret:NAME}`, without making it typeable.
    pub fn redact(&mut self, name: &str, value: &str) {
        self.redacted.push((name.to_owned(), value.to_owned()));
    }

    /// Builds a redactor that replaces every one of these secrets with its placeholder.
    pub fn redactor(&self) -> Redactor {
        let named = self.redacted.iter().chain(self.passwords.pairs());
        let named = named.map(|(name, value)| (value.clone(), secret_placeholder(name)));
        let suite_passwords =
            self.suite_passwords.values().into_iter().map(|value| (value, PASSWORD_PLACEHOLDER.to_owned()));
        // A value that has several names gets the placeholder of the first.
        let mut seen = BTreeSet::new();
        Redactor::new(named.chain(suite_passwords).filter(|(value, _)| seen.insert(value.clone())))
            .with_codes(self.pins.iter().map(|pin| (pin.clone(), secret_placeholder(PIN_NAME))))
            .with_goal_lines(&self.passwords.texts())
    }

    /// Returns `text` with the values in place of their placeholders, or unchanged if one of them is unknown.
    pub(crate) fn expand_for_comparison(&self, text: &str) -> String {
        self.expand(text).map_or_else(|_| text.to_owned(), |typed| typed.expose().to_owned())
    }

    /// Returns what to type for `text`, with the values in place of their placeholders.
    pub(crate) fn expand(&self, text: &str) -> Result<Text, SecretError> {
        let mut typed = String::new();
        let mut copied = 0;
        for found in find_placeholders(text) {
            let (start, name) = found?;
            let declared = self.typeable.get(name).map(String::as_str);
            let value = declared
                .or(self.passwords.value_of(name))
                .ok_or_else(|| SecretError::Undeclared(name.to_owned()))?;
            typed.extend([&text[copied..start], value]);
            copied = start + secret_placeholder(name).len();
        }
        Ok(Text::shown_as(typed + &text[copied..], text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_declared_secrets_are_typed_and_a_phones_own_value_wins() {
        let variables = |name: &str| Some(format!("value-of-{name}")).filter(|_| name != "CODE_S1");
        let texts = ["Sign in as ${secret:USER} with ${secret:CODE}"];
        let secrets = Secrets::declared_in(texts, Passwords::default(), "s1", &variables).unwrap();
        let check = |text, expected: Result<&str, SecretError>| {
            assert_eq!(
                secrets.expand(text).map(|typed| typed.expose().to_owned()),
                expected.map(str::to_owned)
            );
        };
        check("${secret:USER}/${secret:CODE}!", Ok("value-of-USER_S1/value-of-CODE!"));
        check("$5 {each}", Ok("$5 {each}"));
        check("${secret:HOME}", Err(SecretError::Undeclared("HOME".into())));
        check("${secret:USER", Err(SecretError::Malformed("USER".into())));
        assert_eq!(secrets.redactor().redact_text("Hi value-of-CODE"), "Hi ${secret:CODE}");
    }
}
