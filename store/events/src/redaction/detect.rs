//! Finding the passwords that a run typed.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::redactor::{Redactor, Secret};
use super::stated::stated_passwords;
use crate::{Body, Case, Element, Event, Json, Screens, ToolCalled};

pub const PASSWORD_PLACEHOLDER: &str = "••••••";

pub(super) fn names_a_password(text: &str) -> bool {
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
    // The field of "请输入手机号找回密码" takes a phone number.
    let names_a_password = |text: &str| names_a_password(&text.replace("找回密码", ""));
    if [hint, &field.id, &field.text].into_iter().any(names_a_password) || is_hidden_text(&field.text) {
        return true;
    }
    // A field with no hint of its own is named by the text just before it.
    let position =
        elements.iter().position(|element| element.bounds == field.bounds && element.class == field.class);
    let label = position.and_then(|position| elements[..position].last());
    hint.is_empty() && label.is_some_and(|label| !label.is_editable() && names_a_password(&label.text))
}

pub(super) fn shows_secure_keyboard(elements: &[Element]) -> bool {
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

/// Text that was typed, or that the model meant to type.
struct Typing<'a> {
    step: Option<u32>,
    text: String,
    index: Option<u64>,
    call: Option<&'a ToolCalled>,
    is_named_a_password: bool,
}

impl<'a> Typing<'a> {
    fn of(step: Option<u32>, name: &str, args: &Json, call: Option<&'a ToolCalled>) -> Option<Self> {
        let is_ours = matches!(name, "type" | "type_at" | "input_text")
            || call.is_some_and(|call| call.into_password_field);
        if !is_ours && !["fill", "type", "input"].iter().any(|verb| name.contains(verb)) {
            return None;
        }
        let mut args = args.to_value();
        let key = ["text", "value"].into_iter().find(|key| args.get(key).is_some())?;
        let text = match args[key].take() {
            // The placeholder of a declared secret is the safe form, and says which secret it was.
            Value::String(text)
                if text.starts_with("${secret:") && text.find('}') == Some(text.len() - 1) =>
            {
                return None;
            }
            Value::String(text) => text,
            Value::Number(number) => number.to_string(),
            _ => return None,
        };
        let index = args["index"].as_u64().or_else(|| args["index"].as_str()?.parse().ok());
        // Another agent's tool names its field in an argument, such as a selector.
        let is_named_a_password = names_a_password(&args.to_string());
        (is_ours || is_named_a_password).then_some(Self { step, text, index, call, is_named_a_password })
    }

    fn is_password(&self, step: &Surroundings) -> bool {
        let keeps_the_focus = self.call.is_some_and(|call| step.last_call == Some(&call.call_id));
        if self.is_named_a_password
            || self.call.is_some_and(|call| call.into_password_field)
            || (keeps_the_focus && shows_secure_keyboard(step.after))
        {
            return true;
        }
        let by_index = || {
            step.before
                .iter()
                .find(|element| element.index.is_some() && element.index.map(u64::from) == self.index)
        };
        let hidden_texts = |elements: &'_ [Element]| {
            elements
                .iter()
                .filter(|element| is_hidden_text(&element.text))
                .map(|element| (element.bounds, element.text.len()))
                .collect::<Vec<_>>()
        };
        match self.call.and_then(|call| call.target.as_ref()).or_else(by_index) {
            Some(field) => {
                is_password_field(field, step.before)
                    || hidden_texts(step.after).iter().any(|(bounds, _)| *bounds == field.bounds)
            }
            // With the field unknown, a leak is worse than one word hidden in vain.
            None => {
                let dots = |elements| hidden_texts(elements).iter().map(|(_, length)| length).sum::<usize>();
                shows_secure_keyboard(step.before)
                    || dots(step.after) > dots(step.before)
                    || step.thought_names_password
            }
        }
    }
}

