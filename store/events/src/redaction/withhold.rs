//! Withholds the free text of a damaged log, whose lost lines may have typed a password.
//!
//! A password is recognised by the field that it was typed into. If that line is lost, any goal, prompt or
//! reply of the run may still repeat the password, and nothing can tell which word it is.

use std::collections::BTreeSet;

use serde_json::Value;

use super::detect::{goal_texts, is_password_field, names_a_password, shows_secure_keyboard};
use crate::{Body, Event, Screens};

/// The text that replaces each withheld text.
pub(super) const WITHHELD: &str = "[withheld: the log is damaged, and this text may hold a password]";

/// The fields of a log that hold free text even where it is a single word.
const FREE_TEXT_FIELDS: [&str; 12] = [
    "text",
    "value",
    "content",
    "goal",
    "reason",
    "reasoning",
    "message",
    "information",
    "evidence",
    "result",
    "steps",
    "user_instruction",
];

/// Returns true if a log that has lost lines may have typed a password in them. The caller should then use
/// [`Redactor::with_free_text_withheld`](super::Redactor::with_free_text_withheld).
pub fn may_contain_unknown_password(events: &[Event], screens: &Screens) -> bool {
    let started = events.iter().find_map(|event| match &event.body {
        Body::RunStarted(started) => Some(started),
        _ => None,
    });
    if started.is_some_and(|started| started.is_redacted) || knows_every_action(events) {
        return false;
    }
    let asks_for_a_password = screens.values().any(|screen| {
        let mut fields = screen.elements.iter().filter(|element| element.is_editable());
        shows_secure_keyboard(&screen.elements)
            || fields.any(|field| is_password_field(field, &screen.elements))
    });
    asks_for_a_password || goal_texts(events).into_iter().any(names_a_password)
}

/// Returns true if each step still has its screen, and the reply or call that says what it typed.
fn knows_every_action(events: &[Event]) -> bool {
    let steps_with = |is_wanted: fn(&Body) -> bool| -> BTreeSet<u32> {
        events.iter().filter(|event| is_wanted(&event.body)).filter_map(|event| event.step).collect()
    };
    let seen = steps_with(|body| matches!(body, Body::ScreenSeen(_)));
    let called = steps_with(|body| matches!(body, Body::ToolCalled(_)));
    let replied = steps_with(|body| matches!(body, Body::LlmReplied(_)));
    let has_a_model = !replied.is_empty();
    let last = events.iter().filter_map(|event| event.step).max().unwrap_or(0);
    last > 0
        && (1..=last).all(|step| {
            seen.contains(&step) && called.contains(&step) && (replied.contains(&step) || !has_a_model)
        })
}

/// Replaces each text in `value` that is a sentence or a typed value. Ids, names, times and paths stay.
///
/// `field` is the key under which `value` is stored.
pub(super) fn withhold(value: &mut Value, field: &str) {
    match value {
        Value::String(text) => {
            let is_a_sentence = text.contains(|letter: char| letter.is_whitespace() || !letter.is_ascii());
            let is_a_name =
                matches!(field, "page" | "producer" | "device_model" | "case_id" | "suite_id" | "folder");
            if (is_a_sentence && !is_a_name) || (FREE_TEXT_FIELDS.contains(&field) && !text.is_empty()) {
                WITHHELD.clone_into(text);
            }
        }
        Value::Number(_) if field == "text" => *value = WITHHELD.into(),
        Value::Array(items) => {
            for item in items {
                withhold(item, field);
            }
        }
        Value::Object(fields) => {
            for (name, inner) in fields {
                withhold(inner, name);
            }
        }
        _ => {}
    }
}
