//! A suite run's summary for the webhook, with what only its history can tell.

use std::path::Path;
use std::sync::Arc;

use events::{Mask, SuiteRun, format_timestamp};
use export::webhook::{Summary, Webhook};
use runs::{Location, SuiteFolder};
use runtime::Language;
use serde::Deserialize;

use crate::commands::runs_folder::whole_store;
use config::LoadedConfig;

pub async fn post_summary(webhook: &Webhook, loaded: &LoadedConfig, dir: &Path) -> Result<(), String> {
    let secrets = loaded.known_secrets();
    let (suite, _) = SuiteFolder::masked_summary(dir, &secrets, |_, _| {});
    let history = history_of(dir, &suite, &secrets).await.unwrap_or_default();
    let cases = |is_so: fn(&Past) -> bool| {
        history.iter().filter(|past| is_so(past)).map(|past| past.case_id.clone()).collect()
    };
    let summary = Summary {
        suite: &suite,
        failed_before: cases(|past| past.last_status.as_deref() == Some("failed")),
        flaky_in_history: cases(|past| past.trend == "flaky"),
        more: format!("harmonyrun view {}", export::shell_argument(dir)),
        is_chinese: loaded.config.agent.prompt_language == Language::Zh,
    };
    let client = llm::http_client(&webhook.url).build().map_err(|error| error.to_string())?;
    webhook
        .post(&client, &summary)
        .await
        .map_err(|why| format!("the webhook did not take the summary: {}", secrets.text(&why)))
}

#[derive(Deserialize)]
struct Past {
    case_id: String,
    trend: String,
    /// In whichever earlier suite run last judged it.
    last_status: Option<String>,
}

async fn history_of(dir: &Path, suite: &SuiteRun, secrets: &Mask) -> Option<Vec<Past>> {
    const QUERY: &str = "SELECT case_id, trend, last_status FROM case_history LEFT JOIN (
            SELECT suite_id, case_id, first_value(coalesce(reviewed_status, status) ORDER BY started_at DESC) AS last_status
            FROM runs WHERE is_final AND status IN ('passed', 'failed') AND started_at < CAST(CAST($2 AS TEXT) AS TIMESTAMPTZ) GROUP BY 1, 2
        ) AS earlier USING (suite_id, case_id) WHERE case_history.suite_id = CAST($1 AS TEXT)";
    let store = Arc::new(whole_store(Location::of(dir).ok()?, secrets));
    let parameters = &[suite.started.suite_id.clone(), format_timestamp(suite.started_at?)];
    let rows = store.with_snapshot(|snapshot| async move { snapshot.rows(QUERY, parameters).await }).await;
    rows.inspect_err(|error| tracing::warn!("the summary goes without the suite's history: {error}")).ok()
}
