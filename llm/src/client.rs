//! A resolved profile, and the attempts that make up a call.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use events::{Json, LlmFailed, LlmReplied, Price, Usage};
use serde_json::Value;

use crate::attempt::Attempt;
use crate::draft::Draft;
use crate::prices::{Tariff, billed_cost};
use crate::profile::{Settings, Vendor};
use crate::prompt::Prompt;
use crate::rejection::Rejection;
use crate::retry::{MAX_WAIT, Refused, Sent};
use crate::{CallOptions, Error, ErrorKind, Prices, Profile, ProfileError, Reply, Request, http};

const MAX_DETAIL_CHARS: usize = 400;
/// Shorter values are stand-ins such as `none`, and replacing them would garble a message.
const MIN_SECRET_CHARS: usize = 6;

/// One model at one address. Clones share their connections.
#[derive(Clone)]
pub struct Client {
    settings: Arc<Settings>,
    tariff: Arc<Tariff>,
    refused: Arc<Refused>,
    http: reqwest::Client,
}

/// What happens during a call.
#[derive(Debug)]
pub enum Progress<'a> {
    /// More of the reply's text; all of it at once where it is not streamed.
    Text(&'a str),
    Reasoning(&'a str),
    /// An attempt failed, and the text reported so far is void. The last attempt is reported too.
    Failed(LlmFailed),
}

impl Client {
    /// Resolves `profile` without contacting anything. `variable` looks up keys and proxies by name.
    pub fn new(
        profile: &Profile,
        prices: &Prices,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, ProfileError> {
        let variable = |name: &str| Some(variable(name)?.trim().to_owned()).filter(|value| !value.is_empty());
        let settings = Settings::resolve(profile, &variable)?;
        Ok(Self {
            http: http::client_for(&settings, &variable)?,
            tariff: Arc::new(prices.tariff(&settings.base_url, &settings.model)),
            refused: Arc::default(),
            settings: Arc::new(settings),
        })
    }

    /// The provider's name in lower case, for the log.
    pub fn provider(&self) -> &'static str {
        self.settings.provider
    }

    pub fn model(&self) -> &str {
        &self.settings.model
    }

    /// How the model gives a point on a screenshot.
    pub fn coordinates(&self) -> crate::Coordinates {
        crate::Coordinates::default()
    }

    /// Whether the model is sent the images of a request.
    pub fn takes_images(&self) -> bool {
        true
    }

    /// Where requests go, without any password or query.
    pub fn url(&self) -> String {
        let url = self.settings.url(false);
        format!("{}{}", url.origin().ascii_serialization(), url.path())
    }

    /// What the user should hear about the profile, such as kwargs that have no effect.
    pub fn warnings(&self) -> &[String] {
        &self.settings.warnings
    }

    /// The key and every other secret value of the profile, to be masked.
    pub fn secrets(&self) -> &[String] {
        &self.settings.secrets
    }

    /// Sends `request` until it is answered or no attempt is left. The reply's tool calls get the ids
    /// `{call_id}-1`, `{call_id}-2` and so on.
    pub async fn call(
        &self,
        call_id: &str,
        request: &Request,
        options: &CallOptions,
        mut progress: impl FnMut(Progress<'_>) + Send,
    ) -> Result<Reply, Error> {
        let stream = options.stream && self.settings.may_stream;
        let timeout = self.settings.timeout.unwrap_or(options.timeout);
        let (mut number, mut failures) = (0, 0);
        loop {
            number += 1;
            let (body, sent) = self.body(request, stream);
            let post =
                self.http.post(self.settings.url(stream)).headers(self.settings.headers.clone()).json(&body);
            drop(body);
            let mut attempt = Attempt::new(&self.settings, &mut progress);
            let outcome = tokio::time::timeout(timeout, attempt.exchange(post, stream)).await;
            let Attempt { draft, started, first_token, .. } = attempt;
            let duration_ms = Some(millis(started.elapsed()));
            let (usage, price, cost_usd) = self.meter(&draft);
            let raw_usage = draft.raw_usage.as_ref().map(Json::of);
            let call_id = call_id.to_owned();

            let rejection = match outcome {
                Ok(Ok(())) => {
                    let event = LlmReplied {
                        call_id,
                        turn: Some(self.settings.protocol.turn(&draft).into()),
                        usage,
                        raw_usage,
                        price,
                        cost_usd,
                        duration_ms,
                        first_token_ms: first_token.map(millis),
                        ..LlmReplied::default()
                    };
                    return Ok(draft.into_reply(event));
                }
                Ok(Err(rejection)) => rejection,
                Err(_) => Rejection::new(ErrorKind::Timeout, format!("no whole reply within {timeout:?}")),
            };
            let adapted = self.refused.learn(sent, &rejection);
            failures += u32::from(!adapted);
            let wait = if adapted { Some(Duration::ZERO) } else { options.wait_after(failures, &rejection) };
            let is_cut_off = match rejection.kind {
                ErrorKind::Timeout | ErrorKind::CutStream => true,
                ErrorKind::StreamError | ErrorKind::BadReply | ErrorKind::Overloaded => draft.has_output(),
                _ => false,
            };
            let cut_off_after_bytes = is_cut_off.then(|| draft.output_bytes());
            let error = Error {
                kind: rejection.kind,
                finish: draft.finish,
                message: self.explain(&rejection, adapted),
            };
            progress(Progress::Failed(LlmFailed {
                call_id,
                attempt: Some(number),
                error: error.to_string(),
                retry_in_ms: wait.map(millis),
                cut_off_after_bytes,
                usage,
                raw_usage,
                cost_usd,
                duration_ms,
            }));
            tokio::time::sleep(wait.ok_or(error)?).await;
        }
    }

    fn body(&self, request: &Request, stream: bool) -> (Value, Sent) {
        let mut prompt = Prompt::of(request, self.settings.cache_marks);
        prompt.forced_tool.take_if(|_| self.refused.forced_tool.load(Ordering::Relaxed));
        let temperature =
            self.settings.temperature.filter(|_| !self.refused.temperature.load(Ordering::Relaxed));
        let sent = Sent { temperature: temperature.is_some(), forced_tool: prompt.forced_tool.is_some() };
        (self.settings.protocol.body(&self.settings, &prompt, temperature, stream), sent)
    }

    /// The usage, the price applied to it, and the cost. A billed cost needs no price.
    fn meter(&self, draft: &Draft) -> (Usage, Option<Price>, Option<f64>) {
        let Some(raw) = &draft.raw_usage else { return (Usage::default(), None, None) };
        let usage = self.settings.protocol.usage(raw);
        // Elsewhere a field named `cost` may be in any currency.
        if let Some(billed) = billed_cost(raw).filter(|_| self.settings.vendor == Vendor::OpenRouter) {
            return (usage, None, Some(billed));
        }
        let entry = self.tariff.entry_for(&usage);
        let cost = entry.and_then(|entry| entry.cost(&usage, !draft.reasoning.is_empty()));
        (usage, entry.map(|entry| entry.price()), cost)
    }

    fn explain(&self, rejection: &Rejection, adapted: bool) -> String {
        let kind = rejection.kind;
        let mut detail = rejection.detail.clone();
        for secret in self.secrets().iter().filter(|secret| secret.len() >= MIN_SECRET_CHARS) {
            detail = detail.replace(secret, "[secret]");
        }
        let words =
            detail.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
        let mut detail = words.take(MAX_DETAIL_CHARS).collect::<Vec<_>>().join(" ");
        if let Some((end, _)) = detail.char_indices().nth(MAX_DETAIL_CHARS) {
            detail.replace_range(end.., "…");
        }
        let remedy = match (rejection.retry_after, &self.settings.key_source) {
            _ if adapted => "Asking again without that setting".to_owned(),
            (Some(wait), _) if kind.is_transient() && wait > MAX_WAIT => {
                format!("It asks for a wait of {} s; try again after that", wait.as_secs())
            }
            (_, Some(source)) if kind == ErrorKind::Auth => {
                format!("{} (it came from {source})", kind.remedy())
            }
            (_, None) if kind == ErrorKind::Auth => {
                "No key was sent; set the profile's kwargs.api_key".to_owned()
            }
            _ => kind.remedy().to_owned(),
        };
        let detail = detail.trim_end_matches('.');
        format!("{} at {} {}: {detail}. {remedy}.", self.model(), self.url(), kind.cause())
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = out.debug_struct("Client");
        out.field("provider", &self.provider()).field("model", &self.model()).field("url", &self.url());
        out.finish_non_exhaustive()
    }
}

fn millis(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1000.0
}
