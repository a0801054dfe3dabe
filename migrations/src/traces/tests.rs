use std::sync::Arc;

use events::{BlockKind, Run, Status};
use serde_json::{Value, json};

use super::*;
use crate::test_files::{PNG_BASE64, TestFolder, problems_of};

/// A parent of 0 makes a root. The times are in seconds.
fn span(id: u8, parent: u8, [start, end]: [u64; 2], attributes: Value) -> Span {
    let nanos = |seconds: u64| (1_770_000_000 + seconds) * 1_000_000_000 + 123;
    Span {
        trace_id: TraceId::parse("a1").unwrap(),
        id: SpanId::from_bytes(&[id; 8]).unwrap(),
        parent_id: SpanId::from_bytes(&[parent; 8]),
        name: format!("span {id}"),
        start_nanos: nanos(start),
        end_nanos: nanos(end),
        ok: None,
        status_message: String::new(),
        attributes: attributes.as_object().unwrap().clone(),
        events: Vec::new(),
        scope: "library".into(),
        resource: Arc::default(),
    }
}

fn chat(tokens: u64) -> Value {
    json!({"gen_ai.operation.name": "chat", "gen_ai.request.model": "m", "gen_ai.usage.input_tokens": tokens})
}

fn file_of(spans: &[Span]) -> TestFolder {
    TestFolder::new().with("a.jsonl", String::from_utf8(to_json_line(spans)).unwrap())
}

fn fold(spans: &[Span]) -> Run {
    Run::fold(&file_of(spans).import(Some("a.jsonl")).unwrap().events)
}

#[track_caller]
fn check_totals(spans: &[Span], calls: u64, tokens: u64) {
    let totals = fold(spans).totals();
    assert_eq!((totals.llm_calls, totals.usage.input_tokens), (calls, Some(tokens)));
}

#[test]
fn a_call_counts_once_however_many_spans_report_it() {
    let agent =
        |tokens: u64| json!({"gen_ai.operation.name": "invoke_agent", "gen_ai.usage.input_tokens": tokens});
    let tool = json!({"gen_ai.operation.name": "execute_tool"});
    let other_library = |span: Span| Span { scope: "other".into(), ..span };
    let unmetered = json!({"openinference.span.kind": "LLM"});
    check_totals(
        &[span(1, 0, [0, 9], agent(30)), span(2, 1, [1, 2], chat(10)), span(3, 1, [3, 4], chat(20))],
        2,
        30,
    );
    check_totals(&[span(1, 0, [0, 9], agent(30))], 1, 30);
    for sum in [agent(30), chat(30)] {
        let calls = [span(2, 1, [1, 2], unmetered.clone()), span(3, 1, [3, 4], unmetered.clone())];
        check_totals(&[&[span(1, 0, [0, 9], sum)], &calls[..]].concat(), 2, 30);
    }
    let creation = json!({"gen_ai.operation.name": "create_agent", "gen_ai.request.model": "m"});
    check_totals(&[span(1, 9, [0, 1], creation), span(2, 9, [2, 3], chat(10))], 1, 10);
    check_totals(
        &[span(1, 0, [0, 9], chat(10)), span(2, 1, [1, 8], json!({})), span(3, 2, [2, 7], chat(10))],
        1,
        10,
    );
    check_totals(&[span(1, 0, [0, 9], chat(10)), span(2, 1, [1, 8], unmetered)], 1, 10);
    check_totals(
        &[span(1, 0, [0, 9], chat(10)), span(2, 1, [1, 8], tool), span(3, 2, [2, 7], chat(5))],
        2,
        15,
    );
    check_totals(&[span(1, 9, [0, 9], chat(10)), other_library(span(2, 9, [1, 8], chat(10)))], 1, 10);
    check_totals(&[span(1, 9, [0, 9], chat(10)), other_library(span(2, 9, [1, 8], chat(7)))], 2, 17);
    check_totals(&[span(1, 9, [0, 9], chat(10)), span(2, 9, [1, 8], chat(10))], 2, 20);
    check_totals(&[span(1, 9, [0, 9], chat(10)), span(1, 9, [0, 9], chat(10))], 1, 10);
    check_totals(
        &[span(1, 2, [0, 9], json!({})), span(2, 1, [0, 9], json!({})), span(3, 3, [1, 2], chat(4))],
        1,
        4,
    );
}

