//! A checkpoint that held in a recording, and the checks that a replay must pass for it to hold again.
//!
//! The checks come from what the recorded screen showed. There is one for each of the checkpoint's quotes, and one
//! for each *cited* item, which is an item that the checkpoint or the model's evidence points to. Unless these
//! cover the whole checkpoint, the whole screen is compared too.

use std::collections::BTreeSet;

use events::{Basis, Bounds, normalize_lowercase, quotations};

use super::clause::QuoteRole;
use super::items::ScreenItems;
use super::parse::{ParsedCheckpoint, QuotedText};
use super::pattern::{AuthoredValues, NeighbourTexts, TextPattern, values_in};
use super::{Check, CheckResult, ExpectedItem, ObservedScreen, SearchScope};
use crate::target::enclosing_list;
use crate::texts::{has_a_digit, share_a_word};

/// What a judgement is about.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum JudgementKind {
    /// The judgement is about a checkpoint, or the outcome of a goal.
    Outcome,
    /// The judgement is about the state after the preconditions. Only the cited items are checked.
    Precondition,
}

/// What a recording says about one checkpoint.
pub(crate) struct RecordedJudgement<'a> {
    pub kind: JudgementKind,
    /// The checkpoint's text, which is empty for a goal and for preconditions.
    pub checkpoint: &'a str,
    /// The goal or the case's steps. A value that they state may not vary.
    pub task: &'a str,
    /// What the model said that it saw.
    pub evidence: &'a str,
    /// The indexes of the elements that the model named.
    pub elements: &'a [u32],
    pub basis: Basis,
}

/// A checkpoint, with the checks that confirm it without a model.
#[derive(Clone, Debug, PartialEq)]
pub struct RecordedCheckpoint {
    /// The checkpoint as it was written. It is empty for a goal and for preconditions.
    pub text: String,
    /// The checks, all of which must pass.
    pub checks: Vec<Check>,
    /// Some of the checked elements were in a list, which a replay may have to scroll to find them.
    pub is_in_a_list: bool,
    /// The path of the recorded screenshot, relative to the recording's folder.
    pub screenshot: Option<String>,
    recorded: ScreenItems,
    /// The positions of the cited items in `recorded`.
    cited: BTreeSet<usize>,
    /// The cited items show what the checkpoint is about, so other items may be learnt to have varying words.
    cites_its_subject: bool,
    /// Where the recorded screenshot had a toast or a text cursor.
    transient_areas: Vec<Bounds>,
}

impl RecordedCheckpoint {
    /// Derives the checks from `judgement` and from the `screen` on which it was made.
    pub(crate) fn new(
        judgement: &RecordedJudgement,
        screen: &ObservedScreen,
        screenshot: Option<&str>,
    ) -> Self {
        let parsed = ParsedCheckpoint::parse(judgement.checkpoint);
        let mut checkpoint = Self {
            text: judgement.checkpoint.to_owned(),
            checks: Vec::new(),
            is_in_a_list: false,
            screenshot: screenshot.map(str::to_owned),
            recorded: screen.items.clone(),
            cited: BTreeSet::new(),
            cites_its_subject: false,
            transient_areas: screen.transient_areas(),
        };
        for quote in &parsed.quotes {
            checkpoint.add_quote_check(quote, judgement.basis, screen);
        }
        let has_a_shown_quote = !checkpoint.cited.is_empty();
        let named = checkpoint.cite_named_elements(judgement.elements);
        if !parsed.is_only_quotes {
            checkpoint.cite_mentioned_items(judgement);
        }
        checkpoint.cite_switches_in_the_same_rows();

        let authored = AuthoredValues::new(judgement.checkpoint, judgement.task);
        let expected = checkpoint.expected_items(&parsed, &authored);
        let are_all_located = checkpoint.add_element_checks(&expected, screen);
        if judgement.kind == JudgementKind::Precondition {
            return checkpoint;
        }

        let cited: Vec<_> = checkpoint.cited.iter().copied().collect();
        checkpoint.cites_its_subject =
            has_a_shown_quote || checkpoint.show_the_subject(&cited, judgement, &expected);
        let is_covered = parsed.is_only_quotes
            || (!parsed.is_about_the_whole
                && !parsed.is_compound
                && checkpoint.show_the_subject(&named, judgement, &expected));
        let rests_on_picture = checkpoint.rests_on_picture(judgement, &parsed);
        if !is_covered || !are_all_located || rests_on_picture {
            checkpoint.add_whole_screen_checks(expected, &authored, rests_on_picture, screen);
        }
        checkpoint
    }

