//! Tests of profiles and API keys. The URLs of hosted providers are only inspected, and never called.

use llm::{Client, ErrorKind, KEY_VARIABLES, Prices, ProfileError};
use serde_json::{Value, json};

use crate::server::{KEY, MockResponse, MockServer, ONCE, QUICK, call, hello, profile};

fn resolve(written: Value, set: &[&str]) -> Result<Client, ProfileError> {
    Client::new(&profile(written), &Prices::default(), |name| {
        set.contains(&name).then(|| format!(" {name}-value\r"))
    })
}

#[test]
fn each_provider_pairs_its_own_address_with_its_own_key() {
    let gemini = "https://generativelanguage.googleapis.com/v1beta/models/m:generateContent";
    for (provider, url, variable) in [
        ("ANTHROPIC", "https://api.anthropic.com/v1/messages", Some("ANTHROPIC_API_KEY")),
        ("OpenAI", "https://api.openai.com/v1/chat/completions", Some("OPENAI_API_KEY")),
        ("deepseek", "https://api.deepseek.com/v1/chat/completions", Some("DEEPSEEK_API_KEY")),
        ("OpenRouter", "https://openrouter.ai/api/v1/chat/completions", Some("OPENROUTER_API_KEY")),
        ("GoogleGenAI", gemini, Some("GOOGLE_API_KEY")),
        ("Ollama", "http://127.0.0.1:11434/api/chat", None),
    ] {
        let client = resolve(json!({"provider": provider, "model": "m"}), KEY_VARIABLES).unwrap();
        assert_eq!(client.url(), url);
        assert_eq!(client.secrets(), Vec::from_iter(variable.map(|name| format!("{name}-value"))));
    }
    let client = resolve(json!({"provider": "gemini", "model": "models/m"}), &["GEMINI_API_KEY"]).unwrap();
    assert_eq!((client.url().as_str(), client.secrets()), (gemini, &["GEMINI_API_KEY-value".to_owned()][..]));
}

#[test]
fn a_base_url_may_end_in_a_slash_a_version_or_the_method() {
    for (provider, endings, path) in [
        ("OpenAILike", &["", "/", "/v1", "/v1/", "/v1/chat/completions"][..], "/v1/chat/completions"),
        ("OpenAILike", &["/api/paas/v4/"], "/api/paas/v4/chat/completions"),
        (
            "Anthropic",
            &["/apps/anthropic", "/apps/anthropic/", "/apps/anthropic/v1"],
            "/apps/anthropic/v1/messages",
        ),
        ("Gemini", &["", "/v1beta/"], "/v1beta/models/m:generateContent"),
        ("Ollama", &["", "/api", "/v1/"], "/api/chat"),
    ] {
        for ending in endings {
            let written = json!({"provider": provider, "model": "m", "base_url": format!("http://localhost:9{ending}")});
            assert_eq!(resolve(written, &[]).unwrap().url(), format!("http://localhost:9{path}"));
        }
    }
}

