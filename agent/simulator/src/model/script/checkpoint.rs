//! Parses a test case's checkpoints, and checks their quoted texts against a screen.

use std::sync::LazyLock;

use regex::Regex;

use super::goal::regex;
use super::planner::TaskPlanner;
use crate::model::prompt::Prompt;

static LINE: LazyLock<Regex> = LazyLock::new(|| regex(r"(?m)^\s*(\d+)\s*[(（]([^)）]*)[)）]\s*[:：]"));
static QUOTE: LazyLock<Regex> = LazyLock::new(|| regex(r#""([^"]+)"|“([^”]+)”|「([^」]+)」|【([^】]+)】"#));
static BREAK: LazyLock<Regex> = LazyLock::new(|| regex(r"(?i)\b(?:and|but)\b|[,;.，；。但并且]"));
static LIST_JOINT: LazyLock<Regex> = LazyLock::new(|| regex(r"(?i)^[\s,]*(?:or|nor|and|或者?|和|、)?\s*$"));
static DENIAL_BEFORE: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?i)\b(?:no|not|neither|never|without)\b|n['’]t\b|没有|不|未(?:显示|出现)"));
static DENIAL_AFTER: LazyLock<Regex> = LazyLock::new(|| {
    regex(concat!(
        r"(?i)^\s*(?:(?:is|are|does|should|must)\s*(?:not\b|n['’]t|no longer|gone|absent)",
        r"|不[再在]|(?:不|没有|未)(?:显示|出现|存在)|已?消失)"
    ))
});
static NAMES_A_FIELD: LazyLock<Regex> = LazyLock::new(|| regex(r"(?i)\b(?:box|field|input)\b|[框栏]"));

pub(super) struct Checkpoint<'a> {
    pub number: u32,
    /// The step after which the checkpoint is judged, or `None` for the end of the case.
    pub after_step: Option<u32>,
    pub judged: bool,
    text: &'a str,
}

/// A quoted text, and whether it should be there.
struct Expectation<'a> {
    quote: &'a str,
    should_appear: bool,
}

fn numbers(text: &str) -> impl Iterator<Item = u32> {
    text.split(|character: char| !character.is_ascii_digit()).filter_map(|digits| digits.parse().ok())
}

/// Returns whether `text` contains `quote`. It ignores case, and does not find `¥39` in `¥399`.
fn mentions(text: &str, quote: &str) -> bool {
    let text = text.to_lowercase();
    let quote = quote.to_lowercase();
    let digit = |character: char| character.is_ascii_digit();
    let joined = |left: &str, right: &str| left.ends_with(digit) && right.starts_with(digit);
    text.match_indices(&quote)
        .any(|(at, _)| !joined(&text[..at], &quote) && !joined(&quote, &text[at + quote.len()..]))
}

impl<'a> Checkpoint<'a> {
    pub fn all(prompt: &'a Prompt) -> Vec<Self> {
        let list = prompt.tagged("checkpoints").unwrap_or_default();
        let judged: Vec<_> = numbers(prompt.tagged("judged").unwrap_or_default()).collect();
        let lines = LINE.captures_iter(list).zip(LINE.split(list).skip(1));
        lines
            .filter_map(|(head, text)| {
                let number = head[1].parse().ok()?;
                let after_step = numbers(&head[2]).next();
                Some(Self { number, after_step, judged: judged.contains(&number), text })
            })
            .collect()
    }

    fn expectations(&self) -> Vec<Expectation<'a>> {
        let gaps: Vec<_> = QUOTE.split(self.text).collect();
        let mut denied = false;
        let quotes = QUOTE.captures_iter(self.text).filter_map(|found| found.iter().skip(1).flatten().next());
        quotes
            .zip(gaps.windows(2))
            .map(|(quote, around)| {
                // One denial covers a whole list, as in: no "A" or "B".
                if !LIST_JOINT.is_match(around[0]) {
                    denied = DENIAL_BEFORE.is_match(BREAK.split(around[0]).last().unwrap_or_default());
                }
                Expectation {
                    quote: quote.as_str(),
                    should_appear: !denied && !DENIAL_AFTER.is_match(around[1]),
                }
            })
            .collect()
    }

    pub fn quotes_anything(&self) -> bool {
        QUOTE.is_match(self.text)
    }

    /// Returns whether the checkpoint expects this message to be on the screen.
    pub fn expects(&self, message: &str) -> bool {
        self.expectations()
            .iter()
            .any(|expectation| expectation.should_appear && mentions(message, expectation.quote))
    }

    /// Returns whether the screen and the notices agree with the checkpoint's quoted texts, and the evidence
    /// for that.
    pub fn evaluate(&self, planner: &TaskPlanner) -> (bool, String) {
        // Text that the model typed itself is not evidence, unless the checkpoint asks about the field.
        let fields_count = NAMES_A_FIELD.is_match(&QUOTE.replace_all(self.text, " "));
        let fields = planner.screen.fields().filter(|_| fields_count).map(|field| field.label.as_str());
        let notices = planner.prompt.tagged("notices").unwrap_or_default().lines();
        let shown: Vec<_> = planner.screen.texts().chain(fields).chain(notices).collect();
        let mut passed = true;
        let mut evidence = Vec::new();
        for Expectation { quote, should_appear } in self.expectations() {
            let found = shown.iter().copied().find(|text| mentions(text, quote));
            let found = found.or((quote == planner.screen.app).then_some(quote));
            passed &= found.is_some() == should_appear;
            evidence.push(match found {
                Some(text) => planner.describe_seen(text),
                None => planner.localize(
                    format!("The screen does not show \"{quote}\"."),
                    format!("屏幕上没有“{quote}”。"),
                ),
            });
        }
        (passed, evidence.join(" "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quote_matches_in_any_case_but_not_inside_a_number() {
        let check = |text, quote, expected| assert_eq!(mentions(text, quote), expected, "{quote} in {text}");
        check("Order placed", "order PLACED", true);
        check("¥399", "¥39", false);
        check("¥399", "99", false);
        check("¥399 or ¥39.", "¥39", true);
        check("下单成功", "成功", true);
    }
}
