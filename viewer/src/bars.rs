//! The geometry of the bars in charts and timelines.

/// A bar is at least this wide, in percent, so that it can be seen.
const MIN_WIDTH: f64 = 0.4;

/// The position and width of a bar, in percent of its chart's width.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct BarExtent {
    pub x: f64,
    pub width: f64,
}

impl BarExtent {
    /// Places a bar on an axis that runs from 0 to `axis_length`. All three arguments have the same unit.
    pub fn new(start: f64, length: f64, axis_length: f64) -> Self {
        let to_percent = |value: f64| (value / axis_length.max(1e-9) * 1e5).round() / 1e3;
        let x = to_percent(start).clamp(0.0, 100.0 - MIN_WIDTH);
        Self { x, width: to_percent(length).clamp(MIN_WIDTH, (100.0 - x).max(MIN_WIDTH)) }
    }
}

/// Places labelled lengths end to end, as the parts of a stacked bar. Empty parts are left out.
pub(crate) fn stack<T>(parts: impl IntoIterator<Item = (T, f64)>, axis_length: f64) -> Vec<(T, BarExtent)> {
    let mut stacked = Vec::new();
    let mut start = 0.0;
    for (label, length) in parts {
        if length > 0.0 {
            stacked.push((label, BarExtent::new(start, length, axis_length)));
            start += length;
        }
    }
    stacked
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bar_is_visible_and_stays_on_its_axis() {
        for (start, length, axis_length, x, width) in [
            (50.0, 100.0, 200.0, 25.0, 50.0),
            (0.0, 0.0, 200.0, 0.0, 0.4),
            (150.0, 500.0, 200.0, 75.0, 25.0),
            (-10.0, 20.0, 200.0, 0.0, 10.0),
            (0.0, 0.0, 0.0, 0.0, 0.4),
        ] {
            assert_eq!(BarExtent::new(start, length, axis_length), BarExtent { x, width });
        }
    }

    #[test]
    fn stacked_parts_follow_each_other_without_the_empty_ones() {
        assert_eq!(
            stack([("a", 1.0), ("b", 0.0), ("c", 2.0)], 4.0),
            [("a", BarExtent { x: 0.0, width: 25.0 }), ("c", BarExtent { x: 25.0, width: 50.0 })]
        );
    }
}
