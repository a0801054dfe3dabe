//! Finds the passwords that a run typed, from its tool calls and the screens around them.

use std::collections::{BTreeMap, HashSet};

use serde_json::Value;

use super::credentials::find_credentials;
use super::redactor::{Redactor, Secret};
use super::stated::stated_passwords;
use super::typed_in_code::typed_in_code;
use crate::{
    ActionKind, Body, Bounds, Case, Element, Event, Json, Origin, Screens, ToolCalled, ToolCategory, ToolName,
};

/// The text that replaces a password that has no name.
pub const PASSWORD_PLACEHOLDER: &str = "••••••";

pub(super) fn names_a_password(text: &str) -> bool {
    const PARTS: [&str; 7] = ["password", "passwd", "passcode", "passphrase", "密码", "密碼", "口令"];
    const WORDS: [&str; 4] = ["pwd", "pin", "psw", "cvv"];
    let lower = text.to_ascii_lowercase();
    if PARTS.iter().any(|part| lower.contains(part)) {
        return true;
    }
    if !WORDS.iter().any(|word| lower.contains(word)) {
        return false;
    }
    // Ids are often in camel case, such as `loginPwdInput`.
    let mut spaced = String::new();
    let mut after_lower_case = false;
    for letter in text.chars() {
        if after_lower_case && letter.is_ascii_uppercase() {
            spaced.push(' ');
        }
        after_lower_case = letter.is_ascii_lowercase();
        spaced.push(letter.to_ascii_lowercase());
    }
    spaced.split(|letter: char| !letter.is_ascii_alphabetic()).any(|word| WORDS.contains(&word))
}

fn names_another_field(text: &str) -> bool {
    const PARTS: [&str; 10] =
        ["user", "mail", "phone", "account", "search", "用户", "邮箱", "手机", "账号", "搜索"];
    let lower = text.to_ascii_lowercase();
    PARTS.iter().any(|part| lower.contains(part))
}

/// Returns true if `text` is the dots or stars that a password field shows.
fn is_dots(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|letter| "*•●·∙".contains(letter))
}

/// Returns true if `field`, which is one of `elements`, seems to take a password. A layout never says so
/// directly.
pub fn is_password_field(field: &Element, elements: &[Element]) -> bool {
    let hint = field.placeholder.as_deref().unwrap_or("");
    // The field of "请输入手机号找回密码" takes a phone number.
    let names_a_password = |text: &str| names_a_password(&text.replace("找回密码", ""));
    if [hint, &field.id, &field.text].into_iter().any(names_a_password) || is_dots(&field.text) {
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

/// The facts about one step that help to tell whether it typed a password.
#[derive(Default)]
struct StepContext<'a> {
    /// The screen that the step acted on.
    before: &'a [Element],
    /// The next screen after the step's tool calls.
    after: &'a [Element],
    thought_names_password: bool,
    /// The `call_id` of the step's last tool call.
    last_call: Option<&'a str>,
}

/// Text that was typed, or that the model meant to type.
struct TextEntry<'a> {
    step: Option<u32>,
    text: String,
    /// The index of the field, if the arguments give one.
    index: Option<u64>,
    call: Option<&'a ToolCalled>,
    is_named_a_password: bool,
}

