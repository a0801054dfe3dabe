//! The chat, the farm, the team's store and the repositories that the user has named. None has a default.

use export::feedback::Repository;
use export::webhook::{Chat, Webhook};
use reqwest::Url;

use index::{Detail, Place};

use super::{Loaded, Team, Variables};
use crate::failure::{Failure, Outcome};

pub const ISSUE_REPOSITORY: &str = "HARMONYRUN_GITHUB_REPO";
pub const STORAGE_REPOSITORY: &str = "HARMONYRUN_FEEDBACK_STORAGE_REPO";
pub const FARM_URL: &str = "HARMONYRUN_FARM_URL";
pub const FARM_TOKEN: &str = "HARMONYRUN_FARM_TOKEN";
pub const MCP_TOKEN: &str = "HARMONYRUN_MCP_TOKEN";
pub(super) const WEBHOOK_URL: &str = "HARMONYRUN_WEBHOOK_URL";
const WEBHOOK_SECRET: &str = "HARMONYRUN_WEBHOOK_SECRET";

impl Variables {
    pub fn repository(&self, name: &str) -> Outcome<Option<Repository>> {
        let parse = |text: String| {
            text.parse().map_err(|expected| Failure::usage(format!("{name} is `{text}`")).help(expected))
        };
        self.get(name).map(parse).transpose()
    }
}

impl Team {
    pub fn detail(&self) -> Detail {
        if self.media { Detail::Media } else { Detail::Logs }
    }
}

impl From<index::Error> for Failure {
    fn from(error: index::Error) -> Self {
        if matches!(error, index::Error::Wrong(_)) { Self::usage(error) } else { Self::error(error) }
    }
}

impl Loaded {
    /// With `may_create`, an empty place becomes one.
    pub async fn team_store(&self, url: &str, may_create: bool) -> Outcome<Place> {
        Ok(Place::open(url, &|name| self.variables.get(name), may_create).await?)
    }

    fn webhook_address(&self) -> Option<String> {
        self.variables.get(WEBHOOK_URL).or(self.config.webhook.url.clone())
    }

    fn webhook_secret(&self) -> Option<String> {
        self.variables
            .get(WEBHOOK_SECRET)
            .or(self.config.webhook.secret.clone())
            .map(|secret| secret.trim().to_owned())
    }

    pub(super) fn webhook_credentials(&self) -> impl Iterator<Item = String> {
        self.webhook_address().into_iter().chain(self.webhook_secret())
    }

    pub fn webhook(&self) -> Outcome<Option<Webhook>> {
        let Some(address) = self.webhook_address() else { return Ok(None) };
        let url = Url::parse(address.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| {
            Failure::usage("the webhook's address does not begin with https://")
                .help(format!("see {WEBHOOK_URL} or webhook.url"))
        })?;
        let chat = self.config.webhook.chat.or(Chat::at(&url)).ok_or_else(|| {
            Failure::usage(format!(
                "the webhook at {} is not known by its address",
                url.host_str().unwrap_or("")
            ))
            .help("set webhook.chat to feishu, wecom, dingtalk or slack")
        })?;
        Ok(Some(Webhook { url, chat, secret: self.webhook_secret() }))
    }
}
