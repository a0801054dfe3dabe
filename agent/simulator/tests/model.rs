//! The model's two protocols, its faults and its usage.

use base64::Engine;
use serde_json::{Value, json};
use simulator::{Simulator, Turn};

use crate::client::{HttpReply, chat, post, user};

fn openai(simulator: &Simulator, extra: Value) -> HttpReply {
    post(simulator, "/v1/chat/completions", "authorization: Bearer sk-test\r\n", &request(extra))
}

fn anthropic(simulator: &Simulator, extra: Value) -> HttpReply {
    post(
        simulator,
        "/v1/messages",
        "x-api-key: sk-test\r\nanthropic-version: 2023-06-01\r\n",
        &request(extra),
    )
}

fn request(extra: Value) -> Value {
    let mut body = json!({"model": "m", "max_tokens": 100, "messages": [user("hello")]});
    body.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
    body
}

fn joined(events: &[Value], pointer: &str) -> String {
    events.iter().filter_map(|event| event.pointer(pointer)?.as_str()).collect()
}

#[test]
fn a_call_is_the_same_in_both_protocols_streamed_or_not() {
    let simulator = Simulator::with_phones(0).unwrap();
    let arguments = json!({"text": "很长的一段文字 \"quoted\"", "index": 2});
    simulator.model().always(Turn::call("type", arguments.clone()));

    let whole = openai(&simulator, json!({})).json();
    assert_eq!(
        whole["choices"][0]["message"]["tool_calls"][0]["function"]["arguments"],
        arguments.to_string()
    );
    let streamed = openai(&simulator, json!({"stream": true, "stream_options": {"include_usage": true}}));
    assert!(streamed.body.ends_with("data: [DONE]\n\n"));
    assert_eq!(
        joined(&streamed.events(), "/choices/0/delta/tool_calls/0/function/arguments"),
        arguments.to_string()
    );
    assert_eq!(streamed.events().last().unwrap()["usage"], whole["usage"]);
    assert!(!openai(&simulator, json!({"stream": true})).body.contains("prompt_tokens"));

    assert_eq!(anthropic(&simulator, json!({})).json()["content"][1]["input"], arguments);
    let events = anthropic(&simulator, json!({"stream": true})).events();
    assert_eq!(joined(&events, "/delta/partial_json"), arguments.to_string());
    assert_eq!(joined(&events, "/delta/text"), "Next: type.");
    assert_eq!(events.last().unwrap()["type"], "message_stop");
}

#[test]
fn queued_faults_come_in_order_and_then_the_script_answers() {
    let simulator = Simulator::with_phones(0).unwrap();
    let limited = Turn::Status { code: 429, retry_after: Some(7) };
    let late = Turn::Delayed(std::time::Duration::from_millis(1), Box::new(Turn::empty()));
    simulator.model().queue([limited, Turn::StreamError, Turn::StreamError, Turn::CutStream, late]);
    let refused = openai(&simulator, json!({}));
    assert!(refused.status == 429 && refused.head.contains("retry-after: 7"));
    assert!(openai(&simulator, json!({"stream": true})).events().last().unwrap()["error"].is_object());
    assert!(anthropic(&simulator, json!({"stream": true})).body.contains("event: error"));
    assert!(!anthropic(&simulator, json!({"stream": true})).body.contains("message_stop"));
    assert_eq!(anthropic(&simulator, json!({})).json()["content"], json!([]));
    assert!(openai(&simulator, json!({})).body.contains("scripted model"));
}

#[test]
fn a_required_key_is_checked_and_every_request_is_kept() {
    let simulator = Simulator::with_phones(0).unwrap();
    for (key, status) in [("sk-other", 401), ("sk-test", 200)] {
        simulator.model().require_key(key);
        assert_eq!(
            [openai(&simulator, json!({})).status, anthropic(&simulator, json!({})).status],
            [status; 2]
        );
    }
    let requests = simulator.model().requests();
    assert_eq!((requests.len(), requests[1].headers["x-api-key"].as_str()), (4, "sk-test"));
    assert_eq!(requests[0].body, request(json!({})));
}

