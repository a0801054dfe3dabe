//! Masking a layout before it is read, so that no later quoting or cutting can hide a secret from the mask.

use std::borrow::Cow;
use std::sync::LazyLock;

use events::Mask;
use regex::bytes::{Captures, Regex};

/// Only what a person reads: a bundle or an id that happens to hold a secret must still be recognised.
static LABEL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?s-u)("(?:text|originalText|description|hint)"\s*:\s*)("(?:[^"\\]|\\.)+")"#)
        .expect("the pattern is valid")
});

pub(crate) fn mask_layout(mask: &Mask, layout: &mut Vec<u8>) {
    if mask.is_empty() {
        return;
    }
    let masked = LABEL.replace_all(layout, |found: &Captures| {
        let literal = String::from_utf8_lossy(&found[2]);
        let label = serde_json::from_str::<String>(&literal).ok();
        match label.as_deref().map(|label| mask.label(label)) {
            Some(Cow::Owned(label)) => {
                [&found[1], serde_json::Value::from(label).to_string().as_bytes()].concat()
            }
            Some(Cow::Borrowed(_)) => found[0].to_vec(),
            None => [&found[1], mask.text(&literal).as_bytes()].concat(),
        }
    });
    *layout = masked.into_owned();
}
