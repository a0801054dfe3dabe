//! Writes the metrics of a folder or a team store in the Prometheus text format.
//!
//! The names are those that Prometheus gives to the same metrics when it receives them over OTLP.

use std::fmt::Write;
use std::sync::Arc;

use events::Redactor;
use parking_lot::Mutex;
use runs::{RunSelection, StoreError};
use tokio_util::sync::CancellationToken;

use crate::backfill::Backfill;
use crate::checkpoints::ExportCheckpoint;
use crate::conventions::Instrument;
use crate::measurements::{Labels, to_measurements};
use crate::metrics::{Metrics, Series};
use crate::pipeline::{SignalPipeline, SliceSink};
use crate::run_slice::RunSlice;

/// The metrics of a folder of runs or a team store, for Prometheus to scrape.
///
/// Each run is read and counted once. A deleted run stays counted, because a counter must not decrease.
pub struct FolderMetrics {
    backfill: Backfill,
    pipeline: SignalPipeline,
    metrics: Arc<Mutex<Metrics>>,
}

impl FolderMetrics {
    /// Creates empty totals. No run is read before the first scrape.
    pub fn new(selection: RunSelection) -> Self {
        let metrics = Arc::new(Mutex::new(Metrics::default()));
        let pipeline = SignalPipeline {
            checkpoints: Arc::default(),
            has_free_text: false,
            sink: Box::new(metrics.clone()),
        };
        Self { backfill: Backfill::new(selection, None, Redactor::default()), pipeline, metrics }
    }

    /// Reads the new runs, and returns the totals as text. This function blocks while it reads.
    pub fn scrape(&mut self) -> Result<String, StoreError> {
        let summary =
            self.backfill.scan(std::slice::from_ref(&self.pipeline), &|_, _| {}, &CancellationToken::new());
        match summary.store_error {
            Some(error) => Err(error),
            None => Ok(render(&self.metrics.lock())),
        }
    }
}

impl SliceSink for Arc<Mutex<Metrics>> {
    fn is_ready(&self) -> bool {
        true
    }

    fn push(&self, slice: Option<&RunSlice>, _: ExportCheckpoint) -> bool {
        let measurements = slice.map(to_measurements).unwrap_or_default();
        self.lock().add_all(measurements);
        true
    }
}

fn metric_name(instrument: &Instrument) -> String {
    let unit = if instrument.unit == "s" { "_seconds" } else { "" };
    let suffix = if instrument.is_counter() { "_total" } else { "" };
    format!("{}{unit}{suffix}", instrument.name.replace('.', "_"))
}

/// Writes the labels in braces. A histogram's bucket also has its upper bound, as the label `le`.
fn format_labels(labels: &Labels, upper_bound: Option<&str>) -> String {
    let mut pairs = Vec::new();
    for (key, value) in labels {
        let escaped = value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        pairs.push(format!("{}=\"{escaped}\"", key.replace('.', "_")));
    }
    if let Some(bound) = upper_bound {
        pairs.push(format!("le=\"{bound}\""));
    }
    format!("{{{}}}", pairs.join(","))
}

fn render(metrics: &Metrics) -> String {
    let mut text = String::new();
    for family in metrics.families() {
        let instrument = family.instrument;
        let name = metric_name(instrument);
        let kind = if instrument.is_counter() { "counter" } else { "histogram" };
        _ = writeln!(text, "# HELP {name} {}\n# TYPE {name} {kind}", instrument.description);
        for (labels, series) in &family.series {
            if instrument.is_counter() {
                _ = writeln!(text, "{name}{} {}", format_labels(labels, None), series.sum);
            } else {
                write_histogram(&mut text, &name, instrument.bounds, labels, series);
            }
        }
    }
    text
}

fn write_histogram(text: &mut String, name: &str, bounds: &[f64], labels: &Labels, series: &Series) {
    let bounds = bounds.iter().map(f64::to_string).chain(["+Inf".to_owned()]);
    let mut total = 0;
    for (bound, count) in bounds.zip(&series.bucket_counts) {
        total += count;
        _ = writeln!(text, "{name}_bucket{} {total}", format_labels(labels, Some(&bound)));
    }
    let labels = format_labels(labels, None);
    _ = writeln!(text, "{name}_sum{labels} {}\n{name}_count{labels} {total}", series.sum);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_is_counted_once_and_stays_counted() {
        let root = tempfile::tempdir().unwrap();
        crate::test_data::write_run(root.path());
        let mut metrics = FolderMetrics::new(runs::Location::of(root.path()).unwrap().into());
        let text = metrics.scrape().unwrap();
        insta::assert_snapshot!("scrape", text);
        assert_eq!(metrics.scrape().unwrap(), text);
        std::fs::remove_dir_all(root.path().join("run1")).unwrap();
        assert_eq!(metrics.scrape().unwrap(), text);
    }
}
