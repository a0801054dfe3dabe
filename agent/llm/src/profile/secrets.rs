//! Collects the secrets in a profile, so that they can be redacted.

use serde_json::Value;
use url::Url;

use super::Profile;

impl Profile {
    /// Returns the keys, secret headers and passwords in the profile, longest first. The profile need not be
    /// valid.
    pub fn secrets(&self) -> Vec<String> {
        let mut secrets = Vec::new();
        for url in [&self.base_url, &self.api_base].into_iter().flatten() {
            collect_from_url(url, &mut secrets);
        }
        for (name, value) in &self.kwargs {
            collect_from_value(name, value, &mut secrets);
        }
        sort_longest_first(secrets)
    }
}

/// Sorts the secrets, and removes empty and repeated ones. Redacting the longest first never leaves a part of
/// a secret that contains another.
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
            for (name, value) in fields {
                collect_from_value(name, value, secrets);
            }
        }
        Value::Number(number) if is_secret_name(name) => secrets.push(number.to_string()),
        Value::String(text) if is_secret_name(name) => {
            secrets.push(text.trim().to_owned());
            // A server's error may quote the token of `Bearer token` without the first word.
            if let Some((_, token)) = text.trim().split_once(' ') {
                secrets.push(token.trim().to_owned());
            }
        }
        Value::String(text) => collect_from_url(text, secrets),
        _ => {}
    }
}

fn collect_from_url(text: &str, secrets: &mut Vec<String>) {
    let Ok(url) = Url::parse(text) else { return };
    if let Some(password) = url.password() {
        secrets.push(password.to_owned());
    }
    for (name, value) in url.query_pairs() {
        if is_secret_name(&name) {
            secrets.push(value.into_owned());
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[track_caller]
    fn check(profile: Value, expected: &[&str]) {
        assert_eq!(serde_json::from_value::<Profile>(profile).unwrap().secrets(), expected);
    }

    #[test]
    fn secrets_are_found_by_name_and_in_urls() {
        check(json!({"kwargs": {"api_key": 1234, "openai_api_key": " 1234 ", "password": ""}}), &["1234"]);
        check(json!({"kwargs": {"headers": {"X-Auth": "Bearer abc"}}}), &["Bearer abc", "abc"]);
        check(json!({"base_url": "https://me:one@model.invalid/?key=three&version=2"}), &["three", "one"]);
        check(json!({"kwargs": {"proxy": "socks5://me:one@proxy.invalid"}}), &["one"]);
        check(json!({"kwargs": {"max_tokens": 9, "prompt_cache_key": "suite"}}), &[]);
    }
}
