//! A recorded text, and which of its values may differ in a replay.
//!
//! A time or a date may differ. A number may differ once it has been seen to differ between two passes.
//! An amount never may, and neither may a value that the case's author wrote.

use std::fmt;
use std::sync::LazyLock;

use regex::Regex;

use crate::texts::{folded, mentions_folded, regex};

static VALUE: LazyLock<Regex> = LazyLock::new(|| {
    let month = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}";
    let day = "(?:3[01]|[12][0-9]|0?[1-9])";
    let (year, month_number) = ("(?:19|20)[0-9]{2}", "(?:1[0-2]|0?[1-9])");
    let clock = r"(?-u:\b)[0-9]{1,2}:[0-5][0-9](?::[0-5][0-9])?(?: ?[AaPp][Mm])?(?-u:\b)";
    let times = [
        format!(
            r"(?:[今昨前]天|Today|Yesterday|(?-u:\b){month_number}[-/]{day} )? ?(?:[上下中]午|凌晨|晚上)? ?{clock}"
        ),
        format!(r"(?-u:\b)(?:{year}[-/.]{month_number}[-/.]{day}|{day}/{day}/{year})(?-u:\b)"),
        format!("(?:{year}年)?{month_number}月{day}日"),
        format!(r"(?-u:\b)(?:{month} {day}|{day} {month})(?:,? {year})?(?-u:\b)"),
        "(?:周|星期)[一二三四五六日天]|(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day".to_owned(),
        "[0-9]+ ?(?:(?:second|sec|minute|min|hour|day)s? ago|(?:秒|分钟|小时|天)前|[s秒]后)|刚刚|[Jj]ust now"
            .to_owned(),
    ];
    regex(&format!(
        concat!(
            "(?<time>{})",
            r"|(?<amount>[¥$€£₩] ?-?[0-9][0-9,.]*|[0-9][0-9,.]* ?(?:[元块折万%¥$€£]|积分|CNY|RMB|USD|EUR|yuan)|[0-9]+[.,][0-9][0-9,.]*)",
            "|[A-Za-z]*[0-9][A-Za-z0-9]*(?:-[A-Za-z0-9]+)*"
        ),
        times.join("|")
    ))
});
/// A bare number beside one of these words is an amount too.
static NAMES_AN_AMOUNT: LazyLock<Regex> = LazyLock::new(|| {
    regex(concat!(
        r"(?i-u:\b(?:total|subtotal|amount|balance|price|cost|fee|tax|discount|points|credits?|paid|pay|refund|quantity|qty|coins?|stock)\b)",
        "|[合总小共]计|金额|余额|价|费|积分|优惠|折扣|[实应]付|退款|数量|金币|库存|[×¥$€£₩]"
    ))
});
static NAMES_AN_IDENTIFIER: LazyLock<Regex> = LazyLock::new(|| {
    regex(concat!(
        r"(?:(?i-u:\b(?:order|tracking|transaction|serial|ticket|reference|invoice) ?(?:no\.?|number|id|#))",
        "|单号|流水号|交易号|编号|序列号)[ :#]*$"
    ))
});

/// An hour in words, or a time that the app must keep, as opposed to one that follows the clock.
static A_SET_TIME: LazyLock<Regex> = LazyLock::new(|| {
    regex(concat!(
        r"[0-9一两三四五六七八九十]点|生日|时长|闹钟|有效期|到期|截止|送达|预约",
        r"|(?i-u:[0-9] ?[ap]m\b|o'clock|\b(?:birth|duration|alarm|expir|deadline|due\b|delivery|appointment))"
    ))
});

/// After `#` or "Order", a shorter number may be a rank or a count.
const SHORTEST_IDENTIFIER: usize = 4;

