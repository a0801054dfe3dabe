//! Finds the keys and passwords in another agent's run. Nobody has declared them, so they are found by their form.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::PASSWORD_PLACEHOLDER;
use super::redactor::{Redactor, Secret};
use super::stated::stated_passwords;
use crate::{BlockKind, Body, Event, Json};

/// A run with more is a dump of credentials, and a redactor for all of them would be slow to build.
const MAX_CREDENTIALS: usize = 10_000;
const MIN_VALUE_LENGTH: usize = 3;
/// A schema or an example has these where a request has the real value.
const STAND_INS: [&str; 14] = [
    "string",
    "str",
    "none",
    "null",
    "true",
    "false",
    "required",
    "optional",
    "password",
    "secret",
    "omit",
    "include",
    "your_api_key",
    "__redacted__",
];

/// Matches a key by the prefix that its issuer gives it, and the credentials in a header, a URL or a command line.
static BY_FORM: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = concat!(
        r"(?-u)((?:sk-[\w-]{20,}|AKIA[0-9A-Z]{16}|AIza[\w-]{35}|gh[pousr]_\w{30,}|github_pat_\w{30,}|xox[abprs]-[\w-]{20,}",
        r"|hf_[A-Za-z0-9]{30,}|eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}))",
        r"|Bearer ([\w.~+/=-]{16,})|uthorization: Basic ([\w+/=]{8,})|://[\w.%+-]+:([\w.%+!$*~-]+)@",
        r#"|--(?:password|passwd|api-key|token)(?: |\\*", ?\\*")([\w.~+/%!@#*][\w.~+/%!@#*-]*[0-9][\w.~+/%!@#*-]*)"#,
    );
    Regex::new(pattern).expect("the pattern is valid")
});

/// Matches the name of a secret. It is searched for alone, because that is much faster than with the value.
static SECRET_NAME: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = concat!(
        r"(?i-u:passw(?:or)?d|passcode|passphrase|pwd|secret|(?:api|access|private|secret)[_-]?key|authorization|cookie",
        r#"|(?:access|refresh|auth|session|api|bearer)[_-]?token|["'?&]token)|_TOKEN|密码"#,
    );
    Regex::new(pattern).expect("the pattern is valid")
});

/// Matches the value after such a name: in JSON, in JSON that is inside a string, in Python, or without quotes.
static NAMED_VALUE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = concat!(
        r#"^(?:"? ?[:=] ?\[?"(?<json>(?:[^"\\\n]|\\.)+)"|(?:\\+")? ?[:=] ?\[?\\+"([^"\\\n]+)\\+"|'? ?[:=] ?'([^'\n]+)'"#,
        r#"|": ?([0-9]{4,})|=((?-u:[\w.~+/%!@#*-]*[0-9][\w.~+/%!@#*-]*)))"#,
    );
    Regex::new(pattern).expect("the pattern is valid")
});

/// Returns the credentials anywhere in `events`, and the passwords that a user's message states.
pub(super) fn find_credentials(events: &[Event]) -> Vec<Secret> {
    let mut found = BTreeSet::new();
    for event in events {
        for text in texts_of(&event.body) {
            add_credentials(text, &mut found);
        }
        if let Body::LlmRequested(request) = &event.body {
            let from_user =
                request.prompt.iter().filter(|block| block.role == "user" && block.kind == BlockKind::Text);
            let texts = from_user.filter_map(|block| block.text.as_deref());
            found.extend(texts.flat_map(stated_passwords).map(str::to_owned));
        }
    }
    to_secrets(&found)
}

impl Redactor {
    /// Creates a redactor for whatever has the form of a key or a password in `texts`.
    pub fn of_credentials_in<'a>(texts: impl IntoIterator<Item = &'a str>) -> Self {
        let mut found = BTreeSet::new();
        for text in texts {
            add_credentials(text, &mut found);
        }
        Self::from_secrets(to_secrets(&found))
    }
}

fn to_secrets(values: &BTreeSet<String>) -> Vec<Secret> {
    values.iter().take(MAX_CREDENTIALS).map(|value| Secret::new(value, PASSWORD_PLACEHOLDER, None)).collect()
}

