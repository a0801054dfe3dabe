//! Drafts app cards from the agent's notes, and makes a draft the card of its app.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use config::{ConfigError, LoadedConfig, text_file};
use events::write_atomically;
use runs::folder_name;
use runtime::{CardCandidate, MemoryNote, ModelRole, draft_card};
use serde_json::{Map, Value};

use crate::RunnerError;

/// Why a draft cannot become its app's card.
#[derive(Debug, thiserror::Error)]
pub enum PromoteError {
    /// The app has a card, and replacing it was not allowed.
    #[error("the app has a card already")]
    CardExists,
    /// `app_cards.json` cannot be read, or is invalid.
    #[error(transparent)]
    InvalidList(#[from] ConfigError),
    /// The card or `app_cards.json` cannot be written.
    #[error("cannot write in {}: {source}", folder.display())]
    Write {
        /// The folder of app cards.
        folder: PathBuf,
        /// What the system reported.
        source: io::Error,
    },
}

/// Has the model draft a card for each app with at least `min_notes` notes, or only for `only_app`.
///
/// Each draft is saved, and then passed to `on_draft`. Returns the number of drafts.
pub async fn draft_cards(
    loaded: &LoadedConfig,
    only_app: Option<&str>,
    min_notes: usize,
    mut on_draft: impl FnMut(&CardCandidate),
) -> Result<usize, RunnerError> {
    let memory = loaded.memory();
    let notes = memory.notes();
    let mut notes_by_app = BTreeMap::<&str, Vec<&MemoryNote>>::new();
    for note in &notes {
        let app = note.app_package.as_deref().unwrap_or("");
        if !app.is_empty() && only_app.is_none_or(|only_app| only_app == app) {
            notes_by_app.entry(app).or_default().push(note);
        }
    }
    notes_by_app.retain(|_, notes| notes.len() >= min_notes);
    let count = notes_by_app.len();
    if count == 0 {
        return Ok(0);
    }
    let model = loaded.models(&[ModelRole::Summarizer])?.main;
    let options = loaded.config.call_options();
    let prompts = loaded.prompts()?;
    let secrets = loaded.known_secrets();
    for (app, notes) in notes_by_app {
        let draft = draft_card(app, notes, &secrets, &prompts, (&model, &options)).await;
        let draft = draft.map_err(RunnerError::unavailable)?;
        memory.propose(&draft).map_err(RunnerError::unavailable)?;
        on_draft(&draft);
    }
    Ok(count)
}

/// Writes `draft` as its app's card in `folder`, adds it to `app_cards.json`, and returns the card's path.
pub fn promote(draft: &CardCandidate, folder: &Path, overwrite: bool) -> Result<PathBuf, PromoteError> {
    let list_file = folder.join("app_cards.json");
    let mut list = read_card_list(&list_file)?;
    let name = format!("{}.md", folder_name(&draft.app_package));
    let card_file = folder.join(&name);
    if !overwrite && (card_file.exists() || list.contains_key(&draft.app_package)) {
        return Err(PromoteError::CardExists);
    }
    list.insert(draft.app_package.clone(), name.into());
    let write = || {
        std::fs::create_dir_all(folder)?;
        write_atomically(&card_file, format!("{}\n", draft.content))?;
        write_atomically(&list_file, format!("{:#}\n", Value::Object(list)))
    };
    write().map_err(|source| PromoteError::Write { folder: folder.to_owned(), source })?;
    Ok(card_file)
}

fn read_card_list(file: &Path) -> Result<Map<String, Value>, ConfigError> {
    if !file.exists() {
        return Ok(Map::new());
    }
    serde_json::from_str(&text_file::read(file)?)
        .map_err(|error| ConfigError { message: format!("{}: {error}", file.display()), help: None })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_card_is_replaced_only_on_request_and_other_cards_stay_listed() {
        let folder = tempfile::tempdir().unwrap();
        let promote = |app: &str, content: &str, overwrite: bool| {
            let draft = CardCandidate {
                app_package: app.into(),
                content: content.into(),
                source_case_keys: Vec::new(),
            };
            promote(&draft, folder.path(), overwrite).map(|card| std::fs::read_to_string(card).unwrap())
        };
        assert_eq!(promote("mail", "Mail", false).unwrap(), "Mail\n");
        assert_eq!(promote("shop", "First", false).unwrap(), "First\n");
        assert!(matches!(promote("shop", "Second", false), Err(PromoteError::CardExists)));
        assert_eq!(promote("shop", "Third", true).unwrap(), "Third\n");
        let list = read_card_list(&folder.path().join("app_cards.json")).unwrap();
        assert_eq!(Value::Object(list), json!({"mail": "mail.md", "shop": "shop.md"}));
    }
}
