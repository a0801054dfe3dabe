//! Parsers for values that users give on the command line.

use std::time::Duration;

use chrono::{Local, NaiveTime, TimeDelta};

/// A value cannot be parsed. The message says which form is expected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidValue(&'static str);

/// Parses a duration above zero, such as `45s`, `1h30m` or `7d`.
pub fn parse_duration(text: &str) -> Result<Duration, InvalidValue> {
    const INVALID: InvalidValue = InvalidValue("give a duration such as 45s, 90m, 1h30m or 7d");
    const UNITS: [(char, f64); 4] = [('d', 86_400.0), ('h', 3600.0), ('m', 60.0), ('s', 1.0)];
    const MAX_SECONDS: f64 = 1e9;
    let mut seconds = 0.0;
    for part in text.to_lowercase().split_inclusive(UNITS.map(|(unit, _)| unit)) {
        let (unit, unit_seconds) =
            UNITS.into_iter().find(|(unit, _)| part.ends_with(*unit)).ok_or(INVALID)?;
        let number: f64 = part.trim_end_matches(unit).trim().parse().map_err(|_| INVALID)?;
        seconds += number * unit_seconds;
    }
    if seconds > 0.0 && seconds < MAX_SECONDS { Ok(Duration::from_secs_f64(seconds)) } else { Err(INVALID) }
}

/// Parses a duration, or a local time of day such as `06:30`, and returns how far away the deadline is.
pub fn parse_deadline(text: &str) -> Result<Duration, InvalidValue> {
    time_until(text, Local::now().time())
}

fn time_until(deadline: &str, now: NaiveTime) -> Result<Duration, InvalidValue> {
    const INVALID: InvalidValue =
        InvalidValue("give a duration such as 90m, 2h, 1h30m or 45s, or a time of day such as 06:30");
    let Ok(time) = NaiveTime::parse_from_str(deadline, "%H:%M") else {
        return parse_duration(deadline).map_err(|_| INVALID);
    };
    let mut remaining = time - now;
    if remaining <= TimeDelta::zero() {
        remaining += TimeDelta::days(1);
    }
    remaining.to_std().map_err(|_| INVALID)
}

/// Parses a case's level, from `L0` to `L5`, and returns its number.
pub fn parse_level(text: &str) -> Result<u8, InvalidValue> {
    match text.strip_prefix(['L', 'l']).map(str::parse) {
        Some(Ok(level @ 0..=5)) => Ok(level),
        _ => Err(InvalidValue("the levels are L0 to L5")),
    }
}

/// Parses an amount of US dollars above zero, with or without a `$`.
pub fn parse_dollars(text: &str) -> Result<f64, InvalidValue> {
    match text.trim_start_matches('$').parse() {
        Ok(dollars) if dollars > 0.0 => Ok(dollars),
        _ => Err(InvalidValue("give an amount above 0, such as 2.50")),
    }
}

/// Splits `NAME=VALUE` at its first `=`. The name is trimmed, and must not be empty.
pub fn parse_name_value(text: &str) -> Result<(String, String), InvalidValue> {
    match text.split_once('=') {
        Some((name, value)) if !name.trim().is_empty() => Ok((name.trim().to_owned(), value.to_owned())),
        _ => Err(InvalidValue("write it as NAME=VALUE")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deadline_is_a_duration_or_the_next_such_time_of_day() {
        let noon = NaiveTime::from_hms_opt(12, 0, 0).unwrap();
        let check = |text: &str, seconds: Option<u64>| {
            assert_eq!(time_until(text, noon).ok(), seconds.map(Duration::from_secs), "{text}");
        };
        check("45s", Some(45));
        check("1H30m", Some(5400));
        check("1.5d", Some(129_600));
        check("12:30", Some(1800));
        check("06:00", Some(18 * 3600));
        check("12:00", Some(24 * 3600));
        for invalid in ["", "5", "0s", "-1m", "m", "1h30", "1e30s", "25:00"] {
            check(invalid, None);
        }
    }

    #[test]
    fn levels_and_amounts_must_be_in_range() {
        assert_eq!(
            ["L0", "l5", "L6", "2"].map(|text| parse_level(text).ok()),
            [Some(0), Some(5), None, None]
        );
        assert_eq!(["$2.5", "0", "NaN"].map(|text| parse_dollars(text).ok()), [Some(2.5), None, None]);
    }
}
