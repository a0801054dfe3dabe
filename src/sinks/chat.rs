//! A suite run's summary for the webhook, with what only its history can tell.

use std::path::Path;
use std::sync::Arc;

use agent::Language;
use export::webhook::{Summary, Webhook};
use migrations::{Location, SuiteFolder};
use serde::Deserialize;
use store::Store;
use store::compare::{Change, Siblings, changes_between};

use crate::config::Loaded;
use crate::terminal::indexing_progress;

pub async fn post_summary(webhook: &Webhook, loaded: &Loaded, dir: &Path) -> Result<(), String> {
    let secrets = loaded.known_secrets();
    let (suite, _) = SuiteFolder::masked_summary(dir, &secrets, |_, _| {});
    let before = Siblings::of(dir).previous().map(SuiteFolder::summary);
    let changes = before.iter().flat_map(|before| changes_between(before, &suite));
    let summary = Summary {
        suite: &suite,
        still_failing: changes
            .filter(|case| case.change == Change::StillFailing)
            .map(|case| case.case)
            .collect(),
        flaky_in_history: flaky_cases(dir, &suite.started.suite_id).await.unwrap_or_default(),
        more: format!("harmonyrun view {}", export::shell_argument(dir)),
        is_chinese: loaded.config.agent.prompt_language == Language::Zh,
    };
    let client = llm::http_client(&webhook.url).build().map_err(|error| error.to_string())?;
    webhook
        .post(&client, &summary)
        .await
        .map_err(|why| format!("the webhook did not take the summary: {}", secrets.text(&why)))
}

async fn flaky_cases(dir: &Path, suite_id: &str) -> Option<Vec<String>> {
    #[derive(Deserialize)]
    struct Row {
        case_id: String,
    }
    const QUERY: &str =
        "SELECT case_id FROM case_history WHERE trend = 'flaky' AND suite_id = CAST($1 AS TEXT)";
    let (store, suite) =
        (Arc::new(Store::of_root(Location::of(dir).ok()?, indexing_progress())), &[suite_id.to_owned()]);
    let rows =
        store.with_snapshot(|snapshot| async move { snapshot.rows::<Row>(QUERY, suite).await }).await.ok()?;
    Some(rows.into_iter().map(|row| row.case_id).collect())
}
