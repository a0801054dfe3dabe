//! Text that is typed on a phone, which may be a secret.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Text to type, and what stands for it in operations and errors. Its serialised form holds both.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Text {
    value: String,
    shown: String,
}

impl Text {
    pub fn plain(text: impl Into<String>) -> Self {
        let value = text.into();
        Self { shown: value.clone(), value }
    }

    /// `value` is typed, and only `shown` is ever reported.
    pub fn shown_as(value: impl Into<String>, shown: impl Into<String>) -> Self {
        Self { value: value.into(), shown: shown.into() }
    }

    pub fn shown(&self) -> &str {
        &self.shown
    }

    pub fn expose(&self) -> &str {
        &self.value
    }

    pub fn is_secret(&self) -> bool {
        self.value != self.shown
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.shown.fmt(out)
    }
}
