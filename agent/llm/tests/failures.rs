//! Tests of errors, retries, timeouts and cancellation.

use std::time::Duration;

use llm::{CallOptions, CallProgress, Client, ErrorKind, Prices, Tool};
use serde_json::json;
use tokio::sync::mpsc::unbounded_channel;

use crate::server::{MockResponse, MockServer, ONCE, QUICK, call, hello, outcome_of, profile};

#[tokio::test]
async fn each_error_has_its_kind_and_only_transient_ones_are_retried() {
    use ErrorKind::*;
    let coded = |status, code| MockResponse::json(status, json!({"error": {"code": code, "message": "No"}}));
    let text = json!({"choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}]});
    let ndjson = |lines: &str| MockResponse::new(200, "application/x-ndjson", lines);
    for (provider, response, kind, attempts) in [
        ("OpenAI", MockResponse::error(403, "No"), Auth, 1),
        ("OpenAI", coded(429, "insufficient_quota"), InsufficientBalance, 1),
        ("OpenAI", coded(400, "Arrearage"), InsufficientBalance, 1),
        ("DeepSeek", MockResponse::error(402, "No"), InsufficientBalance, 1),
        ("Anthropic", MockResponse::error(400, "Your credit balance is too low"), InsufficientBalance, 1),
        ("OpenAI", MockResponse::error(429, "Slow down"), RateLimit, 3),
        ("OpenAI", MockResponse::new(502, "text/html", "<h1>Bad gateway</h1>"), Overloaded, 3),
        ("Anthropic", MockResponse::error(529, "Overloaded"), Overloaded, 3),
        ("OpenAI", MockResponse::error(500, "tools param requires --jinja flag"), BadRequest, 1),
        ("OpenAI", coded(400, "context_length_exceeded"), ContextOverflow, 1),
        ("Anthropic", MockResponse::error(400, "prompt is too long: 9 tokens > 8"), ContextOverflow, 1),
        ("Ollama", MockResponse::json(404, json!({"error": "model not found"})), BadRequest, 1),
        ("OpenAI", coded(400, "data_inspection_failed"), Refusal, 1),
        ("Anthropic", MockResponse::json(200, json!({"content": [], "stop_reason": "refusal"})), Refusal, 1),
        ("Gemini", MockResponse::json(200, json!({"promptFeedback": {"blockReason": "OTHER"}})), Refusal, 1),
        (
            "OpenRouter",
            MockResponse::json(200, json!({"error": {"code": 402, "message": "No"}})),
            InsufficientBalance,
            1,
        ),
        (
            "Anthropic",
            MockResponse::events(json!([{"type": "error", "error": {"type": "overloaded_error"}}])),
            Overloaded,
            3,
        ),
        ("Gemini", MockResponse::events(json!([{"error": {"code": 503}}])), Overloaded, 3),
        ("Ollama", ndjson("{\"error\":\"runner stopped\"}\n"), StreamError, 3),
        ("OpenAI", MockResponse::events(json!([text])), IncompleteReply, 3),
        ("OpenAI", MockResponse::events(json!([text, "{\"choi"])), IncompleteReply, 3),
        (
            "Gemini",
            MockResponse::events(json!([{"candidates": [{"content": {"parts": [{"text": "Hi"}]}}]}])),
            IncompleteReply,
            3,
        ),
        ("Ollama", ndjson("{\"message\":{\"content\":\"Hi\"},\"done\":false}\n"), IncompleteReply, 3),
        ("OpenAI", MockResponse::new(200, "application/json", ""), IncompleteReply, 3),
        ("OpenAI", MockResponse::new(200, "text/html", "<h1>Log in</h1>"), BadReply, 1),
        ("Anthropic", MockResponse::json(200, json!([1])), BadReply, 1),
    ] {
        let server = MockServer::start([response]).await;
        let outcome = call(&server.client(provider), &hello(), QUICK).await;
        let error = outcome.result.unwrap_err();
        assert_eq!(
            (error.kind, server.received().len(), outcome.failures.len()),
            (kind, attempts, attempts),
            "{error}"
        );
        let last = outcome.failures.last().unwrap();
        assert_eq!((&last.error, last.retry_in_ms), (&error.to_string(), None));
    }
}

#[tokio::test]
async fn an_error_does_not_print_the_request() {
    let body = json!({"detail": [{"msg": "Field required", "input": {"content": "Hello"}}]});
    let error = outcome_of("OpenAI", MockResponse::json(422, body)).await.result.unwrap_err().to_string();
    assert!(error.contains("HTTP 422 Field required") && !error.contains("Hello"), "{error}");
}

#[tokio::test]
async fn each_failed_attempt_is_reported_with_its_own_usage() {
    let cut =
        MockResponse::events(json!([{"type": "message_start", "message": {"usage": {"input_tokens": 40}}}]));
    let server = MockServer::start([
        cut,
        MockResponse::error(500, "Oops"),
        MockResponse::ok().header("retry-after", "999"),
    ])
    .await;
    let outcome = call(&server.client("Anthropic"), &hello(), QUICK).await;
    assert_eq!(outcome.result.unwrap().event.usage.input_tokens, None);
    let failures =
        outcome.failures.iter().map(|failed| (&*failed.call_id, failed.attempt, failed.usage.input_tokens));
    assert_eq!(failures.collect::<Vec<_>>(), [("c1", Some(1), Some(40)), ("c1", Some(2), None)]);
    assert!((2.0..=2.5).contains(&outcome.failures[1].retry_in_ms.unwrap()));
}

/// Returns the retry delay that the client reports after `response`, without waiting for it to pass.
async fn announced_wait(response: MockResponse) -> Option<f64> {
    let client = MockServer::start([response]).await.client("Gemini");
    let (sender, mut failures) = unbounded_channel();
    let task = tokio::spawn(async move {
        let report = |progress: CallProgress<'_>| {
            if let CallProgress::Failed(failure) = progress {
                sender.send(failure).unwrap();
            }
        };
        client.call("c1", &hello(), &QUICK, report).await
    });
    let failure = failures.recv().await.unwrap();
    task.abort();
    failure.retry_in_ms
}

#[tokio::test]
async fn the_providers_wait_is_honoured_in_all_its_forms_up_to_a_bound() {
    let limited = || MockResponse::error(429, "Slow down");
    let dated = |date| limited().header("date", "Thu, 01 Jan 2026 00:00:00 GMT").header("retry-after", date);
    for (response, least) in [
        (limited().header("retry-after", "30"), 30_000.0),
        (limited().header("retry-after", "9").header("retry-after-ms", "8500"), 8500.0),
        (dated("Thu, 01 Jan 2026 00:00:45 GMT"), 45_000.0),
        (dated("Wed, 31 Dec 2025 00:00:00 GMT"), 0.0),
        (MockResponse::json(429, json!({"error": {"details": [{"retryDelay": "12.5s"}]}})), 12_500.0),
        (limited().header("retry-after", "-5"), 1.0),
    ] {
        let wait = announced_wait(response).await.unwrap();
        assert!((least..=least * 1.25).contains(&wait), "{wait} for {least}");
    }
    assert_eq!(announced_wait(limited().header("retry-after", "3600")).await, None);
}

#[tokio::test]
async fn a_stalled_attempt_times_out_and_is_tried_again() {
    let server = MockServer::start([MockResponse::events(json!([])).stalling()]).await;
    let options = CallOptions { timeout: Duration::from_millis(20), ..QUICK };
    let outcome = call(&server.client("OpenAI"), &hello(), options).await;
    assert_eq!((outcome.result.unwrap_err().kind, outcome.failures.len()), (ErrorKind::Timeout, 3));

    let outcome = call(&server.client_with("OpenAI", json!({"timeout": 0.03})), &hello(), ONCE).await;
    assert!(outcome.failures[0].error.contains("within 30ms"));
}

#[tokio::test]
async fn a_server_that_does_not_listen_is_unreachable() {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    let written = profile(json!({"provider": "Ollama", "model": "m", "base_url": url}));
    let outcome = call(&Client::new(&written, &Prices::default(), |_| None).unwrap(), &hello(), ONCE).await;
    assert_eq!(outcome.result.unwrap_err().kind, ErrorKind::Unreachable);
}

#[tokio::test]
async fn dropping_a_call_closes_its_connection() {
    let server =
        MockServer::start([
            MockResponse::events(json!([{"choices": [{"delta": {"content": "Hi"}}]}])).stalling()
        ])
        .await;
    let (client, request) = (server.client("OpenAI"), hello());
    let (sender, mut started) = unbounded_channel();
    tokio::select! {
        result = client.call("c1", &request, &ONCE, |_| sender.send(()).unwrap()) => panic!("{result:?}"),
        _ = started.recv() => {}
    }
    tokio::time::timeout(ONCE.timeout, server.body_dropped.notified()).await.unwrap();
}

#[tokio::test]
async fn an_endless_reply_is_refused() {
    let response = MockResponse {
        chunk_size: 1 << 20,
        ..MockResponse::new(200, "application/json", vec![b' '; 33 << 20])
    };
    let error = outcome_of("OpenAI", response.stalling()).await.result.unwrap_err();
    assert!(error.to_string().contains("larger than 32 MiB"), "{error}");
}

#[tokio::test]
async fn a_refused_temperature_or_forced_tool_is_left_out_from_then_on() {
    let server = MockServer::start([
        MockResponse::error(400, "`temperature` is deprecated for this model."),
        MockResponse::error(400, "Thinking may not be enabled when tool_choice forces tool use."),
        MockResponse::ok(),
    ])
    .await;
    let (client, mut request) = (server.client("Anthropic"), hello());
    request.tools.push(Tool { name: "done".into(), description: String::new(), parameters: json!({}) });
    request.forced_tool = Some("done".into());
    assert_eq!(call(&client, &request, ONCE).await.failures.len(), 2);
    call(&client, &request, ONCE).await.result.unwrap();
    let sent = server
        .received()
        .into_iter()
        .map(|received| ["temperature", "tool_choice"].map(|name| received.body.get(name).is_some()));
    assert_eq!(sent.collect::<Vec<_>>(), [[true, true], [false, true], [false, false], [false, false]]);

    let stubborn = outcome_of("Anthropic", MockResponse::error(400, "`temperature` is deprecated")).await;
    assert_eq!((stubborn.result.unwrap_err().kind, stubborn.failures.len()), (ErrorKind::BadRequest, 2));
}