impl<'a> TextEntry<'a> {
    fn of(step: Option<u32>, name: &str, args: &Json, call: Option<&'a ToolCalled>) -> Option<Self> {
        let is_ours = ToolName::parse(name).is_some_and(|tool| tool.category() == ToolCategory::Typing)
            || ActionKind::parse(name) == Some(ActionKind::InputText)
            || call.is_some_and(|call| call.into_password_field);
        if !is_ours && !names_a_typing_verb(name) {
            return None;
        }
        let mut args = args.to_value();
        let key = ["text", "value"].into_iter().find(|key| args.get(key).is_some())?;
        let text = match args[key].take() {
            // The placeholder of a declared secret is the safe form, and says which secret it was.
            Value::String(text)
                if text.starts_with(super::SECRET_PREFIX) && text.find('}') == Some(text.len() - 1) =>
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

    fn is_password(&self, step: &StepContext) -> bool {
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
        match self.call.and_then(|call| call.target.as_ref()).or_else(by_index) {
            Some(field) => {
                // Without a layout, the field is only the model's description of it, which may say too little.
                let is_unclear = step.before.is_empty() && !names_another_field(&field.text);
                is_password_field(field, step.before)
                    || shows_dots_at(step.after, field.bounds)
                    || (is_unclear && step.thought_names_password)
            }
            // The field is unknown. Redacting a harmless word is better than leaking a password.
            None => {
                shows_secure_keyboard(step.before)
                    || dots_length(step.after) > dots_length(step.before)
                    || step.thought_names_password
            }
        }
    }
}

/// This runs for most events, and on such short names it is much faster than `str::contains`.
fn names_a_typing_verb(name: &str) -> bool {
    let starts_with_verb =
        |rest: &[u8]| [&b"fill"[..], b"type", b"input"].iter().any(|verb| rest.starts_with(verb));
    (0..name.len()).any(|start| starts_with_verb(&name.as_bytes()[start..]))
}

fn shows_dots_at(elements: &[Element], bounds: Bounds) -> bool {
    elements.iter().any(|element| element.bounds == bounds && is_dots(&element.text))
}

fn dots_length(elements: &[Element]) -> usize {
    elements.iter().filter(|element| is_dots(&element.text)).map(|element| element.text.len()).sum()
}

/// Returns a redactor for the passwords of one run.
///
/// A password is a value that the run typed, or was about to type, into a password field, or a value that its
/// goal calls a password. In another agent's run, anything that has the form of a key or a password counts too.
pub fn detect_passwords(events: &[Event], screens: &Screens) -> Redactor {
    let typings = find_typings(events);
    let mut passages = goal_texts(events);
    let mut stated: Vec<_> = passages.iter().copied().flat_map(stated_passwords).collect();
    stated.extend(passwords_of_recording(events));
    let mut secrets = if is_unredacted_import(events) { find_credentials(events) } else { Vec::new() };
    if typings.is_empty() && stated.is_empty() && secrets.is_empty() {
        return Redactor::default();
    }

    let contexts = step_contexts(events, screens, &typings);
    let no_context = StepContext::default();
    for typing in &typings {
        if !typing.is_password(contexts.get(&typing.step).unwrap_or(&no_context)) {
            continue;
        }
        // A driver may trim the text, or send it a word at a time.
        let trimmed = typing.text.trim();
        let words = trimmed.split_whitespace().filter(|word| *word != trimmed);
        secrets.extend(words.map(|word| Secret::ambiguous(word, PASSWORD_PLACEHOLDER, typing.step)));
        secrets.push(Secret::new(&typing.text, PASSWORD_PLACEHOLDER, typing.step));
        secrets.push(Secret::new(trimmed, PASSWORD_PLACEHOLDER, typing.step));
    }
    secrets.extend(stated.into_iter().map(|value| Secret::new(value, PASSWORD_PLACEHOLDER, None)));

    // The console and the raw log repeat what the model said while typing, and do not say in which step.
    for event in events {
        if let Body::LlmReplied(reply) = &event.body
            && secrets.iter().any(|secret| secret.step.is_some() && secret.step == event.step)
        {
            passages.extend(reply.text.as_deref());
        }
    }
    Redactor::from_secrets(secrets).with_goal_lines(&passages)
}

fn is_unredacted_import(events: &[Event]) -> bool {
    let Some(Body::RunStarted(started)) = events.first().map(|event| &event.body) else { return false };
    started.origin == Origin::Import && !started.is_redacted
}

/// Returns the passwords that the recording typed, if `events` are those of a replay.
fn passwords_of_recording(events: &[Event]) -> Vec<&str> {
    let Some(Body::RunStarted(started)) = events.first().map(|event| &event.body) else { return Vec::new() };
    let Some(recording) = &started.replay_of else { return Vec::new() };
    recording.passwords.iter().map(|typed| typed.text.as_str()).collect()
}

impl Redactor {
    /// Creates a redactor for `passwords`. Short ones are also redacted wherever a line of `goals` is repeated.
    pub fn of_passwords<'a>(passwords: impl IntoIterator<Item = &'a str>, goals: &[&str]) -> Self {
        let secrets = passwords.into_iter().map(|value| Secret::new(value, PASSWORD_PLACEHOLDER, None));
        Self::from_secrets(secrets).with_goal_lines(goals)
    }

    /// Makes this redactor also withhold all the free text of the run that has `events`.
    /// [`may_contain_unknown_password`](super::may_contain_unknown_password) says when that is needed.
    pub fn with_free_text_withheld(self, events: &[Event]) -> Self {
        // The files of the suite run, and its other cases, repeat the goal and the reason.
        let mut texts = goal_texts(events);
        for event in events {
            if let Body::RunFinished(finished) = &event.body {
                texts.extend(finished.reason.as_deref());
            }
        }
        self.with_withheld_lines(&texts)
    }

    /// Adds the secrets of `other` to this redactor, which belongs to the run that has `events`.
    ///
    /// The short secrets of both are redacted wherever the run's goal is repeated. Unlike [`Redactor::union`],
    /// the result still withholds free text if this redactor does.
    pub fn merged_for_run(&self, other: &Self, events: &[Event]) -> Self {
        Self::union([self, other]).with_goal_lines(&goal_texts(events)).with_withholding_from(self)
    }
}

/// Returns every text that the run typed or meant to type.
///
/// A text appears in the model's reply, the tool call and the device operation, and a damaged log may have
/// only one of them. The tool call says most about the field, so the other two are dropped if it is there.
fn find_typings(events: &[Event]) -> Vec<TextEntry<'_>> {
    let mut typings = Vec::new();
    for Event { step, body, .. } in events {
        match body {
            Body::ToolCalled(call) => {
                typings.extend(TextEntry::of(*step, &call.name, &call.args, Some(call)));
                let in_code = typed_in_code(&call.args).into_iter();
                typings.extend(in_code.map(|(text, index)| TextEntry {
                    step: *step,
                    text,
                    index,
                    call: None,
                    is_named_a_password: false,
                }));
            }
            Body::LlmReplied(reply) => {
                for request in &reply.tool_calls {
                    typings.extend(TextEntry::of(*step, &request.name, &request.args, None));
                }
            }
            Body::DeviceOp(op) if op.parent.is_none() => {
                typings.extend(TextEntry::of(*step, &op.op, &op.args, None))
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

/// Returns the context of each step that has one of `typings`.
fn step_contexts<'a>(
    events: &'a [Event],
    screens: &'a Screens,
    typings: &[TextEntry],
) -> BTreeMap<Option<u32>, StepContext<'a>> {
    let mut steps: BTreeMap<_, _> =
        typings.iter().map(|typing| (typing.step, StepContext::default())).collect();
    let mut awaiting_screen = None;
    for event in events {
        match &event.body {
            Body::ScreenSeen(_) => {
                let elements = screens.get(&event.seq).map_or(&[][..], |screen| &screen.elements);
                if let Some(acted) = awaiting_screen.take().and_then(|acted| steps.get_mut(&acted)) {
                    acted.after = elements;
                }
                if let Some(step) = steps.get_mut(&event.step).filter(|step| step.last_call.is_none()) {
                    step.before = elements;
                }
            }
            Body::LlmReplied(reply) => {
                if let Some(step) = steps.get_mut(&event.step) {
                    step.thought_names_password |= reply.text.as_deref().is_some_and(names_a_password);
                }
            }
            Body::ToolCalled(call) => {
                if let Some(step) = steps.get_mut(&event.step) {
                    step.last_call = Some(&call.call_id);
                }
                awaiting_screen = Some(event.step);
            }
            _ => {}
        }
    }
    steps
}

/// Returns the texts that the user wrote for the run: those of its case, and its goal.
pub(super) fn goal_texts(events: &[Event]) -> Vec<&str> {
    let Some(Body::RunStarted(started)) = events.first().map(|event| &event.body) else { return Vec::new() };
    started.case.iter().flat_map(Case::texts).chain(started.goal.as_deref()).collect()
}
