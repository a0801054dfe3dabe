//! A folder's metrics as text to scrape, under the names that Prometheus gives them when they come by OTLP.

use std::fmt::Write;
use std::sync::{Arc, Mutex, PoisonError};

use events::Mask;
use runs::Location;

use super::checkpoints::{Ledger, Receipt};
use super::conventions::Instrument;
use super::measurements::{Labels, measurements};
use super::metrics::Metrics;
use super::pipeline::{Intake, Outlet};
use super::{Portion, Sweep};

/// Each run is read once. One that is deleted later stays counted, as a counter must not fall.
pub struct FolderMetrics {
    sweep: Sweep,
    outlet: [Outlet; 1],
    metrics: Arc<Mutex<Metrics>>,
}

impl FolderMetrics {
    pub fn new(location: Location) -> Self {
        let metrics = Arc::new(Mutex::new(Metrics::default()));
        let outlet = Outlet {
            ledger: Arc::new(Ledger::default()),
            needs_text: false,
            intake: Box::new(metrics.clone()),
        };
        Self { sweep: Sweep::new(location, None, Mask::default()), outlet: [outlet], metrics }
    }

    /// This blocks while new runs are read.
    pub fn scrape(&mut self) -> String {
        self.sweep.pass(&self.outlet, &|_, _| {}, &Default::default());
        text(&self.metrics.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl Intake for Arc<Mutex<Metrics>> {
    fn is_ready(&self) -> bool {
        true
    }

    fn take(&self, portion: Option<&Portion>, _: Receipt) -> bool {
        let measured = portion.map(measurements).unwrap_or_default();
        let mut metrics = self.lock().unwrap_or_else(PoisonError::into_inner);
        measured.into_iter().for_each(|measurement| metrics.add(measurement));
        true
    }
}

fn name_of(instrument: &Instrument) -> String {
    let unit = if instrument.unit == "s" { "_seconds" } else { "" };
    format!(
        "{}{unit}{}",
        instrument.name.replace('.', "_"),
        if instrument.bounds.is_empty() { "_total" } else { "" }
    )
}

fn in_braces(labels: &Labels, bound: Option<String>) -> String {
    let escaped = |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    let pairs = labels.iter().map(|(key, value)| format!("{}=\"{}\"", key.replace('.', "_"), escaped(value)));
    format!("{{{}}}", pairs.chain(bound.map(|bound| format!("le=\"{bound}\""))).collect::<Vec<_>>().join(","))
}

fn text(metrics: &Metrics) -> String {
    let mut text = String::new();
    for (instrument, all) in metrics.by_name.values() {
        let (name, is_counter) = (name_of(instrument), instrument.bounds.is_empty());
        let kind = if is_counter { "counter" } else { "histogram" };
        _ = writeln!(text, "# HELP {name} {}\n# TYPE {name} {kind}", instrument.meaning);
        for (labels, series) in all {
            let own = in_braces(labels, None);
            if is_counter {
                _ = writeln!(text, "{name}{own} {}", series.sum);
                continue;
            }
            let mut below = 0;
            let bounds = instrument.bounds.iter().map(f64::to_string).chain(["+Inf".to_owned()]);
            for (bound, count) in bounds.zip(&series.counts) {
                below += count;
                _ = writeln!(text, "{name}_bucket{} {below}", in_braces(labels, Some(bound)));
            }
            _ = writeln!(text, "{name}_sum{own} {}\n{name}_count{own} {below}", series.sum);
        }
    }
    text
}
