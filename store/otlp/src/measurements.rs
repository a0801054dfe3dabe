//! What a portion of a run adds to the metrics. No label names a run, a case or a phone.

use events::{FailureKind, LlmCall, Run, Status};

use super::Portion;
use super::conventions::{self as names, Instrument, model_operation, provider_name};

pub(super) type Labels = Vec<(&'static str, String)>;

pub(super) struct Measurement {
    pub instrument: &'static Instrument,
    pub labels: Labels,
    pub value: f64,
}

fn labels<const N: usize>(pairs: [(&'static str, Option<&str>); N]) -> Labels {
    pairs.into_iter().filter_map(|(key, value)| Some((key, value?.to_owned()))).collect()
}

fn seconds(millis: Option<f64>) -> Option<f64> {
    millis.map(|millis| millis / 1000.0)
}

#[derive(Default)]
struct Sheet(Vec<Measurement>);

pub(super) fn measurements(portion: &Portion) -> Vec<Measurement> {
    let mut sheet = Sheet::default();
    for step in portion.parts() {
        step.llm_calls.iter().for_each(|call| sheet.add_call(portion.run, call));
        for (name, outcome) in
            step.tools.iter().filter_map(|tool| Some((&tool.call.name, tool.outcome.as_ref()?)))
        {
            let of_tool =
                labels([(names::TOOL, Some(name)), (names::ERROR_TYPE, (!outcome.ok).then_some("tool"))]);
            sheet.add(&names::TOOL_TIME, of_tool, seconds(outcome.duration_ms));
        }
        for op in step.device_ops.iter().map(|op| &op.what) {
            let of_op = labels([
                (names::DEVICE_OPERATION, Some(&op.op)),
                (names::ERROR_TYPE, (!op.ok).then_some("device")),
            ]);
            sheet.add(&names::DEVICE_TIME, of_op, seconds(op.duration_ms));
        }
    }
    if portion.is_last {
        sheet.add_verdict(portion.run);
    }
    sheet.0
}

fn suite_of(run: &Run) -> (&'static str, Option<&str>) {
    (names::SUITE, run.started.case.as_ref().and_then(|case| case.suite_id.as_deref()))
}

impl Sheet {
    fn add(&mut self, instrument: &'static Instrument, labels: Labels, value: Option<f64>) {
        let value = value.filter(|value| value.is_finite() && *value >= 0.0);
        self.0.extend(value.map(|value| Measurement { instrument, labels, value }));
    }

    fn add_call(&mut self, run: &Run, call: &LlmCall) {
        let (usage, provider) = (call.usage(), call.provider.as_deref());
        let with = |last| {
            labels([
                (names::OPERATION, Some(model_operation(provider))),
                (names::PROVIDER, Some(provider_name(provider))),
                (names::MODEL, Some(call.model.as_deref().unwrap_or("unknown"))),
                last,
            ])
        };
        let spent = |modality| {
            [with(suite_of(run)), labels([(names::ROLE, call.role.as_deref()), modality])].concat()
        };
        let tokens = [
            (&names::INPUT, usage.input_tokens),
            (&names::OUTPUT, usage.output_tokens),
            (&names::CACHE_READ, usage.cached_tokens),
            (&names::CACHE_WRITE, usage.cache_write_tokens),
            (&names::REASONING, usage.reasoning_tokens),
        ];
        for (instrument, count) in tokens.into_iter().filter(|(_, count)| count.is_some()) {
            self.add(
                instrument,
                spent((names::TOKEN_MODALITY, Some("unknown"))),
                count.map(|count| count as f64),
            );
        }
        let (instrument, value) = match call.cost_usd() {
            Some(dollars) => (&names::COST, dollars),
            None if usage.is_reported() => (&names::UNPRICED, call.answered.max(1).into()),
            None => (&names::UNMETERED, call.answered.into()),
        };
        self.add(instrument, spent((names::TOKEN_MODALITY, None)), Some(value));
        let timed = with((names::ERROR_TYPE, call.failure.as_ref().map(|_| "model")));
        let first_token_ms = call.reply.as_ref().and_then(|reply| reply.first_token_ms);
        self.add(&names::FIRST_CHUNK_TIME, timed.clone(), seconds(first_token_ms));
        self.add(&names::CALL_TIME, timed, seconds(call.duration_ms()));
    }

    /// The other verdicts get a zero, so that a suite's first failure shows as a rise.
    fn add_verdict(&mut self, run: &Run) {
        let of = |status: Status, kind: Option<FailureKind>| {
            labels([
                suite_of(run),
                (names::STATUS, Some(status.as_str())),
                (names::FAILURE_KIND, kind.map(FailureKind::as_str)),
            ])
        };
        let failures = FailureKind::ALL.iter().map(|kind| (kind.status(), Some(*kind)));
        for (status, kind) in failures
            .chain([Status::Passed, Status::Skipped, Status::Interrupted].map(|status| (status, None)))
        {
            self.add(&names::RUNS, of(status, kind), Some(0.0));
        }
        self.add(&names::RUNS, of(run.status(), run.failure_kind()), Some(1.0));
        if run.finished.is_some() && run.status() != Status::Skipped {
            self.add(
                &names::RUN_TIME,
                labels([(names::AGENT, Some("harmonyrun")), suite_of(run)]),
                seconds(run.duration_ms()),
            );
        }
    }
}
