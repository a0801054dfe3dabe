//! Adds measurements up into cumulative totals, and converts those to OTLP metrics.

use std::collections::{BTreeMap, HashMap, HashSet};

use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::{
    AggregationTemporality, Histogram, HistogramDataPoint, Metric, NumberDataPoint, Sum, number_data_point,
};

use crate::attributes::Attributes;
use crate::conventions::Instrument;
use crate::measurements::{Labels, Measurement};

/// A label's further values become `other`. A model could otherwise invent a new tool name on every call.
const MAX_VALUES_PER_LABEL: usize = 100;
const MAX_LABEL_BYTES: usize = 200;

/// The totals of one metric for one set of labels.
#[derive(Clone, Default)]
pub(crate) struct Series {
    pub sum: f64,
    /// A histogram has one count for each bound, and one for the values above the last bound.
    pub bucket_counts: Vec<u64>,
    is_exported: bool,
}

/// All series of one metric.
pub(crate) struct MetricFamily {
    pub instrument: &'static Instrument,
    pub series: BTreeMap<Labels, Series>,
}

#[derive(Default)]
pub(crate) struct Metrics {
    by_name: BTreeMap<&'static str, MetricFamily>,
    label_values: HashMap<&'static str, HashSet<String>>,
}

/// The times of the points in one request, in nanoseconds since 1970.
#[derive(Clone, Copy)]
pub(crate) struct PointTimes {
    /// The time when counting began.
    pub start: u64,
    /// The time of the zero that comes before the first value of a new series.
    pub zero: u64,
    pub now: u64,
}

struct DataPoint {
    attributes: Vec<KeyValue>,
    series: Series,
    time: u64,
}

impl Metrics {
    /// Returns the metrics in the order of their names.
    pub fn families(&self) -> impl Iterator<Item = &MetricFamily> {
        self.by_name.values()
    }

    pub fn add_all(&mut self, measurements: Vec<Measurement>) {
        for Measurement { instrument, mut labels, value } in measurements {
            self.limit_cardinality(&mut labels);
            let new_family = || MetricFamily { instrument, series: BTreeMap::new() };
            let family = self.by_name.entry(instrument.name).or_insert_with(new_family);
            let series = family.series.entry(labels).or_default();
            series.sum += value;
            if !instrument.is_counter() {
                series.bucket_counts.resize(instrument.bounds.len() + 1, 0);
                series.bucket_counts[instrument.bounds.partition_point(|bound| *bound < value)] += 1;
            }
        }
    }

    fn limit_cardinality(&mut self, labels: &mut Labels) {
        for (key, value) in labels {
            value.truncate(value.floor_char_boundary(MAX_LABEL_BYTES));
            let known = self.label_values.entry(key).or_default();
            if known.contains(value) {
                continue;
            }
            if known.len() < MAX_VALUES_PER_LABEL {
                known.insert(value.clone());
            } else {
                *value = "other".to_owned();
            }
        }
    }

    /// Records that the endpoint has seen every current series, so that none of them needs a zero again.
    pub fn mark_exported(&mut self) {
        for series in self.by_name.values_mut().flat_map(|family| family.series.values_mut()) {
            series.is_exported = true;
        }
    }

    /// Returns the OTLP metrics, and the total number of their points.
    pub fn to_otlp(&self, times: PointTimes) -> (Vec<Metric>, usize) {
        let mut metrics = Vec::new();
        let mut point_count = 0;
        for family in self.families() {
            let points = family.points(times);
            point_count += points.len();
            metrics.push(Metric {
                name: family.instrument.name.to_owned(),
                description: family.instrument.description.to_owned(),
                unit: family.instrument.unit.to_owned(),
                data: Some(to_metric_data(family.instrument, points, times.start)),
                ..Metric::default()
            });
        }
        (metrics, point_count)
    }
}

impl MetricFamily {
    fn points(&self, times: PointTimes) -> Vec<DataPoint> {
        let mut points = Vec::new();
        for (labels, series) in &self.series {
            let attributes = Attributes::from_pairs(labels.iter().map(|(key, value)| (*key, value.as_str())));
            // A series with one sample has no rate, so a new series begins with a zero.
            if !series.is_exported {
                let zero = Series { bucket_counts: vec![0; series.bucket_counts.len()], ..Series::default() };
                points.push(DataPoint { attributes: attributes.clone(), series: zero, time: times.zero });
            }
            points.push(DataPoint { attributes, series: series.clone(), time: times.now });
        }
        points
    }
}

fn to_metric_data(instrument: &Instrument, points: Vec<DataPoint>, start_time_unix_nano: u64) -> Data {
    let aggregation_temporality = AggregationTemporality::Cumulative.into();
    if instrument.is_counter() {
        let points = points.into_iter().map(|DataPoint { attributes, series, time }| NumberDataPoint {
            attributes,
            start_time_unix_nano,
            time_unix_nano: time,
            value: Some(number_data_point::Value::AsDouble(series.sum)),
            ..NumberDataPoint::default()
        });
        return Data::Sum(Sum { data_points: points.collect(), aggregation_temporality, is_monotonic: true });
    }
    let points = points.into_iter().map(|DataPoint { attributes, series, time }| HistogramDataPoint {
        attributes,
        start_time_unix_nano,
        time_unix_nano: time,
        count: series.bucket_counts.iter().sum(),
        sum: Some(series.sum),
        bucket_counts: series.bucket_counts,
        explicit_bounds: instrument.bounds.to_vec(),
        ..HistogramDataPoint::default()
    });
    Data::Histogram(Histogram { data_points: points.collect(), aggregation_temporality })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conventions::{TOOL, TOOL_TIME};

    #[test]
    fn label_values_are_limited_and_only_a_new_series_gets_a_zero() {
        let call = |number| Measurement {
            instrument: &TOOL_TIME,
            labels: vec![(TOOL, format!("t{number}"))],
            value: 1.0,
        };
        let mut metrics = Metrics::default();
        metrics.add_all((0..150).map(call).collect());
        let series = &metrics.families().next().unwrap().series;
        assert_eq!(series[&vec![(TOOL, "other".to_owned())]].sum, 50.0);

        let times = PointTimes { start: 0, zero: 1, now: 2 };
        assert_eq!(metrics.to_otlp(times).1, 2 * 101);
        metrics.mark_exported();
        assert_eq!(metrics.to_otlp(times).1, 101);
    }
}