/// A redactor for every value that `events` typed, or were about to type, into a password field, and
/// for those that their goal calls a password.
pub fn detect_passwords(events: &[Event], screens: &Screens) -> Redactor {
    let typings = typings(events);
    let stated: Vec<_> =
        goals(events).into_iter().flat_map(stated_passwords).chain(inherited(events)).collect();
    if typings.is_empty() && stated.is_empty() {
        return Redactor::default();
    }
    let (steps, unknown) = (surroundings(events, screens), Surroundings::default());
    let passwords =
        typings.iter().filter(|typing| typing.is_password(steps.get(&typing.step).unwrap_or(&unknown)));
    let secrets = passwords.flat_map(|Typing { step, text, .. }| {
        // A driver may trim the text, or send it a word at a time.
        let words = text.split_whitespace().filter(|word| *word != text.trim());
        let whole = [text, text.trim()].map(|value| Secret::new(value, PASSWORD_PLACEHOLDER, *step));
        words.map(|word| Secret::part(word, PASSWORD_PLACEHOLDER, *step)).chain(whole)
    });
    let secrets: Vec<_> = secrets
        .chain(stated.into_iter().map(|value| Secret::new(value, PASSWORD_PLACEHOLDER, None)))
        .collect();
    // The console and the raw log repeat what the model said while typing, with no step to go by.
    let thoughts = events
        .iter()
        .filter(|event| secrets.iter().any(|secret| secret.step.is_some() && secret.step == event.step))
        .filter_map(|event| match &event.body {
            Body::LlmReplied(reply) => reply.text.as_deref(),
            _ => None,
        });
    let passages: Vec<_> = goals(events).into_iter().chain(thoughts).collect();
    Redactor::with_goals(secrets.into_iter(), &passages)
}

/// Those that a replay's recording typed.
fn inherited(events: &[Event]) -> impl Iterator<Item = &str> {
    let original = events.first().and_then(|first| match &first.body {
        Body::RunStarted(started) => started.replay_of.as_ref(),
        _ => None,
    });
    original.into_iter().flat_map(|original| &original.passwords).map(|typed| typed.text.as_str())
}

impl Redactor {
    /// Hides `passwords`, and the short ones also wherever one of `goals` is repeated.
    pub fn of_passwords<'a>(passwords: impl IntoIterator<Item = &'a str>, goals: &[&str]) -> Self {
        let secrets = passwords.into_iter().map(|value| Secret::new(value, PASSWORD_PLACEHOLDER, None));
        Self::with_goals(secrets, goals)
    }

    /// Also withholds all the free text of the run that has `events`. See [`super::may_contain_unknown_password`].
    pub fn withholding(self, events: &[Event]) -> Self {
        // The files of the suite run, and its other cases, repeat these texts.
        let reasons = events.iter().filter_map(|event| match &event.body {
            Body::RunFinished(finished) => finished.reason.as_deref(),
            _ => None,
        });
        let mut texts = goals(events);
        texts.extend(reasons);
        self.withholding_texts(&texts)
    }

    /// This and `others` together, with the short ones of both hidden wherever the goal of `events` is repeated.
    pub fn and(&self, others: &Self, events: &[Event]) -> Self {
        Self::union([self, others]).with_passages(&goals(events)).withholding_as(self)
    }
}

/// A text stands in the reply, the call and the operation, and any of them may be the only one
/// left. The call knows most, so it speaks for the others.
fn typings(events: &[Event]) -> Vec<Typing<'_>> {
    let mut typings = Vec::new();
    for Event { step, body, .. } in events {
        match body {
            Body::ToolCalled(call) => typings.extend(Typing::of(*step, &call.name, &call.args, Some(call))),
            Body::LlmReplied(reply) => {
                typings.extend(
                    reply
                        .tool_calls
                        .iter()
                        .filter_map(|asked| Typing::of(*step, &asked.name, &asked.args, None)),
                );
            }
            Body::DeviceOp(op) if op.parent.is_none() => {
                typings.extend(Typing::of(*step, &op.op, &op.args, None))
            }
            _ => {}
        }
    }
    let called: HashSet<_> = typings
        .iter()
        .filter(|typing| typing.call.is_some())
        .map(|typing| (typing.step, typing.text.clone()))
        .collect();
    typings.retain(|typing| typing.call.is_some() || !called.contains(&(typing.step, typing.text.clone())));
    typings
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

pub(super) fn goals(events: &[Event]) -> Vec<&str> {
    let Some(Body::RunStarted(started)) = events.first().map(|event| &event.body) else { return Vec::new() };
    started.case.iter().flat_map(Case::texts).chain(started.goal.as_deref()).collect()
}
