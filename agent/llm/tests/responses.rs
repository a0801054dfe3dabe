//! Tests of OpenAI's Responses protocol, and of when it is chosen.

use llm::{Client, ErrorKind, Message, Prices, ReplyDefect};
use serde_json::{Value, json};

use crate::requests::conversation;
use crate::server::{MockResponse, MockServer, ONCE, call, hello, profile};

const USE_RESPONSES: &str = "Function tools are not supported for this model in /v1/chat/completions. \
                             To use function tools, use /v1/responses.";

fn client(server: &MockServer) -> Client {
    server.client_of(json!({"provider": "OpenAI", "model": "gpt-6.2-sol"}))
}

fn paths(server: &MockServer) -> Vec<String> {
    server.received().into_iter().map(|received| received.uri).collect()
}

#[tokio::test]
async fn a_current_openai_model_is_sent_a_stateless_responses_request() {
    let server = MockServer::start([MockResponse::ok()]).await;
    let kwargs = json!({"max_tokens": 50, "reasoning_effort": "low", "verbosity": "low", "seed": 1});
    let client = server.client_of(json!({"provider": "OpenAI", "model": "gpt-6.2-sol", "kwargs": kwargs}));
    assert_eq!(client.warnings(), ["`kwargs.seed` has no effect with the Responses protocol"]);
    let reply = call(&client, &conversation(), ONCE).await.result.unwrap();
    assert_eq!(reply.event.text.as_deref(), Some("ok"));
    let tool = |name| json!({"type": "function", "name": name, "description": "d", "parameters": {"type": "object"}, "strict": false});
    assert_eq!(paths(&server), ["/v1/responses"]);
    assert_eq!(
        server.last().body,
        json!({
            "model": "gpt-6.2-sol", "instructions": "Rules", "stream": true,
            "store": false, "include": ["reasoning.encrypted_content"],
            "max_output_tokens": 50, "reasoning": {"effort": "low"}, "text": {"verbosity": "low"},
            "tools": [tool("tap"), tool("complete")],
            "tool_choice": {"type": "function", "name": "complete"},
            "input": [
                {"role": "user", "content": [{"type": "input_text", "text": "打开设置"}]},
                {"role": "assistant", "content": "Tapping"},
                {"type": "function_call", "call_id": "c0-1", "name": "tap", "arguments": "{\"index\":2}"},
                {"type": "function_call_output", "call_id": "c0-1", "output": "Missed"},
                {"role": "user", "content": [
                    {"type": "input_text", "text": "Screen"},
                    {"type": "input_image", "image_url": "data:image/jpeg;base64,/9j/", "detail": "auto"},
                ]},
            ],
        })
    );
}

#[test]
fn the_model_the_host_and_the_profile_choose_the_protocol() {
    let (chat, azure) = (json!({"protocol": "chat_completions"}), "https://lab.openai.azure.com");
    for (provider, model, base_url, traits, path) in [
        ("OpenAI", "gpt-5.6", None, Value::Null, "/v1/responses"),
        ("OpenAI", "gpt-5.3-codex", None, Value::Null, "/v1/responses"),
        ("OpenAI", "gpt-5.4", None, Value::Null, "/v1/chat/completions"),
        ("OpenAI", "gpt-6-sol", None, chat, "/v1/chat/completions"),
        ("OpenRouter", "openai/gpt-6-sol", None, Value::Null, "/api/v1/chat/completions"),
        ("OpenAILike", "gpt-6-sol", Some("https://gateway.example/v1"), Value::Null, "/v1/chat/completions"),
        ("OpenAILike", "gpt-6-sol", Some(azure), Value::Null, "/openai/v1/responses"),
        ("OpenAILike", "m", Some("https://gateway.example/v2/responses"), Value::Null, "/v2/responses"),
        ("OpenAI", "m", None, json!({"protocol": "responses"}), "/v1/responses"),
    ] {
        let written =
            profile(json!({"provider": provider, "model": model, "base_url": base_url, "traits": traits}));
        let url = Client::new(&written, &Prices::default(), |_| Some("key".into())).unwrap().url();
        assert_eq!(url::Url::parse(&url).unwrap().path(), path, "{provider} {model}");
    }
}

#[tokio::test]
async fn an_azure_deployment_is_named_in_the_body() {
    let server = MockServer::start([MockResponse::ok()]).await;
    let base_url = format!("{}/openai/deployments/mine?api-version=2024-10-21", server.url);
    let client = server.client_of(json!({"provider": "OpenAI", "model": "gpt-6-sol", "base_url": base_url}));
    call(&client, &hello(), ONCE).await.result.unwrap();
    assert_eq!(paths(&server), ["/openai/v1/responses"]);
    assert_eq!(server.last().body["model"], "mine");
}

