//! Holding a checkpoint that a model has passed against the screen that the model saw.

use super::Observation;
use super::clause::Stance;
use super::statement::{Quote, Reach, Statement};
use crate::texts::states;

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
                if quote.stance == Stance::Absent {
                    return Evidence::Contradicted(why);
                }
                reasons.push(why);
            }
        } else if !is_shown(quote, screen) {
            reasons.push(format!("no element or recent toast has the text “{listed}”"));
            missing.extend((quote.stance == Stance::Shown).then(|| quote.alternatives.clone()));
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

fn is_shown(quote: &Quote, screen: &Observation) -> bool {
    quote.alternatives.iter().any(|words| {
        screen.page_shows(words)
            || screen.toast_age(words).is_some()
            || (quote.reach == Reach::PageAndFields && screen.field_shows(words))
    })
}
