//! Translates the span of a model call, a tool call or a device operation into events.

use events::{
    BlockKind, Body, DeviceOp, Json, LlmFailed, LlmReplied, LlmRequested, Prices, ScreenSeen, ToolCalled,
    ToolRequest, ToolReturned, UsageAdjusted,
};
use serde_json::{Value, json};

use super::Span;
use super::messages::{MessagePart, PartContent, content_of, parse_if_json, parts_of};
use super::names::{self, AttributeNames};
use crate::event_list::{EventList, text_or_json};

/// Our own export gives this `error.type` to a call that has a start and no end.
const CUT_OFF: &str = "cut_off";

/// A model call with its content.
pub(super) struct ModelCall<'a> {
    /// The call's own span, followed by its wrappers.
    spans: Vec<&'a Span>,
    pub prompt: Vec<MessagePart>,
    pub reply: Vec<MessagePart>,
}

impl<'a> ModelCall<'a> {
    pub fn read(spans: Vec<&'a Span>, file: &str) -> Self {
        let parts = |names: AttributeNames, role: &str| {
            let mut found =
                spans.iter().filter_map(|span| Some(parts_of(&content_of(span, names)?, role, file)));
            found.find(|parts| !parts.is_empty())
        };
        // A span that has no messages may still have its input and output as text.
        let raw = |names: AttributeNames, role: &str| {
            let content = PartContent::Text(text_or_json(spans[0].get(names)?)?);
            Some(vec![MessagePart { role: role.to_owned(), content }])
        };
        let mut prompt = parts(names::SYSTEM_INSTRUCTIONS, "system").unwrap_or_default();
        prompt.extend(parts(names::PROMPT, "user").or_else(|| raw(names::INPUT, "user")).unwrap_or_default());
        let reply =
            parts(names::REPLY, "assistant").or_else(|| raw(names::OUTPUT, "assistant")).unwrap_or_default();
        Self { spans, prompt, reply }
    }

    /// Returns the id that the provider gave each tool call in the reply.
    pub fn requested_ids(&self) -> impl Iterator<Item = &str> {
        self.reply.iter().filter_map(|part| match &part.content {
            PartContent::ToolCall { id, .. } => id.as_deref(),
            _ => None,
        })
    }

    fn text(&self, names: AttributeNames) -> Option<String> {
        self.spans.iter().find_map(|span| span.text(names)).map(str::to_owned)
    }

    /// `agent` is the name of the agent whose span is above the call.
    pub fn add_to(self, events: &mut EventList, agent: Option<&str>) {
        let span = self.spans[0];
        let role = self.text(names::ROLE).or(agent.map(str::to_owned));
        let metered = self.spans.iter().find(|span| span.usage().is_reported()).unwrap_or(&span);
        let usage = metered.usage();
        events.now = span.start();
        if let Some(calls) = span.count(names::SUMMED_CALLS) {
            let calls = calls.try_into().unwrap_or(u32::MAX);
            return events.add(Body::UsageAdjusted(UsageAdjusted { calls, role, usage }));
        }
        let call_id = span.id.to_string();
        let model = self.text(names::MODEL);
        self.add_request(
            events,
            LlmRequested { call_id: call_id.clone(), role, model: model.clone(), ..LlmRequested::default() },
        );
        if span.text(names::ERROR_TYPE) == Some(CUT_OFF) {
            return;
        }

        events.now = span.end();
        let stated_cost = self.spans.iter().find_map(|span| span.get(names::COST)?.as_f64());
        let endpoint = self.spans.iter().find_map(|span| span.endpoint());
        // Our own export states every cost that is known.
        let is_ours = span.get(names::ROLE).is_some();
        let priced = || {
            Prices::default().cost_of_imported_call(endpoint, model.as_deref().filter(|_| !is_ours)?, &usage)
        };
        let cost_usd = stated_cost.filter(|cost| *cost >= 0.0).or_else(priced);
        let duration_ms = Some(span.duration_ms());
        if let Some(error) = span.error() {
            let cut_off_after_bytes = span.count(names::CUT_OFF_AFTER_BYTES);
            let failure = LlmFailed {
                call_id,
                error,
                cut_off_after_bytes,
                usage,
                cost_usd,
                duration_ms,
                ..LlmFailed::default()
            };
            return events.add(Body::LlmFailed(Box::new(failure)));
        }
        let first_token_ms =
            span.get(names::FIRST_CHUNK_SECONDS).and_then(Value::as_f64).map(|seconds| seconds * 1000.0);
        let mut reply =
            LlmReplied { call_id, usage, cost_usd, duration_ms, first_token_ms, ..LlmReplied::default() };
        for part in self.reply {
            add_to_reply(&mut reply, part.content);
        }
        events.add(Body::LlmReplied(Box::new(reply)));
    }

