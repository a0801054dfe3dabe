//! A checkpoint that held in a recording, and the checks that a replay must pass for it to hold again.
//!
//! The checks come from what the recorded screen showed. The model's prose can only add to them.

use std::collections::BTreeSet;

use events::{Basis, Bounds};

use super::items::Items;
use super::pattern::{Pattern, shows_an_amount, values_in};
use super::statement::{Quote, Stance, Statement, quotes_in};
use super::{Check, Expected, Finding, Observation};
use crate::target::scroller_around;
use crate::texts::folded;

/// What a judgement is about.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Subject {
    /// A checkpoint, or the outcome of a goal.
    Outcome,
    /// The state that preconditions brought about. Only what the model cited is checked.
    Precondition,
}

/// What a recording says of one checkpoint.
pub(crate) struct Judgement<'a> {
    pub subject: Subject,
    /// It is empty for a goal and for preconditions.
    pub checkpoint: &'a str,
    /// The goal or the case's steps. A value that they state may not vary.
    pub instructions: &'a str,
    /// What the model said that it saw, and the numbers of the elements that it named.
    pub evidence: &'a str,
    pub elements: &'a [u32],
    pub basis: Basis,
    pub screenshot: Option<&'a str>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    /// The checkpoint as it was written. It is empty for a goal and for preconditions.
    pub text: String,
    pub checks: Vec<Check>,
    /// Some of its elements lay in a list, which may have to be scrolled to find them.
    pub is_in_a_list: bool,
    pub screenshot: Option<String>,
    recorded: Items,
    /// The places of the recorded items that the checkpoint or its evidence points to.
    cited: BTreeSet<usize>,
    /// Where the recorded screenshot had a toast or a text cursor.
    passing_areas: Vec<Bounds>,
}

impl Claim {
    pub(crate) fn of(judgement: &Judgement, screen: &Observation) -> Self {
        let statement = Statement::read(judgement.checkpoint);
        let mut claim = Self {
            text: judgement.checkpoint.to_owned(),
            checks: Vec::new(),
            is_in_a_list: false,
            screenshot: judgement.screenshot.map(str::to_owned),
            recorded: screen.items.clone(),
            cited: BTreeSet::new(),
            passing_areas: passing_areas(screen),
        };
        let mut is_in_a_picture = judgement.basis == Basis::Picture;
        for quote in &statement.quotes {
            claim.add_quote(quote, &statement, judgement.basis, screen);
        }
        let named = claim.named_items(judgement.elements);
        if !statement.is_only_quotes {
            claim.cite(judgement, &named);
            // An element with neither a text nor a state, such as an image, can only be compared by its looks.
            let has_an_item =
                |index: &u32| named.iter().any(|place| screen.items.all[*place].index == *index);
            is_in_a_picture |= statement.is_about_looks || !judgement.elements.iter().all(has_an_item);
        }
        claim.cite_switches_in_the_same_rows();

        let authored = folded(&format!("{} {}", judgement.checkpoint, judgement.instructions));
        let evidence = match (statement.is_only_quotes, judgement.subject) {
            (false, Subject::Outcome) => folded(judgement.evidence),
            _ => String::new(),
        };
        let may_ignore_identifiers = !claim.cited.is_empty() && !statement.is_about_a_number;
        let expected = |place: usize| {
            let item = &screen.items.all[place];
            let mut text = Pattern::of(&item.text, screen.items.text_before(place), &authored);
            if may_ignore_identifiers {
                text.ignore_uncited_identifiers(&evidence);
            }
            Expected { text, state: item.state }
        };
        let mut is_tied_down =
            statement.is_only_quotes || (!named.is_empty() && !statement.is_about_the_whole);
        for &place in &claim.cited {
            let position = screen.items.all[place].position;
            claim.is_in_a_list |= scroller_around(screen.elements, position).is_some();
            match screen.items.locator(place) {
                Some(locator) => {
                    claim.checks.push(Check::Element { locator, expected: expected(place), position })
                }
                None => is_tied_down = false,
            }
        }
        if judgement.subject == Subject::Precondition || (is_tied_down && !is_in_a_picture) {
            return claim;
        }
        // The Python tool does not always store a screen's elements.
        if !screen.elements.is_empty() {
            claim.checks.push(Check::WholeScreen {
                items: (0..screen.items.all.len()).map(expected).collect(),
                toasts: screen.toasts.up_to(0).map(|text| Pattern::of(text, "", &authored)).collect(),
            });
        }
        // If no text bears the checkpoint out, the model may have seen it in the picture.
        let has_only_a_picture =
            screen.items.all.is_empty() || (claim.cited.is_empty() && claim.screenshot.is_some());
        if is_in_a_picture || has_only_a_picture || claim.screenshot.is_some() {
            claim.checks.push(Check::Picture { is_required: is_in_a_picture || has_only_a_picture });
        }
        claim
    }

