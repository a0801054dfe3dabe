//! What tokens cost, by endpoint and model.

use events::{Price, Usage};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use url::Url;

use crate::family::MODEL_TABLE;

/// The config's `prices:` list, which extends and overrides the built-in prices.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Prices(pub Vec<PriceEntry>);

/// US dollars a million tokens.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PriceEntry {
    pub model: String,
    /// A host, `host:port` or URL. Without it the entry holds at every address.
    pub endpoint: Option<String>,
    /// The entry holds for prompts of more input tokens than this.
    pub above: Option<u64>,
    #[serde(deserialize_with = "amount")]
    pub input: f64,
    #[serde(deserialize_with = "amount")]
    pub output: f64,
    #[serde(default, deserialize_with = "optional_amount")]
    pub cache_read: Option<f64>,
    #[serde(default, deserialize_with = "optional_amount")]
    pub cache_write: Option<f64>,
    /// For reasoning tokens, where they cost other than `output`.
    #[serde(default, deserialize_with = "optional_amount")]
    pub reasoning: Option<f64>,
}

/// A profile's own price, in US dollars a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TokenPrice {
    #[serde(deserialize_with = "amount")]
    pub input: f64,
    #[serde(deserialize_with = "amount")]
    pub output: f64,
    #[serde(default, deserialize_with = "optional_amount")]
    pub cache_read: Option<f64>,
    #[serde(default, deserialize_with = "optional_amount")]
    pub cache_write: Option<f64>,
    #[serde(default, deserialize_with = "optional_amount")]
    pub reasoning: Option<f64>,
}

/// The entries for one model at one address.
pub(crate) struct PriceTiers(Vec<PriceEntry>);

impl Prices {
    /// The first of these that has the model: our entries for this address, ours for any, the table.
    pub(crate) fn price_tiers(&self, url: &Url, model: &str) -> PriceTiers {
        let select = |prices: &Self, address: Option<&Url>| -> Vec<_> {
            let applies = |entry: &&PriceEntry| match &entry.endpoint {
                Some(endpoint) => address.is_some_and(|url| is_at(endpoint, url)),
                None => address.is_none(),
            };
            prices
                .0
                .iter()
                .filter(|entry| entry.model.eq_ignore_ascii_case(model))
                .filter(applies)
                .cloned()
                .collect()
        };
        let alias = url.host_str().and_then(|host| MODEL_TABLE.pricing_host(host));
        let alias = alias.and_then(|host| Url::parse(&format!("https://{host}")).ok());
        let built_in = select(&MODEL_TABLE.prices, alias.as_ref().or(Some(url)));
        let sources = [select(self, Some(url)), select(self, None), built_in];
        PriceTiers(sources.into_iter().find(|entries| !entries.is_empty()).unwrap_or_default())
    }
}

fn is_at(endpoint: &str, url: &Url) -> bool {
    let address = endpoint.split_once("://").map_or(endpoint, |(_, address)| address);
    Url::parse(&format!("{}://{address}", url.scheme()))
        .is_ok_and(|own| own.host() == url.host() && (own.port().is_none() || own.port() == url.port()))
}

impl PriceTiers {
    pub fn flat(model: &str, price: TokenPrice) -> Self {
        let TokenPrice { input, output, cache_read, cache_write, reasoning } = price;
        let model = model.to_owned();
        Self(vec![PriceEntry {
            model,
            endpoint: None,
            above: None,
            input,
            output,
            cache_read,
            cache_write,
            reasoning,
        }])
    }

    pub fn entry_for(&self, usage: &Usage) -> Option<&PriceEntry> {
        let reached = self.0.iter().filter(|entry| entry.above.is_none() || usage.input_tokens > entry.above);
        reached.max_by_key(|entry| entry.above)
    }
}

impl PriceEntry {
    pub(crate) fn price(&self) -> Price {
        Price {
            input: self.input,
            output: self.output,
            cache_read: self.cache_read,
            cache_write: self.cache_write,
        }
    }

    /// `None` if a count is unknown, or tokens of some kind were used that have no price.
    pub(crate) fn cost(&self, usage: &Usage, has_reasoning: bool) -> Option<f64> {
        let cached = usage.cached_tokens.unwrap_or(0);
        let written = usage.cache_write_tokens.unwrap_or(0);
        let reasoning = match (self.reasoning, usage.reasoning_tokens) {
            (Some(_), None) if has_reasoning => return None,
            (Some(_), Some(tokens)) => tokens.min(usage.output_tokens?),
            _ => 0,
        };
        let kinds = [
            (usage.input_tokens?.saturating_sub(cached).saturating_sub(written), Some(self.input)),
            (cached, self.cache_read),
            (written, self.cache_write),
            (usage.output_tokens? - reasoning, Some(self.output)),
            (reasoning, self.reasoning),
        ];
        let mut used = kinds.into_iter().filter(|(tokens, _)| *tokens > 0);
        used.try_fold(0.0, |sum, (tokens, price)| Some(sum + tokens as f64 * price?)).map(|sum| sum / 1e6)
    }
}

