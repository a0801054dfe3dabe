//! Finds the keys and passwords in spans, and redacts the spans before they are stored.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use events::{Redactor, detect_passwords};
use serde_json::{Value, json};

use super::span::for_each_string;
use super::{Attributes, FORMAT, RECEIVED_SPANS, Span, names, translate};

/// Returns a redactor for the keys and passwords in `spans`, which are some spans of one trace.
pub fn detect_secrets(spans: &[Span]) -> Redactor {
    let imported = translate::translate(spans, RECEIVED_SPANS, false).into_run(FORMAT, Vec::new());
    let texts = texts_that_events_may_lack(spans);
    let in_other_texts = Redactor::of_credentials_in(texts.iter().map(AsRef::as_ref));
    Redactor::union([&detect_passwords(&imported.events, &imported.screens), &in_other_texts])
}

/// The events keep only the messages of a prompt, and only those of one of the spans that report a call.
fn texts_that_events_may_lack(spans: &[Span]) -> Vec<Cow<'_, str>> {
    let to_json = |attributes: &Attributes| serde_json::to_string(attributes).unwrap_or_default().into();
    let by_resource = spans.chunk_by(|left, right| Arc::ptr_eq(&left.resource, &right.resource));
    let mut texts: Vec<Cow<str>> = by_resource.map(|spans| to_json(&spans[0].resource)).collect();
    for span in spans {
        let contents = span.attributes.iter().filter(|(name, _)| names::is_content(name));
        texts.extend(
            contents.map(|(_, value)| value.as_str().map_or_else(|| value.to_string().into(), Cow::from)),
        );
        texts.extend(
            span.events.iter().flat_map(|event| [event.name.as_str().into(), to_json(&event.attributes)]),
        );
        texts.push(span.status_message.as_str().into());
    }
    // Each prompt repeats the earlier messages.
    texts.sort_unstable();
    texts.dedup();
    texts
}

/// Redacts `spans` and their resources. Spans that share a resource still do so afterwards.
pub fn redact_spans(spans: &mut [Span], redactor: &Redactor) {
    if redactor.is_empty() {
        return;
    }
    let mut redact = |text: &mut String| *text = redactor.redact_sentence(text);
    // Each original is kept, so that its address is not used again while it is a key.
    let mut resources = HashMap::new();
    for span in spans {
        span.for_each_text(&mut redact);
        redact_numbers(&mut span.attributes, redactor);
        let (_, redacted) = resources.entry(Arc::as_ptr(&span.resource)).or_insert_with(|| {
            let mut resource = Attributes::clone(&span.resource);
            resource.values_mut().for_each(|value| for_each_string(value, &mut redact));
            redact_numbers(&mut resource, redactor);
            (span.resource.clone(), Arc::new(resource))
        });
        span.resource = redacted.clone();
    }
}

/// The redactor replaces a number only if its name says that it is a password, so token counts are never changed.
fn redact_numbers(attributes: &mut Attributes, redactor: &Redactor) {
    for (name, value) in attributes.iter_mut().filter(|(_, value)| matches!(value, Value::Number(_))) {
        let mut named = json!({name: value.take()});
        redactor.redact_json(&mut named);
        *value = named[name].take();
    }
}