#[test]
fn an_unusable_profile_is_rejected_with_a_hint() {
    for (written, words) in [
        (json!({"provider": "DeepSeek", "model": "m"}), "rename it to DEEPSEEK_API_KEY"),
        (json!({"provider": "OpenRouter", "model": "m"}), "rename it to OPENROUTER_API_KEY"),
        (json!({"provider": "OpenAILike", "model": "m"}), "set `base_url`"),
        (json!({"provider": "OpenAI"}), "set `model`"),
        (json!({"provider": "Claude"}), "use one of Anthropic, OpenAI"),
        (json!({}), "set ANTHROPIC_API_KEY"),
        (json!({"base_url": "localhost:8080"}), "not an http:// or https:// address"),
        (json!({"base_url": "http://localhost", "api_base": "http://localhost"}), "keep one"),
        (json!({"kwargs": {"api_key": "one", "anthropic_api_key": "two"}}), "keep one"),
        (json!({"kwargs": {"api_key": "sk-１２３"}}), "copy it again"),
        (
            json!({"kwargs": {"api_key": "k", "max_tokens": "many"}}),
            "`kwargs.max_tokens` must be a whole number",
        ),
        (json!({"kwargs": {"api_key": "k", "timeout": -1}}), "`kwargs.timeout` must be a number of seconds"),
        (json!({"kwargs": {"default_headers": {"a": "two\nlines"}}}), "one line of text"),
        (json!({"temperature": 99}), "from 0 to 2"),
    ] {
        let error = resolve(written, &["OPENAI_API_KEY"]).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn kwargs_override_fields_and_ignored_ones_are_named() {
    let kwargs = json!({
        "anthropic_api_url": "http://localhost:2", "anthropic_api_key": "own-key", "model": "other",
        "cache_idx": -1, "openai_api_key": "stray-key", "extra_body": {"messages": []},
    });
    let client =
        resolve(json!({"model": "m", "api_base": "http://localhost:1", "kwargs": kwargs}), KEY_VARIABLES)
            .unwrap();
    assert_eq!((client.url().as_str(), client.model()), ("http://localhost:2/v1/messages", "other"));
    assert_eq!(client.secrets(), ["stray-key", "own-key"]);
    assert_eq!(
        client.warnings(),
        [
            "`api_base` is now called `base_url`",
            "`messages` among the extra body fields is ignored",
            "`kwargs.cache_idx` has no effect with Anthropic",
            "`kwargs.openai_api_key` has no effect with Anthropic",
        ]
    );
}

#[test]
fn no_variable_chooses_the_address() {
    let client = resolve(json!({"kwargs": null}), &["ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"]).unwrap();
    assert_eq!(client.url(), "https://api.anthropic.com/v1/messages");
    assert!(client.warnings()[0].starts_with("ANTHROPIC_BASE_URL is not read"));
}

#[tokio::test]
async fn a_loopback_server_needs_no_key_and_no_proxy() {
    let (server, proxy) =
        (MockServer::start([MockResponse::ok()]).await, MockServer::start([MockResponse::ok()]).await);
    let variable = |name: &str| name.eq_ignore_ascii_case("http_proxy").then(|| proxy.url.clone());
    let client = Client::new(&server.profile("OpenAILike", json!({})), &Prices::default(), variable).unwrap();
    call(&client, &hello(), ONCE).await.result.unwrap();
    assert!(!server.last().headers.contains_key("authorization"));
    assert!(proxy.received().is_empty());
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let elsewhere = MockServer::start([MockResponse::ok()]).await;
    let server =
        MockServer::start([MockResponse::new(307, "text/plain", "").header("location", &elsewhere.url)])
            .await;
    let error = call(&server.client("Anthropic"), &hello(), QUICK).await.result.unwrap_err();
    assert_eq!(error.kind, ErrorKind::BadReply);
    assert!(error.to_string().contains(&elsewhere.url));
    assert!(elsewhere.received().is_empty());
}

#[tokio::test]
async fn no_secret_shows_in_errors_or_debug_output() {
    let echo =
        format!("Wrong key {KEY}, gateway token gate-123456, query query-123456. {}{KEY}", "x".repeat(310));
    let server = MockServer::start([MockResponse::error(401, &echo)]).await;
    let mut written = server.profile("OpenAI", json!({"default_headers": {"X-Auth": "Bearer gate-123456"}}));
    written.base_url = Some(format!("{}/v1?key=query-123456", server.url));
    let client = Client::new(&written, &Prices::default(), |_| Some(KEY.to_owned())).unwrap();
    let outcome = call(&client, &hello(), QUICK).await;

    let shown = format!("{written:?} {client:?} {:?} {:?}", outcome.result, outcome.failures);
    for secret in [&KEY[..8], "gate-123456", "query-123456"] {
        assert!(!shown.contains(secret), "{shown}");
    }
    assert!(shown.contains("it came from OPENAI_API_KEY"));
    assert_eq!(server.last().uri, "/v1/chat/completions?key=query-123456");
    assert_eq!(server.last().headers["x-auth"], "Bearer gate-123456");
}
