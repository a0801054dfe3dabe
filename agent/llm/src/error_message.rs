//! Writes the message for a failed attempt: what happened, the provider's own words, and what to do.

use url::Url;

use crate::ErrorKind;
use crate::attempt_error::AttemptError;
use crate::capabilities::RequestFeatures;
use crate::profile::ProfileSettings;
use crate::protocol::Protocol;
use crate::retry::MAX_RETRY_DELAY;

const MAX_DETAIL_CHARS: usize = 400;
/// Shorter secrets are placeholders such as `none`, and redacting them would garble the message.
const MIN_SECRET_BYTES: usize = 6;

/// Returns a message on one line that contains no secret. `hint` becomes its last sentence.
pub(crate) fn format_message(
    settings: &ProfileSettings,
    protocol: Protocol,
    failure: &AttemptError,
    hint: &str,
) -> String {
    // Redaction comes first, so that shortening cannot leave a part of a secret behind.
    let detail = shorten(&redact(&failure.detail, &settings.secrets));
    let detail = detail.trim_end_matches('.');
    let url = redact_url(&settings.url(protocol, false));
    format!("{} at {url} {}: {detail}. {hint}.", settings.model, failure.kind.cause())
}

/// Returns what the user can do about `failure`.
pub(crate) fn choose_hint(
    settings: &ProfileSettings,
    failure: &AttemptError,
    sent: RequestFeatures,
) -> String {
    let hint = failure.kind.hint();
    if let Some(delay) = failure.retry_after
        && failure.kind.is_transient()
        && delay > MAX_RETRY_DELAY
    {
        return format!("The provider asks you to wait {} s; try again after that", delay.as_secs());
    }
    match (failure.kind, &settings.key_source) {
        (ErrorKind::Auth, Some(source)) => format!("{hint} (it came from {source})"),
        (ErrorKind::Auth, None) => "No key was sent; set the profile's kwargs.api_key".to_owned(),
        (ErrorKind::BadRequest, _) if sent.images => {
            format!("{hint}. If the model reads only text, set agent.perception_mode to a11y")
        }
        _ => hint.to_owned(),
    }
}

/// Removes the user name, password and query, any of which may hold a key.
pub(crate) fn redact_url(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

fn redact(text: &str, secrets: &[String]) -> String {
    let mut text = text.to_owned();
    for secret in secrets.iter().filter(|secret| secret.len() >= MIN_SECRET_BYTES) {
        text = text.replace(secret, "[secret]");
    }
    text
}

/// Puts `text` on one line, and truncates it to `MAX_DETAIL_CHARS`.
fn shorten(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    events::truncate(&words.take(MAX_DETAIL_CHARS).collect::<Vec<_>>().join(" "), MAX_DETAIL_CHARS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(detail: &str, expected: &str) {
        assert_eq!(shorten(&redact(detail, &["sk-123456".to_owned(), "none".to_owned()])), expected);
    }

    #[test]
    fn a_detail_becomes_one_short_line_without_secrets() {
        check(" Bad\r\n\tkey\u{1b} sk-123456 ", "Bad key [secret]");
        check("none of the tools", "none of the tools");
        check(&"错".repeat(400), &"错".repeat(400));
        check(&"错".repeat(401), &format!("{}…", "错".repeat(400)));
    }
}
