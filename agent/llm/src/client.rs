//! A resolved profile, and the attempts that make up a call.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use events::{Json, LlmFailed, LlmReplied, Price, Usage};
use serde_json::Value;
use url::Url;

use crate::attempt::Attempt;
use crate::attempt_error::AttemptError;
use crate::capabilities::{Adjustment, Capabilities, RequestFeatures};
use crate::partial_reply::PartialReply;
use crate::prices::{PriceTiers, billed_cost};
use crate::profile::{Settings, Vendor};
use crate::prompt::Prompt;
use crate::protocol::Protocol;
use crate::retry::MAX_RETRY_DELAY;
use crate::{
    CallOptions, Coordinates, Error, ErrorKind, Prices, Profile, ProfileError, Reply, Request, http,
    text_tool_calls,
};

const MAX_DETAIL_CHARS: usize = 400;
/// Shorter values are stand-ins such as `none`, and replacing them would garble a message.
const MIN_SECRET_CHARS: usize = 6;

/// One model at one address. Clones share their connections, and what they learn from refusals.
#[derive(Clone)]
pub struct Client {
    settings: Arc<Settings>,
    price_tiers: Arc<PriceTiers>,
    capabilities: Arc<Mutex<Capabilities>>,
    http: reqwest::Client,
}

/// What happens during a call.
#[derive(Debug)]
pub enum CallProgress<'a> {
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
        let price_tiers = match settings.traits.price {
            Some(price) => PriceTiers::flat(&settings.model, price),
            None => prices.price_tiers(&settings.base_url, &settings.model),
        };
        Ok(Self {
            http: http::client_for(&settings, &variable)?,
            price_tiers: Arc::new(price_tiers),
            capabilities: Arc::new(Mutex::new(settings.capabilities)),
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
    pub fn coordinates(&self) -> Coordinates {
        self.settings.traits.coordinates.unwrap_or_default()
    }

    /// Whether the model is sent the images of a request. This turns false during a call in which the model
    /// refuses an image, so check it after a call whose answer depends on one.
    pub fn takes_images(&self) -> bool {
        self.capabilities().images
    }

    /// Where requests go, without any password or query.
    pub fn url(&self) -> String {
        without_secrets(&self.settings.url(self.capabilities().protocol, false))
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
        mut progress: impl FnMut(CallProgress<'_>) + Send,
    ) -> Result<Reply, Error> {
        let stream = options.stream && self.settings.may_stream;
        let timeout = self.settings.timeout.unwrap_or(options.timeout);
        let (mut number, mut failures) = (0, 0);
        let mut capabilities = *self.capabilities();
        // Each adjustment is made once in a call, so that contradictory refusals cannot make it loop.
        let mut adjustments = Vec::new();
        loop {
            number += 1;
            let protocol = capabilities.protocol;
            let url = self.settings.url(protocol, stream);
            let (body, sent) = self.build_body(request, capabilities, stream);
            let post = self.http.post(url).headers(self.settings.headers.clone()).json(&body);
            drop(body);
            let mut attempt = Attempt::new(protocol, self.settings.vendor, &mut progress);
            let outcome = tokio::time::timeout(timeout, attempt.exchange(post, stream)).await;
            let Attempt { mut partial, started, first_token, .. } = attempt;
            let duration_ms = Some(millis(started.elapsed()));
            let (usage, price, cost_usd) = self.meter(protocol, &partial);
            let raw_usage = partial.raw_usage.as_ref().map(Json::of);
            let call_id = call_id.to_owned();

            let failure = match outcome {
                Ok(Ok(())) => {
                    if adjustments.last() == Some(&Adjustment::GuessOmitForcedTool) {
                        self.capabilities().apply(Adjustment::GuessOmitForcedTool);
                    }
                    text_tool_calls::recover(&mut partial, &request.tools);
                    let event = LlmReplied {
                        call_id,
                        turn: Some(protocol.build_turn(&partial).into()),
                        usage,
                        raw_usage,
                        price,
                        cost_usd,
                        duration_ms,
                        first_token_ms: first_token.map(millis),
                        ..LlmReplied::default()
                    };
                    return Ok(partial.into_reply(event));
                }
                Ok(Err(failure)) => failure,
                Err(_) => AttemptError::new(ErrorKind::Timeout, format!("no whole reply within {timeout:?}")),
            };
            let adjustment = capabilities.adjustments(sent, &failure).find(|new| !adjustments.contains(new));
            let wait = if let Some(adjustment) = adjustment {
                adjustments.push(adjustment);
                capabilities.apply(adjustment);
                if adjustment != Adjustment::GuessOmitForcedTool {
                    self.capabilities().apply(adjustment);
                }
                Some(Duration::ZERO)
            } else {
                failures += 1;
                options.delay_after(failures, &failure)
            };
            let is_cut_off = match failure.kind {
                ErrorKind::Timeout | ErrorKind::IncompleteReply => true,
                ErrorKind::StreamError | ErrorKind::BadReply | ErrorKind::Overloaded => partial.has_output(),
                _ => false,
            };
            let cut_off_after_bytes = is_cut_off.then(|| partial.output_bytes());
            let error = Error {
                kind: failure.kind,
                finish_reason: partial.finish_reason,
                message: self.explain(protocol, &failure, &self.hint(&failure, sent, adjustment)),
            };
            progress(CallProgress::Failed(LlmFailed {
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

    fn capabilities(&self) -> MutexGuard<'_, Capabilities> {
        self.capabilities.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn build_body(
        &self,
        request: &Request,
        capabilities: Capabilities,
        stream: bool,
    ) -> (Value, RequestFeatures) {
        let mut prompt = Prompt::new(request, self.settings.cache_marks);
        prompt.restrict_to(capabilities);
        let temperature = self.settings.temperature.filter(|_| capabilities.temperature);
        let sent = RequestFeatures {
            images: prompt.has_images(),
            forced_tool: prompt.forced_tool.is_some() && capabilities.protocol != Protocol::Ollama,
            temperature: temperature.is_some(),
            earlier_turns: prompt.turns().next().is_some(),
            may_switch_protocol: self.settings.may_switch_protocol,
        };
        (capabilities.protocol.build_body(&self.settings, &prompt, temperature, stream), sent)
    }

    /// The usage, the price applied to it, and the cost. A billed cost needs no price.
    fn meter(&self, protocol: Protocol, partial: &PartialReply) -> (Usage, Option<Price>, Option<f64>) {
        let Some(raw) = &partial.raw_usage else { return (Usage::default(), None, None) };
        let usage = protocol.parse_usage(raw);
        // Elsewhere a field named `cost` may be in any currency.
        if let Some(billed) = billed_cost(raw).filter(|_| self.settings.vendor == Vendor::OpenRouter) {
            return (usage, None, Some(billed));
        }
        let entry = self.price_tiers.entry_for(&usage);
        let cost = entry.and_then(|entry| entry.cost(&usage, !partial.reasoning.is_empty()));
        (usage, entry.map(|entry| entry.price()), cost)
    }

    fn explain(&self, protocol: Protocol, failure: &AttemptError, hint: &str) -> String {
        let mut detail = failure.detail.clone();
        for secret in self.secrets().iter().filter(|secret| secret.len() >= MIN_SECRET_CHARS) {
            detail = detail.replace(secret, "[secret]");
        }
        let words =
            detail.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
        let mut detail = words.take(MAX_DETAIL_CHARS).collect::<Vec<_>>().join(" ");
        if let Some((end, _)) = detail.char_indices().nth(MAX_DETAIL_CHARS) {
            detail.replace_range(end.., "…");
        }
        let (detail, url) =
            (detail.trim_end_matches('.'), without_secrets(&self.settings.url(protocol, false)));
        format!("{} at {url} {}: {detail}. {hint}.", self.model(), failure.kind.cause())
    }

    fn hint(&self, failure: &AttemptError, sent: RequestFeatures, adjustment: Option<Adjustment>) -> String {
        if let Some(adjustment) = adjustment {
            return adjustment.retry_notice().to_owned();
        }
        let kind = failure.kind;
        match (failure.retry_after, &self.settings.key_source) {
            (Some(wait), _) if kind.is_transient() && wait > MAX_RETRY_DELAY => {
                format!("It asks for a wait of {} s; try again after that", wait.as_secs())
            }
            (_, Some(source)) if kind == ErrorKind::Auth => {
                format!("{} (it came from {source})", kind.hint())
            }
            (_, None) if kind == ErrorKind::Auth => {
                "No key was sent; set the profile's kwargs.api_key".to_owned()
            }
            _ if kind == ErrorKind::BadRequest && sent.images => {
                format!("{}. If the model reads only text, set agent.perception_mode to a11y", kind.hint())
            }
            _ => kind.hint().to_owned(),
        }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = out.debug_struct("Client");
        out.field("provider", &self.provider()).field("model", &self.model()).field("url", &self.url());
        out.finish_non_exhaustive()
    }
}

fn without_secrets(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

fn millis(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1000.0
}
