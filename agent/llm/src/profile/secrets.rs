//! The secret values that a profile holds.

use serde_json::Value;
use url::Url;

use super::Profile;

impl Profile {
    /// The keys, secret headers and passwords written in the profile, whether or not it resolves.
    pub fn secrets(&self) -> Vec<String> {
        let mut found = Vec::new();
        self.base_url.iter().chain(&self.api_base).for_each(|url| in_url(url, &mut found));
        self.kwargs.iter().for_each(|(name, value)| in_value(name, value, &mut found));
        tidy(found)
    }
}

/// Longest first, so that replacing one never leaves a piece of another.
pub(super) fn tidy(mut secrets: Vec<String>) -> Vec<String> {
    secrets.retain(|secret| !secret.is_empty());
    secrets.sort_by(|left, right| right.len().cmp(&left.len()).then_with(|| left.cmp(right)));
    secrets.dedup();
    secrets
}

fn is_secret(name: &str) -> bool {
    let name = name.to_lowercase();
    ["auth", "secret", "password", "cookie", "credential", "signature"].iter().any(|word| name.contains(word))
        || name.ends_with("token")
        || (name.ends_with("key") && name != "prompt_cache_key")
}

fn in_value(name: &str, value: &Value, found: &mut Vec<String>) {
    match value {
        Value::Object(fields) => fields.iter().for_each(|(name, value)| in_value(name, value, found)),
        Value::Number(number) if is_secret(name) => found.push(number.to_string()),
        Value::String(text) if is_secret(name) => {
            found.push(text.trim().to_owned());
            // A server may echo the token of `Bearer token` alone.
            found.extend(text.trim().split_once(' ').map(|(_, token)| token.trim().to_owned()));
        }
        Value::String(text) => in_url(text, found),
        _ => {}
    }
}

fn in_url(text: &str, found: &mut Vec<String>) {
    let Ok(url) = Url::parse(text) else { return };
    found.extend(url.password().map(str::to_owned));
    found.extend(url.query_pairs().filter(|(name, _)| is_secret(name)).map(|(_, value)| value.into_owned()));
}
