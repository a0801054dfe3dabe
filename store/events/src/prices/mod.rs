//! Token prices by endpoint and model, and the cost of a call.

use std::sync::LazyLock;

use regex::Regex;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use url::Url;

use crate::{Price, Usage};

/// The built-in table of what is known about models, as JSON. This module reads its prices, and the `llm` crate
/// reads its families. `update_prices.py` writes the prices, and credits their source in `price_sources`.
pub const MODEL_TABLE_JSON: &str = include_str!("models.json");

static BUILT_IN: LazyLock<PriceTable> =
    LazyLock::new(|| serde_json::from_str(MODEL_TABLE_JSON).expect("the table is valid"));
/// A provider's reply may name a model with the date of its snapshot, such as `gpt-4.1-2025-04-14`.
static SNAPSHOT_DATE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("-20[0-9]{2}-?[0-9]{2}-?[0-9]{2}$").expect("the pattern is valid"));

#[derive(Deserialize)]
struct PriceTable {
    host_aliases: Vec<HostAlias>,
    prices: Prices,
}

/// A group of hosts that charge the prices of another host.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct HostAlias {
    #[serde(deserialize_with = "parse_regex")]
    hosts: Regex,
    /// The host whose prices apply. It is null for hosts that do not charge by the token.
    prices_of: Option<String>,
}

impl PriceTable {
    /// Returns the host whose prices apply at `host`, if the table lists them under another name.
    fn pricing_host(&self, host: &str) -> Option<&str> {
        self.host_aliases.iter().find(|alias| alias.hosts.is_match(host))?.prices_of.as_deref()
    }
}

/// Reads a regular expression of the built-in table.
pub fn parse_regex<'de, D: Deserializer<'de>>(input: D) -> Result<Regex, D::Error> {
    Regex::new(&String::deserialize(input)?).map_err(D::Error::custom)
}

/// The config's `prices` list, which extends and overrides the built-in prices.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Prices(Vec<PriceEntry>);

/// Defines a struct that has the given fields, followed by the price fields.
///
/// `#[serde(flatten)]` would share the fields too, but errors in a user's config would then lose their line
/// and the list of valid keys.
macro_rules! struct_with_price_fields {
    ($(#[$meta:meta])* struct $name:ident { $($fields:tt)* }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            $($fields)*
            #[serde(deserialize_with = "required_amount")]
            input: f64,
            #[serde(deserialize_with = "required_amount")]
            output: f64,
            #[serde(default, deserialize_with = "optional_amount")]
            cache_read: Option<f64>,
            #[serde(default, deserialize_with = "optional_amount")]
            cache_write: Option<f64>,
            /// The price of reasoning tokens. Without it, they cost the same as other output tokens.
            #[serde(default, deserialize_with = "optional_amount")]
            reasoning: Option<f64>,
        }
    };
}

struct_with_price_fields! {
    /// The price of each kind of token, in US dollars per million tokens.
    #[derive(Copy)]
    struct TokenPrice {}
}

struct_with_price_fields! {
    /// One item of a price list: a [`TokenPrice`], and the calls to which it applies.
    struct PriceEntry {
        model: String,
        /// A host, `host:port` or URL. An entry without an endpoint applies everywhere.
        endpoint: Option<String>,
        /// The entry applies only to prompts that have more input tokens than this.
        above: Option<u64>,
    }
}

/// The prices of one model at one endpoint, which may depend on the prompt's length.
pub struct PriceTiers(Vec<PriceTier>);

struct PriceTier {
    /// The tier applies only to prompts that have more input tokens than this.
    above: Option<u64>,
    price: TokenPrice,
}

impl Prices {
    /// Returns the tiers from the first source that lists `model`: the config's entries for this endpoint,
    /// the config's entries without an endpoint, or the built-in table. Sources are never mixed.
    pub fn find_tiers(&self, url: &Url, model: &str) -> PriceTiers {
        let pricing_host = url.host_str().and_then(|host| BUILT_IN.pricing_host(host));
        let pricing_url = pricing_host.and_then(|host| Url::parse(&format!("https://{host}")).ok());
        let tiers = self
            .select(model, Some(url))
            .or_else(|| self.select(model, None))
            .or_else(|| BUILT_IN.prices.select(model, Some(pricing_url.as_ref().unwrap_or(url))));
        PriceTiers(tiers.unwrap_or_default())
    }