#[test]
fn each_convention_gives_the_same_conversation() {
    let image = format!("data:image/png;base64,{PNG_BASE64}");
    let gen_ai = json!({
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": json!([{"role": "user", "parts": [
            {"type": "text", "content": "Buy milk"}, {"type": "blob", "content": PNG_BASE64}]}]).to_string(),
        "gen_ai.output.messages": [{"role": "assistant", "parts": [
            {"type": "text", "content": "Tapping"}, {"type": "tool_call", "id": "t1", "name": "tap", "arguments": {"x": 1}}]}],
    });
    let open_inference = json!({
        "openinference.span.kind": "LLM",
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.contents.10.message_content.image.image.url": image,
        "llm.input_messages.0.message.contents.9.message_content.text": "Buy milk",
        "llm.output_messages.0.message.content": "Tapping",
        "llm.output_messages.0.message.tool_calls.0.tool_call.id": "t1",
        "llm.output_messages.0.message.tool_calls.0.tool_call.function.name": "tap",
        "llm.output_messages.0.message.tool_calls.0.tool_call.function.arguments": r#"{"x": 1}"#,
    });
    let open_llmetry = json!({
        "llm.request.type": "chat",
        "gen_ai.prompt.0.role": "user",
        "gen_ai.prompt.0.content": json!([{"type": "text", "text": "Buy milk"},
            {"type": "image_url", "image_url": {"url": image}}]).to_string(),
        "gen_ai.completion.0.content": "Tapping",
        "gen_ai.completion.0.tool_calls.0.id": "t1",
        "gen_ai.completion.0.tool_calls.0.name": "tap",
        "gen_ai.completion.0.tool_calls.0.arguments": r#"{"x": 1}"#,
    });
    let adk = json!({
        "gen_ai.request.model": "m",
        "gcp.vertex.agent.llm_request": json!({"contents": [{"role": "user", "parts": [
            {"text": "Buy milk"}, {"inline_data": {"data": PNG_BASE64}}]}]}).to_string(),
        "gcp.vertex.agent.llm_response": json!({"content": {"role": "model", "parts": [
            {"text": "Tapping"}, {"function_call": {"id": "t1", "name": "tap", "args": {"x": 1}}}]}}).to_string(),
    });
    let tool = json!({"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "tap", "gen_ai.tool.call.id": "t1"});
    for attributes in [gen_ai, open_inference, open_llmetry, adk] {
        let spans = [
            span(1, 9, [0, 1], attributes.clone()),
            span(2, 9, [2, 3], chat(1)),
            span(3, 9, [4, 5], tool.clone()),
        ];
        let folder = file_of(&spans);
        let run = Run::fold(&folder.import(Some("a.jsonl")).unwrap().events);
        let step = &run.steps[0];
        let call = &step.llm_calls[0];
        assert_eq!(run.started.goal.as_deref(), Some("Buy milk"), "{attributes}");
        assert_eq!(
            call.prompt.iter().map(|block| block.kind).collect::<Vec<_>>(),
            [BlockKind::Text, BlockKind::Image]
        );
        assert_eq!(
            call.reply.as_ref().unwrap().tool_calls[0].args.to_value(),
            json!({"x": 1}),
            "{attributes}"
        );
        assert_eq!((step.thought(), step.tools.len(), step.ok()), (Some("Tapping"), 1, None), "{attributes}");
        let screenshot = step.screen.as_ref().unwrap().value.screenshot.as_ref().unwrap();
        assert!(folder.files("").read(screenshot).unwrap().starts_with(b"\x89PNG"));
    }
}

#[test]
fn only_a_test_result_or_a_failed_root_is_a_verdict() {
    let with_status = |ok, span: Span| Span { ok: Some(ok), status_message: "refused".into(), ..span };
    let root = |attributes| span(1, 0, [0, 9], attributes);
    let call = span(2, 1, [1, 2], chat(1));
    let test = |result: &str| json!({"test.suite.name": "shop", "test.case.name": "buy", "test.case.result.status": result});
    assert_eq!(
        fold(&[with_status(true, root(json!({}))), with_status(false, call.clone())]).status(),
        Status::Unjudged
    );
    assert_eq!(fold(&[with_status(false, root(json!({}))), call.clone()]).status(), Status::Error);
    assert_eq!(fold(&[root(test("pass")), call.clone()]).status(), Status::Passed);
    let failed = fold(&[with_status(false, root(test("fail"))), call]);
    assert_eq!((failed.status(), failed.reason()), (Status::Failed, Some("refused")));
    assert_eq!(failed.started.case.unwrap().suite_id.as_deref(), Some("shop"));
}

#[test]
fn a_cache_count_above_the_input_is_added_to_it() {
    let mut attributes = chat(10);
    attributes["gen_ai.usage.cache_read_input_tokens"] = "500".into();
    check_totals(&[span(1, 0, [0, 1], attributes)], 1, 510);
}

#[test]
fn a_file_has_one_run_for_each_agents_trace_and_survives_a_damaged_line() {
    let line = |trace: &str, attributes| {
        let span = Span { trace_id: TraceId::parse(trace).unwrap(), ..span(1, 0, [0, 1], attributes) };
        String::from_utf8(to_json_line(&[span])).unwrap()
    };
    let lines =
        [line("a", chat(1)), "{\"resourceSpans\": [{\n".to_owned(), line("b", json!({})), line("c", chat(2))];
    let runs = TestFolder::new().with("a.jsonl", lines.concat()).import_file("a.jsonl").unwrap();
    let uids: Vec<_> = runs.iter().map(|run| Run::fold(&run.events).started.run_uid).collect();
    assert_eq!(uids, [format!("{:0>32}", "a"), format!("{:0>32}", "c")]);
    assert_eq!(problems_of(&runs[0]), ["a.jsonl:2: is damaged"]);
}

#[test]
fn ids_and_numbers_are_read_in_each_of_their_forms() {
    let mut expected = span(1, 2, [0, 1], json!({"count": 7, "list": [true, 0.5, {"key": "text"}]}));
    expected.ok = Some(false);
    assert_eq!(
        parse_spans(&String::from_utf8(to_json_line(&[expected.clone()])).unwrap()).spans,
        [expected.clone()]
    );

    let printed = json!({"traceId": "AAAAAAAAAAAAAAAAAAAAoQ==", "spanId": "AQEBAQEBAQE=", "parentSpanId": "0202020202020202",
        "name": "span 1", "startTimeUnixNano": expected.start_nanos, "endTimeUnixNano": expected.end_nanos.to_string(),
        "status": {"code": "STATUS_CODE_ERROR"}, "attributes": [{"key": "count", "value": {"intValue": "7"}}]});
    let scope = json!({"instrumentationLibrary": {"name": "library"}, "spans": [printed, {"traceId": "00", "spanId": "01"}]});
    let parsed = parse_spans(&json!([{"batches": [{"instrumentationLibrarySpans": [scope]}]}]).to_string());
    expected.attributes.shift_remove("list");
    assert_eq!((parsed.spans, parsed.invalid_spans), (vec![expected], 1));
}

#[test]
fn a_received_trace_is_running_until_its_root_arrives() {
    let is_live = |parent| {
        let line = String::from_utf8(to_json_line(&[span(1, parent, [0, 1], chat(1))])).unwrap();
        TestFolder::new().with(RECEIVED_SPANS, line).import(None).unwrap().is_live
    };
    assert_eq!((is_live(9), is_live(0)), (true, false));
}

#[test]
fn secrets_are_found_in_any_part_of_a_span() {
    let mut call = span(
        1,
        0,
        [0, 1],
        json!({
            "openinference.span.kind": "LLM",
            "llm.input_messages.0.message.content": "Sign in, the password is Zq7secretWx9",
            "input.value": r#"{"api_key": "raw-key-12345"}"#,
            "http.request.header.authorization": "Bearer abcdefghijklmnop1234",
        }),
    );
    call.resource =
        Arc::new(json!({"db.url": "postgres://app:resource-pass-1@db/x"}).as_object().unwrap().clone());
    let secrets = detect_secrets(std::slice::from_ref(&call));
    redact_spans(std::slice::from_mut(&mut call), &secrets);
    let line = String::from_utf8(to_json_line(&[call])).unwrap();
    for secret in ["Zq7secretWx9", "raw-key-12345", "abcdefghijklmnop1234", "resource-pass-1"] {
        assert!(!line.contains(secret), "{secret} is in {line}");
    }
}
