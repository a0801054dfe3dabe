//! Converts a slice of a run to measurements. No label names a run, a case or a phone.

use events::{FailureKind, LlmCall, Run, Status};

use crate::conventions::{self as names, Instrument, model_operation, provider_name};
use crate::run_slice::RunSlice;

pub(crate) type Labels = Vec<(&'static str, String)>;

/// A label's name, and its value if that is known.
type OptionalLabel<'a> = (&'static str, Option<&'a str>);

/// One value to add to a counter or a histogram.
pub(crate) struct Measurement {
    pub instrument: &'static Instrument,
    pub labels: Labels,
    pub value: f64,
}

pub(crate) fn to_measurements(slice: &RunSlice) -> Vec<Measurement> {
    let mut list = MeasurementList::default();
    for step in slice.parts() {
        for call in &step.llm_calls {
            list.add_model_call(slice.run, call);
        }
        for tool in &step.tools {
            let Some(outcome) = &tool.outcome else { continue };
            let labels =
                [(names::TOOL, Some(tool.call.name.as_str())), error_label(!outcome.has_failed(), "tool")];
            list.add_duration(&names::TOOL_TIME, &labels, outcome.duration_ms);
        }
        for op in step.device_ops.iter().map(|op| &op.value) {
            let labels = [(names::DEVICE_OPERATION, Some(op.op.as_str())), error_label(op.ok, "device")];
            list.add_duration(&names::DEVICE_TIME, &labels, op.duration_ms);
        }
    }
    if slice.is_last {
        list.add_verdict(slice.run);
    }
    list.0
}

fn suite_label(run: &Run) -> OptionalLabel<'_> {
    (names::SUITE, run.started.case.as_ref().and_then(|case| case.suite_id.as_deref()))
}

fn error_label(is_ok: bool, error_type: &str) -> OptionalLabel<'_> {
    (names::ERROR_TYPE, if is_ok { None } else { Some(error_type) })
}

#[derive(Default)]
struct MeasurementList(Vec<Measurement>);

impl MeasurementList {
    /// Adds `value`, unless it is negative or not finite. Labels without a value are left out.
    fn add(&mut self, instrument: &'static Instrument, labels: &[OptionalLabel], value: f64) {
        if value.is_finite() && value >= 0.0 {
            let labels = labels.iter().filter_map(|&(key, value)| Some((key, value?.to_owned()))).collect();
            self.0.push(Measurement { instrument, labels, value });
        }
    }

    fn add_duration(
        &mut self,
        instrument: &'static Instrument,
        labels: &[OptionalLabel],
        millis: Option<f64>,
    ) {
        if let Some(millis) = millis {
            self.add(instrument, labels, millis / 1000.0);
        }
    }

    fn add_model_call(&mut self, run: &Run, call: &LlmCall) {
        let operation = (names::OPERATION, Some(model_operation(call.provider.as_deref())));
        let provider = (names::PROVIDER, Some(provider_name(call.provider.as_deref())));
        let model = (names::MODEL, Some(call.model.as_deref().unwrap_or("unknown")));
        let role = (names::ROLE, call.role.as_deref());
        let modality = (names::TOKEN_MODALITY, Some("unknown"));

        let usage = call.usage();
        let token_counts = [
            (&names::INPUT, usage.input_tokens),
            (&names::OUTPUT, usage.output_tokens),
            (&names::CACHE_READ, usage.cached_tokens),
            (&names::CACHE_WRITE, usage.cache_write_tokens),
            (&names::REASONING, usage.reasoning_tokens),
        ];
        for (instrument, count) in token_counts {
            if let Some(count) = count {
                self.add(
                    instrument,
                    &[operation, provider, model, suite_label(run), role, modality],
                    count as f64,
                );
            }
        }

        let (instrument, value) = match call.cost_usd() {
            Some(dollars) => (&names::COST, dollars),
            None if usage.is_reported() => (&names::UNPRICED, call.answered.max(1).into()),
            None => (&names::UNMETERED, call.answered.into()),
        };
        self.add(instrument, &[operation, provider, model, suite_label(run), role], value);

        let labels = [operation, provider, model, error_label(call.failure.is_none(), "model")];
        let first_token_ms = call.reply.as_ref().and_then(|reply| reply.first_token_ms);
        self.add_duration(&names::FIRST_CHUNK_TIME, &labels, first_token_ms);
        self.add_duration(&names::CALL_TIME, &labels, call.duration_ms());
    }

    fn add_verdict(&mut self, run: &Run) {
        let labels = |status: Status, kind: Option<FailureKind>| {
            [
                suite_label(run),
                (names::STATUS, Some(status.as_str())),
                (names::FAILURE_KIND, kind.map(FailureKind::as_str)),
            ]
        };
        // Every possible verdict gets a zero, so that a suite's first failure shows as an increase.
        for kind in FailureKind::ALL {
            self.add(&names::RUNS, &labels(kind.status(), Some(*kind)), 0.0);
        }
        for status in [Status::Passed, Status::Skipped, Status::Interrupted] {
            self.add(&names::RUNS, &labels(status, None), 0.0);
        }
        self.add(&names::RUNS, &labels(run.status(), run.failure_kind()), 1.0);
        if run.finished.is_some() && run.status() != Status::Skipped {
            let labels = [(names::AGENT, Some("harmonyrun")), suite_label(run)];
            self.add_duration(&names::RUN_TIME, &labels, run.duration_ms());
        }
    }
}
