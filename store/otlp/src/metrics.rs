//! Running totals of measurements, and their form in OTLP.

use std::collections::{BTreeMap, HashMap, HashSet};

use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::{
    AggregationTemporality, Histogram, HistogramDataPoint, Metric, NumberDataPoint, Sum, number_data_point,
};

use super::attributes::Attributes;
use super::conventions::Instrument;
use super::measurements::{Labels, Measurement};

/// A model can invent a tool's name on every call. Past this many, a label's values read `other`.
const MOST_VALUES_A_LABEL: usize = 100;
const LONGEST_LABEL: usize = 200;

#[derive(Clone, Default)]
pub(super) struct Series {
    pub sum: f64,
    /// Of a histogram: one for each bound, and one for what is above the last.
    pub counts: Vec<u64>,
    /// An endpoint has seen it, and so needs no zero before it.
    is_known: bool,
}

#[derive(Default)]
pub(super) struct Metrics {
    pub by_name: BTreeMap<&'static str, (&'static Instrument, BTreeMap<Labels, Series>)>,
    label_values: HashMap<&'static str, HashSet<String>>,
}

/// In nanoseconds since 1970.
#[derive(Clone, Copy)]
pub(super) struct Times {
    pub start: u64,
    /// That of a new series' zero.
    pub before: u64,
    pub now: u64,
}

impl Metrics {
    pub fn add(&mut self, Measurement { instrument, mut labels, value }: Measurement) {
        for (key, text) in &mut labels {
            text.truncate(text.floor_char_boundary(LONGEST_LABEL));
            let known = self.label_values.entry(key).or_default();
            if known.contains(text) {
                continue;
            } else if known.len() < MOST_VALUES_A_LABEL {
                known.insert(text.clone());
            } else {
                *text = "other".to_owned();
            }
        }
        let (_, all) = self.by_name.entry(instrument.name).or_insert_with(|| (instrument, BTreeMap::new()));
        let series = all.entry(labels).or_default();
        series.sum += value;
        if !instrument.bounds.is_empty() {
            series.counts.resize(instrument.bounds.len() + 1, 0);
            series.counts[instrument.bounds.partition_point(|bound| *bound < value)] += 1;
        }
    }

    pub fn mark_as_known(&mut self) {
        self.by_name
            .values_mut()
            .flat_map(|(_, all)| all.values_mut())
            .for_each(|series| series.is_known = true);
    }

    /// Each with its number of points. A series of one sample has no rate, so a new one begins with a zero.
    pub fn to_otlp(&self, times: Times) -> Vec<(Metric, usize)> {
        let metric = |(instrument, all): &(&Instrument, BTreeMap<Labels, Series>)| {
            let mut points = Vec::new();
            for (labels, series) in all {
                let zero = Series { counts: vec![0; series.counts.len()], ..Series::default() };
                points.extend((!series.is_known).then_some((labels, zero, times.before)));
                points.push((labels, series.clone(), times.now));
            }
            let (name, description, unit) =
                (instrument.name.into(), instrument.meaning.into(), instrument.unit.into());
            let count = points.len();
            (
                Metric {
                    name,
                    description,
                    unit,
                    data: Some(data(instrument, points, times.start)),
                    ..Metric::default()
                },
                count,
            )
        };
        self.by_name.values().map(metric).collect()
    }
}

fn data(instrument: &Instrument, points: Vec<(&Labels, Series, u64)>, start_time_unix_nano: u64) -> Data {
    let aggregation_temporality = AggregationTemporality::Cumulative.into();
    let attributes =
        |labels: &Labels| Attributes::of(labels.iter().map(|(key, value)| (*key, value.as_str())));
    if instrument.bounds.is_empty() {
        let points = points.into_iter().map(|(labels, series, time_unix_nano)| NumberDataPoint {
            attributes: attributes(labels),
            start_time_unix_nano,
            time_unix_nano,
            value: Some(number_data_point::Value::AsDouble(series.sum)),
            ..NumberDataPoint::default()
        });
        return Data::Sum(Sum { data_points: points.collect(), aggregation_temporality, is_monotonic: true });
    }
    let points = points.into_iter().map(|(labels, series, time_unix_nano)| HistogramDataPoint {
        attributes: attributes(labels),
        start_time_unix_nano,
        time_unix_nano,
        count: series.counts.iter().sum(),
        sum: Some(series.sum),
        bucket_counts: series.counts,
        explicit_bounds: instrument.bounds.to_vec(),
        ..HistogramDataPoint::default()
    });
    Data::Histogram(Histogram { data_points: points.collect(), aggregation_temporality })
}