#[tokio::test]
async fn an_error_that_points_to_responses_switches_the_protocol() {
    let server = MockServer::start([MockResponse::error(400, USE_RESPONSES), MockResponse::ok()]).await;
    let client = server.client("OpenAILike");
    for _ in 0..2 {
        call(&client, &conversation(), ONCE).await.result.unwrap();
    }
    assert_eq!(paths(&server), ["/v1/chat/completions", "/v1/responses", "/v1/responses"]);
    assert_eq!(server.last().body["tool_choice"]["name"], "complete");
}

#[tokio::test]
async fn a_gateway_without_responses_gets_chat_completions() {
    let missing = || MockResponse::new(404, "text/plain", "404 page not found");
    let server = MockServer::start([missing(), MockResponse::ok()]).await;
    call(&client(&server), &hello(), ONCE).await.result.unwrap();
    assert_eq!(paths(&server), ["/v1/responses", "/v1/chat/completions"]);

    let server = MockServer::start([missing(), MockResponse::error(400, USE_RESPONSES), missing()]).await;
    assert_eq!(call(&client(&server), &hello(), ONCE).await.result.unwrap_err().kind, ErrorKind::BadRequest);
    assert_eq!(server.received().len(), 3);
}

#[tokio::test]
async fn a_stream_is_read_and_its_encrypted_reasoning_goes_back() {
    let summary = json!([{"type": "summary_text", "text": "Hm"}]);
    let reasoning =
        json!({"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": "opaque"});
    let content = json!([{"type": "output_text", "text": "On it", "annotations": []}]);
    let message = json!({"type": "message", "id": "msg_1", "role": "assistant", "phase": "commentary", "content": content});
    let tap = json!({"type": "function_call", "id": "fc_1", "call_id": "a", "name": "tap", "arguments": "{\"index\":2}"});
    let usage = json!({"input_tokens": 9, "input_tokens_details": {"cached_tokens": 4}, "output_tokens": 5});
    let done = |item: &Value| json!({"type": "response.output_item.done", "item": item});
    let text = |delta| json!({"type": "response.output_text.delta", "delta": delta});
    let stream = json!([
        done(&reasoning), text("On"), text(" it"), done(&message), done(&tap),
        {"type": "response.completed", "response": {"status": "completed", "output": [], "usage": usage}},
    ]);
    let server = MockServer::start([MockResponse::events(stream), MockResponse::ok()]).await;
    let client = client(&server);
    let outcome = call(&client, &hello(), ONCE).await;
    assert_eq!(outcome.deltas, ["On", " it"]);
    let event = outcome.result.unwrap().event;
    assert_eq!(
        (event.reasoning.as_deref(), event.tool_calls[0].args.as_str()),
        (Some("Hm"), "{\"index\":2}")
    );
    assert_eq!((event.usage.input_tokens, event.usage.cached_tokens), (Some(9), Some(4)));
    assert_eq!(event.usage.reasoning_tokens, None);

    let rebuilt = vec![
        json!({"role": "assistant", "content": "On it", "phase": "commentary"}),
        json!({"type": "function_call", "call_id": "a", "name": "tap", "arguments": "{\"index\":2}"}),
    ];
    for (prefix_unchanged, expected) in [(true, vec![reasoning, message, tap]), (false, rebuilt)] {
        let mut request = hello();
        request.messages.push(Message::assistant(event.clone(), prefix_unchanged));
        call(&client, &request, ONCE).await.result.unwrap();
        let input = server.last().body["input"].as_array().unwrap().clone();
        assert_eq!(input[1..input.len() - 1], expected);
    }
}

#[tokio::test]
async fn an_unfinished_response_is_never_acted_on() {
    let failed = |code| json!({"type": "response.failed", "response": {"status": "failed", "error": {"code": code, "message": "No"}}});
    for (event, kind) in [
        (failed("server_error"), ErrorKind::StreamError),
        (failed("rate_limit_exceeded"), ErrorKind::RateLimit),
        (
            json!({"type": "error", "code": "context_length_exceeded", "message": "No"}),
            ErrorKind::ContextOverflow,
        ),
        (json!({"type": "response.output_text.delta", "delta": "Hi"}), ErrorKind::IncompleteReply),
    ] {
        let server = MockServer::start([MockResponse::events(json!([event]))]).await;
        assert_eq!(call(&client(&server), &hello(), ONCE).await.result.unwrap_err().kind, kind);
    }
    let cut = json!({"type": "function_call", "name": "tap", "arguments": "{}", "status": "incomplete"});
    let body = json!({"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}, "output": [cut]});
    let server = MockServer::start([MockResponse::json(200, body)]).await;
    let reply = call(&client(&server), &hello(), ONCE).await.result.unwrap();
    assert_eq!((reply.defect, reply.truncated), (Some(ReplyDefect::BadArguments), true));
}
