//! What each chat's bot takes, and how it says no.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::Utc;
use hmac::{Hmac, Mac};
use reqwest::{Client, Url};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::Sha256;

use super::Summary;

const TIMEOUT: Duration = Duration::from_secs(10);
const PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(3)];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Chat {
    Feishu,
    WeCom,
    DingTalk,
    Slack,
}

impl Chat {
    pub fn at(url: &Url) -> Option<Self> {
        match url.host_str()? {
            "open.feishu.cn" | "open.larksuite.com" => Some(Self::Feishu),
            "qyapi.weixin.qq.com" => Some(Self::WeCom),
            "oapi.dingtalk.com" => Some(Self::DingTalk),
            "hooks.slack.com" => Some(Self::Slack),
            _ => None,
        }
    }
}

pub struct Webhook {
    /// It is a credential, and is never shown.
    pub url: Url,
    pub chat: Chat,
    /// For a bot of Feishu or DingTalk that checks signatures.
    pub secret: Option<String>,
}

fn signature(key: &str, message: &str) -> String {
    let mac = Hmac::<Sha256>::new_from_slice(key.as_bytes()).expect("a key can have any length");
    BASE64_STANDARD.encode(mac.chain_update(message).finalize().into_bytes())
}

/// These chats read `<at …>`, `<@…>` and `@…` in plain text as mentions, and have no escape for them.
fn without_mentions(text: &str) -> String {
    text.replace('<', "＜").replace('@', "＠")
}

fn for_slack(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

impl Webhook {
    fn request(&self, summary: &Summary) -> (Url, Value) {
        let (mut url, now) = (self.url.clone(), Utc::now());
        let mut body = match self.chat {
            Chat::Feishu => {
                json!({"msg_type": "text", "content": {"text": summary.text(15_000, without_mentions)}})
            }
            Chat::WeCom => {
                json!({"msgtype": "text", "text": {"content": summary.text(2048, without_mentions)}})
            }
            Chat::DingTalk => {
                json!({"msgtype": "text", "text": {"content": summary.text(15_000, without_mentions)}})
            }
            Chat::Slack => {
                json!({"text": summary.text(4000, for_slack), "mrkdwn": false, "unfurl_links": false})
            }
        };
        match (self.chat, &self.secret) {
            (Chat::Feishu, Some(secret)) => {
                let seconds = now.timestamp().to_string();
                (body["sign"], body["timestamp"]) =
                    (signature(&format!("{seconds}\n{secret}"), "").into(), seconds.into());
            }
            (Chat::DingTalk, Some(secret)) => {
                let millis = now.timestamp_millis().to_string();
                let sign = signature(secret, &format!("{millis}\n{secret}"));
                url.query_pairs_mut().append_pair("timestamp", &millis).append_pair("sign", &sign);
            }
            _ => {}
        }
        (url, body)
    }

    /// It is tried again only where it cannot have arrived, so that nobody is told twice.
    pub async fn post(&self, client: &Client, summary: &Summary<'_>) -> Result<(), String> {
        let (url, body) = self.request(summary);
        let mut pauses = PAUSES.into_iter();
        loop {
            let sent = client.post(url.clone()).timeout(TIMEOUT).json(&body).send().await;
            let Err(refusal) = self.outcome_of(sent).await else { return Ok(()) };
            match pauses.next().zip(refusal.pause_factor) {
                Some((pause, factor)) => tokio::time::sleep(pause * factor).await,
                None => return Err(refusal.why),
            }
        }
    }

    async fn outcome_of(&self, sent: reqwest::Result<reqwest::Response>) -> Result<(), Refusal> {
        let response = sent.map_err(|error| Refusal {
            pause_factor: error.is_connect().then_some(1),
            why: crate::root_cause(&error.without_url()).to_string(),
        })?;
        let (status, text) = (response.status(), response.text().await.unwrap_or_default());
        // Feishu, WeCom and DingTalk refuse with a 200 and a code.
        let reply: Value = serde_json::from_str(&text).unwrap_or_default();
        let is_taken = match self.chat {
            Chat::Feishu => reply["code"] == 0 || reply["StatusCode"] == 0,
            Chat::WeCom | Chat::DingTalk => reply["errcode"] == 0,
            Chat::Slack => true,
        };
        if status.is_success() && is_taken {
            return Ok(());
        }
        let pause_factor = match self.chat {
            Chat::Feishu if reply["code"] == FEISHU_RATE_LIMIT => Some(RATE_LIMIT_PAUSE_FACTOR),
            _ => matches!(status.as_u16(), 429 | 503).then_some(1),
        };
        Err(Refusal {
            why: format!("HTTP {} {}", status.as_u16(), &text[..text.floor_char_boundary(300)]),
            pause_factor,
        })
    }
}

/// Feishu answers with this code when it is busy, as on the hour and the half hour.
const FEISHU_RATE_LIMIT: u32 = 11232;
const RATE_LIMIT_PAUSE_FACTOR: u32 = 4;

/// Why a message was not taken.
struct Refusal {
    why: String,
    /// How many times the usual pause to wait before another try. With `None`, there is no other try.
    pause_factor: Option<u32>,
}
