//! App cards: advice on one app, from the user's folder or from a server.

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};

const MAX_CARD_BYTES: usize = 256 << 10;

#[derive(Debug, thiserror::Error)]
pub enum AppCardError {
    #[error("{}: {reason}", path.display())]
    File { path: PathBuf, reason: String },
    #[error("agent.app_cards.server_url cannot be used: {0}")]
    Server(String),
}

#[derive(Default)]
pub struct AppCardSource {
    /// Asked first.
    server: Option<(AppCardServer, reqwest::Client)>,
    /// The file for each bundle.
    local: HashMap<String, PathBuf>,
}

pub struct AppCardServer {
    pub url: String,
    pub timeout: Duration,
    pub attempts: u32,
}

pub fn read_card(path: &Path) -> Result<String, AppCardError> {
    let failed = |reason: String| AppCardError::File { path: path.to_owned(), reason };
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path)
        .and_then(|file| file.take(MAX_CARD_BYTES as u64 + 1).read_to_end(&mut bytes));
    read.map_err(|error| failed(error.to_string()))?;
    match events::decode_text(&bytes) {
        _ if bytes.len() > MAX_CARD_BYTES => {
            Err(failed(format!("it is over the limit of {} KiB", MAX_CARD_BYTES >> 10)))
        }
        (text, false) => Ok(text.replace("\r\n", "\n")),
        (_, true) => Err(failed("it is not UTF-8 text; save it with that encoding".to_owned())),
    }
}

impl AppCardSource {
    /// `folder` may hold an `app_cards.json`, which maps bundles to files beside it.
    pub fn new(folder: Option<&Path>, server: Option<AppCardServer>) -> Result<Self, AppCardError> {
        let mut cards = Self::default();
        if let Some(map) = folder.map(|folder| folder.join("app_cards.json")).filter(|map| map.exists()) {
            let names: HashMap<String, PathBuf> =
                serde_json::from_str(&read_card(&map)?).map_err(|error| AppCardError::File {
                    path: map.clone(),
                    reason: format!("{error}; it should be like {{\"com.example.shop\": \"shop.md\"}}"),
                })?;
            cards.local =
                names.into_iter().map(|(bundle, name)| (bundle, map.with_file_name("").join(name))).collect();
        }
        if let Some(server) = server {
            let url =
                reqwest::Url::parse(&server.url).map_err(|error| AppCardError::Server(error.to_string()))?;
            let client = llm::http_client(&url)
                .timeout(server.timeout)
                .build()
                .map_err(|error| AppCardError::Server(error.to_string()))?;
            cards.server = Some((server, client));
        }
        Ok(cards)
    }

    /// Also returns what went wrong on the way, which is no reason to stop a run.
    pub(crate) async fn look_up(&self, bundle: &str, goal: &str) -> (Option<String>, Vec<String>) {
        let mut troubles = Vec::new();
        if let Some((server, client)) = &self.server {
            let mut answer = ask(client, server, bundle, goal).await;
            for _ in 1..server.attempts {
                if answer.is_err() {
                    answer = ask(client, server, bundle, goal).await;
                }
            }
            match answer {
                Ok(Some(card)) => return (Some(card), troubles),
                Ok(None) => {}
                Err(error) => {
                    troubles.push(format!("the app card server gave no card for {bundle}: {error}"))
                }
            }
        }
        let local = self.local.get(bundle).map(|path| read_card(path)).transpose();
        let card = local.unwrap_or_else(|error| {
            troubles.push(format!("the app card for {bundle} cannot be read: {error}"));
            None
        });
        (card, troubles)
    }
}

async fn ask(
    client: &reqwest::Client,
    server: &AppCardServer,
    bundle: &str,
    goal: &str,
) -> Result<Option<String>, String> {
    let plainly = |error: reqwest::Error| error.without_url().to_string();
    let request = client
        .post(format!("{}/app-cards", server.url.trim_end_matches('/')))
        .json(&json!({"package_name": bundle, "instruction": goal}));
    let response = request.send().await.map_err(plainly)?;
    if response.status() == reqwest::StatusCode::NOT_FOUND {
        return Ok(None);
    }
    let (mut response, mut body) = (response.error_for_status().map_err(plainly)?, Vec::new());
    while let Some(chunk) = response.chunk().await.map_err(plainly)? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_CARD_BYTES {
            return Err(format!("it is over the limit of {} KiB", MAX_CARD_BYTES >> 10));
        }
    }
    let answer: Value = serde_json::from_slice(&body).map_err(|error| error.to_string())?;
    Ok(answer["app_card"].as_str().filter(|card| !card.trim().is_empty()).map(str::to_owned))
}
