//! Finds the times, amounts and other numbers in the text of a screen.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

static VALUE: LazyLock<Regex> = LazyLock::new(|| {
    let year = "(?:19|20)[0-9]{2}";
    let month = "(?:1[0-2]|0?[1-9])";
    let month_name = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}";
    let day = "(?:3[01]|[12][0-9]|0?[1-9])";
    let clock = r"(?-u:\b)[0-9]{1,2}:[0-5][0-9](?::[0-5][0-9])?(?: ?[AaPp][Mm])?(?-u:\b)";
    let time = [
        &format!(
            r"(?:[今昨前]天|Today|Yesterday|(?-u:\b){month}[-/]{day} )? ?(?:[上下中]午|凌晨|晚上)? ?{clock}"
        ),
        &format!(r"(?-u:\b)(?:{year}[-/.]{month}[-/.]{day}|{day}/{day}/{year})(?-u:\b)"),
        &format!("(?:{year}年)?{month}月{day}日"),
        &format!(r"(?-u:\b)(?:{month_name} {day}|{day} {month_name})(?:,? {year})?(?-u:\b)"),
        "(?:周|星期)[一二三四五六日天]|(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day",
        "[0-9]+ ?(?:(?:second|sec|minute|min|hour|day)s? ago|(?:秒|分钟|小时|天)前|[s秒]后)|刚刚|[Jj]ust now",
    ]
    .join("|");
    let amount = [
        "[¥$€£₩] ?-?[0-9][0-9,.]*",
        "[0-9][0-9,.]* ?(?:[元块折万%¥$€£]|积分|CNY|RMB|USD|EUR|yuan)",
        "[0-9]+[.,][0-9][0-9,.]*",
    ]
    .join("|");
    let number = "[A-Za-z]*[0-9][A-Za-z0-9]*(?:-[A-Za-z0-9]+)*";
    Regex::new(&format!("(?<time>{time})|(?<amount>{amount})|{number}")).expect("the pattern is valid")
});

/// The kind of a value that [`find_values`] finds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueKind {
    /// A time of day, a date, a day of the week, or an age such as `5 minutes ago`.
    Time,
    /// A number with a currency, a percent sign or a decimal separator, such as `¥49` or `49.50`.
    Amount,
    /// Any other word that has a digit in it, such as `1001` or `A7-2`.
    Number,
}

/// Returns the byte range and kind of each value in `text`, in order. The ranges do not overlap.
///
/// Full-width digits and signs are not recognised, so [`normalize`](crate::normalize) the text first.
pub fn find_values(text: &str) -> impl Iterator<Item = (Range<usize>, ValueKind)> {
    VALUE.captures_iter(text).map(|found| {
        let kind = if found.name("time").is_some() {
            ValueKind::Time
        } else if found.name("amount").is_some() {
            ValueKind::Amount
        } else {
            ValueKind::Number
        };
        // The match of a time may begin with the space before it.
        let whole = found.get_match();
        let start = whole.end() - whole.as_str().trim_start().len();
        (start..whole.end(), kind)
    })
}

/// Returns the byte range of each time, date and age in `text`. These are the only values that are known to
/// differ between runs from their form alone. A long number is not one, because it may be an amount.
pub fn find_times(text: &str) -> impl Iterator<Item = Range<usize>> {
    find_values(text).filter(|(_, kind)| *kind == ValueKind::Time).map(|(range, _)| range)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_times_dates_and_ages_are_times() {
        for (text, expected) in [
            ("Paid ¥129900 at 09:41", &["09:41"][..]),
            ("2027-01-02 下午3:05 周六", &["2027-01-02", "下午3:05", "周六"]),
            ("Jan 2, 2027 · 5 minutes ago · 1月2日", &["Jan 2, 2027", "5 minutes ago", "1月2日"]),
            ("昨天 09:00, 刚刚", &["昨天 09:00", "刚刚"]),
            ("¥20 May be refunded", &[]),
            ("Order no. 20270102001, score 3:2, ratio 16:9", &[]),
        ] {
            let times: Vec<_> = find_times(text).map(|range| &text[range]).collect();
            assert_eq!(times, expected, "{text}");
        }
    }
}
