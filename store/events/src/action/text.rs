//! Text that is typed on a phone, which may be a secret.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A text to type, together with the form in which logs and errors show it. Its serialised form holds both.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Text {
    value: String,
    shown: String,
}

impl Text {
    /// Creates a text that is no secret, and so is shown as it is.
    pub fn plain(text: impl Into<String>) -> Self {
        let value = text.into();
        Self { shown: value.clone(), value }
    }

    /// Creates a secret text. `value` is typed, and only `shown` is ever reported.
    pub fn shown_as(value: impl Into<String>, shown: impl Into<String>) -> Self {
        Self { value: value.into(), shown: shown.into() }
    }

    /// Returns the form that is safe to log.
    pub fn shown(&self) -> &str {
        &self.shown
    }

    /// Returns the real text, which must go only to the phone.
    pub fn expose(&self) -> &str {
        &self.value
    }

    /// Returns true if the real text differs from the form that is shown.
    pub fn is_secret(&self) -> bool {
        self.value != self.shown
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.shown.fmt(out)
    }
}
