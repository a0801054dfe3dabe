//! Counts what has happened to the spans that were received.

use std::sync::atomic::{AtomicUsize, Ordering};

#[derive(Default)]
pub(super) struct SpanCounter(AtomicUsize);

impl SpanCounter {
    pub fn add(&self, spans: usize) {
        self.0.fetch_add(spans, Ordering::Relaxed);
    }

    pub fn get(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }
}

#[derive(Default)]
pub(super) struct SpanCounters {
    /// These spans were added to a run.
    pub stored: SpanCounter,
    /// These spans were in their run already.
    pub repeated: SpanCounter,
    /// These spans were of a trace that had no agent's span. They count as stored too if the trace gets one.
    pub without_agent: SpanCounter,
    pub rejected: SpanCounter,
}

impl SpanCounters {
    pub fn to_prometheus_text(&self) -> String {
        const NAME: &str = "harmonyrun_received_spans_total";
        let outcomes = [
            ("stored", &self.stored),
            ("repeated", &self.repeated),
            ("without_agent", &self.without_agent),
            ("rejected", &self.rejected),
        ];
        let samples =
            outcomes.map(|(outcome, counter)| format!("{NAME}{{outcome=\"{outcome}\"}} {}\n", counter.get()));
        format!(
            "# HELP {NAME} Spans that were received over OTLP.\n# TYPE {NAME} counter\n{}",
            samples.concat()
        )
    }
}
