//! Tests of how a reply is sent back in the next request, after it was written to the log and read again.

use events::LlmReplied;
use llm::Message;
use serde_json::{Value, json};

use crate::server::{MockResponse, hello, outcome_of, sent};

async fn logged(provider: &str, response: MockResponse) -> LlmReplied {
    let event = outcome_of(provider, response).await.result.unwrap().event;
    serde_json::from_str(&serde_json::to_string(&event).unwrap()).unwrap()
}

async fn resend_turn(provider: &str, reply: &LlmReplied, prefix_unchanged: bool) -> Value {
    let mut request = hello();
    request.messages.push(Message::assistant(reply.clone(), prefix_unchanged));
    let body = sent(provider, json!({}), &request).await.body;
    body.get("messages").unwrap_or(&body["contents"])[1].clone()
}

#[tokio::test]
async fn signed_thinking_is_sent_back_only_while_its_prefix_is_unchanged() {
    let start =
        |index: u8, block| json!({"type": "content_block_start", "index": index, "content_block": block});
    let delta = |index: u8, delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
    let redacted = json!({"type": "redacted_thinking", "data": "opaque"});
    let stream = json!([
        start(0, json!({"type": "thinking", "thinking": ""})),
        delta(0, json!({"type": "signature_delta", "signature": "sig"})),
        start(1, redacted.clone()),
        start(2, json!({"type": "thinking", "thinking": ""})),
        delta(2, json!({"type": "thinking_delta", "thinking": "Unsigned"})),
        start(3, json!({"type": "text", "text": ""})),
        start(4, json!({"type": "tool_use", "id": "toolu_1", "name": "tap", "input": {}})),
        delta(4, json!({"type": "input_json_delta", "partial_json": "{\"index\""})),
        delta(4, json!({"type": "input_json_delta", "partial_json": ": 2}"})),
        {"type": "message_stop"},
    ]);
    let reply = logged("Anthropic", MockResponse::events(stream)).await;
    assert_eq!(reply.reasoning.as_deref(), Some("Unsigned"));
    let call = json!({"type": "tool_use", "id": "toolu_1", "name": "tap", "input": {"index": 2}});
    let signed = json!({"type": "thinking", "thinking": "", "signature": "sig"});
    assert_eq!(resend_turn("Anthropic", &reply, true).await["content"], json!([signed, redacted, call]));
    assert_eq!(resend_turn("Anthropic", &reply, false).await["content"], json!([call]));
    for other in ["OpenAI", "Gemini", "Ollama"] {
        assert_eq!(resend_turn(other, &reply, true).await, resend_turn(other, &reply, false).await);
    }
}

#[tokio::test]
async fn a_gemini_signature_stays_on_its_part() {
    let calls = json!([
        {"functionCall": {"name": "tap", "args": {}}, "thoughtSignature": "sig"},
        {"functionCall": {"name": "back", "args": {}}},
    ]);
    let chunk = |parts: &Value, finish: Value| json!({"candidates": [{"content": {"parts": parts}, "finishReason": finish}]});
    let text = |text| chunk(&json!([{"text": text}]), Value::Null);
    let stream = json!([text("On"), text(" it"), chunk(&calls, json!("STOP"))]);
    let reply = logged("Gemini", MockResponse::events(stream)).await;
    assert_eq!(
        resend_turn("Gemini", &reply, true).await["parts"],
        json!([{"text": "On it"}, calls[0], calls[1]])
    );
    let rebuilt = resend_turn("Gemini", &reply, false).await;
    assert_eq!(rebuilt["parts"][1]["thoughtSignature"], "skip_thought_signature_validator");
    assert_eq!(rebuilt["parts"][2], calls[1]);
}