#[test]
fn a_tool_call_without_its_result_is_refused() {
    let simulator = Simulator::with_phones(0).unwrap();
    let call = json!({"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "wait", "arguments": "{}"}}]});
    assert_eq!(openai(&simulator, json!({"messages": [user("go"), call, user("next")]})).status, 400);
    let call = json!({"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "wait", "input": {}}]});
    assert_eq!(anthropic(&simulator, json!({"messages": [user("go"), call, user("next")]})).status, 400);
}

#[test]
fn only_an_unchanged_prefix_is_read_from_the_cache() {
    let simulator = Simulator::with_phones(0).unwrap();
    let (rules, changed) = ("rule".repeat(2000), "RULE".repeat(2000));
    let cached = |system: &str, question: &str| {
        let messages = json!([{"role": "system", "content": system}, user(question)]);
        openai(&simulator, json!({"messages": messages})).json()["usage"]["prompt_tokens_details"]["cached_tokens"].clone()
    };
    assert_eq!([cached(&rules, "a"), cached(&rules, "b"), cached(&changed, "b")], [0, 1920, 0]);

    let simulator = Simulator::with_phones(0).unwrap();
    let usage = |system: Value| {
        let usage = anthropic(&simulator, json!({"system": system})).json()["usage"].take();
        ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"]
            .map(|name| usage[name].as_u64().unwrap())
    };
    let marked = json!([{"type": "text", "text": rules, "cache_control": {"type": "ephemeral"}}]);
    assert_eq!(
        [usage(marked.clone()), usage(marked), usage(json!(rules))],
        [[5, 2003, 0], [5, 0, 2003], [2008, 0, 0]]
    );
}

#[test]
fn an_image_costs_by_its_size() {
    let simulator = Simulator::with_phones(1).unwrap();
    let ask = |data: &str| {
        let image =
            json!({"type": "image_url", "image_url": {"url": format!("data:image/png;base64,{data}")}});
        openai(&simulator, json!({"messages": [{"role": "user", "content": [image]}]}))
    };
    let picture = base64::prelude::BASE64_STANDARD.encode(simulator.phone(0).screenshot());
    assert_eq!(ask(&picture).json()["usage"]["prompt_tokens"], 843);
    assert_eq!(ask("AAAA").status, 400);
}

#[test]
fn the_model_opens_only_listed_apps() {
    let simulator = Simulator::with_phones(0).unwrap();
    let choose = |request: &str| {
        let apps = "com.example.shop\t商城 Shop\ncom.huawei.hmos.camera\t相机 Camera";
        chat(
            &simulator,
            &["choose_app"],
            &[user(format!("<request>{request}</request>\n<apps>\n{apps}\n</apps>"))],
        )
        .2["bundle"]
            .take()
    };
    assert_eq!(
        [choose("the shop app"), choose("拍照"), choose("preferences")],
        [json!("com.example.shop"), json!("com.huawei.hmos.camera"), Value::Null]
    );
}

#[test]
fn a_structured_answer_is_taken_from_the_result() {
    let simulator = Simulator::with_phones(0).unwrap();
    let properties = json!({"model": {"type": "string"}, "price": {"$ref": "#/$defs/money"}, "found": {"type": "boolean"}});
    let schema = json!({"type": "object", "properties": properties, "$defs": {"money": {"type": "number"}}});
    let messages = [user("<goal>g</goal><result>The phone's model is SIM-AL00. Total ¥399.</result>")];
    let reply = anthropic(
        &simulator,
        json!({"tools": [{"name": "answer", "input_schema": schema}], "messages": messages}),
    );
    assert_eq!(
        reply.json()["content"][0]["input"],
        json!({"model": "SIM-AL00", "price": 399, "found": true})
    );
}

#[test]
fn a_rule_affects_only_requests_that_contain_its_text() {
    let simulator = Simulator::with_phones(0).unwrap();
    let status = |text: &str| openai(&simulator, json!({"messages": [user(text)]})).status;
    let (named, other) = ("<case>结算 \"A\"</case>", "<case>search</case>");
    simulator.model().when("结算 \"A\"", 2, Turn::status(503));
    simulator.model().queue([Turn::status(429)]);
    assert_eq!([named, other, other, named, named].map(status), [503, 429, 200, 503, 200]);
    simulator.model().when("search", usize::MAX, Turn::status(500));
    assert_eq!(anthropic(&simulator, json!({"messages": [user(other)]})).status, 500);
    simulator.model().clear_faults();
    assert_eq!(status(other), 200);
}

#[test]
fn old_requests_are_dropped_but_still_counted() {
    let simulator = Simulator::with_phones(0).unwrap();
    let padding = "x".repeat(12 << 20);
    for number in 1..=3 {
        post(&simulator, "/v1/chat/completions", "", &json!({"number": number, "padding": padding}));
    }
    let kept: Vec<_> = simulator.model().requests().iter().map(|kept| kept.body["number"].clone()).collect();
    assert_eq!((kept, simulator.model().request_count()), (vec![json!(2), json!(3)], 3));
}
