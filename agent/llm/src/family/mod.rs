//! The built-in table of what is known about each family of models. Its data is in `models.json`, which
//! is in the `events` crate because importers need its prices.

mod traits;

use std::sync::LazyLock;

use events::{MODEL_TABLE_JSON, parse_regex};
use regex::Regex;
use serde::Deserialize;

pub use traits::{Coordinates, ModelTraits};
pub(crate) use traits::{OpenAiProtocol, SendReasoning};

use crate::profile::Vendor;

pub(crate) static MODEL_TABLE: LazyLock<ModelTable> =
    LazyLock::new(|| serde_json::from_str(MODEL_TABLE_JSON).expect("the table is valid"));

#[derive(Deserialize)]
pub(crate) struct ModelTable {
    families: Vec<ModelFamily>,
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

impl ModelTable {
    /// Combines the traits of every row that applies. A later row overrides an earlier one.
    pub fn traits(&self, model: &str, vendor: Vendor) -> ModelTraits {
        let name = model.rsplit('/').next().unwrap_or(model).to_lowercase();
        self.families
            .iter()
            .filter(|family| family.vendor.is_none_or(|only| only == vendor) && family.models.is_match(&name))
            .fold(ModelTraits::default(), |earlier, family| family.traits.or(earlier))
    }
}

#[cfg(test)]
mod tests {
    use events::{Prices, Usage};

    #[test]
    fn current_models_have_a_price_that_covers_cached_tokens() {
        let profile = crate::Profile::default();
        let default = crate::profile::ProfileSettings::resolve(&profile, &|_| Some("key".into())).unwrap();
        let usage = Usage { input_tokens: Some(1000), cached_tokens: Some(500), ..Usage::ZERO };
        for (url, model) in [
            (default.base_url.as_str(), default.model.as_str()),
            ("https://api.anthropic.com", "claude-opus-5"),
            ("https://api.openai.com", "gpt-6.2-sol"),
            ("https://generativelanguage.googleapis.com", "gemini-3.8-flash"),
            ("https://api.deepseek.com", "deepseek-flash"),
            ("https://dashscope.aliyuncs.com", "qwen3-vl-plus"),
        ] {
            let price = Prices::default().find_tiers(&url.parse().unwrap(), model).price_for(&usage);
            assert!(price.and_then(|price| price.cost(&usage, false)) > Some(0.0), "{model}");
        }
    }
}
