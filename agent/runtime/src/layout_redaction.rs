//! Redacting a layout before it is parsed. A secret that had already been quoted or shortened would not be found.

use std::borrow::Cow;
use std::sync::LazyLock;

use device::{DeviceError, PerceiveOptions, Picture, ScreenSnapshot, Visibility, perceive};
use events::Redactor;
use regex::bytes::{Captures, Regex};

/// Matches the attributes that a person reads. A bundle or an id is left alone even if it contains a secret,
/// because it must still be recognised.
static LABEL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?s-u)("(?:text|originalText|description|hint)"\s*:\s*)("(?:[^"\\]|\\.)+")"#)
        .expect("the pattern is valid")
});

/// Redacts the secrets in the layout, and paints over the elements that show them in the screenshot.
pub(crate) fn redact_snapshot(redactor: &Redactor, snapshot: &mut ScreenSnapshot) -> Result<(), DeviceError> {
    if redactor.is_empty() {
        return Ok(());
    }
    let redacted = redact_layout(redactor, &snapshot.layout);
    if redacted != snapshot.layout
        && let Some(screenshot) = &mut snapshot.screenshot
    {
        paint_over_secrets(screenshot, &snapshot.layout, &redacted)?;
    }
    snapshot.layout = redacted;
    Ok(())
}

/// Paints over each element whose visible text differs between the `original` and the `redacted` layout.
fn paint_over_secrets(screenshot: &mut Vec<u8>, original: &[u8], redacted: &[u8]) -> Result<(), DeviceError> {
    let options = PerceiveOptions::default();
    let original = perceive(original, &options)?;
    let redacted = perceive(redacted, &options)?;
    let mut areas = Vec::new();
    for (before, after) in original.nodes.iter().zip(&redacted.nodes) {
        // A description is only read aloud, so the screenshot does not show it.
        if before.visibility != Visibility::OffScreen
            && (before.text != after.text || before.hint != after.hint)
        {
            areas.push(before.bounds);
        }
    }
    if !areas.is_empty() {
        *screenshot =
            Picture::paint_over(screenshot, original.size, &areas).map_err(|reason| DeviceError::Failed {
                what: "painting over a secret in the screenshot".to_owned(),
                reason: reason.to_string(),
            })?;
    }
    Ok(())
}

fn redact_layout(redactor: &Redactor, layout: &[u8]) -> Vec<u8> {
    let redacted = LABEL.replace_all(layout, |found: &Captures| {
        let literal = String::from_utf8_lossy(&found[2]);
        let label = serde_json::from_str::<String>(&literal).ok();
        match label.as_deref().map(|label| redactor.redact_element_text(label)) {
            Some(Cow::Owned(label)) => {
                [&found[1], serde_json::Value::from(label).to_string().as_bytes()].concat()
            }
            Some(Cow::Borrowed(_)) => found[0].to_vec(),
            None => [&found[1], redactor.redact_text(&literal).as_bytes()].concat(),
        }
    });
    redacted.into_owned()
}
