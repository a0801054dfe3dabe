//! Formats numbers and times for the pages. An unknown value is shown as a dash.

use chrono::Local;
use events::{FailureKind, PhaseName, Run, Timestamp};
pub(crate) use events::{millis_between, truncate};

pub(crate) const UNKNOWN: &str = "—";

/// A value that may be unknown. Templates can then pass a `T`, an `Option<T>` or a reference to either.
pub(crate) trait MaybeKnown<T> {
    fn value(&self) -> Option<T>;
}

macro_rules! impl_always_known {
    ($($from:ty => $to:ty: $convert:expr,)*) => {
        $(impl MaybeKnown<$to> for $from {
            fn value(&self) -> Option<$to> {
                Some($convert(*self))
            }
        })*
    };
}

impl_always_known! {
    u64 => u64: std::convert::identity,
    u32 => u64: u64::from,
    usize => u64: |number| number as u64,
    f64 => f64: std::convert::identity,
    Timestamp => Timestamp: std::convert::identity,
}

impl<T, Inner: MaybeKnown<T>> MaybeKnown<T> for Option<Inner> {
    fn value(&self) -> Option<T> {
        self.as_ref()?.value()
    }
}

impl<T, Inner: MaybeKnown<T>> MaybeKnown<T> for &Inner {
    fn value(&self) -> Option<T> {
        (*self).value()
    }
}

fn format_if_known<T>(value: impl MaybeKnown<T>, format: impl FnOnce(T) -> String) -> String {
    value.value().map_or_else(|| UNKNOWN.to_owned(), format)
}

/// Formats a number with a comma between groups of three digits.
pub(crate) fn count(number: impl MaybeKnown<u64>) -> String {
    format_if_known(number, |number| {
        let digits = number.to_string();
        let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
        groups.join(",")
    })
}

/// Formats a number of tokens. It starts with `≥` if some model calls reported no usage.
pub(crate) fn tokens(number: impl MaybeKnown<u64>, unmetered_calls: impl MaybeKnown<u64>) -> String {
    let is_lower_bound = number.value().is_some() && unmetered_calls.value() > Some(0);
    if is_lower_bound { format!("≥ {}", count(number)) } else { count(number) }
}

pub(crate) fn duration(millis: impl MaybeKnown<f64>) -> String {
    format_if_known(millis, |millis| {
        let seconds = (millis / 1000.0).round() as u64;
        match millis {
            ..999.5 => format!("{millis:.0} ms"),
            ..59_950.0 => format!("{:.1} s", millis / 1000.0),
            _ if seconds < 3600 => format!("{} min {:02} s", seconds / 60, seconds % 60),
            _ => format!("{} h {:02} min", seconds / 3600, seconds % 3600 / 60),
        }
    })
}

pub(crate) fn cost(dollars: impl MaybeKnown<f64>) -> String {
    format_if_known(dollars, |dollars| {
        let decimals = if dollars < 1.0 { 4 } else { 2 };
        format!("${dollars:.decimals$}")
    })
}

/// Formats a fraction as a percentage. It rounds down, so that 100% always means all.
pub(crate) fn percent(fraction: impl MaybeKnown<f64>) -> String {
    format_if_known(fraction, |fraction| format!("{}%", (fraction * 100.0 + 1e-9).floor()))
}

/// Formats a time in this computer's time zone, which the names of run folders use too.
pub(crate) fn time(time: impl MaybeKnown<Timestamp>) -> String {
    format_if_known(time, |time| time.with_timezone(&Local).format("%Y-%m-%d %H:%M:%S").to_string())
}

/// Formats the time from `start` to `end` as a stopwatch does, such as `1:05.3`.
pub(crate) fn elapsed(start: impl MaybeKnown<Timestamp>, end: impl MaybeKnown<Timestamp>) -> String {
    let (Some(start), Some(end)) = (start.value(), end.value()) else { return UNKNOWN.to_owned() };
    let seconds = (millis_between(start, end).max(0.0) / 100.0).round() / 10.0;
    format!("{}:{:04.1}", (seconds / 60.0).floor(), seconds % 60.0)
}

/// Returns the end of `text`: as many whole characters as fit in `max_bytes`.
pub(crate) fn tail(text: &str, max_bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(max_bytes))..]
}

/// Returns the phase in which a run failed, unless its failure kind already names that phase.
pub(crate) fn failed_phase_to_show(run: &Run) -> Option<PhaseName> {
    run.failed_phase().filter(|_| run.failure_kind() != Some(FailureKind::Precondition))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_rounded_and_unknown_ones_are_dashes() {
        let at = |millis| Timestamp::from_timestamp_millis(millis);
        for (formatted, expected) in [
            (count(999_u64), "999"),
            (count(1_234_567_u64), "1,234,567"),
            (count(None::<u64>), "—"),
            (tokens(1200_u64, 0_u64), "1,200"),
            (tokens(1200_u64, 2_u64), "≥ 1,200"),
            (tokens(None::<u64>, 2_u64), "—"),
            (duration(999.4), "999 ms"),
            (duration(999.5), "1.0 s"),
            (duration(59_950.0), "1 min 00 s"),
            (duration(3_599_600.0), "1 h 00 min"),
            (cost(0.01234), "$0.0123"),
            (cost(12.5), "$12.50"),
            (percent(0.999), "99%"),
            (percent(0.29), "29%"),
            (elapsed(at(0), at(65_340)), "1:05.3"),
            (elapsed(at(0), at(59_990)), "1:00.0"),
            (elapsed(at(500), at(0)), "0:00.0"),
            (elapsed(None::<Timestamp>, at(0)), "—"),
            (truncate("打开设置", 2), "打开…"),
            (truncate("打开", 2), "打开"),
            (tail("打开设置", 7).to_owned(), "设置"),
        ] {
            assert_eq!(formatted, expected);
        }
    }
}
