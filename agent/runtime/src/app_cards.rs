//! App cards. A card is advice for the model on one app, and comes from the user's folder or from a server.

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};

const MAX_CARD_BYTES: usize = 256 << 10;

/// Why app cards cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum AppCardError {
    /// A card, or the file that lists the cards, cannot be read.
    #[error("{}: {reason}", path.display())]
    File {
        /// The file that is at fault.
        path: PathBuf,
        /// What is wrong with the file.
        reason: String,
    },
    /// The server's URL is invalid, or no client can be built for it.
    #[error("agent.app_cards.server_url cannot be used: {0}")]
    Server(String),
}

/// Why the server gave no card. This is only ever shown as a warning.
#[derive(Debug, thiserror::Error)]
enum FetchError {
    #[error("{0}")]
    Http(reqwest::Error),
    #[error("it is over the limit of {} KiB", MAX_CARD_BYTES >> 10)]
    TooLarge,
    #[error(transparent)]
    InvalidJson(#[from] serde_json::Error),
}

/// Finds the card for an app. The default source has no cards.
#[derive(Default)]
pub struct AppCardSource {
    /// The server, which is asked before the local files are.
    server: Option<(AppCardServer, reqwest::Client)>,
    /// The path of each card, by bundle name.
    local: HashMap<String, PathBuf>,
}

/// The settings for a server of app cards.
pub struct AppCardServer {
    /// The base URL, to which `/app-cards` is added.
    pub url: String,
    /// The time limit for one request.
    pub timeout: Duration,
    /// How many times a request is tried in all.
    pub attempts: u32,
}

/// Reads a card's file. Fails if the file is not text or is larger than 256 KiB.
pub fn read_card(path: &Path) -> Result<String, AppCardError> {
    let file_error = |reason: String| AppCardError::File { path: path.to_owned(), reason };
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path)
        .and_then(|file| file.take(MAX_CARD_BYTES as u64 + 1).read_to_end(&mut bytes));
    read.map_err(|error| file_error(error.to_string()))?;
    if bytes.len() > MAX_CARD_BYTES {
        return Err(file_error(format!("it is over the limit of {} KiB", MAX_CARD_BYTES >> 10)));
    }
    let (text, has_invalid_bytes) = events::decode_text(&bytes);
    if has_invalid_bytes {
        return Err(file_error("it is not UTF-8 text; save it with that encoding".to_owned()));
    }
    Ok(text.replace("\r\n", "\n"))
}

impl AppCardSource {
    /// Creates a source. `folder` may have an `app_cards.json`, which maps bundle names to files beside it.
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

    /// Returns the card for `bundle`, and warnings about anything that went wrong. No such problem stops a run.
    pub(crate) async fn look_up(&self, bundle: &str, goal: &str) -> (Option<String>, Vec<String>) {
        let mut warnings = Vec::new();
        if let Some((server, client)) = &self.server {
            let mut answer = fetch_card(client, server, bundle, goal).await;
            for _ in 1..server.attempts {
                if answer.is_err() {
                    answer = fetch_card(client, server, bundle, goal).await;
                }
            }
            match answer {
                Ok(Some(card)) => return (Some(card), warnings),
                Ok(None) => {}
                Err(error) => {
                    warnings.push(format!("the app card server gave no card for {bundle}: {error}"))
                }
            }
        }
        let local = self.local.get(bundle).map(|path| read_card(path)).transpose();
        let card = local.unwrap_or_else(|error| {
            warnings.push(format!("the app card for {bundle} cannot be read: {error}"));
            None
        });
        (card, warnings)
    }
}

async fn fetch_card(
    client: &reqwest::Client,
    server: &AppCardServer,
    bundle: &str,
    goal: &str,
) -> Result<Option<String>, FetchError> {
    // Remove the URL from errors, because it may contain a token.
    let without_url = |error: reqwest::Error| FetchError::Http(error.without_url());
    let request = client
        .post(format!("{}/app-cards", server.url.trim_end_matches('/')))
        .json(&json!({"package_name": bundle, "instruction": goal}));
    let response = request.send().await.map_err(without_url)?;
    if response.status() == reqwest::StatusCode::NOT_FOUND {
        return Ok(None);
    }
    let mut response = response.error_for_status().map_err(without_url)?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(without_url)? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_CARD_BYTES {
            return Err(FetchError::TooLarge);
        }
    }
    let answer: Value = serde_json::from_slice(&body)?;
    Ok(answer["app_card"].as_str().filter(|card| !card.trim().is_empty()).map(str::to_owned))
}
