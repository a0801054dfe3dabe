//! Replacing secret values with their placeholders.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use serde_json::Value;

use super::spellings::spellings;
use super::withhold::WITHHELD;
use crate::{Json, Screen};

/// A shorter value, such as `1234`, is too common to be replaced wherever it occurs.
const SHORTEST_UNMISTAKABLE: usize = 6;
/// A shorter value, such as `12`, is too common to be replaced even in sentences.
const SHORTEST_IN_PROSE: usize = 3;

/// What stands before a typed value in a call written out as text, and what follows it.
const TYPED_BETWEEN: [(&str, &str); 4] =
    [("'text': '", "'"), (r#""text": ""#, "\""), (r#""text":""#, "\""), (r#"\"text\":\""#, r#"\""#)];

#[derive(Clone)]
pub(super) struct Secret {
    value: String,
    placeholder: String,
    /// The step in which it was typed.
    pub(super) step: Option<u32>,
    /// It is replaced only where it is typed, and in the goal.
    is_short: bool,
    /// It is long enough to be replaced in any sentence where it stands as a word.
    is_told_apart_in_prose: bool,
}

impl Secret {
    pub(super) fn new(value: &str, placeholder: &str, step: Option<u32>) -> Self {
        let length = value.chars().count();
        Self {
            value: value.to_owned(),
            placeholder: placeholder.to_owned(),
            step,
            is_short: length < SHORTEST_UNMISTAKABLE,
            is_told_apart_in_prose: length >= SHORTEST_IN_PROSE,
        }
    }

    /// One word of a secret says little alone, however long it is.
    pub(super) fn part(word: &str, placeholder: &str, step: Option<u32>) -> Self {
        Self { is_short: true, is_told_apart_in_prose: false, ..Self::new(word, placeholder, step) }
    }
}

/// Secret values, and what to show in their place. The default hides nothing.
#[derive(Clone, Default)]
pub struct Redactor {
    secrets: Vec<Secret>,
    /// Longer texts that hold a short secret, such as the goal, with their masked forms.
    passages: Vec<(String, String)>,
    finder: Option<Arc<(AhoCorasick, Vec<String>)>>,
    /// All free text is withheld. This applies to one run, and so no union keeps it.
    pub(super) withholds: bool,
}

impl fmt::Debug for Redactor {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Redactor({} values)", self.secrets.len())
    }
}

/// How much of a text's surroundings point to a short secret.
#[derive(Clone, Copy)]
pub(super) enum Place {
    Elsewhere,
    Goal,
    /// A sentence of the model's or the program's, and the step that it belongs to.
    Prose(Option<u32>),
}

impl Redactor {
    /// From pairs of a value and its placeholder.
    pub fn new(secrets: impl IntoIterator<Item = (String, String)>) -> Self {
        Self::with_goals(
            secrets.into_iter().map(|(value, placeholder)| Secret::new(&value, &placeholder, None)),
            &[],
        )
    }

    /// Adds codes such as a phone's PIN, which are hidden only where they stand alone. Hiding
    /// `000000` inside an amount would garble the amount, and give the code away.
    pub fn and_codes(mut self, codes: impl IntoIterator<Item = (String, String)>) -> Self {
        self.secrets
            .extend(codes.into_iter().map(|(code, placeholder)| Secret::part(&code, &placeholder, None)));
        self.compiled()
    }

    pub(super) fn with_goals(secrets: impl Iterator<Item = Secret>, goals: &[&str]) -> Self {
        let secrets = secrets.filter(|secret| !secret.value.trim().is_empty()).collect();
        Self { secrets, ..Self::default() }.compiled().with_passages(goals)
    }

    /// Prompts and the console repeat the goal, line by line at least.
    pub fn with_passages(mut self, goals: &[&str]) -> Self {
        let lines = goals.iter().flat_map(|goal| goal.lines());
        let passages =
            lines.filter(|line| line.chars().count() >= SHORTEST_UNMISTAKABLE).filter_map(|line| {
                let masked = self.text_at(line, Place::Goal);
                (masked != self.text(line)).then(|| (line.to_owned(), masked.into_owned()))
            });
        let passages: Vec<_> = passages.collect();
        if passages.is_empty() {
            return self;
        }
        self.passages.extend(passages);
        self.compiled()
    }

    pub(super) fn withholding_texts(mut self, texts: &[&str]) -> Self {
        let lines = texts.iter().flat_map(|text| text.lines());
        // A line of one word could be an id or a status elsewhere.
        let sentences = lines.filter(|line| line.contains(' ') || !line.is_ascii());
        self.passages.extend(sentences.map(|line| (line.to_owned(), WITHHELD.to_owned())));
        Self { withholds: true, ..self }.compiled()
    }

    /// Withholds free text if `other` does, and only then.
    pub fn withholding_as(self, other: &Self) -> Self {
        Self { withholds: other.withholds, ..self }
    }

    pub fn withholds_free_text(&self) -> bool {
        self.withholds
    }

    /// Hides all that any of `masks` hides, in any run: the steps of one mean nothing in another.
    pub fn union<'a>(masks: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut all = Self::default();
        for redactor in masks {
            all.secrets.extend(redactor.secrets.iter().map(|secret| Secret { step: None, ..secret.clone() }));
            all.passages.extend_from_slice(&redactor.passages);
        }
        all.secrets.sort_by(|left, right| (&left.value, left.is_short).cmp(&(&right.value, right.is_short)));
        all.secrets.dedup_by(|left, right| left.value == right.value);
        all.passages.sort();
        all.passages.dedup();
        all.compiled()
    }

    /// Whether `other` hides a value that this does not.
    pub fn misses_some_of(&self, other: &Self) -> bool {
        other.secrets.iter().any(|secret| !self.secrets.iter().any(|own| own.value == secret.value))
            || other.passages.iter().any(|passage| !self.passages.contains(passage))
    }

    fn compiled(mut self) -> Self {
        let mut pairs = Vec::new();
        for Secret { value, placeholder, is_short, .. } in &self.secrets {
            // A password such as `secret` must not be found again in a placeholder.
            let kept =
                [placeholder.as_str(), "${secret:"].into_iter().filter(|kept| kept.contains(value.as_str()));
            pairs.extend(kept.map(|kept| (kept.to_owned(), kept.to_owned())));
            for spelling in spellings(value) {
                if *is_short {
                    let typed = TYPED_BETWEEN.map(|(before, after)| {
                        (format!("{before}{spelling}{after}"), format!("{before}{placeholder}{after}"))
                    });
                    pairs.extend(typed);
                } else {
                    pairs.push((spelling, placeholder.clone()));
                }
            }
        }
        pairs.extend(self.passages.iter().cloned());
        pairs.sort();
        pairs.dedup();
        let (patterns, replacements): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
        self.finder = (!patterns.is_empty()).then(|| {
            let mut builder = AhoCorasick::builder();
            // A redactor is built for every run that is opened, so it must be cheap to build.
            builder.match_kind(MatchKind::LeftmostLongest).kind(Some(AhoCorasickKind::NoncontiguousNFA));
            Arc::new((
                builder.build(patterns).expect("the values fit in a log, so in an automaton"),
                replacements,
            ))
        });
        self
    }

    pub fn is_empty(&self) -> bool {
        self.secrets.is_empty() && self.passages.is_empty() && !self.withholds
    }

    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.finder.as_deref() {
            Some((finder, replacements)) if finder.is_match(text) => {
                finder.replace_all(text, replacements).into()
            }
            _ => text.into(),
        }
    }

    /// Masks a text of a screen as a sentence. Even the shortest value is masked if it is all that the label says.
    pub fn label<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.secrets.iter().find(|secret| secret.value == text) {
            Some(secret) => secret.placeholder.clone().into(),
            None => self.text_at(text, Place::Prose(None)),
        }
    }

    /// Masks text that arrives in pieces, and takes from `pending` all that cannot be the start of a secret.
    pub fn take_settled(&self, pending: &mut String) -> String {
        let mut settled = self.text(pending).into_owned();
        let in_prose = self.secrets.iter().filter(|secret| secret.is_told_apart_in_prose);
        let spellings: Vec<_> = in_prose.flat_map(|secret| spellings(&secret.value)).collect();
        let may_begin_one =
            |start: &usize| spellings.iter().any(|spelling| spelling.starts_with(&settled[*start..]));
        let end = settled.char_indices().map(|(start, _)| start).find(may_begin_one).unwrap_or(settled.len());
        *pending = settled.split_off(end);
        self.prose(&settled)
    }

    /// Masks a sentence, in which a value of three to five characters is hidden where it stands as a word.
    pub fn prose(&self, text: &str) -> String {
        self.text_at(text, Place::Prose(None)).into_owned()
    }

    /// In a goal, short values are masked too.
    pub fn goal(&self, text: &str) -> String {
        self.text_at(text, Place::Goal).into_owned()
    }

    pub(super) fn text_at<'a>(&self, text: &'a str, place: Place) -> Cow<'a, str> {
        let is_typing_command = !self.is_empty() && (text.contains("uiInput ") || text.contains("uinput "));
        let place = if is_typing_command { Place::Goal } else { place };
        let mut text = self.text(text);
        for secret in self.short_secrets_at(place) {
            for spelling in spellings(&secret.value) {
                if let Some(masked) = replace_word(&text, &spelling, &secret.placeholder) {
                    text = masked.into();
                }
            }
        }
        text
    }

    fn short_secrets_at(&self, place: Place) -> impl Iterator<Item = &Secret> {
        self.secrets.iter().filter(move |secret| {
            secret.is_short
                && match place {
                    Place::Elsewhere => false,
                    Place::Goal => true,
                    Place::Prose(step) => {
                        (step.is_some() && secret.step == step) || secret.is_told_apart_in_prose
                    }
                }
        })
    }

    pub(super) fn string_at(&self, text: &mut String, place: Place) {
        if let Cow::Owned(masked) = self.text_at(text, place) {
            *text = masked;
        }
    }

    pub fn screen(&self, screen: &mut Screen) {
        if self.is_empty() {
            return;
        }
        let labels = screen
            .elements
            .iter_mut()
            .flat_map(|element| [Some(&mut element.text), element.placeholder.as_mut()]);
        labels.flatten().for_each(|label| self.string_at(label, Place::Prose(None)));
        // The screen's text has coordinates in it, which a short number must not be found in.
        screen.text.iter_mut().for_each(|text| self.string_at(text, Place::Elsewhere));
    }

    /// Masks the strings in `value`, but for ids and a provider's opaque data.
    pub fn value(&self, value: &mut Value) {
        self.value_at(value, Place::Elsewhere);
    }

    pub(super) fn value_at(&self, value: &mut Value, place: Place) {
        match value {
            Value::String(text) => self.string_at(text, place),
            Value::Array(items) => items.iter_mut().for_each(|item| self.value_at(item, place)),
            Value::Object(fields) => {
                let is_redacted = fields
                    .get("type")
                    .is_some_and(|kind| kind == "redacted_thinking" || kind == "reasoning.encrypted");
                for (key, field) in fields.iter_mut().filter(|(key, _)| !is_redacted && !is_opaque(key)) {
                    match self.typed_as(field).filter(|_| key == "text") {
                        Some(secret) => *field = secret.placeholder.clone().into(),
                        None => self.value_at(field, place),
                    }
                }
            }
            _ => {}
        }
    }

    /// Models give a PIN as a number as often as a string.
    fn typed_as(&self, field: &Value) -> Option<&Secret> {
        let typed = match field {
            Value::String(text) => Cow::from(text),
            Value::Number(number) => number.to_string().into(),
            _ => return None,
        };
        self.secrets.iter().find(|secret| secret.value == typed)
    }

    pub(super) fn json_at(&self, json: &mut Json, place: Place) {
        let raw = json.as_str();
        let may_hide_one = raw.contains("\\u")
            || raw.contains("\\/")
            || self.secrets.iter().any(|secret| secret.is_short || secret.value.contains(['\\', '"', '\'']))
            || matches!(self.text(raw), Cow::Owned(_));
        if may_hide_one {
            let mut value = json.to_value();
            self.value_at(&mut value, place);
            *json = value.into();
        }
    }
}

fn is_opaque(key: &str) -> bool {
    matches!(key, "id" | "tool_call_id" | "call_id" | "signature" | "thoughtSignature" | "thought_signature")
}

/// Replaces `word` where no Latin letter or digit touches it. Chinese has no spaces to ask for.
fn replace_word(text: &str, word: &str, placeholder: &str) -> Option<String> {
    let is_edge = |neighbour: Option<char>| !neighbour.is_some_and(|letter| letter.is_ascii_alphanumeric());
    let mut masked = String::new();
    let mut copied = 0;
    for (start, _) in text.match_indices(word) {
        let end = start + word.len();
        let numbers_a_step =
            (start == 0 || text[..start].ends_with('\n')) && word.len() <= 2 && text[end..].starts_with(". ");
        if is_edge(text[..start].chars().next_back())
            && is_edge(text[end..].chars().next())
            && !numbers_a_step
        {
            masked.extend([&text[copied..start], placeholder]);
            copied = end;
        }
    }
    (copied > 0).then(|| masked + &text[copied..])
}
