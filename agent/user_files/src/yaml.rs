//! The YAML parser's settings.

use serde::de::DeserializeOwned;

/// Parses YAML. JSON is a subset of YAML, so this function accepts JSON too.
pub(crate) fn parse<T: DeserializeOwned>(text: &str) -> Result<T, serde_saphyr::Error> {
    // Many test cases may share one anchor, so the number of aliases for each anchor is not limited.
    let budget = serde_saphyr::budget! { enforce_alias_anchor_ratio: false };
    // Only `true` and `false` are booleans, so that the words `on` and `no` stay strings.
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false, budget: budget };
    serde_saphyr::from_str_with_options(text, options)
}