fn add_credentials(text: &str, found: &mut BTreeSet<String>) {
    for groups in BY_FORM.captures_iter(text) {
        // A word such as `task-…` has the prefix `sk-` inside it.
        let before = &text[..groups.get_match().start()];
        let is_inside_a_word = groups.get(1).is_some()
            && before.ends_with(|letter: char| letter.is_ascii_alphanumeric())
            && !before.ends_with("\\n");
        let values = groups.iter().skip(1).flatten().filter(|_| !is_inside_a_word);
        found.extend(values.map(|value| value.as_str().to_owned()));
    }
    for name in SECRET_NAME.find_iter(text) {
        let Some(groups) = NAMED_VALUE.captures(&text[name.end()..]) else { continue };
        let value = match groups.name("json") {
            Some(escaped) => serde_json::from_str(&format!("\"{}\"", escaped.as_str())).ok(),
            None => groups.iter().skip(1).flatten().next().map(|value| value.as_str().to_owned()),
        };
        // A shell's `pwd` is its working directory.
        let is_folder = |value: &str| {
            name.as_str().eq_ignore_ascii_case("pwd") && (value.starts_with('/') || value.contains(":\\"))
        };
        found.extend(value.filter(|value: &String| !is_stand_in(value) && !is_folder(value)));
    }
}

fn is_stand_in(value: &str) -> bool {
    value.len() < MIN_VALUE_LENGTH
        || STAND_INS.iter().any(|word| value.eq_ignore_ascii_case(word))
        || value.starts_with(['<', '{'])
        || value.starts_with("${")
        || value.contains(PASSWORD_PLACEHOLDER)
        || value.chars().all(|letter| "*.xX".contains(letter))
}

/// Returns the texts and the JSON of the kinds of events that importers make.
fn texts_of(body: &Body) -> Vec<&str> {
    fn json(value: &Option<Json>) -> Option<&str> {
        value.as_ref().map(Json::as_str)
    }
    let texts = match body {
        Body::RunStarted(started) => vec![started.goal.as_deref(), json(&started.config)],
        Body::LlmRequested(request) => request.prompt.iter().map(|block| block.text.as_deref()).collect(),
        Body::LlmReplied(reply) => {
            let arguments = reply.tool_calls.iter().map(|call| Some(call.args.as_str()));
            arguments.chain([reply.text.as_deref(), reply.reasoning.as_deref()]).collect()
        }
        Body::LlmFailed(failure) => vec![Some(failure.error.as_str())],
        Body::ToolCalled(call) => vec![Some(call.args.as_str())],
        Body::ToolReturned(outcome) => vec![outcome.result.as_deref()],
        Body::AgentNotice(notice) => vec![Some(notice.text.as_str())],
        Body::SpanRecorded(span) => {
            let texts = [&span.error, &span.input, &span.output].map(Option::as_deref);
            texts
                .into_iter()
                .chain([Some(span.name.as_str()), json(&span.attributes), json(&span.events)])
                .collect()
        }
        _ => Vec::new(),
    };
    texts.into_iter().flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_credential_is_found_by_its_form_or_its_name() {
        let key = format!("sk-proj-{}", "a1".repeat(12));
        for (text, expected) in [
            (format!("Incorrect API key provided: {key}."), vec![key.as_str()]),
            (r#"{"http.request.header.authorization":["Basic Ym9i"]}"#.into(), vec!["Basic Ym9i"]),
            ("curl -H 'Authorization: Bearer abcdefghijklmnop1'".into(), vec!["abcdefghijklmnop1"]),
            (r#"{"user":"bob","Password": "p\"w 1"}"#.into(), vec!["p\"w 1"]),
            (r#"{"args":"{\"api_key\": \"k-1234\"}"}"#.into(), vec!["k-1234"]),
            ("{'x-api-key': 'k-5678', 'pwd': 'tiger'}".into(), vec!["k-5678", "tiger"]),
            (r#"login(password="hunter", 密码="芝麻开门")"#.into(), vec!["hunter", "芝麻开门"]),
            (r#"{"password": 918273}"#.into(), vec!["918273"]),
            ("postgres://bob:s3cret@db/x?token=abc123&page=2".into(), vec!["abc123", "s3cret"]),
            (r#"{"password": {"type": "string"}, "api_key": "<your key>", "secret": "None"}"#.into(), vec![]),
            (r#"{"max_tokens": 4096, "next_page_token": "abc123"} api_key=os.environ"#.into(), vec![]),
            ("Authorization: Basic Ym9iOnB3ZA== GITLAB_TOKEN=ab12cd".into(), vec!["Ym9iOnB3ZA==", "ab12cd"]),
            (
                r#"["a.py","--password","Kite7x"] --token t0ken --password flag"#.into(),
                vec!["Kite7x", "t0ken"],
            ),
            (r#"{"pwd": "/home/bob"} PWD=/srv/app2"#.into(), vec![]),
            ("task-0123456789-0123456789-0123".into(), vec![]),
        ] {
            let mut found = BTreeSet::new();
            add_credentials(&text, &mut found);
            assert_eq!(Vec::from_iter(found), expected, "{text}");
        }
    }
}
