//! Notices, errors, judged checkpoints and the verdict, as log records that point at their spans.

use events::{ActionKind, AgentNoticeKind, Status, Step, Timestamp};
use opentelemetry_proto::tonic::common::v1::AnyValue;
use opentelemetry_proto::tonic::logs::v1::{LogRecord, SeverityNumber as Severity};

use super::attributes::{Attribute, Attributes};
use super::run_slice::nanos;
use super::{Portion, Shape, conventions as names};

const LONGEST_BODY: usize = 8 << 10;

pub(super) fn logs(portion: &Portion, shape: &Shape) -> Vec<LogRecord> {
    let mut book = Book { portion, shape, link: portion.link(shape), records: Vec::new() };
    portion.parts().for_each(|step| book.add_step(step));
    if portion.is_last {
        book.add_verdict();
    }
    book.records.sort_by_key(|record| record.time_unix_nano);
    book.records
}

struct Book<'a> {
    portion: &'a Portion<'a>,
    shape: &'a Shape,
    link: Option<String>,
    records: Vec<LogRecord>,
}

struct Line<'a> {
    event: &'a str,
    at: Timestamp,
    severity: Severity,
    /// What can be said without any free text.
    heading: &'a str,
    text: Option<&'a str>,
}

impl Book<'_> {
    fn add(&mut self, step: u32, line: Line, attributes: Attributes) {
        let text = line.text.filter(|_| self.portion.shows_text());
        let mut body =
            text.map_or_else(|| line.heading.to_owned(), |text| format!("{}: {text}", line.heading));
        body.truncate(body.floor_char_boundary(LONGEST_BODY));
        let link = self
            .link
            .as_ref()
            .map(|link| if step > 0 { format!("{link}?step={step}") } else { link.clone() });
        // Loki keeps a record's attributes, but not its event name.
        let attributes = attributes
            .with("harmonyrun.event", line.event)
            .with("harmonyrun.run.id", self.portion.path)
            .with("harmonyrun.step", Some(step).filter(|step| *step > 0))
            .with("harmonyrun.viewer.url", link);
        self.records.push(LogRecord {
            time_unix_nano: nanos(line.at),
            observed_time_unix_nano: nanos(line.at),
            severity_number: line.severity.into(),
            severity_text: line.severity.as_str_name().trim_start_matches("SEVERITY_NUMBER_").to_owned(),
            body: Some(AnyValue { value: body.value() }),
            attributes: attributes.cut_to(self.shape.longest_attribute.min(LONGEST_BODY)),
            trace_id: self.portion.trace_id.to_vec(),
            span_id: self.portion.step_id(step),
            event_name: line.event.to_owned(),
            ..LogRecord::default()
        });
    }

    fn add_step(&mut self, step: &Step) {
        let (portion, shows_content) = (self.portion, self.portion.shows_content(self.shape));
        for notice in &step.device_notices {
            // A toast or a dialog is screen text.
            let is_a_fault = notice.what.kind.is_app_fault();
            let line = Line {
                event: "harmonyrun.device_notice",
                at: notice.at,
                severity: if is_a_fault { Severity::Error } else { Severity::Info },
                heading: notice.what.kind.as_str(),
                text: notice.what.text.as_deref().filter(|_| is_a_fault || shows_content),
            };
            self.add(step.number, line, portion.identity().with("harmonyrun.app", &notice.what.app));
        }
        for notice in &step.agent_notices {
            let is_a_fault = notice.what.kind.severity() >= events::Severity::Warning;
            if is_a_fault || shows_content {
                // A stuck warning quotes the action, which may be typed text.
                let text = Some(notice.what.text.as_str())
                    .filter(|_| notice.what.kind != AgentNoticeKind::Stuck || shows_content);
                let severity = if is_a_fault { Severity::Warn } else { Severity::Info };
                let line = Line {
                    event: "harmonyrun.agent_notice",
                    at: notice.at,
                    severity,
                    heading: notice.what.kind.as_str(),
                    text,
                };
                self.add(step.number, line, portion.identity());
            }
        }
        let of_calls = step.llm_calls.iter().filter_map(|call| {
            Some((
                call.started_at,
                "a model call failed".to_owned(),
                Some(call.failure.as_ref()?.error.as_str()),
            ))
        });
        let of_ops = step.device_ops.iter().filter(|op| !op.what.ok).map(|op| {
            let text = op
                .what
                .error
                .as_deref()
                .filter(|_| op.what.action_kind() != Some(ActionKind::InputText) || shows_content);
            (op.at, format!("{} failed", op.what.op), text)
        });
        for (at, heading, text) in of_calls.chain(of_ops) {
            let line =
                Line { event: "harmonyrun.error", at, severity: Severity::Warn, heading: &heading, text };
            self.add(step.number, line, portion.identity());
        }
        for judged in &step.checkpoints {
            let (checkpoint, passed) = (judged.what.checkpoint.as_str(), judged.what.passed);
            let attributes = portion
                .identity()
                .with(names::EVALUATION_NAME, "checkpoint")
                .with(
                    names::EVALUATION_LABEL,
                    if passed {
                        "pass"
                    } else if judged.what.unconfirmed {
                        "unconfirmed"
                    } else {
                        "fail"
                    },
                )
                .with(
                    names::EVALUATION_EXPLANATION,
                    judged.what.evidence.as_deref().filter(|_| shows_content),
                )
                .with("harmonyrun.judge", judged.what.judge.as_str());
            let (severity, heading) = if passed {
                (Severity::Info, "checkpoint held")
            } else {
                (Severity::Error, "checkpoint failed")
            };
            let line = Line {
                event: names::EVALUATION_EVENT,
                at: judged.at,
                severity,
                heading,
                text: Some(checkpoint),
            };
            self.add(step.number, line, attributes);
        }
    }

    fn add_verdict(&mut self) {
        let run = self.portion.run;
        let attributes = self
            .portion
            .identity()
            .with(names::STATUS, run.status().as_str())
            .with(names::FAILURE_KIND, run.failure_kind().map(events::FailureKind::as_str));
        let severity = match run.status() {
            Status::Failed | Status::Error => Severity::Error,
            Status::Interrupted => Severity::Warn,
            _ => Severity::Info,
        };
        let (at, heading) = (run.last_event_at().unwrap_or_default(), run.status().as_str());
        self.add(
            0,
            Line { event: "harmonyrun.verdict", at, severity, heading, text: run.reason() },
            attributes,
        );
    }
}