    /// Adds the check for one quote, and cites the items that show it.
    fn add_quote_check(&mut self, quote: &QuotedText, basis: Basis, screen: &ObservedScreen) {
        if quote.role == QuoteRole::Past {
            return;
        }
        let first = quote.alternatives[0].clone();
        if quote.role.is_a_denial() {
            let was_absent = !screen.shows_denied(&first, quote.scope);
            if was_absent || basis != Basis::Picture {
                self.checks.push(Check::Absent { words: first, scope: quote.scope, is_decisive: was_absent });
            }
            return;
        }
        let is_decisive = quote.role != QuoteRole::Unclear && quote.alternatives.len() == 1;
        for words in quote.alternatives.iter().cloned() {
            let in_field = quote.scope == SearchScope::PageAndFields && screen.field_shows(&words);
            if in_field || screen.page_shows(&words) {
                self.cite_quote(&words, in_field, quote.is_anywhere);
                self.checks.push(Check::Shown { words, in_field, is_decisive });
                return;
            }
            if let Some(age) = screen.toast_age(&words) {
                self.checks.push(Check::Toast { words, age, is_decisive });
                return;
            }
        }
        match (basis, quote.role) {
            // The quote was read in the screenshot, which will be compared.
            (Basis::Picture, _) => {}
            (_, QuoteRole::Unclear) => self.checks.push(Check::Unsupported { words: first }),
            // The words may be in a text that the stored elements cut short. Otherwise the pass was never confirmed.
            _ => self.checks.push(Check::Shown { words: first, in_field: false, is_decisive: false }),
        }
    }

    fn cite_quote(&mut self, words: &str, in_field: bool, is_anywhere: bool) {
        let items = &self.recorded;
        let exact = items.with_whole_text(words);
        self.cited.extend(if in_field {
            items.showing_in_fields(words)
        } else if is_anywhere && !exact.is_empty() {
            // For `It shows "Cart"`, a heading with that text is enough, and each "Add to cart" may appear or
            // disappear.
            exact
        } else {
            items.showing_on_page(words)
        });
    }

    /// Cites the items that the model named, with the rest of their rows, and returns their positions.
    fn cite_named_elements(&mut self, indexes: &[u32]) -> Vec<usize> {
        let items = &self.recorded;
        let has_a_number =
            |position: usize| items.all.get(position).is_some_and(|item| has_a_digit(&item.text));
        let mut named = Vec::new();
        for position in items.positions_where(|item| indexes.contains(&item.element_index)) {
            let row: Vec<_> = items.in_row_of(position).chain([position]).collect();
            // A label such as "Total" proves nothing without its amount, which may be on the next line.
            if !row.iter().copied().any(has_a_number) && has_a_number(position + 1) {
                named.push(position + 1);
            }
            named.extend(row);
        }
        self.cited.extend(&named);
        named
    }

    /// Cites each item that has a text or a value from the checkpoint or the evidence.
    fn cite_mentioned_items(&mut self, judgement: &RecordedJudgement) {
        let items = &self.recorded;
        let prose = format!("{} {}", judgement.checkpoint, judgement.evidence);
        self.cited.extend(items.mentioned_in(&normalize_lowercase(&prose)));
        for quoted in quotations(judgement.evidence) {
            self.cited.extend(items.showing_on_page(quoted));
        }
        for value in values_in(&prose) {
            self.cited.extend(items.showing_on_page(&value));
        }
    }

    fn cite_switches_in_the_same_rows(&mut self) {
        let items = &self.recorded;
        let is_a_switch = |position: &usize| items.all[*position].state.is_on.is_some();
        let labels = self.cited.iter().filter(|position| !is_a_switch(position));
        let switches: Vec<_> =
            labels.flat_map(|position| items.in_row_of(*position)).filter(is_a_switch).collect();
        self.cited.extend(switches);
    }

    /// Returns what a replay expects of each recorded item.
    fn expected_items(&self, parsed: &ParsedCheckpoint, authored: &AuthoredValues) -> Vec<ExpectedItem> {
        // `The page says "Order placed"` claims nothing about a number that happens to appear beside those words.
        let claims_no_other_number = parsed.is_only_quotes && !parsed.is_about_a_number;
        let mut expected = Vec::new();
        for (position, item) in self.recorded.all.iter().enumerate() {
            let mut text = TextPattern::new(&item.text, self.recorded.neighbours(position), authored);
            if claims_no_other_number && self.cited.contains(&position) {
                text.exclude_unmentioned_numbers();
            }
            expected.push(ExpectedItem { text, state: item.state });
        }
        expected
    }

    /// Adds a check for each cited item. Returns false if one of them cannot be told from the others on its screen.
    fn add_element_checks(&mut self, expected: &[ExpectedItem], screen: &ObservedScreen) -> bool {
        let mut are_all_located = true;
        for &cited in &self.cited {
            let position = self.recorded.all[cited].element_position;
            self.is_in_a_list |= enclosing_list(screen.elements, position).is_some();
            match self.recorded.locator(cited) {
                Some(locator) => {
                    self.checks.push(Check::Element { locator, expected: expected[cited].clone(), position })
                }
                None => are_all_located = false,
            }
        }
        are_all_located
    }

