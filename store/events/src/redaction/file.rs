//! Redacts a whole file of a run, so that it can be shown or exported.

use serde_json::Value;

use super::redactor::{Redactor, TextContext};
use super::withhold::{WITHHELD, withhold};
use crate::{FEEDBACK_LOG, Log};

/// This replaces a line of a log that cannot be parsed, because that line could hold an undetected password.
const UNREADABLE_LINE: &str = r#"{"withheld": "this line cannot be read, so it cannot be masked"}"#;

impl Redactor {
    /// Redacts `text`, which is the content of the file `name`. The name decides whether it is read as JSON lines,
    /// as JSON or as plain text. JSON that holds no secret keeps its formatting.
    pub fn redact_file(&self, name: &str, text: &str) -> String {
        // Screens and people's notes do not repeat what was typed, so they are never withheld.
        let is_never_withheld =
            ["ui_states/", "device_state/", FEEDBACK_LOG].iter().any(|part| name.contains(part));
        if self.withholds && is_never_withheld {
            return self.clone().with_withholding_from(&Self::default()).redact_file(name, text);
        }
        if name.ends_with(".jsonl") {
            return Log::lines(text).map(|(_, line)| self.redact_log_line(name, line) + "\n").collect();
        }
        if name.ends_with(".json")
            && let Some(redacted) = self.redact_json_text(text, true)
        {
            return redacted;
        }
        if self.withholds {
            return format!("{WITHHELD}\n");
        }
        let context =
            if name.ends_with("console.log") { TextContext::Sentence(None) } else { TextContext::Other };
        self.redact_text(text).split_inclusive('\n').map(|line| self.redact_in(line, context)).collect()
    }

    fn redact_log_line(&self, name: &str, line: &str) -> String {
        if Log::overlong_line(name, 0, line).is_some() {
            return UNREADABLE_LINE.to_owned();
        }
        self.redact_json_text(line, false).unwrap_or_else(|| UNREADABLE_LINE.to_owned())
    }

    /// Returns `None` if `text` is not valid JSON.
    fn redact_json_text(&self, text: &str, is_pretty: bool) -> Option<String> {
        let original: Value = serde_json::from_str(text).ok()?;
        let mut redacted = original.clone();
        self.redact_json(&mut redacted);
        if self.withholds {
            withhold(&mut redacted, "");
        }
        Some(if redacted == original {
            text.to_owned()
        } else if is_pretty {
            format!("{redacted:#}")
        } else {
            redacted.to_string()
        })
    }
}
