//! A checkpoint that held in a recording, and the checks that a replay must pass for it to hold again.
//!
//! The checks come from what the recorded screen showed. They are those of the checkpoint's quotes and of the
//! elements that its evidence points to. Unless these tie the whole checkpoint down, the whole screen is compared too.

use std::collections::BTreeSet;

use events::{Basis, Bounds};

use super::clause::Stance;
use super::items::Items;
use super::pattern::{Authored, Neighbours, Pattern, values_in};
use super::parse::{Quote, Reach, Statement, quotes_in};
use super::{Check, Expected, Finding, Observation};
use crate::target::scroller_around;
use crate::texts::{folded, share_a_word};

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
    /// A cited item has what the checkpoint is about, so the words of the others may be seen to vary.
    has_its_subject: bool,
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
            has_its_subject: false,
            passing_areas: passing_areas(screen),
        };
        for quote in &statement.quotes {
            claim.add_quote(quote, judgement.basis, screen);
        }
        let has_a_shown_quote = !claim.cited.is_empty();
        let named = claim.cite_named(judgement.elements);
        if !statement.is_only_quotes {
            claim.cite_from_prose(judgement);
        }
        claim.cite_switches_in_the_same_rows();

        let authored = Authored::of(judgement.checkpoint, judgement.instructions);
        let expected = claim.expectations(judgement, &statement, &authored);
        let are_all_located = claim.add_cited_elements(&expected, screen);
        if judgement.subject == Subject::Precondition {
            return claim;
        }
        let cited: Vec<_> = claim.cited.iter().copied().collect();
        claim.has_its_subject = has_a_shown_quote || claim.have_the_subject(&cited, judgement, &expected);
        let is_tied_down = statement.is_only_quotes
            || (!statement.is_about_the_whole
                && !statement.is_compound
                && claim.have_the_subject(&named, judgement, &expected));
        let is_in_a_picture = claim.is_in_a_picture(judgement, &statement);
        if !is_tied_down || !are_all_located || is_in_a_picture {
            claim.add_whole_screen(expected, &authored, is_in_a_picture, screen);
        }
        claim
    }

    /// Whether the quote is to be shown or absent is taken from the recorded screen wherever that can tell.
    fn add_quote(&mut self, quote: &Quote, basis: Basis, screen: &Observation) {
        let first = quote.alternatives[0].clone();
        if quote.stance == Stance::Past {
            return;
        }
        if quote.stance.is_a_denial() {
            let was_absent = !screen.shows_denied(&first, quote.reach);
            if was_absent || basis != Basis::Picture {
                self.checks.push(Check::Absent { words: first, reach: quote.reach, is_decisive: was_absent });
            }
            return;
        }
        let is_decisive = quote.stance != Stance::Unclear && quote.alternatives.len() == 1;
        for words in quote.alternatives.iter().cloned() {
            let in_field = quote.reach == Reach::PageAndFields && screen.field_shows(&words);
            if in_field || screen.page_shows(&words) {
                // For `It shows "Cart"`, a heading with that text is enough, and each "Add to cart" may come and go.
                let whole = Some(screen.items.labelled(&words))
                    .filter(|whole| quote.is_anywhere && !in_field && !whole.is_empty());
                self.cited.extend(whole.unwrap_or_else(|| screen.items.showing(&words, in_field)));
                return self.checks.push(Check::Shown { words, in_field, is_decisive });
            }
            if let Some(age) = screen.toast_age(&words) {
                return self.checks.push(Check::Toast { words, age, is_decisive });
            }
        }
        match (basis, quote.stance) {
            // The screenshot will be compared.
            (Basis::Picture, _) => {}
            (_, Stance::Unclear) => self.checks.push(Check::Unsupported { words: first }),
            // The words may be in a text that the stored elements cut short. Otherwise the pass was never confirmed.
            _ => self.checks.push(Check::Shown { words: first, in_field: false, is_decisive: false }),
        }
    }

    /// Cites the items that the model named, with the rest of their rows, and returns their places.
    fn cite_named(&mut self, indexes: &[u32]) -> Vec<usize> {
        let items = &self.recorded;
        let has_a_digit =
            |place: usize| items.all[place].text.contains(|letter: char| letter.is_ascii_digit());
        let mut places = Vec::new();
        for place in (0..items.all.len()).filter(|place| indexes.contains(&items.all[*place].index)) {
            let row: Vec<_> = items.in_row_of(place).chain([place]).collect();
            // A label such as "Total" says nothing without its amount, which may stand on the next line.
            let next = Some(place + 1).filter(|next| *next < items.all.len() && has_a_digit(*next));
            places.extend(next.filter(|_| !row.iter().copied().any(has_a_digit)));
            places.extend(row);
        }
        self.cited.extend(&places);
        places
    }

    /// Cites each item that has a text or a value of the checkpoint or the evidence.
    fn cite_from_prose(&mut self, judgement: &Judgement) {
        let items = &self.recorded;
        let prose = format!("{} {}", judgement.checkpoint, judgement.evidence);
        self.cited.extend(items.cited_in(&folded(&prose)));
        for words in quotes_in(judgement.evidence).into_iter().chain(values_in(&prose)) {
            self.cited.extend(items.showing(&words, false));
        }
    }

    fn cite_switches_in_the_same_rows(&mut self) {
        let items = &self.recorded;
        let labels = self.cited.iter().filter(|place| items.all[**place].state.is_on.is_none());
        let in_rows = labels.flat_map(|place| items.in_row_of(*place));
        let switches: Vec<_> = in_rows.filter(|place| items.all[*place].state.is_on.is_some()).collect();
        self.cited.extend(switches);
    }

    /// Returns what a replay expects of each recorded item.
    fn expectations(
        &self,
        judgement: &Judgement,
        statement: &Statement,
        authored: &Authored,
    ) -> Vec<Expected> {
        let evidence = match (statement.is_only_quotes, judgement.subject) {
            (false, Subject::Outcome) => folded(judgement.evidence),
            _ => String::new(),
        };
        let may_ignore_identifiers = !self.cited.is_empty() && !statement.is_about_a_number;
        let expected = self.recorded.all.iter().enumerate().map(|(place, item)| {
            let mut text = Pattern::of(&item.text, self.recorded.neighbours(place), authored);
            if may_ignore_identifiers {
                text.ignore_uncited_identifiers(&evidence);
            }
            Expected { text, state: item.state }
        });
        expected.collect()
    }

    /// Returns false if some cited item cannot be told from the others on its screen.
    fn add_cited_elements(&mut self, expected: &[Expected], screen: &Observation) -> bool {
        let mut are_all_located = true;
        for &place in &self.cited {
            let (position, expected) = (self.recorded.all[place].position, expected[place].clone());
            self.is_in_a_list |= scroller_around(screen.elements, position).is_some();
            let locator = self.recorded.locator(place);
            are_all_located &= locator.is_some();
            self.checks.extend(locator.map(|locator| Check::Element { locator, expected, position }));
        }
        are_all_located
    }

    /// Returns true if the items at `places` have a quantity or a switch, and a word of the checkpoint or the goal.
    ///
    /// A model may name a heading or the wrong row, and the checkpoint can turn false while that stays as it is.
    fn have_the_subject(&self, places: &[usize], judgement: &Judgement, expected: &[Expected]) -> bool {
        let written =
            if judgement.checkpoint.is_empty() { judgement.instructions } else { judgement.checkpoint };
        let written = folded(written);
        places
            .iter()
            .any(|place| expected[*place].text.has_a_quantity() || expected[*place].state.is_on.is_some())
            && places.iter().any(|place| share_a_word(&self.recorded.all[*place].folded, &written))
    }

    fn is_in_a_picture(&self, judgement: &Judgement, statement: &Statement) -> bool {
        // An element with neither a text nor a state, such as an image, can only be compared by its looks.
        let has_an_item = |index: &u32| self.recorded.all.iter().any(|item| item.index == *index);
        judgement.basis == Basis::Picture
            || statement.is_about_looks
            || (!statement.is_only_quotes && !judgement.elements.iter().all(has_an_item))
    }

    fn add_whole_screen(
        &mut self,
        items: Vec<Expected>,
        authored: &Authored,
        is_in_a_picture: bool,
        screen: &Observation,
    ) {
        // The Python tool does not always store a screen's elements.
        if !screen.elements.is_empty() {
            let toasts =
                screen.toasts.up_to(0).map(|text| Pattern::of(text, Neighbours::default(), authored));
            self.checks.push(Check::WholeScreen { items, toasts: toasts.collect() });
        }
        // If no text bears the checkpoint out, the model may have seen it in the picture.
        let has_only_a_picture =
            self.recorded.all.is_empty() || (self.cited.is_empty() && self.screenshot.is_some());
        let is_required = is_in_a_picture || has_only_a_picture;
        if is_required || self.screenshot.is_some() {
            self.checks.push(Check::Picture { is_required });
        }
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
                        if is_beside_the_point && self.has_its_subject {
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
            // A whole row is not left out where a picture is what counts, because the picture may be in that row.
            if then.text != now.text && (then.fills_its_bounds || self.requires_picture() != Some(true)) {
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
