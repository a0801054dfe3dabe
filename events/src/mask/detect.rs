//! Finding the passwords that a run typed.

use std::collections::HashMap;

use serde_json::Value;

use super::replace::{Mask, Secret};
use crate::{Body, Element, Event, Screens, ToolCalled};

pub const PASSWORD_PLACEHOLDER: &str = "••••••";

fn names_a_password(text: &str) -> bool {
    const PARTS: [&str; 7] = ["password", "passwd", "passcode", "passphrase", "密码", "密碼", "口令"];
    const WORDS: [&str; 4] = ["pwd", "pin", "psw", "cvv"];
    // Ids are camel case as often as not: `loginPwdInput`.
    let mut spaced = String::new();
    let mut after_lower_case = false;
    for letter in text.chars() {
        if after_lower_case && letter.is_ascii_uppercase() {
            spaced.push(' ');
        }
        after_lower_case = letter.is_ascii_lowercase();
        spaced.push(letter.to_ascii_lowercase());
    }
    let lower = text.to_ascii_lowercase();
    PARTS.iter().any(|part| lower.contains(part))
        || spaced.split(|letter: char| !letter.is_ascii_alphabetic()).any(|word| WORDS.contains(&word))
}

fn is_hidden_text(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|letter| "*•●·∙".contains(letter))
}

/// Whether `field`, one of `elements`, takes a password. Nothing in a layout says so outright.
pub fn is_password_field(field: &Element, elements: &[Element]) -> bool {
    let hint = field.placeholder.as_deref().unwrap_or("");
    if [hint, &field.id, &field.text].into_iter().any(names_a_password) || is_hidden_text(&field.text) {
        return true;
    }
    // A field with no hint of its own is named by the text just before it.
    let position =
        elements.iter().position(|element| element.bounds == field.bounds && element.class == field.class);
    let label = position.and_then(|position| elements[..position].last());
    hint.is_empty() && label.is_some_and(|label| !label.is_editable() && names_a_password(&label.text))
}

fn shows_secure_keyboard(elements: &[Element]) -> bool {
    elements.iter().any(|element| {
        element.text.contains("安全键盘") || element.text.to_ascii_lowercase().contains("secure keyboard")
    })
}

/// What is known around one step.
#[derive(Default)]
struct Surroundings<'a> {
    before: &'a [Element],
    after: &'a [Element],
    thought_names_password: bool,
    last_call: Option<&'a str>,
}

/// A mask for every value that `events` typed into a password field.
pub fn detect_passwords(events: &[Event], screens: &Screens) -> Mask {
    let typed: Vec<_> = events
        .iter()
        .filter_map(|event| match &event.body {
            Body::ToolCalled(call) => Some((event.step, call.as_ref(), typed_text(call)?)),
            _ => None,
        })
        .collect();
    if typed.is_empty() {
        return Mask::default();
    }
    let steps = surroundings(events, screens);
    let unknown = Surroundings::default();
    let passwords = typed
        .into_iter()
        .filter(|(step, call, _)| types_a_password(call, steps.get(step).unwrap_or(&unknown)))
        .flat_map(|(step, _, text)| {
            // A driver may trim the text, or send it a word at a time.
            let words = text.split_whitespace().filter(|word| *word != text.trim());
            let words = words.map(|word| Secret::part(word, PASSWORD_PLACEHOLDER, step));
            let whole =
                [text.as_str(), text.trim()].map(|value| Secret::new(value, PASSWORD_PLACEHOLDER, step));
            words.chain(whole).collect::<Vec<_>>()
        });
    Mask::with_goals(passwords, &goals(events))
}

fn typed_text(call: &ToolCalled) -> Option<String> {
    if !matches!(call.name.as_str(), "type" | "type_at" | "input_text") {
        return None;
    }
    match call.args.to_value().get_mut("text")?.take() {
        // The placeholder of a declared secret is the safe form, and says which secret it was.
        Value::String(text) if text.starts_with("${secret:") && text.find('}') == Some(text.len() - 1) => {
            None
        }
        Value::String(text) => Some(text),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

fn types_a_password(call: &ToolCalled, step: &Surroundings) -> bool {
    let keeps_the_focus = step.last_call == Some(&call.call_id);
    if call.into_password_field || (keeps_the_focus && shows_secure_keyboard(step.after)) {
        return true;
    }
    match &call.target {
        Some(field) => {
            let is_hidden_afterwards = step
                .after
                .iter()
                .any(|element| element.bounds == field.bounds && is_hidden_text(&element.text));
            is_hidden_afterwards || is_password_field(field, step.before)
        }
        // With the field unknown, a leak is worse than one word hidden in vain.
        None => {
            let hidden = |elements: &[Element]| {
                elements
                    .iter()
                    .filter(|element| is_hidden_text(&element.text))
                    .map(|element| element.text.len())
                    .sum::<usize>()
            };
            shows_secure_keyboard(step.before)
                || hidden(step.after) > hidden(step.before)
                || step.thought_names_password
        }
    }
}

fn surroundings<'a>(events: &'a [Event], screens: &'a Screens) -> HashMap<Option<u32>, Surroundings<'a>> {
    let mut steps: HashMap<_, Surroundings> = HashMap::new();
    let mut awaiting_screen = None;
    for event in events {
        match &event.body {
            Body::ScreenSeen(_) => {
                let elements = screens.get(&event.seq).map_or(&[][..], |screen| &screen.elements);
                if let Some(acted) = awaiting_screen.take() {
                    steps.entry(acted).or_default().after = elements;
                }
                let step = steps.entry(event.step).or_default();
                if step.last_call.is_none() {
                    step.before = elements;
                }
            }
            Body::LlmReplied(reply) => {
                steps.entry(event.step).or_default().thought_names_password |=
                    reply.text.as_deref().is_some_and(names_a_password);
            }
            Body::ToolCalled(call) => {
                steps.entry(event.step).or_default().last_call = Some(&call.call_id);
                awaiting_screen = Some(event.step);
            }
            _ => {}
        }
    }
    steps
}

fn goals(events: &[Event]) -> Vec<&str> {
    let Some(Body::RunStarted(started)) = events.first().map(|event| &event.body) else { return Vec::new() };
    let of_case = started
        .case
        .iter()
        .flat_map(|case| [&case.preconditions, &case.steps, &case.expected_result, &case.postconditions]);
    of_case.chain([&started.goal]).filter_map(Option::as_deref).collect()
}
