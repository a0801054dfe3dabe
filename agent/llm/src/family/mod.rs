//! The built-in table of what is known about each family of models. Its data is in `models.json`.

mod traits;

use std::sync::LazyLock;

use regex::Regex;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

pub use traits::{Coordinates, ModelTraits};
pub(crate) use traits::{OpenAiProtocol, SendReasoning};

use crate::Prices;
use crate::profile::Vendor;

pub(crate) static MODEL_TABLE: LazyLock<ModelTable> =
    LazyLock::new(|| serde_json::from_str(include_str!("models.json")).expect("the table is valid"));

#[derive(Deserialize)]
pub(crate) struct ModelTable {
    families: Vec<ModelFamily>,
    host_aliases: Vec<HostAlias>,
    /// The built-in prices. `update_prices.py` writes them, and credits their source in `price_sources`.
    pub prices: Prices,
}

/// One row of the table, which gives some traits to a group of models.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ModelFamily {
    /// The reason for the row, for people who read the table.
    #[serde(rename = "about")]
    _about: String,
    /// The row applies if this matches the model's name, in lower case and without any `owner/`.
    #[serde(deserialize_with = "parse_regex")]
    models: Regex,
    /// If this is set, the row applies only at that vendor.
    vendor: Option<Vendor>,
    traits: ModelTraits,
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

impl ModelTable {
    /// Combines the traits of every row that applies. A later row overrides an earlier one.
    pub fn traits(&self, model: &str, vendor: Vendor) -> ModelTraits {
        let name = model.rsplit('/').next().unwrap_or(model).to_lowercase();
        self.families
            .iter()
            .filter(|family| family.vendor.is_none_or(|only| only == vendor) && family.models.is_match(&name))
            .fold(ModelTraits::default(), |earlier, family| family.traits.or(earlier))
    }

    /// Returns the host whose prices apply at `host`, if the table lists them under another name.
    pub fn pricing_host(&self, host: &str) -> Option<&str> {
        self.host_aliases.iter().find(|alias| alias.hosts.is_match(host))?.prices_of.as_deref()
    }
}

fn parse_regex<'de, D: Deserializer<'de>>(input: D) -> Result<Regex, D::Error> {
    Regex::new(&String::deserialize(input)?).map_err(D::Error::custom)
}
