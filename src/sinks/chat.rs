//! Posts a suite run's summary to the webhook.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use config::LoadedConfig;
use events::{Redactor, SuiteRun};
use export::webhook::{CaseHistoryRow, Summary, SummaryLanguage, Webhook};
use index::StoreLocation;
use runs::{MediaChoice, SuiteRunFolder};

use crate::commands::runs_folder::whole_store;

/// Posts the summary of the suite run at `location`. The error is a redacted message.
///
/// If the index does not answer within `max_wait`, the summary is posted without the cases' trends.
pub async fn post_summary(
    webhook: &Webhook,
    loaded: &LoadedConfig,
    location: &StoreLocation,
    max_wait: Duration,
) -> io::Result<()> {
    let secrets = loaded.known_secrets();
    let named = location.selection();
    let (suite, _) = SuiteRunFolder::redacted_summary(&named.fetch(MediaChoice::None)?, &secrets, |_, _| {});
    let history = query_history(location, &suite, &secrets, max_wait).await.unwrap_or_default();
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
    max_wait: Duration,
) -> Option<Vec<CaseHistoryRow>> {
    let store = Arc::new(whole_store(location.clone(), secrets));
    let parameters = CaseHistoryRow::query_parameters(suite)?;
    let rows = run_or_abandon(max_wait, move || {
        let (query, parameters) = (&CaseHistoryRow::query(), &parameters);
        let rows = store.with_snapshot(|view| async move { view.rows(query, parameters).await });
        tokio::runtime::Handle::current().block_on(rows).map_err(|error| io::Error::other(error.to_string()))
    });
    rows.await.inspect_err(|error| tracing::warn!("the summary lacks the suite's history: {error}")).ok()
}

/// Runs a query of the index on another thread, which is abandoned after `max_wait`.
async fn run_or_abandon<T: Send + 'static>(
    max_wait: Duration,
    query: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let answer = tokio::time::timeout(max_wait, tokio::task::spawn_blocking(query)).await;
    answer.map_err(|_| io::Error::new(io::ErrorKind::TimedOut, "the index did not answer in time"))??
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_query_that_blocks_is_abandoned() {
        let (_sender, never) = std::sync::mpsc::channel::<()>();
        let blocked =
            run_or_abandon(Duration::from_millis(10), move || never.recv().map_err(io::Error::other));
        assert_eq!(blocked.await.unwrap_err().kind(), io::ErrorKind::TimedOut);
        assert_eq!(run_or_abandon(Duration::MAX, || Ok(7)).await.unwrap(), 7);
    }
}