#[tokio::test]
async fn openai_compatible_servers_get_their_reasoning_back() {
    let delta = |delta| json!({"choices": [{"delta": delta}]});
    let detail = |text, signature: Value| json!([{"type": "reasoning.text", "index": 0, "text": text, "signature": signature}]);
    let extra = json!({"google": {"thought_signature": "sig"}});
    let stream = json!([
        delta(json!({"reasoning_content": "Let me", "reasoning_details": detail("Let me", Value::Null)})),
        delta(json!({"reasoning_content": " see", "reasoning_details": detail(" see", json!("sig"))})),
        delta(json!({"tool_calls": [{"id": "a", "function": {"name": "back"}, "extra_content": extra}]})),
        "[DONE]",
    ]);
    let reply = logged("OpenRouter", MockResponse::events(stream)).await;
    let echoed = resend_turn("OpenRouter", &reply, true).await;
    assert_eq!(echoed["reasoning_details"], detail("Let me see", json!("sig")));
    assert_eq!(echoed["tool_calls"][0]["extra_content"], extra);
    let call = json!({"id": "a", "type": "function", "function": {"name": "back", "arguments": "{}"}});
    let rebuilt = json!({"role": "assistant", "content": null, "tool_calls": [call]});
    assert_eq!(resend_turn("OpenRouter", &reply, false).await, rebuilt);
    assert_eq!(resend_turn("DeepSeek", &reply, false).await["reasoning_content"], "Let me see");
}

#[tokio::test]
async fn a_damaged_history_is_still_one_that_providers_accept() {
    let turn = |id: &str| {
        let call = json!({"call_id": id, "provider_call_id": "same", "name": "tap", "args": "{\"ind"});
        Message::assistant(
            serde_json::from_value(json!({"call_id": "c", "tool_calls": [call]})).unwrap(),
            true,
        )
    };
    let result =
        |id: &str, text: &str| Message::ToolResult { call_id: id.into(), text: text.into(), is_error: false };
    let mut request = hello();
    request.messages.extend([
        result("trimmed", "Orphan"),
        Message::assistant(LlmReplied::default(), true),
        Message::user(" "),
        turn("c1-1"),
        turn("c2-1"),
        Message::user("Early"),
        result("c2-1", "Late"),
    ]);
    let call = |id| json!([{"type": "tool_use", "id": id, "name": "tap", "input": {}}]);
    assert_eq!(
        sent("Anthropic", json!({}), &request).await.body["messages"],
        json!([
            {"role": "user", "content": [{"type": "text", "text": "Hello"}, {"type": "text", "text": "Orphan"}]},
            {"role": "assistant", "content": call("same")},
            {"role": "user", "content": [
                {"type": "tool_result", "tool_use_id": "same", "content": "This call was not run.", "is_error": true},
            ]},
            {"role": "assistant", "content": call("c2-1")},
            {"role": "user", "content": [
                {"type": "tool_result", "tool_use_id": "c2-1", "content": "Late"},
                {"type": "text", "text": "Early"},
            ]},
        ])
    );
}

#[tokio::test]
async fn unsigned_reasoning_goes_back_to_any_server_that_produced_it() {
    let whole = |message| MockResponse::json(200, json!({"choices": [{"message": message}]}));
    let calls = json!([{"function": {"name": "back"}}]);
    let thoughtless = logged("OpenAILike", whole(json!({"tool_calls": calls}))).await;
    assert!(resend_turn("OpenAILike", &thoughtless, false).await["reasoning_content"].is_null());
    for field in ["reasoning_content", "reasoning"] {
        let thoughtful = logged("OpenAILike", whole(json!({field: "Hm", "tool_calls": calls}))).await;
        let mut request = hello();
        request
            .messages
            .extend([thoughtful, thoughtless.clone()].map(|reply| Message::assistant(reply, false)));
        let messages = &sent("OpenAILike", json!({}), &request).await.body["messages"];
        assert_eq!([&messages[1][field], &messages[3][field]], ["Hm", " "]);
    }

    let blocks =
        json!([{"type": "thinking", "thinking": "Hm", "signature": ""}, {"type": "text", "text": "Hi"}]);
    let reply = logged("Anthropic", MockResponse::json(200, json!({"content": blocks}))).await;
    assert_eq!(resend_turn("Anthropic", &reply, false).await["content"], blocks);
}

#[tokio::test]
async fn gemini_behind_openrouter_always_gets_its_signature() {
    let details =
        json!([{"type": "reasoning.encrypted", "format": "google-gemini-v1", "id": "a", "data": "sig"}]);
    let message =
        json!({"reasoning_details": details, "tool_calls": [{"id": "a", "function": {"name": "back"}}]});
    let reply =
        logged("OpenRouter", MockResponse::json(200, json!({"choices": [{"message": message}]}))).await;
    assert_eq!(resend_turn("OpenRouter", &reply, false).await["reasoning_details"], details);
}
