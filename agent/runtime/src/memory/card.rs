//! Drafting an app card from the notes on an app.

use events::Redactor;
use llm::{CallOptions, Client, Message, ModelRequest};
use serde::{Deserialize, Serialize};

use super::note::sanitize;
use super::{MemoryError, MemoryNote};
use crate::Prompts;

const MAX_NOTES_IN_PROMPT: usize = 100;
const MAX_NOTE_CHARS_IN_PROMPT: usize = 1000;

/// A draft of an app card, which a person has yet to accept.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CardCandidate {
    /// The bundle name of the app.
    pub app_package: String,
    /// The card's text, in Markdown.
    pub content: String,
    /// The keys of the tasks whose notes the draft is based on.
    #[serde(default)]
    pub source_case_keys: Vec<String>,
}

/// Has `model` draft a card for `app` from the newest of `notes`.
///
/// The notes are passed through `redactor` first, because those that the Python tool wrote may contain secrets.
pub async fn draft_card(
    app: &str,
    mut notes: Vec<&MemoryNote>,
    redactor: &Redactor,
    prompts: &Prompts,
    (model, options): (&Client, &CallOptions),
) -> Result<CardCandidate, MemoryError> {
    notes.sort_by(|one, other| other.created_at.total_cmp(&one.created_at));
    notes.truncate(MAX_NOTES_IN_PROMPT);
    let line = |note: &&MemoryNote| {
        let outcome = if note.success == Some(true) { "passed" } else { "failed" };
        format!("- ({outcome}) {}", sanitize(&redactor.redact_text(&note.text), MAX_NOTE_CHARS_IN_PROMPT))
    };
    let message = format!(
        "<app>{}</app>\n<notes>\n{}\n</notes>",
        sanitize(app, 200),
        notes.iter().map(line).collect::<Vec<_>>().join("\n")
    );
    let system = prompts.plain("card.md")?;
    let request = ModelRequest { system, messages: vec![Message::user(message)], ..ModelRequest::default() };
    let reply = model.call("card", &request, options, |_| {}).await?;
    let content = reply.event.text.filter(|text| !text.trim().is_empty()).ok_or(MemoryError::EmptyReply)?;
    let mut source_case_keys: Vec<_> = notes.iter().map(|note| note.memory_key.clone()).collect();
    source_case_keys.sort();
    source_case_keys.dedup();
    Ok(CardCandidate { app_package: app.to_owned(), content: content.trim().to_owned(), source_case_keys })
}