    /// Returns the cost of a call that another program made, in US dollars. `endpoint` is a host or a URL.
    ///
    /// If the endpoint is unknown, a built-in price applies only if one endpoint alone lists the model.
    pub fn cost_of_imported_call(&self, endpoint: Option<&str>, model: &str, usage: &Usage) -> Option<f64> {
        let url = endpoint.and_then(|endpoint| {
            Url::parse(&if endpoint.contains("://") {
                endpoint.to_owned()
            } else {
                format!("https://{endpoint}")
            })
            .ok()
        });
        let tiers_of = |model: &str| match &url {
            Some(url) => Some(self.find_tiers(url, model)).filter(|tiers| !tiers.0.is_empty()),
            None => {
                self.select(model, None).or_else(|| BUILT_IN.prices.at_only_endpoint(model)).map(PriceTiers)
            }
        };
        let without_owner = model.rsplit('/').next().unwrap_or(model);
        let tiers = tiers_of(model).or_else(|| tiers_of(&SNAPSHOT_DATE.replace(without_owner, "")))?;
        tiers.price_for(usage)?.cost(usage, false)
    }

    /// Returns true if this list, and not only the built-in table, may have a price for `model`.
    pub fn mentions(&self, model: &str) -> bool {
        self.0.iter().any(|entry| model.to_ascii_lowercase().contains(&entry.model.to_ascii_lowercase()))
    }

    fn at_only_endpoint(&self, model: &str) -> Option<Vec<PriceTier>> {
        let entries: Vec<_> = self.0.iter().filter(|entry| entry.model.eq_ignore_ascii_case(model)).collect();
        let endpoint = &entries.first()?.endpoint;
        let is_one_endpoint = entries.iter().all(|entry| entry.endpoint == *endpoint);
        is_one_endpoint.then(|| entries.iter().map(|entry| entry.to_tier()).collect())
    }

    /// Returns the tiers for `model` at `url`, if there are any. If `url` is `None`, only entries without an
    /// endpoint match.
    fn select(&self, model: &str, url: Option<&Url>) -> Option<Vec<PriceTier>> {
        let matches_endpoint = |entry: &PriceEntry| match &entry.endpoint {
            Some(endpoint) => url.is_some_and(|url| endpoint_matches(endpoint, url)),
            None => url.is_none(),
        };
        let entries =
            self.0.iter().filter(|entry| entry.model.eq_ignore_ascii_case(model) && matches_endpoint(entry));
        let tiers: Vec<_> = entries.map(PriceEntry::to_tier).collect();
        (!tiers.is_empty()).then_some(tiers)
    }
}

/// Compares the hosts, and also the ports if `endpoint` has one.
fn endpoint_matches(endpoint: &str, url: &Url) -> bool {
    let address = endpoint.split_once("://").map_or(endpoint, |(_, address)| address);
    let Ok(endpoint) = Url::parse(&format!("{}://{address}", url.scheme())) else { return false };
    endpoint.host() == url.host() && (endpoint.port().is_none() || endpoint.port() == url.port())
}

impl PriceEntry {
    fn to_tier(&self) -> PriceTier {
        let Self { above, input, output, cache_read, cache_write, reasoning, .. } = *self;
        PriceTier { above, price: TokenPrice { input, output, cache_read, cache_write, reasoning } }
    }
}

impl PriceTiers {
    /// Creates one tier that applies to prompts of any length.
    pub fn flat(price: TokenPrice) -> Self {
        Self(vec![PriceTier { above: None, price }])
    }

    /// Returns the price of the highest tier that the prompt reaches.
    pub fn price_for(&self, usage: &Usage) -> Option<TokenPrice> {
        let reached = self.0.iter().filter(|tier| tier.above.is_none() || usage.input_tokens > tier.above);
        reached.max_by_key(|tier| tier.above).map(|tier| tier.price)
    }
}

impl TokenPrice {
    /// Converts to the form in the log, which has no reasoning price.
    pub fn to_logged_price(self) -> Price {
        Price {
            input: self.input,
            output: self.output,
            cache_read: self.cache_read,
            cache_write: self.cache_write,
        }
    }

