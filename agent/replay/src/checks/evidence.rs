//! Compares a checkpoint that a model has passed with the screen that the model saw.

use std::sync::LazyLock;

use regex::Regex;

use super::ObservedScreen;
use super::clause::QuoteRole;
use super::parse::{ParsedCheckpoint, QuotedText, SearchScope};
use super::pattern::find_amount_label;
use crate::texts::{has_a_digit, regex, states};

/// Matches what an author writes in place of any value, as in `共N件商品` or `Sent to xxx`.
static WILDCARD: LazyLock<Regex> = LazyLock::new(|| regex(r"(?-u:\b)(?:N|[xX]+)(?-u:\b)|…|\.\.\.|\*\*"));

/// How far the screen supports a checkpoint that a model has passed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CheckpointEvidence {
    /// The screen's elements and toasts confirm every quote of the checkpoint.
    Text,
    /// The checkpoint says more than its quotes can show, so the pass depends on the model's judgement.
    ModelOnly,
    /// The elements do not confirm a quote, but the screenshot may.
    Missing(MissingEvidence),
    /// The screen shows a text that the checkpoint denies outright. No picture can change that.
    Contradicted(String),
}

/// What the elements of a screen fail to confirm.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MissingEvidence {
    /// The first thing that is missing, for people to read.
    pub reason: String,
    /// The alternatives of each quote that must be shown and that no element has.
    missing: Vec<Vec<String>>,
}

impl MissingEvidence {
    /// Returns true if `transcript`, which a model copied from the screenshot, has every missing quote.
    pub fn is_supplied_by(&self, transcript: &str) -> bool {
        self.missing.iter().all(|alternatives| alternatives.iter().any(|words| states(transcript, words)))
    }
}

/// Compares the texts that `checkpoint` quotes or denies with `screen`.
pub fn evaluate_evidence(checkpoint: &str, screen: &ObservedScreen) -> CheckpointEvidence {
    let mut quotes = ParsedCheckpoint::parse(checkpoint).quotes;
    quotes.retain(|quote| quote.role != QuoteRole::Past);
    let mut reasons = Vec::new();
    let mut missing = Vec::new();
    for quote in &quotes {
        let listed = quote.alternatives.join("” or “");
        if quote.role.is_a_denial() {
            if screen.shows_denied(&listed, quote.scope) {
                let reason = format!("the screen shows “{listed}”");
                // Within a longer label, as 登录 is in 退出登录, the words may mean something else.
                if quote.role == QuoteRole::Absent && screen.shows_denied(&listed, SearchScope::WholeLabel) {
                    return CheckpointEvidence::Contradicted(reason);
                }
                reasons.push(reason);
            }
        } else if !is_shown(quote, screen) {
            reasons.push(format!("no element or recent toast has the text “{listed}”"));
            let is_word_for_word = quote.role == QuoteRole::Shown && !WILDCARD.is_match(&listed);
            if is_word_for_word {
                missing.push(quote.alternatives.clone());
            }
        } else if let Some(label) = label_without_its_amount(quote, screen) {
            reasons.push(format!("“{listed}” is on the screen, but not beside “{label}”"));
        }
    }
    let is_plain = |quote: &QuotedText| quote.role == QuoteRole::Shown || quote.role.is_a_denial();
    match reasons.into_iter().next() {
        Some(reason) => CheckpointEvidence::Missing(MissingEvidence { reason, missing }),
        None if !quotes.is_empty() && quotes.iter().all(is_plain) => CheckpointEvidence::Text,
        None => CheckpointEvidence::ModelOnly,
    }
}

/// Returns true if `checkpoint` says only that the page shows some texts, so that no model needs to look at it.
///
/// A checkpoint that only denies a text would also hold on a blank page, so it does not count.
pub fn is_decidable_by_text(checkpoint: &str) -> bool {
    let ParsedCheckpoint { quotes, is_only_quotes, .. } = ParsedCheckpoint::parse(checkpoint);
    let is_shown_anywhere = |quote: &QuotedText| quote.role == QuoteRole::Shown && quote.is_anywhere;
    is_only_quotes
        && quotes.iter().any(is_shown_anywhere)
        && quotes.iter().all(|quote| {
            is_shown_anywhere(quote) || matches!(quote.role, QuoteRole::Absent | QuoteRole::Past)
        })
}

/// For `The total is "¥49"`, returns the word "total" if the screen has that label, and the amount only elsewhere.
fn label_without_its_amount<'a>(quote: &'a QuotedText, screen: &ObservedScreen) -> Option<&'a str> {
    let label = find_amount_label(&quote.subject)?;
    if !quote.alternatives.iter().all(|words| has_a_digit(words)) {
        return None;
    }
    let items = &screen.items;
    let labels = items.showing_on_page(label);
    let beside_labels: Vec<_> = labels
        .iter()
        .flat_map(|&position| items.in_row_of(position).chain([position, position + 1]))
        .collect();
    let amounts: Vec<_> = quote.alternatives.iter().flat_map(|words| items.showing_on_page(words)).collect();
    let is_beside_label = amounts.iter().any(|position| beside_labels.contains(position));
    (!labels.is_empty() && !amounts.is_empty() && !is_beside_label).then_some(label)
}

fn is_shown(quote: &QuotedText, screen: &ObservedScreen) -> bool {
    quote.alternatives.iter().any(|words| {
        screen.page_shows(words)
            || screen.toast_age(words).is_some()
            || (quote.scope == SearchScope::PageAndFields && screen.field_shows(words))
    })
}
