//! Holding a checkpoint that a model has passed against the screen that the model saw.

use super::Observation;
use super::statement::{Stance, Statement};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Evidence {
    /// The screen's elements and toasts bear out every quote of the checkpoint.
    Text,
    /// The checkpoint quotes nothing that could be checked, so only the model's word stands for it.
    ModelOnly,
    /// The elements do not bear a quote out, for this reason. The quote may still be in a picture.
    Lacking(String),
}

/// Compares the texts that `checkpoint` quotes or denies with `screen`.
pub fn weigh_evidence(checkpoint: &str, screen: &Observation) -> Evidence {
    let statement = Statement::read(checkpoint);
    let mut evidence = if statement.quotes.is_empty() { Evidence::ModelOnly } else { Evidence::Text };
    for quote in &statement.quotes {
        // What was typed into a search box is no proof that it was found.
        let is_shown = |words: &String| {
            screen.page_shows(words)
                || screen.toast_age(words).is_some()
                || (statement.is_about_a_field && screen.field_shows(words))
        };
        let listed = quote.alternatives.join("” or “");
        match quote.stance {
            Stance::Absent if screen.shows_denied(&listed, statement.is_about_a_field) => {
                return Evidence::Lacking(format!("the screen shows “{listed}”"));
            }
            Stance::Absent => {}
            Stance::Shown | Stance::Unclear if !quote.alternatives.iter().any(is_shown) => {
                return Evidence::Lacking(format!("no element or recent toast has the text “{listed}”"));
            }
            Stance::Shown => {}
            Stance::Unclear => evidence = Evidence::ModelOnly,
        }
    }
    evidence
}