    /// Returns true if the items at `positions` have an amount or a switch, and a word of the checkpoint or the goal.
    ///
    /// A model may name a heading or the wrong row, and the checkpoint can turn false while that stays as it is.
    /// A plain number is not enough, because it may be an order number that says nothing about the checkpoint.
    fn show_the_subject(
        &self,
        positions: &[usize],
        judgement: &RecordedJudgement,
        expected: &[ExpectedItem],
    ) -> bool {
        let written = if judgement.checkpoint.is_empty() { judgement.task } else { judgement.checkpoint };
        let written = normalize_lowercase(written);
        let has_a_value = |&position: &usize| {
            expected[position].text.has_an_amount() || expected[position].state.is_on.is_some()
        };
        let has_a_written_word =
            |&position: &usize| share_a_word(&self.recorded.all[position].lowercase, &written);
        positions.iter().any(has_a_value) && positions.iter().any(has_a_written_word)
    }

    fn rests_on_picture(&self, judgement: &RecordedJudgement, parsed: &ParsedCheckpoint) -> bool {
        // An element with neither a text nor a state, such as an image, can only be compared by its looks.
        let has_an_item = |index: &u32| self.recorded.all.iter().any(|item| item.element_index == *index);
        judgement.basis == Basis::Picture
            || parsed.is_about_looks
            || (!parsed.is_only_quotes && !judgement.elements.iter().all(has_an_item))
    }

    fn add_whole_screen_checks(
        &mut self,
        items: Vec<ExpectedItem>,
        authored: &AuthoredValues,
        rests_on_picture: bool,
        screen: &ObservedScreen,
    ) {
        // The Python tool does not always store a screen's elements.
        if !screen.elements.is_empty() {
            let toasts = screen
                .toasts
                .newest_texts()
                .map(|text| TextPattern::new(text, NeighbourTexts::default(), authored));
            self.checks.push(Check::WholeScreen { items, toasts: toasts.collect() });
        }
        // If no text supports the checkpoint, the model may have seen it in the picture.
        let has_only_a_picture =
            self.recorded.all.is_empty() || (self.cited.is_empty() && self.screenshot.is_some());
        let is_required = rests_on_picture || has_only_a_picture;
        if is_required || self.screenshot.is_some() {
            self.checks.push(Check::Picture { is_required });
        }
    }

    /// Returns true if another pass could show that some of the checked values vary.
    pub fn can_learn(&self) -> bool {
        self.checks.iter().any(|check| match check {
            Check::Element { expected, .. } => expected.text.can_learn(),
            Check::WholeScreen { .. } => true,
            _ => false,
        })
    }

    /// Lets the values vary that differ in `other`, which is the same checkpoint in another pass.
    pub(crate) fn learn_from(&mut self, other: &Self) {
        for check in &mut self.checks {
            match check {
                Check::Element { locator, expected, .. } => {
                    if let Some(item) = other.recorded.find(locator) {
                        expected.text.learn_numbers(&item.text);
                    }
                }
                Check::WholeScreen { items, .. } if items.len() == other.recorded.all.len() => {
                    for (position, (expected, item)) in items.iter_mut().zip(&other.recorded.all).enumerate()
                    {
                        expected.text.learn_numbers(&item.text);
                        let is_cited = self.cited.contains(&position) || other.cited.contains(&position);
                        if self.cites_its_subject && !is_cited {
                            expected.text.learn_words(&item.text);
                        }
                    }
                }
                _ => {}
            }
        }
    }

    /// Evaluates every check except that of the picture on `screen`, and returns the worst result.
    pub fn evaluate(&self, screen: &ObservedScreen) -> CheckResult {
        CheckResult::worst_of(self.checks.iter().map(|check| check.evaluate(screen)))
    }

    /// Returns `is_required` of its [`Check::Picture`], or `None` if it has no such check.
    pub fn requires_picture(&self) -> Option<bool> {
        self.checks.iter().find_map(|check| match check {
            Check::Picture { is_required } => Some(*is_required),
            _ => None,
        })
    }

    /// Returns the areas, on the recorded screen and on `screen`, in which the two screenshots may differ.
    pub fn areas_that_vary(&self, screen: &ObservedScreen) -> Vec<Bounds> {
        let mut areas = screen.transient_areas();
        areas.extend(&self.transient_areas);
        for (recorded, current) in self.recorded.all.iter().zip(&screen.items.all) {
            // The texts have been compared already, so one that differs was allowed to.
            // A whole row is not left out where a picture is what counts, because the picture may be in that row.
            if recorded.text != current.text
                && (recorded.fills_its_bounds || self.requires_picture() != Some(true))
            {
                areas.extend([recorded.bounds, current.bounds]);
            }
        }
        areas
    }
}
