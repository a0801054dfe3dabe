//! Checks our Responses requests, and the replies that the mock sends, against the types of OpenAI's SDK.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use llm::{CallOptions, Message};
use serde_json::{Value, json};

use crate::requests::conversation;
use crate::server::{MockResponse, MockServer, ONCE, call};

const REQUEST: &str = "ResponseCreateParams";

/// Returns each way in which a value does not fit the SDK's type that is named beside it.
fn mismatches(values: &[(&str, Value)]) -> Vec<String> {
    let peers = std::env::var_os("HARMONYRUN_PEERS").expect(".ci/run sets HARMONYRUN_PEERS");
    let mut python = Command::new(Path::new(&peers).join("openai/bin/python"))
        .arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/peers/openai_types.py"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    python.stdin.take().unwrap().write_all(json!(values).to_string().as_bytes()).unwrap();
    let output = python.wait_with_output().unwrap();
    assert!(output.status.success());
    String::from_utf8(output.stdout).unwrap().lines().map(str::to_owned).collect()
}

/// Returns a response with reasoning, a message and a tool call.
fn response() -> Value {
    json!({
        "id": "resp_1", "object": "response", "created_at": 1, "model": "gpt-6.2-sol", "status": "completed",
        "parallel_tool_calls": true, "tool_choice": "auto", "tools": [], "error": null, "incomplete_details": null,
        "output": [
            {
                "type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": "Hm"}],
                "encrypted_content": "opaque", "content": null, "status": null,
            },
            {
                "type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "phase": "commentary",
                "content": [{"type": "output_text", "text": "On it", "annotations": []}],
            },
            {
                "type": "function_call", "id": "fc_1", "call_id": "a", "status": "completed",
                "name": "tap", "arguments": "{\"index\":2}",
            },
        ],
        "usage": {
            "input_tokens": 9, "input_tokens_details": {"cached_tokens": 4, "cache_write_tokens": 3},
            "output_tokens": 5, "output_tokens_details": {"reasoning_tokens": 2}, "total_tokens": 14,
        },
    })
}

/// Returns the events in which `response` is streamed.
fn stream_events(response: &Value) -> Vec<Value> {
    let items = &response["output"];
    let done = |index: usize| json!({"type": "response.output_item.done", "output_index": index, "item": items[index]});
    let mut opened_call = items[2].clone();
    opened_call["arguments"] = "".into();
    opened_call["status"] = "in_progress".into();
    let mut events = vec![
        json!({
            "type": "response.reasoning_summary_part.added", "item_id": "rs_1", "output_index": 0,
            "summary_index": 0, "part": {"type": "summary_text", "text": ""},
        }),
        json!({
            "type": "response.reasoning_summary_text.delta", "item_id": "rs_1", "output_index": 0,
            "summary_index": 0, "delta": "Hm",
        }),
        done(0),
        json!({
            "type": "response.output_text.delta", "item_id": "msg_1", "output_index": 1,
            "content_index": 0, "delta": "On it", "logprobs": [],
        }),
        done(1),
        json!({"type": "response.output_item.added", "output_index": 2, "item": opened_call}),
        json!({
            "type": "response.function_call_arguments.delta", "item_id": "fc_1", "output_index": 2,
            "delta": items[2]["arguments"],
        }),
        done(2),
        json!({"type": "response.completed", "response": response}),
    ];
    for (number, event) in events.iter_mut().enumerate() {
        event["sequence_number"] = number.into();
    }
    events
}

#[tokio::test]
#[ignore = "needs OpenAI's SDK"]
async fn two_turns_with_tools_a_picture_and_reasoning_fit_the_sdks_types() {
    let events = stream_events(&response());
    let mut values = vec![("Response", response())];
    values.extend(events.iter().map(|event| ("ResponseStreamEvent", event.clone())));
    for (stream, reply) in
        [(true, MockResponse::events(json!(events))), (false, MockResponse::json(200, response()))]
    {
        let server = MockServer::start([reply]).await;
        let kwargs =
            json!({"max_tokens": 50, "reasoning_effort": "low", "verbosity": "low", "seed": 1, "stop": "x"});
        let client =
            server.client_of(json!({"provider": "OpenAI", "model": "gpt-6.2-sol", "kwargs": kwargs}));
        let options = CallOptions { stream, ..ONCE };
        let event = call(&client, &conversation(), options).await.result.unwrap().event;
        assert_eq!(
            (event.text.as_deref(), event.reasoning.as_deref(), event.tool_calls[0].args.as_str()),
            (Some("On it"), Some("Hm"), "{\"index\":2}")
        );
        let usage = event.usage;
        assert_eq!([usage.input_tokens, usage.cached_tokens, usage.cache_write_tokens], [9, 4, 3].map(Some));
        assert_eq!([usage.output_tokens, usage.reasoning_tokens], [5, 2].map(Some));

        for prefix_unchanged in [true, false] {
            let mut request = conversation();
            let call_id = event.tool_calls[0].call_id.clone();
            request.messages.push(Message::assistant(event.clone(), prefix_unchanged));
            request.messages.push(Message::ToolResult { call_id, text: "Tapped".into(), is_error: false });
            call(&client, &request, options).await.result.unwrap();
            assert_eq!(server.last().body.to_string().contains("opaque"), prefix_unchanged);
        }
        values.extend(server.received().into_iter().map(|received| (REQUEST, received.body)));
    }
    assert_eq!(mismatches(&values), [""; 0]);
}

#[test]
#[ignore = "needs OpenAI's SDK"]
fn the_forms_of_chat_completions_do_not_fit_the_sdks_types() {
    let picture = json!({"type": "image_url", "image_url": {"url": "data:"}});
    let requests = [
        json!({"max_tokens": 50}),
        json!({"tool_choice": {"type": "function", "function": {"name": "tap"}}}),
        json!({"input": [{"role": "user", "content": [picture]}]}),
    ];
    let found = mismatches(&requests.map(|request| (REQUEST, request)));
    let fields = found.iter().map(|line| line.split(['.', ' ', '[']).nth(1).unwrap());
    let mut fields: Vec<_> = fields.collect();
    fields.dedup();
    assert_eq!(fields, ["max_tokens", "tool_choice", "input"]);
}
