//! A run is a trace: its own span, a span a step, and under each the calls of models, tools and the phone.

use events::{DeviceOp, LlmCall, Status, Step, Timed, Timestamp, ToolUse};
use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use opentelemetry_proto::tonic::trace::v1::{self, Span};

use super::attributes::Attributes;
use super::conventions::{self as names, model_operation, provider_name};
use super::run_slice::nanos;
use super::{Portion, Shape, content};

const SAMPLED: u32 = 1;
const LONGEST_MESSAGE: usize = 2000;

pub(super) fn spans(portion: &Portion, shape: &Shape) -> Vec<Span> {
    let maker = Maker { portion, shape };
    let mut spans = Vec::from_iter(portion.is_last.then(|| maker.of_run()));
    for step in portion.parts() {
        let end = maker.end_of(step);
        spans.extend((step.number > 0).then(|| maker.of_step(step, end)));
        spans.extend(
            step.llm_calls
                .iter()
                .enumerate()
                .map(|(position, call)| maker.of_call(step, position, call, end)),
        );
        spans.extend(
            step.tools.iter().enumerate().map(|(position, tool)| maker.of_tool(step, position, tool, end)),
        );
        spans
            .extend(step.device_ops.iter().enumerate().map(|(position, op)| maker.of_op(step, position, op)));
    }
    spans
}

fn after(start: Timestamp, millis: f64) -> u64 {
    nanos(start).saturating_add((millis * 1e6).round() as u64)
}

struct Draft<'a> {
    name: String,
    kind: SpanKind,
    id: Vec<u8>,
    parent: Vec<u8>,
    start: Timestamp,
    end: u64,
    /// Its `error.type`, and its message.
    error: Option<(&'a str, &'a str)>,
}

struct Maker<'a> {
    portion: &'a Portion<'a>,
    shape: &'a Shape,
}

