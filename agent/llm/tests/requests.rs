//! Tests of the request body in each protocol.

use events::{BlockKind, Json, LlmReplied, ToolRequest};
use llm::{ContentPart, Message, ModelRequest, Tool};
use serde_json::json;

use crate::server::{KEY, hello, sent};

pub fn conversation() -> ModelRequest {
    let tool = |name: &str| Tool {
        name: name.into(),
        description: "d".into(),
        parameters: json!({"type": "object"}),
    };
    let call = ToolRequest {
        call_id: "c0-1".into(),
        provider_call_id: None,
        name: "tap".into(),
        args: Json::of(&json!({"index": 2})),
    };
    let reply = LlmReplied { text: Some("Tapping".into()), tool_calls: vec![call], ..LlmReplied::default() };
    let image = ContentPart::Image { jpeg: [0xff, 0xd8, 0xff].into(), path: "screenshots/2.jpg".into() };
    ModelRequest {
        system: "Rules".into(),
        tools: vec![tool("tap"), tool("complete")],
        forced_tool: Some("complete".into()),
        messages: vec![
            Message::CacheAnchor,
            Message::user("打开设置"),
            Message::assistant(reply, false),
            Message::ToolResult { call_id: "c0-1".into(), text: "Missed".into(), is_error: true },
            Message::CacheAnchor,
            Message::User(vec![ContentPart::Text("Screen".into()), image]),
        ],
    }
}

#[tokio::test]
async fn a_conversation_is_encoded_as_a_chat_completion() {
    let kwargs = json!({"max_tokens": 50, "stop": "END", "extra_body": {"enable_thinking": false}});
    let received = sent("OpenAILike", kwargs, &conversation()).await;
    let tool = |name| json!({"type": "function", "function": {"name": name, "description": "d", "parameters": {"type": "object"}}});
    assert_eq!(received.uri, "/v1/chat/completions");
    assert_eq!(received.headers["authorization"], format!("Bearer {KEY}"));
    assert_eq!(
        received.body,
        json!({
            "model": "m", "temperature": 0.2, "max_tokens": 50, "stop": ["END"], "enable_thinking": false,
            "stream": true, "stream_options": {"include_usage": true},
            "tools": [tool("tap"), tool("complete")],
            "tool_choice": {"type": "function", "function": {"name": "complete"}},
            "messages": [
                {"role": "system", "content": "Rules"},
                {"role": "user", "content": "打开设置"},
                {"role": "assistant", "content": "Tapping", "tool_calls": [
                    {"id": "c0-1", "type": "function", "function": {"name": "tap", "arguments": "{\"index\":2}"}},
                ]},
                {"role": "tool", "tool_call_id": "c0-1", "content": "Missed"},
                {"role": "user", "content": [
                    {"type": "text", "text": "Screen"},
                    {"type": "image_url", "image_url": {"url": "data:image/jpeg;base64,/9j/"}},
                ]},
            ],
        })
    );
}

#[tokio::test]
async fn a_conversation_is_encoded_for_anthropic() {
    let thinking = json!({"type": "enabled", "budget_tokens": 10_000});
    let received = sent("Anthropic", json!({"thinking": thinking}), &conversation()).await;
    let tool = |name| json!({"name": name, "description": "d", "input_schema": {"type": "object"}});
    let mark = json!({"type": "ephemeral"});
    assert_eq!(received.headers["x-api-key"], KEY);
    assert_eq!(received.headers["anthropic-version"], "2023-06-01");
    assert_eq!(
        received.body,
        json!({
            "model": "m", "temperature": 0.2, "max_tokens": 18_192, "thinking": thinking, "stream": true,
            "tools": [tool("tap"), tool("complete")],
            "tool_choice": {"type": "tool", "name": "complete"},
            "system": [{"type": "text", "text": "Rules", "cache_control": mark}],
            "messages": [
                {"role": "user", "content": [{"type": "text", "text": "打开设置"}]},
                {"role": "assistant", "content": [
                    {"type": "text", "text": "Tapping"},
                    {"type": "tool_use", "id": "c0-1", "name": "tap", "input": {"index": 2}},
                ]},
                {"role": "user", "content": [
                    {"type": "tool_result", "tool_use_id": "c0-1", "content": "Missed", "is_error": true,
                     "cache_control": mark},
                    {"type": "text", "text": "Screen"},
                    {"type": "image", "source": {"type": "base64", "media_type": "image/jpeg", "data": "/9j/"}},
                ]},
            ],
        })
    );
}