    /// Whether the quote is to be shown or absent is taken from the recorded screen wherever that can tell.
    fn add_quote(&mut self, quote: &Quote, statement: &Statement, basis: Basis, screen: &Observation) {
        let first = quote.alternatives[0].clone();
        if quote.stance == Stance::Absent {
            let in_fields = statement.is_about_a_field;
            let was_absent = !screen.shows_denied(&first, in_fields);
            if was_absent || basis != Basis::Picture {
                self.checks.push(Check::Absent { words: first, in_fields, is_decisive: was_absent });
            }
            return;
        }
        let is_decisive = quote.stance == Stance::Shown && quote.alternatives.len() == 1;
        for words in quote.alternatives.iter().cloned() {
            let on_the_page = screen.items.showing(&words, false);
            let is_in_a_field = statement.is_about_a_field && screen.field_shows(&words);
            if is_in_a_field || screen.page_shows(&words) {
                self.cited.extend(if is_in_a_field {
                    screen.items.showing(&words, true)
                } else {
                    on_the_page
                });
                return self.checks.push(Check::Shown { words, in_field: is_in_a_field, is_decisive });
            }
            if let Some(age) = screen.toast_age(&words) {
                return self.checks.push(Check::Toast { words, age, is_decisive });
            }
        }
        match (basis, quote.stance) {
            // The screenshot will be compared.
            (Basis::Picture, _) => {}
            // The words may be in a text that the stored elements cut short. Otherwise the pass was never confirmed.
            (_, Stance::Shown) => {
                self.checks.push(Check::Shown { words: first, in_field: false, is_decisive: false })
            }
            _ => self.checks.push(Check::Unsupported { words: first }),
        }
    }

    fn named_items(&self, indexes: &[u32]) -> Vec<usize> {
        (0..self.recorded.all.len())
            .filter(|place| indexes.contains(&self.recorded.all[*place].index))
            .collect()
    }

    /// Cites each item that the model named, and each that has a text or a value of the checkpoint or the evidence.
    fn cite(&mut self, judgement: &Judgement, named: &[usize]) {
        let items = &self.recorded;
        let prose = format!("{} {}", judgement.checkpoint, judgement.evidence);
        self.cited.extend(named);
        self.cited.extend(items.cited_in(&folded(&prose)));
        for words in quotes_in(judgement.evidence).into_iter().chain(values_in(&prose)) {
            self.cited.extend(items.showing(&words, false));
        }
        // A label such as "Total" says nothing without the amount beside it.
        let in_rows = named.iter().flat_map(|place| items.in_row_of(*place));
        self.cited.extend(in_rows.filter(|place| shows_an_amount(&items.all[*place].text)));
    }

    fn cite_switches_in_the_same_rows(&mut self) {
        let items = &self.recorded;
        let labels = self.cited.iter().filter(|place| items.all[**place].state.is_on.is_none());
        let in_rows = labels.flat_map(|place| items.in_row_of(*place));
        let switches: Vec<_> = in_rows.filter(|place| items.all[*place].state.is_on.is_some()).collect();
        self.cited.extend(switches);
    }

    /// Returns true if another pass could show that some of its values vary.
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
                    for (place, (expected, item)) in items.iter_mut().zip(&other.recorded.all).enumerate() {
                        expected.text.learn_numbers(&item.text);
                        let is_beside_the_point =
                            !self.cited.contains(&place) && !other.cited.contains(&place);
                        if is_beside_the_point && !self.cited.is_empty() {
                            expected.text.learn_words(&item.text);
                        }
                    }
                }
                _ => {}
            }
        }
    }

    /// Holds every check but the picture against `screen`. A refutation comes before any doubt.
    pub fn against(&self, screen: &Observation) -> Finding {
        Finding::worst_of(self.checks.iter().map(|check| check.against(screen)))
    }

    /// Returns whether its picture must be compared, or `None` if it has no check of a picture.
    pub fn requires_picture(&self) -> Option<bool> {
        self.checks.iter().find_map(|check| match check {
            Check::Picture { is_required } => Some(*is_required),
            _ => None,
        })
    }

    /// Returns the areas, on the recorded screen and on `screen`, in which the two screenshots may differ.
    pub fn areas_that_vary(&self, screen: &Observation) -> Vec<Bounds> {
        let mut areas = [passing_areas(screen), self.passing_areas.clone()].concat();
        for (then, now) in self.recorded.all.iter().zip(&screen.items.all) {
            // The texts have been compared already, so one that differs was allowed to.
            if then.text != now.text {
                areas.extend([then.bounds, now.bounds]);
            }
        }
        areas
    }
}

impl Finding {
    pub fn worst_of(findings: impl IntoIterator<Item = Self>) -> Self {
        let rank = |finding: &Self| match finding {
            Self::Refuted(_) => 0,
            Self::Doubted(_) => 1,
            Self::Holds => 2,
        };
        findings.into_iter().min_by_key(rank).unwrap_or(Self::Holds)
    }
}

fn passing_areas(screen: &Observation) -> Vec<Bounds> {
    let with_a_cursor = screen.elements.iter().filter(|element| element.focused && element.is_editable());
    screen.toast_elements().chain(with_a_cursor).map(|element| element.bounds).collect()
}
