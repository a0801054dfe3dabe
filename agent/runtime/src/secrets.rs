//! Values that may be typed on the phone, but never reach the disk or the model.

use std::collections::{BTreeMap, BTreeSet};

use device::{Variables, serial_suffix};
use events::{Mask, PASSWORD_PLACEHOLDER, Text};

use crate::{Passwords, SuitePasswords};

const PLACEHOLDER_PREFIX: &str = "${secret:";
const PIN_NAME: &str = "UNLOCK_PIN";

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SecretError {
    #[error("${{secret:{0}}} has no value; set {0} in the environment or a .env file")]
    Unset(String),
    #[error("${{secret:{0}}} is a model's key, which is never typed on a phone")]
    Key(String),
    #[error("`${{secret:{0}` is not a secret's name; write ${{secret:NAME}} with letters, digits and _")]
    Malformed(String),
}

#[derive(Clone, Default)]
pub struct Secrets {
    /// By name. Only what the goal or suite declares can be typed, whatever a screen talks the model into.
    typeable: BTreeMap<String, String>,
    /// Pairs of a name and a value.
    hidden: Vec<(String, String)>,
    /// The lock screen's PIN, which no app shows and so is hidden only where it stands alone.
    pins: Vec<String>,
    /// The passwords that the goal or case states or has typed. They can be typed by name, as declared secrets can.
    passwords: Passwords,
    /// The passwords of the other cases, which are only hidden.
    suite_passwords: SuitePasswords,
}

pub(crate) fn placeholder(name: &str) -> String {
    format!("{PLACEHOLDER_PREFIX}{name}}}")
}

/// The names in `text`, each with the position of its placeholder.
fn references(text: &str) -> impl Iterator<Item = Result<(usize, &str), SecretError>> {
    text.match_indices(PLACEHOLDER_PREFIX).map(|(start, _)| {
        let rest = &text[start + PLACEHOLDER_PREFIX.len()..];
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
    /// Looks up each `${secret:NAME}` of `texts`: `NAME_<SERIAL>` first, so that each phone can
    /// have its own account. A name that `passwords` has needs no variable.
    pub fn declared_in<'a>(
        texts: impl IntoIterator<Item = &'a str>,
        passwords: Passwords,
        serial: &str,
        variables: Variables,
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

    /// The names that `texts` declare, whether or not they have values.
    pub fn check_names<'a>(
        texts: impl IntoIterator<Item = &'a str>,
    ) -> Result<BTreeSet<&'a str>, SecretError> {
        let check = |(_, name): (usize, &'a str)| match llm::KEY_VARIABLES
            .iter()
            .any(|key| key.eq_ignore_ascii_case(name))
        {
            true => Err(SecretError::Key(name.to_owned())),
            false => Ok(name),
        };
        texts.into_iter().flat_map(references).map(|reference| check(reference?)).collect()
    }

    /// Also hides the passwords of the whole suite, and tells the suite of any that this case types.
    pub fn in_suite(self, suite_passwords: &SuitePasswords) -> Self {
        Self { suite_passwords: suite_passwords.clone(), ..self }
    }

    /// Returns false if `value` is hidden already.
    pub(crate) fn add_password(&mut self, value: &str) -> bool {
        let is_known = self.hidden.iter().chain(self.passwords.pairs()).any(|(_, own)| own == value);
        if is_known || value.trim().is_empty() || value.contains(PLACEHOLDER_PREFIX) {
            return false;
        }
        self.passwords.add(value);
        self.suite_passwords.add(value);
        true
    }

    pub fn redact_secrets_of(&mut self, other: Self) {
        self.hidden.extend(other.hidden);
        self.hidden.sort_unstable();
        self.hidden.dedup();
        self.pins.extend(other.pins);
    }

    /// Hides `value`, and lets the model type it by its name.
    fn allow(&mut self, name: &str, value: &str) {
        self.typeable.insert(name.to_owned(), value.to_owned());
        self.hide(name, value);
    }

    /// A text that spells the PIN out is shown its placeholder, which must then be typeable.
    pub fn redact_pin(&mut self, pin: &str, texts: &[&str]) {
        let alone = Mask::default().and_codes([(pin.to_owned(), String::new())]);
        if texts.iter().any(|text| alone.goal(text) != *text) {
            self.allow(PIN_NAME, pin);
        } else {
            self.pins.push(pin.to_owned());
        }
    }

    pub fn hide(&mut self, name: &str, value: &str) {
        self.hidden.push((name.to_owned(), value.to_owned()));
    }

    pub fn redactor(&self) -> Mask {
        let named = self.hidden.iter().chain(self.passwords.pairs());
        let named = named.map(|(name, value)| (value.clone(), placeholder(name)));
        let suite_passwords =
            self.suite_passwords.values().into_iter().map(|value| (value, PASSWORD_PLACEHOLDER.to_owned()));
        // A value gets the first placeholder that it comes with.
        let mut seen = BTreeSet::new();
        Mask::new(named.chain(suite_passwords).filter(|(value, _)| seen.insert(value.clone())))
            .and_codes(self.pins.iter().map(|pin| (pin.clone(), placeholder(PIN_NAME))))
            .with_passages(&self.passwords.texts())
    }

    /// `text` with the values in place of their placeholders, to compare with a screen.
    pub(crate) fn expand_for_comparison(&self, text: &str) -> String {
        self.expand(text).map_or_else(|_| text.to_owned(), |typed| typed.expose().to_owned())
    }

    /// What to type for `text`. The error is for the model.
    pub(crate) fn expand(&self, text: &str) -> Result<Text, String> {
        let (mut typed, mut copied) = (String::new(), 0);
        for reference in references(text) {
            let (start, name) = reference.map_err(|error| error.to_string())?;
            let declared = self.typeable.get(name).map(String::as_str);
            let value = declared
                .or(self.passwords.value_of(name))
                .ok_or_else(|| format!("{} is not one of this task's secrets", placeholder(name)))?;
            typed.extend([&text[copied..start], value]);
            copied = start + placeholder(name).len();
        }
        Ok(Text::shown_as(typed + &text[copied..], text))
    }
}