    /// Returns the cost in US dollars. It is `None` if a needed count is unknown, or if the call used a kind
    /// of token that has no price.
    pub fn cost(self, usage: &Usage, has_reasoning: bool) -> Option<f64> {
        let cache_read = usage.cached_tokens.unwrap_or(0);
        let cache_write = usage.cache_write_tokens.unwrap_or(0);
        let uncached_input = usage.input_tokens?.saturating_sub(cache_read).saturating_sub(cache_write);
        let output = usage.output_tokens?;
        let reasoning = match (self.reasoning, usage.reasoning_tokens) {
            (Some(_), None) if has_reasoning => return None,
            (Some(_), Some(tokens)) => tokens.min(output),
            _ => 0,
        };
        let mut microdollars = 0.0;
        for (tokens, price) in [
            (uncached_input, Some(self.input)),
            (cache_read, self.cache_read),
            (cache_write, self.cache_write),
            (output - reasoning, Some(self.output)),
            (reasoning, self.reasoning),
        ] {
            if tokens > 0 {
                microdollars += tokens as f64 * price?;
            }
        }
        Some(microdollars / 1e6)
    }
}

fn required_amount<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    optional_amount(input)?.ok_or_else(|| D::Error::custom("this price is required"))
}

fn optional_amount<'de, D: Deserializer<'de>>(input: D) -> Result<Option<f64>, D::Error> {
    match Option::<f64>::deserialize(input)? {
        Some(amount) if !(amount.is_finite() && amount >= 0.0) => {
            Err(D::Error::custom("a price must be zero or more, in US dollars per million tokens"))
        }
        amount => Ok(amount),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cost(prices: &Prices, url: &str, model: &str, input: u64, cached: u64) -> Option<f64> {
        let usage = Usage { input_tokens: Some(input), cached_tokens: Some(cached), ..Usage::ZERO };
        prices.find_tiers(&url.parse().unwrap(), model).price_for(&usage)?.cost(&usage, false)
    }

    fn input_price(url: &str, model: &str, input_tokens: u64) -> Option<f64> {
        let usage = Usage { input_tokens: Some(input_tokens), ..Usage::ZERO };
        Some(Prices::default().find_tiers(&url.parse().unwrap(), model).price_for(&usage)?.input)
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
    fn another_agents_call_is_priced_only_if_its_price_is_beyond_doubt() {
        let usage = Usage { input_tokens: Some(1_000_000), ..Usage::ZERO };
        let cost = |endpoint, model| Prices::default().cost_of_imported_call(endpoint, model, &usage);
        let listed = cost(Some("https://api.openai.com/v1/"), "gpt-4.1-mini");
        assert!(listed > Some(0.0));
        for (endpoint, model, expected) in [
            (Some("api.openai.com"), "gpt-4.1-mini", listed),
            (None, "gpt-4.1-mini", listed),
            (None, "gpt-4.1-mini-2025-04-14", listed),
            (None, "openai/gpt-4.1-mini", listed),
            (Some("http://127.0.0.1:8000"), "gpt-4.1-mini", None),
            // This model has one price in China and another abroad.
            (None, "qwen3-vl-plus", None),
            (None, "gpt-4.1-mini-tuned", None),
        ] {
            assert_eq!(cost(endpoint, model), expected, "{model} at {endpoint:?}");
        }
    }

    #[test]
    fn config_replaces_every_built_in_tier() {
        let own = serde_json::from_str(r#"[{"model": "qwen3.7-plus", "input": 1, "output": 1}]"#).unwrap();
        assert_eq!(cost(&own, "https://dashscope.aliyuncs.com", "qwen3.7-plus", 200_000, 0), Some(0.2));
    }

    #[test]
    fn reasoning_with_its_own_price_must_be_counted() {
        let price: TokenPrice = serde_json::from_str(r#"{"input":0,"output":1,"reasoning":3}"#).unwrap();
        let usage = Usage { output_tokens: Some(1_000_000), reasoning_tokens: Some(500_000), ..Usage::ZERO };
        assert_eq!(price.cost(&usage, true), Some(2.0));
        assert_eq!(price.cost(&Usage { reasoning_tokens: None, ..usage }, true), None);
        assert_eq!(price.cost(&Usage { reasoning_tokens: None, ..usage }, false), Some(1.0));
    }
}
