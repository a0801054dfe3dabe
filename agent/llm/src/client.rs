//! The client, and the loop of attempts that makes up one call.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use events::PriceTiers;
use events::{Json, LlmFailed, LlmReplied, Price, Usage};
use parking_lot::{Mutex, MutexGuard};
use reqwest::RequestBuilder;

use crate::attempt::CallAttempt;
use crate::attempt_error::AttemptError;
use crate::capabilities::{Capabilities, RequestAdjustment, RequestFeatures};
use crate::error_message::{choose_hint, format_message, redact_url};
use crate::partial_reply::PartialReply;
use crate::profile::{ProfileSettings, Vendor};
use crate::prompt::Prompt;
use crate::protocol::Protocol;
use crate::{
    CallOptions, Coordinates, Error, ErrorKind, ModelRequest, Prices, Profile, ProfileError, Reply, http,
    text_tool_calls,
};

/// A client for one model at one URL.
///
/// Clones share their connections, and what they have learnt about the request features that the model
/// rejects.
#[derive(Clone)]
pub struct Client {
    settings: Arc<ProfileSettings>,
    price_tiers: Arc<PriceTiers>,
    capabilities: Arc<Mutex<Capabilities>>,
    http: reqwest::Client,
}

/// An update that [`Client::call`] reports while it runs.
#[derive(Debug)]
pub enum CallProgress<'a> {
    /// The next part of the reply's text. A reply that is not streamed arrives as one part.
    Text(&'a str),
    /// The next part of the model's reasoning.
    Reasoning(&'a str),
    /// An attempt failed, so the text reported so far must be discarded. The last attempt is reported too.
    Failed(LlmFailed),
}

/// The tokens that one attempt used, and what they cost.
#[derive(Default)]
struct AttemptCost {
    usage: Usage,
    raw_usage: Option<Json>,
    /// This is `None` if no price is known, or if the provider reported the cost itself.
    price: Option<Price>,
    cost_usd: Option<f64>,
}

impl Client {
    /// Resolves `profile` without using the network. `variable` looks up an environment variable by name, and
    /// is asked for API keys and proxies.
    pub fn new(
        profile: &Profile,
        prices: &Prices,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, ProfileError> {
        let variable = |name: &str| Some(variable(name)?.trim().to_owned()).filter(|value| !value.is_empty());
        let settings = ProfileSettings::resolve(profile, &variable)?;
        let price_tiers = match settings.traits.price {
            Some(price) => PriceTiers::flat(price),
            None => prices.find_tiers(&settings.base_url, &settings.model),
        };
        Ok(Self {
            http: http::client_for(&settings, &variable)?,
            price_tiers: Arc::new(price_tiers),
            capabilities: Arc::new(Mutex::new(settings.capabilities)),
            settings: Arc::new(settings),
        })
    }

    /// Returns the provider's name in lower case, as the log stores it.
    pub fn provider(&self) -> &'static str {
        self.settings.provider
    }

    /// Returns the model's name as the profile spells it, or the provider's default model.
    pub fn model(&self) -> &str {
        &self.settings.model
    }

    /// Returns the unit in which the model gives a point on a screenshot.
    pub fn coordinates(&self) -> Coordinates {
        self.settings.traits.coordinates.unwrap_or_default()
    }

    /// Returns whether the images of a request are sent to the model. This becomes false during a call in
    /// which the model rejects images, so check it again after a call whose answer depends on one.
    pub fn takes_images(&self) -> bool {
        self.capabilities().images
    }

    /// Returns the URL to which requests go, without any password or query.
    pub fn url(&self) -> String {
        redact_url(&self.settings.url(self.capabilities().protocol, false))
    }

    /// Returns warnings about the profile for the user, such as kwargs that have no effect.
    pub fn warnings(&self) -> &[String] {
        &self.settings.warnings
    }

    /// Returns the API key and the profile's other secrets, longest first. The caller must redact them.
    pub fn secrets(&self) -> &[String] {
        &self.settings.secrets
    }

    /// Sends `request` until the model replies or no attempt is left. The reply's tool calls get the ids
    /// `{call_id}-1`, `{call_id}-2` and so on.
    ///
    /// If the provider rejects a feature of the request, such as its temperature, the request is changed and
    /// sent again at once. That does not count towards [`CallOptions::attempts`].
    pub async fn call(
        &self,
        call_id: &str,
        request: &ModelRequest,
        options: &CallOptions,
        mut progress: impl FnMut(CallProgress<'_>) + Send,
    ) -> Result<Reply, Error> {
        let stream = options.stream && self.settings.may_stream;
        let timeout = self.settings.timeout.unwrap_or(options.timeout);
        let mut capabilities = *self.capabilities();
        // Each adjustment is made at most once, so that contradictory errors cannot cause an endless loop.
        let mut adjustments = Vec::new();
        let mut attempt_number = 0;
        let mut counted_failures = 0;
        loop {
            attempt_number += 1;
            let protocol = capabilities.protocol;
            let (http_request, sent) = self.build_request(request, capabilities, stream);
            let mut attempt = CallAttempt::new(protocol, self.settings.vendor, &mut progress);
            let outcome = attempt.run(http_request, stream, timeout).await;
            let CallAttempt { mut partial, started, first_token, .. } = attempt;
            let duration_ms = Some(millis(started.elapsed()));
            let AttemptCost { usage, raw_usage, price, cost_usd } = self.compute_charge(protocol, &partial);

            let Err(failure) = outcome else {
                // The guess helped, so later calls keep it.
                if adjustments.last() == Some(&RequestAdjustment::GuessOmitForcedTool) {
                    self.capabilities().apply(RequestAdjustment::GuessOmitForcedTool);
                }
                text_tool_calls::recover(&mut partial, &request.tools);
                let event = LlmReplied {
                    call_id: call_id.to_owned(),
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
            };

            let untried = capabilities.adjustments(sent, &failure).find(|next| !adjustments.contains(next));
            let (delay, hint) = if let Some(adjustment) = untried {
                adjustments.push(adjustment);
                capabilities.apply(adjustment);
                if adjustment != RequestAdjustment::GuessOmitForcedTool {
                    self.capabilities().apply(adjustment);
                }
                (Some(Duration::ZERO), adjustment.retry_notice().to_owned())
            } else {
                counted_failures += 1;
                (options.delay_after(counted_failures, &failure), choose_hint(&self.settings, &failure, sent))
            };
            let message = format_message(&self.settings, protocol, &failure, &hint);
            progress(CallProgress::Failed(LlmFailed {
                call_id: call_id.to_owned(),
                attempt: Some(attempt_number),
                error: message.clone(),
                retry_in_ms: delay.map(millis),
                cut_off_after_bytes: cut_off_after_bytes(&failure, &partial),
                usage,
                raw_usage,
                cost_usd,
                duration_ms,
            }));
            match delay {
                Some(delay) => tokio::time::sleep(delay).await,
                None => {
                    return Err(Error { kind: failure.kind, finish_reason: partial.finish_reason, message });
                }
            }
        }
    }

    fn capabilities(&self) -> MutexGuard<'_, Capabilities> {
        self.capabilities.lock()
    }

    /// Builds the HTTP request for one attempt, and lists the features in it that a model may reject.
    fn build_request(
        &self,
        request: &ModelRequest,
        capabilities: Capabilities,
        stream: bool,
    ) -> (RequestBuilder, RequestFeatures) {
        let protocol = capabilities.protocol;
        let mut prompt = Prompt::new(request, self.settings.cache_marks);
        prompt.restrict_to(capabilities);
        let temperature = self.settings.temperature.filter(|_| capabilities.temperature);
        let features = RequestFeatures {
            images: prompt.has_images(),
            forced_tool: prompt.forced_tool.is_some() && protocol != Protocol::Ollama,
            temperature: temperature.is_some(),
            earlier_turns: prompt.turns().next().is_some(),
            may_switch_protocol: self.settings.may_switch_protocol,
        };
        let url = self.settings.url(protocol, stream);
        let body = protocol.build_body(&self.settings, &prompt, temperature, stream);
        (self.http.post(url).headers(self.settings.headers.clone()).json(&body), features)
    }

    fn compute_charge(&self, protocol: Protocol, partial: &PartialReply) -> AttemptCost {
        let Some(raw) = &partial.raw_usage else { return AttemptCost::default() };
        let usage = protocol.parse_usage(raw);
        let mut charge = AttemptCost { usage, raw_usage: Some(Json::of(raw)), price: None, cost_usd: None };
        // Only OpenRouter's `cost` is known to be in US dollars. Other vendors may use any currency.
        if self.settings.vendor == Vendor::OpenRouter
            && let Some(billed) = billed_cost(raw)
        {
            charge.cost_usd = Some(billed);
        } else if let Some(price) = self.price_tiers.price_for(&usage) {
            charge.price = Some(price.to_logged_price());
            charge.cost_usd = price.cost(&usage, !partial.reasoning.is_empty());
        }
        charge
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Client")
            .field("provider", &self.provider())
            .field("model", &self.model())
            .field("url", &self.url())
            .finish_non_exhaustive()
    }
}

/// Returns how much output had arrived when the reply was cut off, or `None` if it failed in another way.
fn cut_off_after_bytes(failure: &AttemptError, partial: &PartialReply) -> Option<u64> {
    let is_cut_off = match failure.kind {
        ErrorKind::Timeout | ErrorKind::IncompleteReply => true,
        ErrorKind::StreamError | ErrorKind::BadReply | ErrorKind::Overloaded => partial.has_output(),
        _ => false,
    };
    is_cut_off.then(|| partial.output_bytes())
}

/// Converts to milliseconds, rounded down to a whole microsecond.
fn millis(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1000.0
}

/// Returns what OpenRouter billed, in US dollars. If the user brought their own key for the upstream
/// provider, `cost` is only OpenRouter's fee, so the upstream cost is added.
fn billed_cost(raw_usage: &serde_json::Value) -> Option<f64> {
    let upstream = match raw_usage["is_byok"].as_bool() {
        Some(true) => raw_usage["cost_details"]["upstream_inference_cost"].as_f64()?,
        _ => 0.0,
    };
    Some(raw_usage["cost"].as_f64()? + upstream)
}
