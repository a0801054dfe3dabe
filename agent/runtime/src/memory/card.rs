//! Drafting an app card from the notes on an app.

use events::Mask;
use llm::{CallOptions, Client, Message, Request};
use serde::{Deserialize, Serialize};

use super::Note;
use super::note::sanitize;
use crate::Prompts;

const MAX_NOTES_IN_PROMPT: usize = 100;
const MAX_NOTE_CHARS_IN_PROMPT: usize = 1000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CardCandidate {
    pub app_package: String,
    pub content: String,
    #[serde(default)]
    pub source_case_keys: Vec<String>,
}

/// From the newest of `notes`. The Python tool's may hold what `secrets` hides.
pub async fn draft_card(
    app: &str,
    mut notes: Vec<&Note>,
    secrets: &Mask,
    prompts: &Prompts,
    (model, options): (&Client, &CallOptions),
) -> Result<CardCandidate, String> {
    notes.sort_by(|one, other| other.created_at.total_cmp(&one.created_at));
    notes.truncate(MAX_NOTES_IN_PROMPT);
    let line = |note: &&Note| {
        let outcome = if note.success == Some(true) { "passed" } else { "failed" };
        format!("- ({outcome}) {}", sanitize(&secrets.text(&note.text), MAX_NOTE_CHARS_IN_PROMPT))
    };
    let account = format!(
        "<app>{}</app>\n<notes>\n{}\n</notes>",
        sanitize(app, 200),
        notes.iter().map(line).collect::<Vec<_>>().join("\n")
    );
    let system = prompts.plain("card.md").map_err(|error| error.to_string())?;
    let request = Request { system, messages: vec![Message::user(account)], ..Request::default() };
    let reply = model.call("card", &request, options, |_| {}).await.map_err(|error| error.to_string())?;
    let content = reply.event.text.filter(|text| !text.trim().is_empty()).ok_or("the model wrote nothing")?;
    let mut source_case_keys: Vec<_> = notes.iter().map(|note| note.memory_key.clone()).collect();
    source_case_keys.sort();
    source_case_keys.dedup();
    Ok(CardCandidate { app_package: app.to_owned(), content: content.trim().to_owned(), source_case_keys })
}
