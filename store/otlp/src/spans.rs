//! Converts a run to a trace.
//!
//! The run has one span, with a child for each step. A step's children are its model calls, tool calls and
//! device operations.

use events::{DeviceOp, FailureKind, LlmCall, PhaseName, Status, Step, Timed, Timestamp, ToolUse};
use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use opentelemetry_proto::tonic::trace::v1::{self, Span};

use crate::attributes::Attributes;
use crate::content;
use crate::conventions::{self as names, model_operation, provider_name};
use crate::run_slice::{RunSlice, SpanSource, unix_nanos};
use crate::settings::ContentOptions;

const SAMPLED_FLAG: u32 = 1;
const MAX_STATUS_MESSAGE_BYTES: usize = 2000;
const MAX_TOOL_NAME_BYTES: usize = 100;

pub(crate) fn to_spans(slice: &RunSlice, options: &ContentOptions) -> Vec<Span> {
    let builder = SpanBuilder { slice, options, allows_content: slice.allows_content(options) };
    let mut spans = Vec::new();
    if slice.is_last {
        spans.push(builder.run_span());
    }
    for step in slice.parts() {
        let step_end = builder.step_end(step);
        if step.number > 0 {
            spans.push(builder.step_span(step, step_end));
        }
        for (position, call) in step.llm_calls.iter().enumerate() {
            spans.push(builder.model_call_span(step, position, call, step_end));
        }
        for (position, tool) in step.tools.iter().enumerate() {
            spans.push(builder.tool_span(step, position, tool, step_end));
        }
        for (position, op) in step.device_ops.iter().enumerate() {
            spans.push(builder.device_op_span(step, position, op));
        }
    }
    spans
}

/// Returns the end, in nanoseconds since 1970, of something that began at `start` and lasted `millis`.
fn end_time(start: Timestamp, millis: Option<f64>) -> u64 {
    unix_nanos(start).saturating_add((millis.unwrap_or(0.0) * 1e6).round() as u64)
}

/// The fields that differ between spans.
struct SpanFields<'a> {
    name: String,
    kind: SpanKind,
    id: Vec<u8>,
    parent_id: Vec<u8>,
    start: Timestamp,
    /// The end time, in nanoseconds since 1970.
    end: u64,
    error: Option<SpanError<'a>>,
}

#[derive(Clone, Copy)]
struct SpanError<'a> {
    /// The value of the `error.type` attribute.
    kind: &'a str,
    message: &'a str,
}

impl SpanError<'_> {
    const MODEL: Self = Self { kind: "model", message: "" };
    const TOOL: Self = Self { kind: "tool", message: "" };
    const DEVICE: Self = Self { kind: "device", message: "" };
    /// The log has the start of the call, but not its end.
    const CUT_OFF: Self = Self { kind: "cut_off", message: "" };
}

struct SpanBuilder<'a> {
    slice: &'a RunSlice<'a>,
    options: &'a ContentOptions,
    allows_content: bool,
}

