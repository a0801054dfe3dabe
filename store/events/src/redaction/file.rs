//! Masking a whole file of a run, for showing or exporting it.

use serde_json::Value;

use super::redactor::{Redactor, Place};
use super::withhold::{WITHHELD, withhold};
use crate::{FEEDBACK_LOG, Log};

/// It could hold a password that no reader has seen.
const UNREADABLE_LINE: &str = r#"{"withheld": "this line cannot be read, so it cannot be masked"}"#;

impl Redactor {
    /// The text of the file `name`. JSON is masked string by string, and is otherwise left as it is.
    pub fn document(&self, name: &str, text: &str) -> String {
        // A screen and a person's note say nothing of what was typed, so they are only masked.
        let is_only_masked =
            ["ui_states/", "device_state/", FEEDBACK_LOG].iter().any(|part| name.contains(part));
        if self.withholds && is_only_masked {
            return self.clone().withholding_as(&Self::default()).document(name, text);
        }
        if name.ends_with(".jsonl") {
            let lines = text.lines().filter(|line| !line.trim().is_empty());
            return lines
                .map(|line| {
                    Log::overlong_line(name, 0, line)
                        .map_or_else(|| self.json_text(line, false), |_| None)
                        .unwrap_or_else(|| UNREADABLE_LINE.to_owned())
                        + "\n"
                })
                .collect();
        }
        let as_json = name.ends_with(".json").then(|| self.json_text(text, true)).flatten();
        as_json.unwrap_or_else(|| {
            if self.withholds {
                return format!("{WITHHELD}\n");
            }
            let place = if name.ends_with("console.log") { Place::Prose(None) } else { Place::Elsewhere };
            self.text(text).split_inclusive('\n').map(|line| self.text_at(line, place)).collect()
        })
    }

    fn json_text(&self, text: &str, pretty: bool) -> Option<String> {
        let original: Value = serde_json::from_str(text).ok()?;
        let mut masked = original.clone();
        self.value(&mut masked);
        if self.withholds {
            withhold(&mut masked, "");
        }
        Some(match (masked == original, pretty) {
            (true, _) => text.to_owned(),
            (false, true) => format!("{masked:#}"),
            (false, false) => masked.to_string(),
        })
    }
}