impl Maker<'_> {
    fn finish(&self, draft: Draft, attributes: Attributes) -> Span {
        let status = draft.error.map(|(_, message)| v1::Status {
            code: StatusCode::Error.into(),
            message: message[..message.floor_char_boundary(LONGEST_MESSAGE)].to_owned(),
        });
        let attributes = attributes.with(names::ERROR_TYPE, draft.error.map(|(kind, _)| kind));
        Span {
            trace_id: self.portion.trace_id.to_vec(),
            span_id: draft.id,
            parent_span_id: draft.parent,
            flags: SAMPLED,
            name: draft.name,
            kind: draft.kind.into(),
            start_time_unix_nano: nanos(draft.start),
            end_time_unix_nano: draft.end.max(nanos(draft.start)),
            attributes: attributes.cut_to(self.shape.longest_attribute),
            status,
            ..Span::default()
        }
    }

    /// A step that was cut off lasted until the next began, or until the run's last sign of life.
    fn end_of(&self, step: &Step) -> u64 {
        let run = self.portion.run;
        let next = || run.steps.get(run.steps.partition_point(|other| other.number <= step.number));
        let cut_off =
            || next().filter(|_| step.number > 0).map(|next| next.started_at).or(run.last_event_at());
        step.duration_ms.map_or_else(|| cut_off().map_or(0, nanos), |millis| after(step.started_at, millis))
    }

    fn of_run(&self) -> Span {
        let (portion, run) = (self.portion, self.portion.run);
        let (started, totals, case) = (&run.started, run.totals(), run.started.case.as_ref());
        let result = match run.status() {
            Status::Passed => "pass",
            Status::Failed => "fail",
            other => other.as_str(),
        };
        let suite_run = portion.path.filter(|_| case.is_some()).and_then(|path| path.rsplitn(3, '/').nth(2));
        let shows_goal = portion.shows_content(self.shape) || (case.is_some() && portion.shows_text());
        let mut attributes = portion
            .identity()
            .with(names::OPERATION, "invoke_agent")
            .with(names::AGENT, "harmonyrun")
            .with(names::CONVERSATION, started.run_uid.as_str())
            .with(names::CASE_RESULT, case.map(|_| result))
            .with(names::DEVICE_ID, &started.device)
            .with(names::DEVICE_MODEL, &started.device_model)
            .with(names::STATUS, run.status().as_str())
            .with(names::FAILURE_KIND, run.failure_kind().map(events::FailureKind::as_str))
            .with("harmonyrun.run.id", portion.path)
            .with("harmonyrun.suite_run.id", suite_run)
            .with("harmonyrun.origin", started.origin.as_str())
            .with("harmonyrun.goal", started.goal.as_deref().filter(|_| shows_goal))
            .with("harmonyrun.case.level", case.map(|case| &case.level))
            .with("harmonyrun.case.attempt", case.map(|case| case.attempt.unwrap_or(1)))
            .with("harmonyrun.app", run.app())
            .with("harmonyrun.app.version", run.app_version())
            .with("harmonyrun.model", run.model())
            .with("harmonyrun.steps", run.steps.len() as u64)
            // Not under `gen_ai.usage`, which back ends sum over a trace.
            .with("harmonyrun.total.input_tokens", totals.usage.input_tokens)
            .with("harmonyrun.total.output_tokens", totals.usage.output_tokens)
            .with("harmonyrun.total.cached_tokens", totals.usage.cached_tokens)
            .with("harmonyrun.total.cost_usd", totals.cost_usd)
            .with("harmonyrun.total.unmetered_calls", totals.unmetered_calls)
            .with("harmonyrun.viewer.url", portion.link(self.shape));
        for (name, value) in &started.labels {
            attributes = attributes.with(&format!("harmonyrun.label.{name}"), value.as_str());
        }
        let kind = run.failure_kind().map_or(run.status().as_str(), events::FailureKind::as_str);
        let reason = run.reason().filter(|_| portion.shows_text()).unwrap_or("");
        let draft = Draft {
            name: "invoke_agent harmonyrun".to_owned(),
            kind: SpanKind::Internal,
            id: portion.step_id(0),
            parent: Vec::new(),
            // Connecting to the phone comes before the log's first line.
            start: run
                .outside_steps
                .device_ops
                .iter()
                .map(|op| op.at)
                .chain(run.started_at())
                .min()
                .unwrap_or_default(),
            end: run.last_event_at().map_or(0, nanos),
            error: matches!(run.status(), Status::Failed | Status::Error).then_some((kind, reason)),
        };
        self.finish(draft, attributes)
    }

    fn of_step(&self, step: &Step, end: u64) -> Span {
        let (portion, seen) = (self.portion, step.screen.as_ref());
        let mut attributes = portion
            .identity()
            .with("harmonyrun.step", step.number)
            .with("harmonyrun.step.name", &step.name)
            .with("harmonyrun.phase", step.phase.map(events::PhaseName::as_str))
            .with("harmonyrun.app", seen.map(|seen| &seen.what.app))
            .with(
                "harmonyrun.viewer.url",
                portion.link(self.shape).map(|link| format!("{link}?step={}", step.number)),
            );
        if let Some((seen, screens)) = seen.zip(portion.masked_screens).filter(|_| self.shape.has_content) {
            attributes = attributes
                .with("harmonyrun.screen.page", &seen.what.page)
                .with("harmonyrun.screen.text", screens.get(&seen.seq).map(|screen| &screen.text));
        }
        let draft = Draft {
            name: "step".to_owned(),
            kind: SpanKind::Internal,
            id: portion.step_id(step.number),
            parent: portion.step_id(0),
            start: step.started_at,
            end,
            error: None,
        };
        self.finish(draft, attributes)
    }

    fn of_call(&self, step: &Step, position: usize, call: &LlmCall, step_end: u64) -> Span {
        let (portion, usage, operation) =
            (self.portion, call.usage(), model_operation(call.provider.as_deref()));
        let first_token_ms = call.reply.as_ref().and_then(|reply| reply.first_token_ms);
        let mut attributes = portion
            .identity()
            .with(names::OPERATION, operation)
            .with(names::PROVIDER, provider_name(call.provider.as_deref()))
            .with(names::MODEL, &call.model)
            .with(names::CONVERSATION, portion.run.started.run_uid.as_str())
            .with(names::FIRST_CHUNK, first_token_ms.map(|millis| millis / 1000.0))
            .with(names::INPUT_TOKENS, usage.input_tokens)
            .with(names::OUTPUT_TOKENS, usage.output_tokens)
            .with(names::CACHE_READ_TOKENS, usage.cached_tokens)
            .with(names::CACHE_WRITE_TOKENS, usage.cache_write_tokens)
            .with(names::REASONING_TOKENS, usage.reasoning_tokens)
            .with(names::ROLE, &call.role)
            .with("harmonyrun.cost_usd", call.cost_usd())
            .with("harmonyrun.summed_calls", call.is_sum.then_some(call.answered));
        if portion.shows_content(self.shape) {
            attributes = content::of_call(attributes, call);
        }
        let was_cut_off = call.reply.is_none() && call.failure.is_none();
        let draft = Draft {
            name: format!("{operation} {}", call.model.as_deref().unwrap_or("")).trim_end().to_owned(),
            kind: SpanKind::Client,
            id: portion.span_id(step.number, b'm', position),
            parent: portion.step_id(step.number),
            start: call.started_at,
            end: if was_cut_off {
                step_end
            } else {
                after(call.started_at, call.duration_ms().unwrap_or(0.0))
            },
            error: call.failure.as_ref().map(|_| ("model", "")).or(was_cut_off.then_some(("cut_off", ""))),
        };
        self.finish(draft, attributes)
    }

    fn of_tool(&self, step: &Step, position: usize, tool: &ToolUse, step_end: u64) -> Span {
        let (portion, call, outcome) = (self.portion, &tool.call, tool.outcome.as_ref());
        let mut attributes = portion
            .identity()
            .with(names::OPERATION, "execute_tool")
            .with(names::TOOL, call.name.as_str())
            .with(names::TOOL_TYPE, "function")
            .with("harmonyrun.skill", &call.skill)
            .with(names::TOOL_CALL_ID, call.call_id.as_str());
        if portion.shows_content(self.shape) {
            attributes = attributes
                .with(names::TOOL_ARGUMENTS, call.args.as_str())
                .with(names::TOOL_RESULT, outcome.map(|outcome| &outcome.result));
        }
        let draft = Draft {
            name: format!("execute_tool {}", &call.name[..call.name.floor_char_boundary(100)]),
            kind: SpanKind::Internal,
            id: portion.span_id(step.number, b't', position),
            parent: portion.step_id(step.number),
            start: tool.started_at,
            end: outcome
                .map_or(step_end, |outcome| after(tool.started_at, outcome.duration_ms.unwrap_or(0.0))),
            error: outcome.map_or(Some(("cut_off", "")), |outcome| (!outcome.ok).then_some(("tool", ""))),
        };
        self.finish(draft, attributes)
    }

    fn of_op(&self, step: &Step, position: usize, Timed { at, what: op, .. }: &Timed<DeviceOp>) -> Span {
        let portion = self.portion;
        let tool = step.tools.iter().position(|tool| Some(&tool.call.call_id) == op.parent.as_ref());
        let attributes = portion
            .identity()
            .with(names::DEVICE_OPERATION, op.op.as_str())
            .with("harmonyrun.device.transport", &op.transport)
            .with("harmonyrun.device.arguments", portion.shows_content(self.shape).then(|| op.args.as_str()));
        let draft = Draft {
            name: format!("device {}", op.op),
            kind: SpanKind::Client,
            id: portion.span_id(step.number, b'd', position),
            parent: tool.map_or_else(
                || portion.step_id(step.number),
                |tool| portion.span_id(step.number, b't', tool),
            ),
            start: *at,
            end: after(*at, op.duration_ms.unwrap_or(0.0)),
            error: (!op.ok).then_some(("device", "")),
        };
        self.finish(draft, attributes)
    }
}
