//! Posts a suite run's summary to the webhook.

use std::io;
use std::path::Path;
use std::sync::Arc;

use config::LoadedConfig;
use events::{Redactor, SuiteRun};
use export::webhook::{CaseHistoryRow, Summary, SummaryLanguage, Webhook};
use runs::{Location, SuiteRunFolder};

use crate::commands::runs_folder::whole_store;

/// Posts the summary of the suite run in `dir`. The error is a redacted message.
pub async fn post_summary(webhook: &Webhook, loaded: &LoadedConfig, dir: &Path) -> io::Result<()> {
    let secrets = loaded.known_secrets();
    let (suite, _) = SuiteRunFolder::redacted_summary(dir, &secrets, |_, _| {});
    let history = query_history(dir, &suite, &secrets).await.unwrap_or_default();
    let footer = crate::terminal::wording::view_command(dir);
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

async fn query_history(dir: &Path, suite: &SuiteRun, secrets: &Redactor) -> Option<Vec<CaseHistoryRow>> {
    let store = Arc::new(whole_store(Location::of(dir).ok()?, secrets));
    let parameters = &CaseHistoryRow::query_parameters(suite)?;
    let query = &CaseHistoryRow::query();
    let rows = store.with_snapshot(|view| async move { view.rows(query, parameters).await });
    rows.await.inspect_err(|error| tracing::warn!("the summary lacks the suite's history: {error}")).ok()
}
