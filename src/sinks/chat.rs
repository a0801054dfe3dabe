//! Posts a suite run's summary to the webhook.

use std::io;
use std::sync::Arc;

use config::LoadedConfig;
use events::{Redactor, SuiteRun};
use export::webhook::{CaseHistoryRow, Summary, SummaryLanguage, Webhook};
use index::StoreLocation;
use runs::{MediaChoice, SuiteRunFolder};

use crate::commands::runs_folder::whole_store;

/// Posts the summary of the suite run at `location`. The error is a redacted message.
pub async fn post_summary(
    webhook: &Webhook,
    loaded: &LoadedConfig,
    location: &StoreLocation,
) -> io::Result<()> {
    let secrets = loaded.known_secrets();
    let named = location.selection();
    let (suite, _) = SuiteRunFolder::redacted_summary(&named.fetch(MediaChoice::None)?, &secrets, |_, _| {});
    let history = query_history(location, &suite, &secrets).await.unwrap_or_default();
    let footer = crate::terminal::wording::view_command(named.address().as_ref());
    let language = match loaded.config.agent.prompt_language {
        runtime::PromptLanguage::En => SummaryLanguage::English,
        runtime::PromptLanguage::Zh => SummaryLanguage::Chinese,
    };
    let summary = Summary { suite: &suite, history: &history, footer, language };
    webhook.post(llm::http_client(&webhook.url), &summary).await.map_err(|error| {
        io::Error::other(format!(
            "the webhook did not take the summary: {}",
            secrets.redact_text(&error.to_string())
        ))
    })
}

async fn query_history(
    location: &StoreLocation,
    suite: &SuiteRun,
    secrets: &Redactor,
) -> Option<Vec<CaseHistoryRow>> {
    let store = Arc::new(whole_store(location.clone(), secrets));
    let parameters = &CaseHistoryRow::query_parameters(suite)?;
    let query = &CaseHistoryRow::query();
    let rows = store.with_snapshot(|view| async move { view.rows(query, parameters).await });
    rows.await.inspect_err(|error| tracing::warn!("the summary lacks the suite's history: {error}")).ok()
}
