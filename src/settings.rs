//! Loads the config, and opens the destinations that it names: the team store, OTLP, a chat or a repository.

use std::path::Path;

use config::{ChatService, LoadedConfig, Otlp, WEBHOOK_URL};
use export::feedback::Repository;
use export::webhook::{Webhook, WebhookFormat};
use index::{DetailLevel, StoreClient};
use reqwest::Url;

use crate::error::{CliError, CliResult};

/// Loads the config. On first use, this writes one to start from.
pub fn load(named: Option<&Path>) -> CliResult<LoadedConfig> {
    Ok(with_otlp_secrets(LoadedConfig::load(named)?))
}

/// Loads the config for a command that can do without a file, and so creates none.
pub fn load_if_present(named: Option<&Path>) -> CliResult<LoadedConfig> {
    Ok(with_otlp_secrets(LoadedConfig::load_if_present(named)?))
}

/// Loads the variables alone, with the default config.
pub fn without_config() -> CliResult<LoadedConfig> {
    Ok(with_otlp_secrets(LoadedConfig::without_config()?))
}

fn with_otlp_secrets(mut loaded: LoadedConfig) -> LoadedConfig {
    loaded.otlp_secrets = otlp::header_secrets(&|name| loaded.variables.get(name));
    loaded
}

/// Returns the OTLP settings for a command with these `options`, or `None` if no endpoint is set.
pub fn otlp_settings(
    loaded: &LoadedConfig,
    options: &Otlp,
) -> Result<Option<otlp::OtlpSettings>, otlp::SettingsError> {
    let viewer_url = options.viewer_url.clone().or(loaded.config.otlp.viewer_url.clone());
    let viewer_url = viewer_url.unwrap_or_else(|| format!("http://localhost:{}", viewer::DEFAULT_PORT));
    otlp::OtlpSettings::read(&|name| loaded.otlp_variable(options, name), viewer_url)
}

/// Returns the repository that the variable `name` names, if it is set.
pub fn repository(loaded: &LoadedConfig, name: &str) -> CliResult<Option<Repository>> {
    let parse = |text: String| {
        text.parse().map_err(|expected| CliError::usage(format!("{name} is `{text}`")).help(expected))
    };
    loaded.variables.get(name).map(parse).transpose()
}

/// Returns how much of each run the config says to push.
pub fn push_detail(loaded: &LoadedConfig) -> DetailLevel {
    if loaded.config.team.media { DetailLevel::Media } else { DetailLevel::Logs }
}

impl From<index::StoreError> for CliError {
    fn from(error: index::StoreError) -> Self {
        if matches!(error, index::StoreError::Invalid(_)) { Self::usage(error) } else { Self::error(error) }
    }
}

/// Opens the team's store at `url`. With `may_create`, an empty bucket or folder becomes a store.
pub async fn open_team_store(loaded: &LoadedConfig, url: &str, may_create: bool) -> CliResult<StoreClient> {
    Ok(StoreClient::open(url, &|name| loaded.variables.get(name), may_create).await?)
}

/// Returns the webhook, if one is set.
pub fn webhook(loaded: &LoadedConfig) -> CliResult<Option<Webhook>> {
    let Some(address) = loaded.webhook_address() else { return Ok(None) };
    let url = Url::parse(address.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| {
        CliError::usage("the webhook's address does not begin with https://")
            .help(format!("see {WEBHOOK_URL} or webhook.url"))
    })?;
    let named = loaded.config.webhook.chat.map(|service| match service {
        ChatService::Feishu => WebhookFormat::Feishu,
        ChatService::Wecom => WebhookFormat::WeCom,
        ChatService::Dingtalk => WebhookFormat::DingTalk,
        ChatService::Slack => WebhookFormat::Slack,
    });
    let chat = named.or(WebhookFormat::from_url(&url)).ok_or_else(|| {
        let host = url.host_str().unwrap_or("");
        CliError::usage(format!("cannot tell which chat service the webhook at {host} belongs to"))
            .help("set webhook.chat to feishu, wecom, dingtalk or slack")
    })?;
    Ok(Some(Webhook { url, chat, secret: loaded.webhook_secret() }))
}