    /// The newest picture of the prompt is taken to be the screen that the model acts on.
    fn add_request(&self, events: &mut EventList, mut request: LlmRequested) {
        request.provider = self.text(names::PROVIDER);
        if let Some(tools) = self.spans.iter().find_map(|span| content_of(span, names::TOOL_DEFINITIONS)) {
            request.prompt.push(events.new_block("system", BlockKind::Tools, &tools.to_string()));
        }
        let mut screenshot = None;
        for MessagePart { role, content } in &self.prompt {
            request.prompt.push(match content {
                PartContent::Text(text) | PartContent::Reasoning(text) => {
                    events.new_block(role, BlockKind::Text, text)
                }
                PartContent::Picture(name) => {
                    events.new_block(role, BlockKind::Image, screenshot.insert(name.clone()))
                }
                PartContent::ToolCall { name, args, .. } => events.new_block(
                    role,
                    BlockKind::ToolCall,
                    &json!({"name": name, "args": args}).to_string(),
                ),
                PartContent::ToolResult(text) => events.new_block(role, BlockKind::ToolResult, text),
            });
        }
        if screenshot.is_some() {
            events.add_screen(ScreenSeen { screenshot, ..ScreenSeen::default() }, None);
        }
        events.add(Body::LlmRequested(request));
    }
}

fn add_to_reply(reply: &mut LlmReplied, content: PartContent) {
    let append = |whole: &mut Option<String>, text: String| {
        *whole = Some(whole.take().map_or_else(|| text.clone(), |earlier| format!("{earlier}\n{text}")));
    };
    match content {
        PartContent::Text(text) | PartContent::ToolResult(text) => append(&mut reply.text, text),
        PartContent::Reasoning(text) => append(&mut reply.reasoning, text),
        PartContent::Picture(_) => append(&mut reply.text, "[image]".to_owned()),
        PartContent::ToolCall { id, name, args } => reply.tool_calls.push(ToolRequest {
            call_id: format!("{}-{}", reply.call_id, reply.tool_calls.len() + 1),
            provider_call_id: id,
            name,
            args: args.into(),
        }),
    }
}

/// `parent` is the id of the model call that asked for the tool.
pub(super) fn add_tool_call(events: &mut EventList, span: &Span, parent: Option<String>) {
    let call_id = span.id.to_string();
    events.now = span.start();
    events.add(Body::ToolCalled(Box::new(ToolCalled {
        call_id: call_id.clone(),
        parent,
        name: span.text(names::TOOL).unwrap_or(span.name.trim_start_matches("execute_tool ")).to_owned(),
        args: arguments_of(span, names::INPUT),
        ..ToolCalled::default()
    })));
    if span.text(names::ERROR_TYPE) != Some(CUT_OFF) {
        events.now = span.end();
        let result = span.get(names::OUTPUT).and_then(text_or_json).or_else(|| span.error());
        events.add(Body::ToolReturned(ToolReturned {
            call_id,
            ok: span.ok,
            result,
            duration_ms: Some(span.duration_ms()),
        }));
    }
}

/// Adds an operation on a phone, which only our own export has.
pub(super) fn add_device_op(events: &mut EventList, span: &Span, name: &str) {
    events.now = span.end();
    events.add(Body::DeviceOp(DeviceOp {
        call_id: Some(span.id.to_string()),
        op: name.to_owned(),
        args: arguments_of(span, names::DEVICE_ARGUMENTS),
        acts: span
            .get(names::DEVICE_ACTS)
            .and_then(Value::as_bool)
            .unwrap_or(events::ActionKind::parse(name).is_some()),
        ok: span.ok != Some(false),
        duration_ms: Some(span.duration_ms()),
        ..DeviceOp::default()
    }));
}

fn arguments_of(span: &Span, names: AttributeNames) -> Json {
    match span.get(names).map(parse_if_json) {
        Some(object @ Value::Object(_)) => object.into(),
        Some(other) => json!({"input": other}).into(),
        None => Json::default(),
    }
}
