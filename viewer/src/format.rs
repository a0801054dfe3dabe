//! Numbers and times for people. What is unknown is a dash.

use chrono::Local;
use events::{FailureKind, PhaseName, Run, Timestamp};

pub const UNKNOWN: &str = "—";

/// Lets a template pass a value however it happens to hold it.
pub trait Maybe<T> {
    fn get(&self) -> Option<T>;
}

macro_rules! maybe {
    ($($from:ty => $to:ty: $convert:expr,)*) => {
        $(impl Maybe<$to> for $from {
            fn get(&self) -> Option<$to> {
                Some($convert(*self))
            }
        })*
    };
}

maybe! {
    u64 => u64: std::convert::identity,
    u32 => u64: u64::from,
    usize => u64: |number| number as u64,
    f64 => f64: std::convert::identity,
    Timestamp => Timestamp: std::convert::identity,
}

impl<T, Inner: Maybe<T>> Maybe<T> for Option<Inner> {
    fn get(&self) -> Option<T> {
        self.as_ref()?.get()
    }
}

impl<T, Inner: Maybe<T>> Maybe<T> for &Inner {
    fn get(&self) -> Option<T> {
        (*self).get()
    }
}

fn or_unknown<T>(value: impl Maybe<T>, show: impl FnOnce(T) -> String) -> String {
    value.get().map_or_else(|| UNKNOWN.to_owned(), show)
}

pub fn count(number: impl Maybe<u64>) -> String {
    or_unknown(number, |number| {
        let digits = number.to_string();
        let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
        groups.join(",")
    })
}

/// With `≥` where some calls reported no usage.
pub fn tokens(number: impl Maybe<u64>, unmetered_calls: impl Maybe<u64>) -> String {
    let is_lower_bound = number.get().is_some() && unmetered_calls.get() > Some(0);
    format!("{}{}", if is_lower_bound { "≥ " } else { "" }, count(number))
}

pub fn duration(millis: impl Maybe<f64>) -> String {
    or_unknown(millis, |millis| {
        let seconds = (millis / 1000.0).round() as u64;
        match millis {
            ..999.5 => format!("{millis:.0} ms"),
            ..59_950.0 => format!("{:.1} s", millis / 1000.0),
            _ if seconds < 3600 => format!("{} min {:02} s", seconds / 60, seconds % 60),
            _ => format!("{} h {:02} min", seconds / 3600, seconds % 3600 / 60),
        }
    })
}

pub fn cost(dollars: impl Maybe<f64>) -> String {
    or_unknown(
        dollars,
        |dollars| if dollars < 1.0 { format!("${dollars:.4}") } else { format!("${dollars:.2}") },
    )
}

pub fn percent(share: impl Maybe<f64>) -> String {
    // Rounded down, so that only all is 100%.
    or_unknown(share, |share| format!("{}%", (share * 100.0 + 1e-9).floor()))
}

/// In this computer's time zone, like the names of the folders.
pub fn time(time: impl Maybe<Timestamp>) -> String {
    or_unknown(time, |time| time.with_timezone(&Local).format("%Y-%m-%d %H:%M:%S").to_string())
}

pub fn millis_between(start: Timestamp, end: Timestamp) -> f64 {
    (end - start).as_seconds_f64() * 1000.0
}

/// From the start of a run, as on a stopwatch.
pub fn offset(start: impl Maybe<Timestamp>, time: impl Maybe<Timestamp>) -> String {
    let seconds = start
        .get()
        .zip(time.get())
        .map(|(start, time)| (millis_between(start, time).max(0.0) / 100.0).round() / 10.0);
    or_unknown(seconds, |seconds| format!("{}:{:04.1}", (seconds / 60.0).floor(), seconds % 60.0))
}

pub fn shortened(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// The phase in which a run went wrong, unless the kind of failure says it already.
pub fn telling_phase(run: &Run) -> Option<PhaseName> {
    run.failed_phase().filter(|_| run.failure_kind() != Some(FailureKind::Precondition))
}

/// A stretch of a time line, in percent of its width.
#[derive(Clone, Copy)]
pub struct Span {
    pub x: f64,
    pub width: f64,
}

impl Span {
    /// Never too thin to be seen.
    pub fn new(start_ms: f64, duration_ms: f64, whole_ms: f64) -> Self {
        let in_percent = |millis: f64| (millis / whole_ms.max(1e-9) * 1e5).round() / 1e3;
        let x = in_percent(start_ms).clamp(0.0, 99.6);
        Self { x, width: in_percent(duration_ms).clamp(0.4, (100.0 - x).max(0.4)) }
    }
}