/// Returns true if `text` has no time and no long number, so that it can name an element in another run.
pub fn is_steady(text: &str) -> bool {
    const LONGEST_COUNT: usize = 5;
    let pattern = Pattern::of(text, Neighbours::default(), &Authored::default());
    !pattern.parts.iter().any(|part| {
        matches!(part.kind, Kind::Time | Kind::Identifier)
            || (part.kind == Kind::Number && part.text.len() > LONGEST_COUNT)
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Words,
    Time,
    Amount,
    /// A number that its label calls that of an order or the like.
    Identifier,
    Number,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Freedom {
    /// It must stay as it is, whatever other passes show.
    Fixed,
    /// It must stay as it is, until another pass shows that it varies.
    NotSeenToVary,
    Varies,
}

#[derive(Clone, Debug, PartialEq)]
struct Part {
    text: String,
    kind: Kind,
    freedom: Freedom,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pattern {
    /// As it was recorded, normalized.
    text: String,
    parts: Vec<Part>,
    /// Other passes showed other words here, so any text without an amount will do.
    is_any_text: bool,
}

/// The texts that stand before and after a text on the screen.
#[derive(Clone, Copy, Default)]
pub(super) struct Neighbours<'a> {
    pub before: &'a str,
    pub after: &'a str,
}

impl Neighbours<'_> {
    /// Returns the text after it if that is short enough to be a unit, such as `元`.
    fn unit(&self) -> &str {
        if self.after.contains(|letter: char| letter.is_ascii_digit() || letter == ' ') {
            ""
        } else {
            self.after
        }
    }
}

/// The values that a case's author wrote.
#[derive(Default)]
pub(super) struct Authored {
    folded: String,
    /// The numbers of each time or date, so that `7:30` is known again in `07:30`.
    times: Vec<Vec<u32>>,
    /// The screen may spell that time in a way that is not known again, so no time varies until it is seen to.
    checkpoint_has_a_time: bool,
}

impl Authored {
    pub fn of(checkpoint: &str, instructions: &str) -> Self {
        let times_in = |text: &str| -> Vec<Vec<u32>> {
            let times = split(&events::normalize(text)).into_iter().filter(|part| part.kind == Kind::Time);
            times.map(|part| numbers_in(&part.text)).collect()
        };
        let of_the_checkpoint = times_in(checkpoint);
        Self {
            folded: folded(&format!("{checkpoint} {instructions}")),
            checkpoint_has_a_time: !of_the_checkpoint.is_empty() || A_SET_TIME.is_match(checkpoint),
            times: [of_the_checkpoint, times_in(instructions)].concat(),
        }
    }

    fn states(&self, part: &Part) -> bool {
        let numbers = if part.kind == Kind::Time { numbers_in(&part.text) } else { Vec::new() };
        mentions_folded(&self.folded, &folded(&part.text))
            || self.times.iter().any(|time| !time.is_empty() && numbers.ends_with(time))
    }
}

fn numbers_in(text: &str) -> Vec<u32> {
    text.split(|letter: char| !letter.is_ascii_digit()).filter_map(|digits| digits.parse().ok()).collect()
}

impl Pattern {
    pub(super) fn of(text: &str, neighbours: Neighbours, authored: &Authored) -> Self {
        let text = events::normalize(text);
        let mut parts = split(&text);
        let mut start = 0;
        for part in &mut parts {
            let label = if start == 0 { neighbours.before } else { &text[..start] };
            start += part.text.len();
            let follows_a_number_sign = (label.ends_with('#') || label.trim_end().ends_with("Order"))
                && part.text.len() >= SHORTEST_IDENTIFIER;
            if part.kind == Kind::Number && (follows_a_number_sign || NAMES_AN_IDENTIFIER.is_match(label)) {
                part.kind = Kind::Identifier;
            }
            let is_an_amount = part.kind == Kind::Number
                && (NAMES_AN_AMOUNT.is_match(label)
                    || NAMES_AN_AMOUNT.is_match(&text)
                    || shows_an_amount(&format!("{}{}", part.text, neighbours.unit())));
            part.freedom = match part.kind {
                Kind::Words | Kind::Amount => Freedom::Fixed,
                _ if is_an_amount || authored.states(part) => Freedom::Fixed,
                Kind::Time if !authored.checkpoint_has_a_time => Freedom::Varies,
                Kind::Time | Kind::Identifier | Kind::Number => Freedom::NotSeenToVary,
            };
        }
        Self { text, parts, is_any_text: false }
    }

    /// The text as it was recorded.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Returns true if only the recorded text matches.
    pub fn is_exact(&self) -> bool {
        !self.is_any_text && self.parts.iter().all(|part| part.freedom != Freedom::Varies)
    }

    /// Returns true if it has an amount or a plain number, as opposed to a time or an order's number.
    pub(super) fn has_a_quantity(&self) -> bool {
        self.parts.iter().any(|part| matches!(part.kind, Kind::Amount | Kind::Number))
    }

    /// Returns true if another pass could show that more of it varies.
    pub(super) fn can_learn(&self) -> bool {
        self.parts.iter().any(|part| part.freedom == Freedom::NotSeenToVary)
    }

    /// Returns its stretches of text that must not differ.
    pub fn fixed_stretches(&self) -> Vec<String> {
        let stretches = self.parts.split(|part| part.freedom == Freedom::Varies);
        let texts = stretches.map(|parts| parts.iter().map(|part| part.text.as_str()).collect::<String>());
        texts
            .map(|text| text.trim().to_owned())
            .filter(|text| !text.is_empty() && !self.is_any_text)
            .collect()
    }

    /// `text` must be normalized.
    pub(super) fn matches(&self, text: &str) -> bool {
        if self.text == text || self.is_exact() {
            return self.text == text;
        }
        let others = split(text);
        if self.is_any_text {
            return !text.is_empty() && !has_an_amount(&others);
        }
        self.parts.len() == others.len()
            && self.parts.iter().zip(&others).all(|(own, other)| {
                own.text == other.text || (own.freedom == Freedom::Varies && is_same_kind(own, other))
            })
    }

    /// Leaves out of the comparison the order numbers that `evidence` does not cite. `evidence` is folded.
    pub(super) fn ignore_uncited_identifiers(&mut self, evidence: &str) {
        for part in &mut self.parts {
            let is_open = (part.kind, part.freedom) == (Kind::Identifier, Freedom::NotSeenToVary);
            if is_open && !mentions_folded(evidence, &folded(&part.text)) {
                part.freedom = Freedom::Varies;
            }
        }
    }

    /// Lets the numbers vary in which `other`, the same element's text in another pass, differs.
    pub(super) fn learn_numbers(&mut self, other: &str) {
        let others = split(other);
        let may_differ = |(own, other): (&Part, &Part)| {
            own.text == other.text || (own.freedom != Freedom::Fixed && is_same_kind(own, other))
        };
        if self.parts.len() == others.len() && self.parts.iter().zip(&others).all(may_differ) {
            let differing = self.parts.iter_mut().zip(&others).filter(|(own, other)| own.text != other.text);
            differing.for_each(|(own, _)| own.freedom = Freedom::Varies);
        }
    }

    /// Lets the whole text vary if `other` differs in its words, as a recommendation does.
    pub(super) fn learn_words(&mut self, other: &str) {
        let has_a_fixed_value =
            self.parts.iter().any(|part| part.kind != Kind::Words && part.freedom == Freedom::Fixed);
        if !self.matches(other) && !has_a_fixed_value && !has_an_amount(&split(other)) {
            self.is_any_text = !self.text.is_empty() && !other.is_empty();
        }
    }
}

/// Returns the word in `text` that names an amount, such as "total".
pub(super) fn name_of_an_amount(text: &str) -> Option<&str> {
    NAMES_AN_AMOUNT.find(text).map(|word| word.as_str()).filter(|word| word.chars().count() > 1)
}

/// Returns the numbers, amounts and times in `text`.
pub(super) fn values_in(text: &str) -> impl Iterator<Item = String> {
    let values = split(&events::normalize(text)).into_iter().filter(|part| part.kind != Kind::Words);
    values.map(|part| part.text.trim().trim_end_matches(['.', ',']).to_owned())
}

/// Returns true if `text` has an amount.
fn shows_an_amount(text: &str) -> bool {
    has_an_amount(&split(text))
}

fn has_an_amount(parts: &[Part]) -> bool {
    parts.iter().any(|part| part.kind == Kind::Amount)
}

fn is_same_kind(own: &Part, other: &Part) -> bool {
    own.kind == other.kind || (own.kind, other.kind) == (Kind::Identifier, Kind::Number)
}

fn split(text: &str) -> Vec<Part> {
    let part = |text: &str, kind| Part { text: text.to_owned(), kind, freedom: Freedom::Fixed };
    let (mut parts, mut end) = (Vec::new(), 0);
    for found in VALUE.captures_iter(text) {
        let whole = found.get_match();
        let kind = match (found.name("time"), found.name("amount")) {
            (Some(_), _) => Kind::Time,
            (_, Some(_)) => Kind::Amount,
            _ => Kind::Number,
        };
        let value = whole.as_str().trim_start();
        let start = whole.end() - value.len();
        parts.extend((start > end).then(|| part(&text[end..start], Kind::Words)));
        parts.push(part(value, kind));
        end = whole.end();
    }
    parts.extend((end < text.len()).then(|| part(&text[end..], Kind::Words)));
    parts
}

impl fmt::Display for Pattern {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_any_text {
            return out.write_str("‹any text›");
        }
        self.parts.iter().try_for_each(|part| match (part.freedom, part.kind) {
            (Freedom::Varies, Kind::Time) => out.write_str("‹any time›"),
            (Freedom::Varies, _) => out.write_str("‹any number›"),
            _ => out.write_str(&part.text),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plain(text: &str, before: &str) -> Pattern {
        Pattern::of(text, Neighbours { before, after: "" }, &Authored::default())
    }

    #[test]
    fn only_plain_times_and_dates_vary_at_first() {
        for (text, expected) in [
            ("Paid ¥1299000 at 09:41", "Paid ¥1299000 at ‹any time›"),
            ("2027-01-02 下午3:05 周六", "‹any time› ‹any time› ‹any time›"),
            ("Jan 2, 2027 · 5 minutes ago · 1月2日", "‹any time› · ‹any time› · ‹any time›"),
            ("01-02 10:30, 昨天 09:00, 刚刚", "‹any time›, ‹any time›, ‹any time›"),
            ("150000", "150000"),
            ("Order no. 1001", "Order no. 1001"),
            ("Score 3:2, ratio 16:9, version 10.123456", "Score 3:2, ratio 16:9, version 10.123456"),
        ] {
            assert_eq!(plain(text, "").to_string(), expected);
        }
        for (text, checkpoint, steps) in [
            ("Alarm 07:30", "It is set", "Set an alarm for 7:30"),
            ("19:30", "闹钟为晚上7点半", ""),
            ("03:25", "视频时长显示正确", ""),
            ("1990-01-01", "生日为1990年1月1日", ""),
        ] {
            assert!(
                Pattern::of(text, Neighbours::default(), &Authored::of(checkpoint, steps)).is_exact(),
                "{text}"
            );
        }
    }

    #[test]
    fn a_number_that_differed_between_passes_varies_but_an_amount_never_does() {
        for (before, first, second, third, expected) in [
            ("", "Order no. 1001", "Order no. 1002", "Order no. 77A", true),
            ("", "Order no. 1001", "Order no. 1002", "Order no. undefined", false),
            ("", "3 unread", "4 unread", "9 unread", true),
            ("", "¥49", "¥50", "¥51", false),
            ("", "49.00", "50.00", "51.00", false),
            ("¥", "399", "398", "0", false),
            ("余额", "150000", "149000", "999999", false),
            ("", "Balance 150000", "Balance 149000", "Balance 149000", false),
        ] {
            let mut pattern = plain(first, before);
            assert!(!pattern.matches(third));
            pattern.learn_numbers(second);
            assert_eq!(pattern.matches(third), expected, "{first}");
        }
    }

    #[test]
    fn a_text_with_a_time_or_a_long_number_cannot_name_an_element() {
        assert!(["×2", "1500000元", "Version 10.123456"].into_iter().all(is_steady));
        assert!(!["09:41", "Order no. 1001", "20270102001"].into_iter().any(is_steady));
    }
}
