//! The secret values that a profile holds.

use serde_json::Value;
use url::Url;

use super::Profile;

impl Profile {
    /// The keys, secret headers and passwords written in the profile, whether or not it resolves.
    pub fn secrets(&self) -> Vec<String> {
        let mut secrets = Vec::new();
        self.base_url.iter().chain(&self.api_base).for_each(|url| collect_from_url(url, &mut secrets));
        self.kwargs.iter().for_each(|(name, value)| collect_from_value(name, value, &mut secrets));
        sort_longest_first(secrets)
    }
}

/// Longest first, so that replacing one never leaves a piece of another.
pub(super) fn sort_longest_first(mut secrets: Vec<String>) -> Vec<String> {
    secrets.retain(|secret| !secret.is_empty());
    secrets.sort_by(|left, right| right.len().cmp(&left.len()).then_with(|| left.cmp(right)));
    secrets.dedup();
    secrets
}

fn is_secret_name(name: &str) -> bool {
    let name = name.to_lowercase();
    ["auth", "secret", "password", "cookie", "credential", "signature"].iter().any(|word| name.contains(word))
        || name.ends_with("token")
        || (name.ends_with("key") && name != "prompt_cache_key")
}

fn collect_from_value(name: &str, value: &Value, secrets: &mut Vec<String>) {
    match value {
        Value::Object(fields) => {
            fields.iter().for_each(|(name, value)| collect_from_value(name, value, secrets))
        }
        Value::Number(number) if is_secret_name(name) => secrets.push(number.to_string()),
        Value::String(text) if is_secret_name(name) => {
            secrets.push(text.trim().to_owned());
            // A server may echo the token of `Bearer token` alone.
            secrets.extend(text.trim().split_once(' ').map(|(_, token)| token.trim().to_owned()));
        }
        Value::String(text) => collect_from_url(text, secrets),
        _ => {}
    }
}

fn collect_from_url(text: &str, secrets: &mut Vec<String>) {
    let Ok(url) = Url::parse(text) else { return };
    secrets.extend(url.password().map(str::to_owned));
    secrets.extend(
        url.query_pairs().filter(|(name, _)| is_secret_name(name)).map(|(_, value)| value.into_owned()),
    );
}
