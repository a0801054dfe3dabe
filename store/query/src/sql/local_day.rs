//! Defines the SQL function `local_day`, which gives the date of a UTC timestamp in this computer's time zone.

use std::sync::Arc;

use chrono::{DateTime, Local, Offset, TimeZone};
use datafusion::arrow::array::{AsArray, Date32Array, TimestampMicrosecondArray};
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};

const MICROS_PER_SECOND: i64 = 1_000_000;
const MICROS_PER_DAY: i64 = 86_400 * MICROS_PER_SECOND;
/// The times of one batch seldom span more days than this. If they do, some days are looked up again.
const CACHED_DAYS: usize = 512;

pub(super) fn local_day() -> ScalarUDF {
    let body = |arguments: &[ColumnarValue]| {
        let times = ColumnarValue::values_to_arrays(arguments)?;
        Ok(ColumnarValue::Array(Arc::new(days_in(&Local, times[0].as_primitive()))))
    };
    let time = DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()));
    create_udf("local_day", vec![time], DataType::Date32, Volatility::Stable, Arc::new(body))
}

/// The offset of a time zone throughout one UTC day.
#[derive(Clone, Copy)]
struct DayOffset {
    utc_day: i64,
    /// The offset in microseconds. It is `None` if the offset changes on that day.
    offset: Option<i64>,
}

/// Returns the date of each time in `zone`.
///
/// Looking up an offset is slow, so it is done once for each UTC day. Only on a day when the clocks change is
/// it done for each time.
fn days_in(zone: &impl TimeZone, times: &TimestampMicrosecondArray) -> Date32Array {
    let offset_at = |micros: i64| {
        let time = DateTime::from_timestamp_micros(micros)?.naive_utc();
        Some(i64::from(zone.offset_from_utc_datetime(&time).fix().local_minus_utc()) * MICROS_PER_SECOND)
    };
    let offset_throughout = |utc_day: i64| {
        let start = utc_day.checked_mul(MICROS_PER_DAY)?;
        offset_at(start).filter(|offset| offset_at(start + MICROS_PER_DAY - 1) == Some(*offset))
    };
    let mut cache = [None::<DayOffset>; CACHED_DAYS];
    let mut day_of = |micros: i64| {
        let utc_day = micros.div_euclid(MICROS_PER_DAY);
        let slot = &mut cache[utc_day.rem_euclid(CACHED_DAYS as i64) as usize];
        let known = match *slot {
            Some(known) if known.utc_day == utc_day => known,
            _ => *slot.insert(DayOffset { utc_day, offset: offset_throughout(utc_day) }),
        };
        let offset = known.offset.or_else(|| offset_at(micros))?;
        i32::try_from((micros + offset).div_euclid(MICROS_PER_DAY)).ok()
    };
    times.iter().map(|micros| day_of(micros?)).collect()
}

#[cfg(test)]
mod tests {
    use datafusion::arrow::array::timezone::Tz;
    use datafusion::arrow::datatypes::Date32Type;

    use super::*;

    #[test]
    fn each_day_agrees_with_chrono_across_changes_of_the_clocks() {
        let quarter_hour = MICROS_PER_DAY / 96;
        // The years are 1969 to 1970, and 2010 to 2011, at whose end Samoa skipped a day.
        let quarters = (-96 * 200..96 * 100).chain(96 * 14_700..96 * 15_400);
        let times = quarters.flat_map(|quarter| [quarter * quarter_hour - 1, quarter * quarter_hour]);
        let times: TimestampMicrosecondArray =
            times.map(Some).chain([None, Some(i64::MAX), Some(i64::MIN)]).collect();
        // São Paulo changed its clocks at midnight, and Lord Howe Island changes them by half an hour.
        for name in ["America/Sao_Paulo", "Australia/Lord_Howe", "Pacific/Apia", "+08:00"] {
            let zone: Tz = name.parse().unwrap();
            for (micros, day) in times.iter().zip(&days_in(&zone, &times)) {
                let time = micros.and_then(DateTime::from_timestamp_micros);
                let expected =
                    time.map(|time| Date32Type::from_naive_date(time.with_timezone(&zone).date_naive()));
                assert_eq!(day, expected, "{time:?} in {name}");
            }
        }
    }
}
