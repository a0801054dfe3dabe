//! Tests of how a reply's text, tool calls, usage and cost are read.

use events::Usage;
use llm::{Client, Prices, Profile, ReplyDefect};
use serde_json::{Value, json};

use crate::server::{MockResponse, MockServer, ONCE, call, hello, outcome_of};

fn delta(delta: Value) -> Value {
    json!({"choices": [{"delta": delta}], "error": null, "usage": null})
}

fn with_usage(usage: Value) -> MockResponse {
    MockResponse::json(200, json!({"choices": [{"message": {"content": "ok"}}], "usage": usage}))
}

#[tokio::test]
async fn text_arrives_in_pieces_however_the_bytes_are_split() {
    let usage = json!({"prompt_tokens": 9, "completion_tokens": 2});
    let events = json!([delta(json!({"content": "打开"})), delta(json!({"content": "设置🙂"})), {"choices": [], "usage": usage}]);
    let body = ["\u{feff}".as_bytes(), &MockResponse::events(events).body, b"data: [DONE]"].concat();
    let outcome =
        outcome_of("OpenAI", MockResponse { chunk_size: 1, ..MockResponse::new(200, "text/plain", body) })
            .await;
    assert_eq!(outcome.deltas, ["打开", "设置🙂"]);
    let event = outcome.result.unwrap().event;
    assert_eq!(event.text.as_deref(), Some("打开设置🙂"));
    assert_eq!(event.usage, Usage { input_tokens: Some(9), output_tokens: Some(2), ..Usage::default() });
    assert_eq!(event.raw_usage.unwrap().to_value(), usage);
    assert!(event.first_token_ms.is_some() && event.first_token_ms <= event.duration_ms);
}

#[tokio::test]
async fn what_was_not_reported_is_unknown() {
    for provider in ["OpenAI", "Anthropic", "Gemini", "Ollama"] {
        let event = outcome_of(provider, MockResponse::ok()).await.result.unwrap().event;
        assert_eq!(event.text.as_deref(), Some("ok"));
        assert_eq!((event.usage, event.cost_usd, event.first_token_ms), (Usage::default(), None, None));
    }
}

#[tokio::test]
async fn calls_are_told_apart_with_any_kind_of_index() {
    let piece = |index: Option<u8>, id, name, arguments| {
        delta(
            json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}]}),
        )
    };
    let (open, close, whole) = ("{\"n\":", "1}", "{\"n\":2}");
    let (zero, one) = (Some(0), Some(1));
    for deltas in [
        [piece(zero, "a", "tap", open), piece(one, "b", "tap", whole), piece(zero, "", "", close)],
        [piece(None, "a", "tap", open), piece(None, "", "", close), piece(None, "b", "tap", whole)],
        [piece(zero, "a", "tap", open), piece(zero, "a", "tap", close), piece(zero, "b", "tap", whole)],
        [piece(None, "", "tap", open), piece(None, "", "tap", close), piece(None, "", "tap", whole)],
    ] {
        let stream = json!([deltas[0], deltas[1], deltas[2], "[DONE]"]);
        let reply = outcome_of("OpenAI", MockResponse::events(stream)).await.result.unwrap();
        let calls =
            reply.runnable_calls().iter().map(|call| (&*call.call_id, &*call.name, call.args.as_str()));
        assert_eq!(calls.collect::<Vec<_>>(), [("c1-1", "tap", "{\"n\":1}"), ("c1-2", "tap", whole)]);
    }
}

#[tokio::test]
async fn broken_arguments_are_never_runnable() {
    let openai = |arguments: &str, finish: &str| {
        let calls = json!([{"function": {"name": "back", "arguments": ""}}, {"function": {"name": "type", "arguments": arguments}}]);
        ("OpenAI", json!({"choices": [{"message": {"tool_calls": calls}, "finish_reason": finish}]}))
    };
    let blocks = json!([
        {"type": "tool_use", "name": "back", "input": {}},
        {"type": "tool_use", "name": "type", "input": {"index": 1}},
    ]);
    let anthropic = ("Anthropic", json!({"content": blocks, "stop_reason": "max_tokens"}));
    for (provider, body) in
        [openai("{\"text\": \"ab", "length"), openai("", "length"), openai("[1]", "stop"), anthropic]
    {
        let reply = outcome_of(provider, MockResponse::json(200, body)).await.result.unwrap();
        assert_eq!(reply.defect, Some(ReplyDefect::BadArguments));
        assert_eq!(reply.runnable_calls(), &reply.event.tool_calls[..1]);
        assert!(reply.event.tool_calls[1].args.to_value().is_string());
    }
}

#[tokio::test]
async fn a_reply_with_only_reasoning_is_empty() {
    let body = json!({"choices": [{"message": {"content": "\n", "reasoning_content": "Hm"}, "finish_reason": "length"}]});
    let reply = outcome_of("OpenAI", MockResponse::json(200, body)).await.result.unwrap();
    assert_eq!((reply.defect, reply.truncated), (Some(ReplyDefect::Empty), true));
    assert_eq!(reply.event.reasoning.as_deref(), Some("Hm"));
}

#[tokio::test]
async fn cost_is_billed_or_priced_or_unknown() {
    let details = json!({"cached_tokens": 600_000, "cache_creation_input_tokens": 200_000});
    let usage = json!({"prompt_tokens": 1_000_000, "completion_tokens": 100_000, "prompt_tokens_details": details, "cost": 7.0});
    let server = MockServer::start([with_usage(usage)]).await;
    let full = json!({"model": "m", "endpoint": server.url, "input": 5, "output": 20, "cache_read": 0.5, "cache_write": 10});
    let partial = json!({"model": "m", "input": 5, "output": 20});
    let elsewhere = json!({"model": "m", "endpoint": "localhost", "input": 1, "output": 1, "cache_read": 1, "cache_write": 1});
    for (provider, prices, cost, has_price) in [
        ("OpenAI", json!([partial, full]), Some(1.0 + 0.3 + 2.0 + 2.0), true),
        ("OpenRouter", json!([full]), Some(7.0), false),
        ("OpenAI", json!([partial]), None, true),
        ("OpenAI", json!([elsewhere]), None, false),
    ] {
        let prices: Prices = serde_json::from_value(prices).unwrap();
        let client = Client::new(&server.profile(provider, json!({})), &prices, |_| None).unwrap();
        let event = call(&client, &hello(), ONCE).await.result.unwrap().event;
        assert_eq!((event.cost_usd, event.price.is_some()), (cost, has_price));
    }
}

#[test]
fn both_forms_of_a_price_report_the_same_mistakes() {
    for (price, expected) in [
        (json!({"input": -1, "output": 1}), "a price must be zero or more"),
        (json!({"input": null, "output": 1}), "this price is required"),
        (json!({"input": 1}), "missing field `output`"),
        (json!({"input": 1, "ouput": 1}), "unknown field `ouput`, expected one of"),
    ] {
        let mut entry = price.clone();
        entry["model"] = "m".into();
        let in_list = serde_json::from_value::<Prices>(json!([entry])).unwrap_err();
        let in_profile = serde_json::from_value::<Profile>(json!({"traits": {"price": price}})).unwrap_err();
        for error in [in_list, in_profile] {
            assert!(error.to_string().starts_with(expected), "{error}");
        }
    }
}
