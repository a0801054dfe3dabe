//! Helpers for this crate's unit tests.

use std::sync::Arc;

use device::{PerceiveOptions, Perception, perceive};
use events::{Event, Run};
use serde_json::json;

use crate::{Listener, Recorder, Secrets};

/// Returns a screen of the app `com.shop` with one element for each class and label.
///
/// Element `n` extends from `y = 100 * n` downwards. A field has its label as its hint.
pub(crate) fn screen(elements: &[(&str, &str)]) -> Perception {
    let mut children = Vec::new();
    for (row, (class, label)) in (1..).zip(elements) {
        let bounds = format!("[0,{}][500,{}]", row * 100, row * 100 + 90);
        let key = if *class == "TextInput" { "hint" } else { "text" };
        children
            .push(json!({"attributes": {"type": class, key: label, "clickable": "true", "bounds": bounds}}));
    }
    let bounds = "[0,0][500,1000]";
    let attributes = json!({
        "type": "root", "bounds": bounds, "focused": "true",
        "bundleName": "com.shop", "abilityName": "Main", "pagePath": "pages/Cart",
    });
    let layout = json!({"attributes": {"bounds": bounds}, "children": [{"attributes": attributes, "children": children}]});
    perceive(layout.to_string().as_bytes(), &PerceiveOptions::default()).unwrap()
}

struct NoListener;

impl Listener for NoListener {
    fn event(&self, _: &Event, _: &Run) {}
}

/// Returns a recorder that writes nothing to disk.
pub(crate) fn recorder() -> Recorder {
    Recorder::new(None, Secrets::default(), Arc::new(NoListener)).unwrap()
}
