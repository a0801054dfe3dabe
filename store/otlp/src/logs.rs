//! Converts notices, errors, judged checkpoints and the verdict to log records that point at their spans.

use events::{
    ActionKind, AgentNotice, AgentNoticeKind, CheckpointJudged, DeviceNotice, FailureKind, Severity, Status,
    Step, Timed, Timestamp,
};
use opentelemetry_proto::tonic::common::v1::AnyValue;
use opentelemetry_proto::tonic::logs::v1::{LogRecord, SeverityNumber};

use crate::attributes::{Attributes, IntoValue};
use crate::conventions as names;
use crate::run_slice::{RunSlice, unix_nanos};
use crate::settings::ContentOptions;

const MAX_BODY_BYTES: usize = 8 << 10;

/// Returns the slice's log records in the order of their times.
pub(crate) fn to_log_records(slice: &RunSlice, options: &ContentOptions) -> Vec<LogRecord> {
    let mut builder =
        LogBuilder { slice, options, allows_content: slice.allows_content(options), records: Vec::new() };
    for step in slice.parts() {
        for notice in &step.device_notices {
            builder.add_device_notice(step.number, notice);
        }
        for notice in &step.agent_notices {
            builder.add_agent_notice(step.number, notice);
        }
        builder.add_errors(step);
        for checkpoint in &step.checkpoints {
            builder.add_checkpoint(step.number, checkpoint);
        }
    }
    if slice.is_last {
        builder.add_verdict();
    }
    builder.records.sort_by_key(|record| record.time_unix_nano);
    builder.records
}

struct LogBuilder<'a> {
    slice: &'a RunSlice<'a>,
    options: &'a ContentOptions,
    allows_content: bool,
    records: Vec<LogRecord>,
}

/// The fields that differ between log records.
struct LogFields<'a> {
    event: &'a str,
    at: Timestamp,
    severity: SeverityNumber,
    /// The start of the body. It holds no free text, so it is always sent.
    heading: &'a str,
    /// The rest of the body. It is sent only if the run's passwords are redacted.
    text: Option<&'a str>,
}

impl LogBuilder<'_> {
    fn add(&mut self, step: u32, fields: LogFields, attributes: Attributes) {
        let mut body = match fields.text {
            Some(text) if self.slice.allows_text() => format!("{}: {text}", fields.heading),
            _ => fields.heading.to_owned(),
        };
        body.truncate(body.floor_char_boundary(MAX_BODY_BYTES));
        // The event name is repeated as an attribute, because Loki does not store the field.
        let attributes = attributes
            .with("harmonyrun.event", fields.event)
            .with("harmonyrun.run.id", self.slice.path)
            .with_if(step > 0, "harmonyrun.step", step)
            .with("harmonyrun.viewer.url", self.slice.viewer_url(self.options, step));
        self.records.push(LogRecord {
            time_unix_nano: unix_nanos(fields.at),
            observed_time_unix_nano: unix_nanos(fields.at),
            severity_number: fields.severity.into(),
            severity_text: fields.severity.as_str_name().trim_start_matches("SEVERITY_NUMBER_").to_owned(),
            body: Some(AnyValue { value: body.into_value() }),
            attributes: attributes.truncate_values(self.options.max_attribute_bytes.min(MAX_BODY_BYTES)),
            trace_id: self.slice.trace_id.to_vec(),
            span_id: self.slice.step_span_id(step),
            event_name: fields.event.to_owned(),
            ..LogRecord::default()
        });
    }

    fn add_device_notice(&mut self, step: u32, Timed { at, value: notice, .. }: &Timed<DeviceNotice>) {
        let is_fault = notice.kind.is_app_fault();
        let fields = LogFields {
            event: "harmonyrun.device_notice",
            at: *at,
            severity: if is_fault { SeverityNumber::Error } else { SeverityNumber::Info },
            heading: notice.kind.as_str(),
            // The text of a toast or a dialog is screen text, and so counts as content.
            text: if is_fault || self.allows_content { notice.text.as_deref() } else { None },
        };
        self.add(step, fields, self.slice.case_attributes().with("harmonyrun.app", &notice.app));
    }

    fn add_agent_notice(&mut self, step: u32, Timed { at, value: notice, .. }: &Timed<AgentNotice>) {
        let is_warning = notice.kind.severity() >= Severity::Warning;
        if !is_warning && !self.allows_content {
            return;
        }
        // A warning that the agent is stuck quotes the action, which may be typed text.
        let hides_text = notice.kind == AgentNoticeKind::Stuck && !self.allows_content;
        let fields = LogFields {
            event: "harmonyrun.agent_notice",
            at: *at,
            severity: if is_warning { SeverityNumber::Warn } else { SeverityNumber::Info },
            heading: notice.kind.as_str(),
            text: if hides_text { None } else { Some(&notice.text) },
        };
        self.add(step, fields, self.slice.case_attributes());
    }

    /// Adds the step's failed model calls and device operations.
    fn add_errors(&mut self, step: &Step) {
        for call in &step.llm_calls {
            if let Some(failure) = &call.failure {
                self.add_error(step.number, call.started_at, "a model call failed", Some(&failure.error));
            }
        }
        for Timed { at, value: op, .. } in step.device_ops.iter().filter(|op| !op.value.ok) {
            // An error in typing may quote the typed text.
            let hides_text = op.action_kind() == Some(ActionKind::InputText) && !self.allows_content;
            let text = if hides_text { None } else { op.error.as_deref() };
            self.add_error(step.number, *at, &format!("{} failed", op.op), text);
        }
    }

    fn add_error(&mut self, step: u32, at: Timestamp, heading: &str, text: Option<&str>) {
        let fields =
            LogFields { event: "harmonyrun.error", at, severity: SeverityNumber::Warn, heading, text };
        self.add(step, fields, self.slice.case_attributes());
    }

    fn add_checkpoint(&mut self, step: u32, Timed { at, value: judged, .. }: &Timed<CheckpointJudged>) {
        let label = match (judged.passed, judged.unconfirmed) {
            (true, _) => "pass",
            (false, true) => "unconfirmed",
            (false, false) => "fail",
        };
        let attributes = self
            .slice
            .case_attributes()
            .with(names::EVALUATION_NAME, "checkpoint")
            .with(names::EVALUATION_LABEL, label)
            .with_if(self.allows_content, names::EVALUATION_EXPLANATION, &judged.evidence)
            .with("harmonyrun.judge", judged.judge.as_str());
        let fields = LogFields {
            event: names::EVALUATION_EVENT,
            at: *at,
            severity: if judged.passed { SeverityNumber::Info } else { SeverityNumber::Error },
            heading: if judged.passed { "checkpoint held" } else { "checkpoint failed" },
            text: Some(&judged.checkpoint),
        };
        self.add(step, fields, attributes);
    }

    fn add_verdict(&mut self) {
        let run = self.slice.run;
        let attributes = self
            .slice
            .case_attributes()
            .with(names::STATUS, run.status().as_str())
            .with(names::FAILURE_KIND, run.failure_kind().map(FailureKind::as_str));
        let fields = LogFields {
            event: "harmonyrun.verdict",
            at: run.last_event_at().unwrap_or_default(),
            severity: match run.status() {
                Status::Failed | Status::Error => SeverityNumber::Error,
                Status::Interrupted => SeverityNumber::Warn,
                Status::Passed | Status::Skipped | Status::Running | Status::Unjudged => SeverityNumber::Info,
            },
            heading: run.status().as_str(),
            text: run.reason(),
        };
        self.add(0, fields, attributes);
    }
}
