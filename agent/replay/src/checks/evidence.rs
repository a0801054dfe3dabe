//! Holding a checkpoint that a model has passed against the screen that the model saw.

use std::sync::LazyLock;

use regex::Regex;

use super::Observation;
use super::clause::Stance;
use super::pattern::name_of_an_amount;
use super::parse::{Quote, Reach, Statement};
use crate::texts::{regex, states};

/// An author's stand-in for any value, as in `共N件商品` or `Sent to xxx`.
static BLANK: LazyLock<Regex> = LazyLock::new(|| regex(r"(?-u:\b)(?:N|[xX]+)(?-u:\b)|…|\.\.\.|\*\*"));

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Evidence {
    /// The screen's elements and toasts bear out every quote of the checkpoint.
    Text,
    /// The checkpoint says more than its quotes can show, so only the model's word stands for it.
    ModelOnly,
    /// The elements do not bear a quote out, but the screenshot may.
    Lacking(Lack),
    /// The screen shows a text that the checkpoint denies outright. No picture can change that.
    Contradicted(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lack {
    pub why: String,
    /// For each quote that must be shown and that no element has, its alternatives.
    missing: Vec<Vec<String>>,
}

impl Lack {
    /// Returns true if `transcript`, which a model copied from the screenshot, has every missing quote.
    pub fn is_made_up_by(&self, transcript: &str) -> bool {
        self.missing.iter().all(|alternatives| alternatives.iter().any(|words| states(transcript, words)))
    }
}

/// Compares the texts that `checkpoint` quotes or denies with `screen`.
pub fn weigh_evidence(checkpoint: &str, screen: &Observation) -> Evidence {
    let mut quotes = Statement::read(checkpoint).quotes;
    quotes.retain(|quote| quote.stance != Stance::Past);
    let (mut reasons, mut missing) = (Vec::new(), Vec::new());
    for quote in &quotes {
        let listed = quote.alternatives.join("” or “");
        if quote.stance.is_a_denial() {
            if screen.shows_denied(&listed, quote.reach) {
                let why = format!("the screen shows “{listed}”");
                // Within a longer label, as 登录 is in 退出登录, the words may mean something else.
                if quote.stance == Stance::Absent && screen.shows_denied(&listed, Reach::WholeLabel) {
                    return Evidence::Contradicted(why);
                }
                reasons.push(why);
            }
        } else if !is_shown(quote, screen) {
            reasons.push(format!("no element or recent toast has the text “{listed}”"));
            let is_word_for_word = quote.stance == Stance::Shown && !BLANK.is_match(&listed);
            missing.extend(is_word_for_word.then(|| quote.alternatives.clone()));
        } else if let Some(label) = label_without_its_amount(quote, screen) {
            reasons.push(format!("“{listed}” is on the screen, but not beside “{label}”"));
        }
    }
    let is_plain = |quote: &Quote| quote.stance == Stance::Shown || quote.stance.is_a_denial();
    match reasons.into_iter().next() {
        Some(why) => Evidence::Lacking(Lack { why, missing }),
        None if !quotes.is_empty() && quotes.iter().all(is_plain) => Evidence::Text,
        None => Evidence::ModelOnly,
    }
}

/// Returns true if `checkpoint` says only that the page shows some texts, so that no model needs to look at it.
///
/// A checkpoint that only denies a text would also hold on a blank page, so it does not count.
pub fn is_settled_by_text(checkpoint: &str) -> bool {
    let Statement { quotes, is_only_quotes, .. } = Statement::read(checkpoint);
    let is_shown_anywhere = |quote: &Quote| quote.stance == Stance::Shown && quote.is_anywhere;
    is_only_quotes
        && quotes.iter().any(is_shown_anywhere)
        && quotes
            .iter()
            .all(|quote| is_shown_anywhere(quote) || matches!(quote.stance, Stance::Absent | Stance::Past))
}

/// For `The total is "¥49"`, returns the word "total" if the screen has that label, and the amount only elsewhere.
fn label_without_its_amount<'a>(quote: &'a Quote, screen: &Observation) -> Option<&'a str> {
    let has_a_digit = |words: &String| words.contains(|letter: char| letter.is_ascii_digit());
    let label = name_of_an_amount(&quote.subject).filter(|_| quote.alternatives.iter().all(has_a_digit))?;
    let items = &screen.items;
    let labels = items.showing(label, false);
    let beside: Vec<_> =
        labels.iter().flat_map(|place| items.in_row_of(*place).chain([*place, place + 1])).collect();
    let mut amounts = quote.alternatives.iter().flat_map(|words| items.showing(words, false)).peekable();
    (!labels.is_empty() && amounts.peek().is_some() && !amounts.any(|place| beside.contains(&place)))
        .then_some(label)
}

fn is_shown(quote: &Quote, screen: &Observation) -> bool {
    quote.alternatives.iter().any(|words| {
        screen.page_shows(words)
            || screen.toast_age(words).is_some()
            || (quote.reach == Reach::PageAndFields && screen.field_shows(words))
    })
}
