//! Masking a layout before it is read, so that no later quoting or cutting can hide a secret from the redactor.

use std::borrow::Cow;
use std::sync::LazyLock;

use device::{DeviceError, Node, PerceiveOptions, Picture, Sight, Snapshot, perceive};
use events::Mask;
use regex::bytes::{Captures, Regex};

/// Only what a person reads: a bundle or an id that happens to hold a secret must still be recognised.
static LABEL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?s-u)("(?:text|originalText|description|hint)"\s*:\s*)("(?:[^"\\]|\\.)+")"#)
        .expect("the pattern is valid")
});

/// Masks the secrets in the layout, and paints over the elements that show them in the screenshot.
pub(crate) fn redact_snapshot(redactor: &Mask, snapshot: &mut Snapshot) -> Result<(), DeviceError> {
    if redactor.is_empty() {
        return Ok(());
    }
    let masked = redact_layout(redactor, &snapshot.layout);
    if let Some(screenshot) = snapshot.screenshot.as_mut().filter(|_| masked != snapshot.layout) {
        let options = PerceiveOptions::default();
        let (plain, hidden) = (perceive(&snapshot.layout, &options)?, perceive(&masked, &options)?);
        // A description is only read aloud, so the screenshot does not show it.
        let shows_a_secret = |(plain, hidden): &(&Node, &Node)| {
            plain.sight != Sight::OffScreen && (plain.text != hidden.text || plain.hint != hidden.hint)
        };
        let areas: Vec<_> = plain
            .nodes
            .iter()
            .zip(&hidden.nodes)
            .filter(shows_a_secret)
            .map(|(node, _)| node.bounds)
            .collect();
        if !areas.is_empty() {
            *screenshot = Picture::paint_over(screenshot, plain.size, &areas).map_err(|reason| {
                DeviceError::Failed {
                    what: "painting over a secret in the screenshot".to_owned(),
                    reason: reason.to_string(),
                }
            })?;
        }
    }
    snapshot.layout = masked;
    Ok(())
}

fn redact_layout(redactor: &Mask, layout: &[u8]) -> Vec<u8> {
    let masked = LABEL.replace_all(layout, |found: &Captures| {
        let literal = String::from_utf8_lossy(&found[2]);
        let label = serde_json::from_str::<String>(&literal).ok();
        match label.as_deref().map(|label| redactor.label(label)) {
            Some(Cow::Owned(label)) => {
                [&found[1], serde_json::Value::from(label).to_string().as_bytes()].concat()
            }
            Some(Cow::Borrowed(_)) => found[0].to_vec(),
            None => [&found[1], redactor.text(&literal).as_bytes()].concat(),
        }
    });
    masked.into_owned()
}