/// What OpenRouter billed. With the user's own upstream key, `cost` is only OpenRouter's fee.
pub(crate) fn billed_cost(raw_usage: &Value) -> Option<f64> {
    let upstream = match raw_usage["is_byok"].as_bool() {
        Some(true) => raw_usage["cost_details"]["upstream_inference_cost"].as_f64()?,
        _ => 0.0,
    };
    Some(raw_usage["cost"].as_f64()? + upstream)
}

fn amount<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    optional_amount(input)?.ok_or_else(|| D::Error::custom("this price is required"))
}

fn optional_amount<'de, D: Deserializer<'de>>(input: D) -> Result<Option<f64>, D::Error> {
    match Option::<f64>::deserialize(input)? {
        Some(amount) if !(amount.is_finite() && amount >= 0.0) => {
            Err(D::Error::custom("a price is US dollars a million tokens, zero or more"))
        }
        amount => Ok(amount),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cost(prices: &Prices, url: &str, model: &str, input: u64, cached: u64) -> Option<f64> {
        let usage = Usage { input_tokens: Some(input), cached_tokens: Some(cached), ..Usage::ZERO };
        prices.price_tiers(&url.parse().unwrap(), model).entry_for(&usage)?.cost(&usage, false)
    }

    fn input_price(url: &str, model: &str, input_tokens: u64) -> Option<f64> {
        let usage = Usage { input_tokens: Some(input_tokens), ..Usage::ZERO };
        Some(Prices::default().price_tiers(&url.parse().unwrap(), model).entry_for(&usage)?.input)
    }

    #[test]
    fn a_built_in_price_is_chosen_by_endpoint_and_prompt_length() {
        let price = |host, tokens| input_price(&format!("https://{host}/v1"), "qwen3-vl-plus", tokens);
        let (china, abroad) = ("dashscope.aliyuncs.com", "dashscope-intl.aliyuncs.com");
        assert!(price(china, 9).is_some() && price(china, 9) < price(abroad, 9));
        assert_eq!(price(china, 32_000), price(china, 9));
        assert!(price(china, 32_001) > price(china, 32_000));
        assert_eq!(price("ws1.cn-beijing.maas.aliyuncs.com", 9), price(china, 9));
        assert_eq!(price("ws1.ap-southeast-1.maas.aliyuncs.com", 9), price(abroad, 9));
        assert_eq!(price("token-plan.cn-beijing.maas.aliyuncs.com", 9), None);
        assert_eq!(price("gateway.example", 9), None);
    }

    #[test]
    fn current_models_have_a_price_that_covers_cached_tokens() {
        let profile = crate::Profile::default();
        let default = crate::profile::Settings::resolve(&profile, &|_| Some("key".into())).unwrap();
        for (url, model) in [
            (default.base_url.as_str(), default.model.as_str()),
            ("https://api.anthropic.com", "claude-opus-5"),
            ("https://api.openai.com", "gpt-6.2-sol"),
            ("https://generativelanguage.googleapis.com", "gemini-3.8-flash"),
            ("https://api.deepseek.com", "deepseek-flash"),
            ("https://dashscope.aliyuncs.com", "qwen3-vl-plus"),
        ] {
            assert!(cost(&Prices::default(), url, model, 1000, 500) > Some(0.0), "{model}");
        }
    }

    #[test]
    fn config_replaces_every_built_in_tier() {
        let own = serde_json::from_str(r#"[{"model": "qwen3.7-plus", "input": 1, "output": 1}]"#).unwrap();
        assert_eq!(cost(&own, "https://dashscope.aliyuncs.com", "qwen3.7-plus", 200_000, 0), Some(0.2));
    }

    #[test]
    fn reasoning_with_its_own_price_must_be_counted() {
        let entry: PriceEntry =
            serde_json::from_str(r#"{"model":"m","input":0,"output":1,"reasoning":3}"#).unwrap();
        let usage = Usage { output_tokens: Some(1_000_000), reasoning_tokens: Some(500_000), ..Usage::ZERO };
        assert_eq!(entry.cost(&usage, true), Some(2.0));
        assert_eq!(entry.cost(&Usage { reasoning_tokens: None, ..usage }, true), None);
        assert_eq!(entry.cost(&Usage { reasoning_tokens: None, ..usage }, false), Some(1.0));
    }
}