impl SpanBuilder<'_> {
    fn build(&self, fields: SpanFields, attributes: Attributes) -> Span {
        let status = fields.error.map(|SpanError { message, .. }| v1::Status {
            code: StatusCode::Error.into(),
            message: message[..message.floor_char_boundary(MAX_STATUS_MESSAGE_BYTES)].to_owned(),
        });
        let attributes = attributes.with(names::ERROR_TYPE, fields.error.map(|error| error.kind));
        Span {
            trace_id: self.slice.trace_id.to_vec(),
            span_id: fields.id,
            parent_span_id: fields.parent_id,
            flags: SAMPLED_FLAG,
            name: fields.name,
            kind: fields.kind.into(),
            start_time_unix_nano: unix_nanos(fields.start),
            end_time_unix_nano: fields.end.max(unix_nanos(fields.start)),
            attributes: attributes.truncate_values(self.options.max_attribute_bytes),
            status,
            ..Span::default()
        }
    }

    /// Returns the step's end. An unfinished step lasts until the next step, or until the run's last event.
    fn step_end(&self, step: &Step) -> u64 {
        if step.duration_ms.is_some() {
            return end_time(step.started_at, step.duration_ms);
        }
        let run = self.slice.run;
        match run.steps.get(run.steps.partition_point(|other| other.number <= step.number)) {
            Some(next) if step.number > 0 => unix_nanos(next.started_at),
            _ => run.last_event_at().map_or(0, unix_nanos),
        }
    }

    fn run_span(&self) -> Span {
        let run = self.slice.run;
        let mut error = None;
        if matches!(run.status(), Status::Failed | Status::Error) {
            error = Some(SpanError {
                kind: run.failure_kind().map_or(run.status().as_str(), FailureKind::as_str),
                message: if self.slice.allows_text() { run.reason().unwrap_or("") } else { "" },
            });
        }
        // Connecting to the phone begins before the log's first event.
        let device_op_starts = run.outside_steps.device_ops.iter().map(|op| op.at);
        let fields = SpanFields {
            name: "invoke_agent harmonyrun".to_owned(),
            kind: SpanKind::Internal,
            id: self.slice.step_span_id(0),
            parent_id: Vec::new(),
            start: device_op_starts.chain(run.started_at()).min().unwrap_or_default(),
            end: run.last_event_at().map_or(0, unix_nanos),
            error,
        };
        self.build(fields, self.run_attributes())
    }

    fn run_attributes(&self) -> Attributes {
        let slice = self.slice;
        let run = slice.run;
        let started = &run.started;
        let case = started.case.as_ref();
        let totals = run.totals();
        let case_result = match run.status() {
            Status::Passed => "pass",
            Status::Failed => "fail",
            other => other.as_str(),
        };
        let suite_run = slice.path.and_then(runs::RunId::suite_run);
        let allows_goal = self.allows_content || (case.is_some() && slice.allows_text());
        let mut attributes = slice
            .case_attributes()
            .with(names::OPERATION, "invoke_agent")
            .with(names::AGENT, "harmonyrun")
            .with(names::CONVERSATION, started.run_uid.as_str())
            .with_if(case.is_some(), names::CASE_RESULT, case_result)
            .with(names::DEVICE_ID, &started.device)
            .with(names::DEVICE_MODEL, &started.device_model)
            .with(names::STATUS, run.status().as_str())
            .with(names::FAILURE_KIND, run.failure_kind().map(FailureKind::as_str))
            .with("harmonyrun.run.id", slice.path)
            .with_if(case.is_some(), "harmonyrun.suite_run.id", suite_run.as_ref())
            .with("harmonyrun.origin", started.origin.as_str())
            .with_if(allows_goal, "harmonyrun.goal", &started.goal)
            .with("harmonyrun.case.level", case.map(|case| &case.level))
            .with("harmonyrun.case.attempt", case.map(|case| case.attempt.unwrap_or(1)))
            .with("harmonyrun.app", run.app())
            .with("harmonyrun.app.version", run.app_version())
            .with("harmonyrun.model", run.model())
            .with("harmonyrun.steps", run.steps.len() as u64)
            // The totals are not named `gen_ai.usage.*`, because back ends sum those attributes over a trace.
            .with("harmonyrun.total.input_tokens", totals.usage.input_tokens)
            .with("harmonyrun.total.output_tokens", totals.usage.output_tokens)
            .with("harmonyrun.total.cached_tokens", totals.usage.cached_tokens)
            .with("harmonyrun.total.cost_usd", totals.cost_usd)
            .with("harmonyrun.total.unmetered_calls", totals.unmetered_calls)
            .with("harmonyrun.viewer.url", slice.viewer_url(self.options, 0));
        for (name, value) in &started.labels {
            attributes = attributes.with(&format!("harmonyrun.label.{name}"), value.as_str());
        }
        attributes
    }

    fn step_span(&self, step: &Step, end: u64) -> Span {
        let slice = self.slice;
        let mut attributes = slice
            .case_attributes()
            .with("harmonyrun.step", step.number)
            .with("harmonyrun.step.name", &step.name)
            .with("harmonyrun.phase", step.phase.map(PhaseName::as_str))
            .with("harmonyrun.app", step.screen.as_ref().map(|seen| &seen.value.app))
            .with("harmonyrun.viewer.url", slice.viewer_url(self.options, step.number));
        if self.allows_content
            && let Some(seen) = &step.screen
            && let Some(screens) = slice.redacted_screens
        {
            attributes = attributes
                .with("harmonyrun.screen.page", &seen.value.page)
                .with("harmonyrun.screen.text", screens.get(&seen.seq).map(|screen| &screen.text));
        }
        let fields = SpanFields {
            name: "step".to_owned(),
            kind: SpanKind::Internal,
            id: slice.step_span_id(step.number),
            parent_id: slice.step_span_id(0),
            start: step.started_at,
            end,
            error: None,
        };
        self.build(fields, attributes)
    }

    fn model_call_span(&self, step: &Step, position: usize, call: &LlmCall, step_end: u64) -> Span {
        let slice = self.slice;
        let usage = call.usage();
        let operation = model_operation(call.provider.as_deref());
        let first_token_ms = call.reply.as_ref().and_then(|reply| reply.first_token_ms);
        let mut attributes = slice
            .case_attributes()
            .with(names::OPERATION, operation)
            .with(names::PROVIDER, provider_name(call.provider.as_deref()))
            .with(names::MODEL, &call.model)
            .with(names::CONVERSATION, slice.run.started.run_uid.as_str())
            .with(names::FIRST_CHUNK, first_token_ms.map(|millis| millis / 1000.0))
            .with(names::INPUT_TOKENS, usage.input_tokens)
            .with(names::OUTPUT_TOKENS, usage.output_tokens)
            .with(names::CACHE_READ_TOKENS, usage.cached_tokens)
            .with(names::CACHE_WRITE_TOKENS, usage.cache_write_tokens)
            .with(names::REASONING_TOKENS, usage.reasoning_tokens)
            .with(names::ROLE, &call.role)
            .with("harmonyrun.cost_usd", call.cost_usd())
            .with_if(call.is_sum, "harmonyrun.summed_calls", call.answered)
            .with(
                "harmonyrun.cut_off_after_bytes",
                call.failure.as_ref().map(|failure| failure.cut_off_after_bytes),
            );
        if self.allows_content {
            attributes = content::add_messages(attributes, call);
        }
        let own_end = end_time(call.started_at, call.duration_ms());
        let (end, error) = match (&call.reply, &call.failure) {
            (_, Some(_)) => (own_end, Some(SpanError::MODEL)),
            (Some(_), None) => (own_end, None),
            (None, None) => (step_end, Some(SpanError::CUT_OFF)),
        };
        let fields = SpanFields {
            name: format!("{operation} {}", call.model.as_deref().unwrap_or("")).trim_end().to_owned(),
            kind: SpanKind::Client,
            id: slice.span_id(step.number, SpanSource::ModelCall, position),
            parent_id: slice.step_span_id(step.number),
            start: call.started_at,
            end,
            error,
        };
        self.build(fields, attributes)
    }

    fn tool_span(&self, step: &Step, position: usize, tool: &ToolUse, step_end: u64) -> Span {
        let slice = self.slice;
        let call = &tool.call;
        let attributes = slice
            .case_attributes()
            .with(names::OPERATION, "execute_tool")
            .with(names::TOOL, call.name.as_str())
            .with(names::TOOL_TYPE, "function")
            .with("harmonyrun.skill", &call.skill)
            .with(names::TOOL_CALL_ID, call.call_id.as_str())
            .with_if(self.allows_content, names::TOOL_ARGUMENTS, call.args.as_str())
            .with_if(
                self.allows_content,
                names::TOOL_RESULT,
                tool.outcome.as_ref().map(|outcome| &outcome.result),
            );
        let (end, error) = match &tool.outcome {
            Some(outcome) if !outcome.has_failed() => (end_time(tool.started_at, outcome.duration_ms), None),
            Some(outcome) => (end_time(tool.started_at, outcome.duration_ms), Some(SpanError::TOOL)),
            None => (step_end, Some(SpanError::CUT_OFF)),
        };
        let fields = SpanFields {
            name: format!(
                "execute_tool {}",
                &call.name[..call.name.floor_char_boundary(MAX_TOOL_NAME_BYTES)]
            ),
            kind: SpanKind::Internal,
            id: slice.span_id(step.number, SpanSource::ToolCall, position),
            parent_id: slice.step_span_id(step.number),
            start: tool.started_at,
            end,
            error,
        };
        self.build(fields, attributes)
    }

    fn device_op_span(
        &self,
        step: &Step,
        position: usize,
        Timed { at, value: op, .. }: &Timed<DeviceOp>,
    ) -> Span {
        let slice = self.slice;
        let attributes = slice
            .case_attributes()
            .with(names::DEVICE_OPERATION, op.op.as_str())
            .with("harmonyrun.device.acts", op.acts)
            .with("harmonyrun.device.transport", &op.transport)
            .with_if(self.allows_content, "harmonyrun.device.arguments", op.args.as_str());
        let parent_id =
            match step.tools.iter().position(|tool| Some(&tool.call.call_id) == op.parent.as_ref()) {
                Some(tool_position) => slice.span_id(step.number, SpanSource::ToolCall, tool_position),
                None => slice.step_span_id(step.number),
            };
        let fields = SpanFields {
            name: format!("device {}", op.op),
            kind: SpanKind::Client,
            id: slice.span_id(step.number, SpanSource::DeviceOp, position),
            parent_id,
            start: *at,
            end: end_time(*at, op.duration_ms),
            error: if op.ok { None } else { Some(SpanError::DEVICE) },
        };
        self.build(fields, attributes)
    }
}
