//! Builds traces as other agents send them.

use serde_json::{Value, json};

use super::{Sandbox, Server};

/// Returns a span of the trace `trace` in OTLP JSON. Later ids and later traces begin later. A `parent` of 0 is none.
pub fn span(trace: u32, id: u32, parent: u32, name: &str, attributes: Value) -> Value {
    let to_pair = |(key, value): (&String, &Value)| json!({"key": key, "value": if value.is_string() { json!({"stringValue": value}) } else { json!({"intValue": value}) }});
    let nanos = |millis: u32| {
        ((1_790_000_000_000 + u64::from(trace) * 60_000 + u64::from(millis)) * 1_000_000).to_string()
    };
    json!({
        "traceId": format!("{trace:032x}"), "spanId": format!("{id:016x}"), "name": name,
        "parentSpanId": if parent == 0 { String::new() } else { format!("{parent:016x}") },
        "startTimeUnixNano": nanos(id * 10), "endTimeUnixNano": nanos(if parent == 0 { 1000 } else { id * 10 + 9 }),
        "attributes": attributes.as_object().unwrap().iter().map(to_pair).collect::<Value>(),
    })
}

/// Returns a model call with 100 input tokens and 7 output tokens, whose reply asks for `tool`.
pub fn model_span(trace: u32, id: u32, parent: u32, prompt: &str, tool: &str) -> Value {
    let attributes = json!({
        "gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4.1-mini",
        "gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 7,
        "gen_ai.input.messages": json!([{"role": "user", "parts": [{"type": "text", "content": prompt}]}]).to_string(),
        "gen_ai.output.messages": json!([{"role": "assistant", "parts": [{"type": "tool_call", "name": tool, "arguments": {}}]}]).to_string(),
    });
    span(trace, id, parent, "chat", attributes)
}

pub fn tool_span(trace: u32, id: u32, parent: u32, tool: &str) -> Value {
    let attributes = json!({"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool, "gen_ai.tool.call.result": "done"});
    span(trace, id, parent, tool, attributes)
}

/// Returns one run of the case `pay` of the suite `checkout`, which calls each of `tools`. The root comes last.
pub fn case_trace(trace: u32, tools: &[&str], result: &str) -> Vec<Value> {
    let calls = tools.iter().zip((2..).step_by(2));
    let mut spans: Vec<_> = calls
        .flat_map(|(tool, id)| {
            [model_span(trace, id, 1, "Pay <b>now</b>", tool), tool_span(trace, id + 1, 1, tool)]
        })
        .collect();
    let facts = json!({"gen_ai.operation.name": "invoke_agent", "test.suite.name": "checkout", "test.case.name": "pay",
        "test.case.result.status": result});
    spans.push(span(trace, 1, 0, "shopper", facts));
    spans
}

pub fn export_request(spans: &[Value]) -> Value {
    json!({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]})
}

impl Server {
    pub fn serve(sandbox: &Sandbox) -> Self {
        Self::start(sandbox, &["serve", "--bind", "127.0.0.1:0"])
    }

    #[track_caller]
    pub fn send_spans(&self, spans: &[Value]) {
        let response = self.post("/v1/traces", export_request(spans));
        assert_eq!((response.status, response.body.as_str()), (200, "{}"));
    }
}