#[tokio::test]
async fn a_conversation_is_encoded_for_gemini() {
    let received =
        sent("Gemini", json!({"max_output_tokens": 50, "thinking_budget": 0}), &conversation()).await;
    let tool = |name| json!({"name": name, "description": "d", "parametersJsonSchema": {"type": "object"}});
    assert_eq!(received.uri, "/v1beta/models/m:streamGenerateContent?alt=sse");
    assert_eq!(received.headers["x-goog-api-key"], KEY);
    assert_eq!(
        received.body,
        json!({
            "generationConfig": {"temperature": 0.2, "maxOutputTokens": 50, "thinkingConfig": {"thinkingBudget": 0}},
            "systemInstruction": {"parts": [{"text": "Rules"}]},
            "tools": [{"functionDeclarations": [tool("tap"), tool("complete")]}],
            "toolConfig": {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["complete"]}},
            "contents": [
                {"role": "user", "parts": [{"text": "打开设置"}]},
                {"role": "model", "parts": [
                    {"text": "Tapping"},
                    {"functionCall": {"name": "tap", "args": {"index": 2}},
                     "thoughtSignature": "skip_thought_signature_validator"},
                ]},
                {"role": "user", "parts": [{"functionResponse": {"name": "tap", "response": {"error": "Missed"}}}]},
                {"role": "user", "parts": [{"text": "Screen"}, {"inlineData": {"mimeType": "image/jpeg", "data": "/9j/"}}]},
            ],
        })
    );
}

#[tokio::test]
async fn a_conversation_is_encoded_for_ollama() {
    let received =
        sent("Ollama", json!({"max_tokens": 50, "disable_streaming": true}), &conversation()).await;
    assert!(!received.headers.contains_key("authorization"));
    assert_eq!(
        received.body,
        json!({
            "model": "m", "stream": false, "options": {"temperature": 0.2, "num_ctx": 32_768, "num_predict": 50},
            "tools": [{"type": "function", "function": {"name": "complete", "description": "d", "parameters": {"type": "object"}}}],
            "messages": [
                {"role": "system", "content": "Rules"},
                {"role": "user", "content": "打开设置"},
                {"role": "assistant", "content": "Tapping",
                 "tool_calls": [{"function": {"name": "tap", "arguments": {"index": 2}}}]},
                {"role": "tool", "tool_name": "tap", "content": "Missed"},
                {"role": "user", "content": "Screen", "images": ["/9j/"]},
            ],
        })
    );
}

#[tokio::test]
async fn a_model_name_goes_as_written_and_null_takes_a_field_away() {
    let kwargs = json!({"model": "qwen3-max", "extra_body": {"stream_options": null, "temperature": null}});
    let expected =
        json!({"model": "qwen3-max", "stream": true, "messages": [{"role": "user", "content": "Hello"}]});
    assert_eq!(sent("OpenAI", kwargs, &hello()).await.body, expected);
}

#[tokio::test]
async fn at_most_four_cache_marks_go_where_they_are_defined() {
    let messages = (0..6).flat_map(|n| [Message::user(n.to_string()), Message::CacheAnchor]).collect();
    let request = ModelRequest { messages, ..ModelRequest::default() };
    for (provider, kwargs, expected) in [
        ("Anthropic", json!({}), "0345"),
        ("OpenRouter", json!({}), "0345"),
        ("OpenAILike", json!({"cache_marks": true}), "0345"),
        ("Anthropic", json!({"cache_marks": false}), ""),
        ("DeepSeek", json!({}), ""),
    ] {
        let body = sent(provider, kwargs, &request).await.body;
        let parts = body["messages"][0]["content"].as_array().unwrap().iter();
        let marked =
            parts.filter(|part| part["cache_control"].is_object()).filter_map(|part| part["text"].as_str());
        assert_eq!(marked.collect::<String>(), expected, "{provider}");
    }
}

#[test]
fn the_log_gets_the_prompt_as_blocks() {
    let blocks = conversation().blocks();
    assert_eq!(blocks[0].kind, BlockKind::Tools);
    let rest =
        blocks[1..].iter().map(|b| (b.role.as_str(), b.kind, b.text.as_deref().unwrap(), b.cache_anchor));
    assert_eq!(
        rest.collect::<Vec<_>>(),
        [
            ("system", BlockKind::Text, "Rules", true),
            ("user", BlockKind::Text, "打开设置", false),
            ("assistant", BlockKind::Text, "Tapping", false),
            ("assistant", BlockKind::ToolCall, r#"{"name":"tap","args":{"index":2}}"#, false),
            ("tool", BlockKind::ToolResult, "Missed", true),
            ("user", BlockKind::Text, "Screen", false),
            ("user", BlockKind::Image, "screenshots/2.jpg", false),
        ]
    );
}
