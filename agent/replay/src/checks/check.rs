//! One check of a replay, and how it is evaluated on a screen.

use std::fmt;

use events::normalize;

use super::items::ScreenItem;
use super::{ElementState, Locator, ObservedScreen, SearchScope, TextPattern};

/// A message lists at most this many items.
const MAX_ITEMS_LISTED: usize = 5;

/// The result of evaluating a check. The texts say what differs, for people to read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CheckResult {
    /// The screen is as expected.
    Passed,
    /// The screen plainly contradicts a quote that the case's author wrote, so the app is at fault.
    Refuted(String),
    /// Something differs from the recording, and only a model or a person can say whether it matters.
    Unconfirmed(String),
}

impl CheckResult {
    /// Returns the first refutation, or else the first unconfirmed result, or else `Passed`.
    pub fn worst_of(results: impl IntoIterator<Item = Self>) -> Self {
        let rank = |result: &Self| match result {
            Self::Refuted(_) => 0,
            Self::Unconfirmed(_) => 1,
            Self::Passed => 2,
        };
        results.into_iter().min_by_key(rank).unwrap_or(Self::Passed)
    }
}

/// The text and state that an element had in the recording.
#[derive(Clone, Debug, PartialEq)]
pub struct ExpectedItem {
    /// One of the element's texts, with the values in it that may differ.
    pub text: TextPattern,
    /// Whether the element was on, selected or disabled.
    pub state: ElementState,
}

impl ExpectedItem {
    fn is_met_by(&self, item: &ScreenItem) -> bool {
        self.state == item.state && self.text.matches(&item.text)
    }
}

/// One condition that a replay tests on the screen.
///
/// Only a check with `is_decisive` can refute a checkpoint. Any other check that fails leaves it unconfirmed.
#[derive(Clone, Debug, PartialEq)]
pub enum Check {
    /// The page or a field shows a quoted text.
    Shown {
        /// The quoted text.
        words: String,
        /// The text must be in a field, and not elsewhere on the page.
        in_field: bool,
        /// The checkpoint plainly requires this text, and the recording showed it.
        is_decisive: bool,
    },
    /// A recent toast has a quoted text.
    Toast {
        /// The quoted text.
        words: String,
        /// At most this many steps may have acted on the phone since the toast appeared.
        age: u32,
        /// The checkpoint plainly requires this text, and the recording showed it.
        is_decisive: bool,
    },
    /// Neither the page nor a new toast has a quoted text.
    Absent {
        /// The quoted text.
        words: String,
        /// Where the text is looked for.
        scope: SearchScope,
        /// The recorded screen did not have the text either.
        is_decisive: bool,
    },
    /// One element has its recorded text and state.
    Element {
        /// How to find the element.
        locator: Locator,
        /// What the element must show.
        expected: ExpectedItem,
        /// The element's position among the recorded screen's elements.
        position: usize,
    },
    /// Every text and switch, and each new toast, is as recorded.
    WholeScreen {
        /// The texts and switches, which must come in this order.
        items: Vec<ExpectedItem>,
        /// The toasts that appeared after the last action.
        toasts: Vec<TextPattern>,
    },
    /// The screenshot looks like the recorded one.
    Picture {
        /// The check also fails if the screenshots cannot be compared, as when their sizes differ.
        is_required: bool,
    },
    /// The recording has nothing by which to confirm a quoted text, so this check never passes.
    Unsupported {
        /// The quoted text.
        words: String,
    },
}

impl Check {
    /// Evaluates the check on `screen`. A `Picture` always passes here, because only the caller can compare
    /// screenshots.
    pub fn evaluate(&self, screen: &ObservedScreen) -> CheckResult {
        let quote_result = |holds: bool, is_decisive: bool, reason: String| match (holds, is_decisive) {
            (true, _) => CheckResult::Passed,
            (false, true) => CheckResult::Refuted(reason),
            (false, false) => CheckResult::Unconfirmed(reason),
        };
        match self {
            Self::Shown { words, in_field, is_decisive } => {
                let holds = if *in_field { screen.field_shows(words) } else { screen.page_shows(words) };
                // A text that has moved into a toast may still be what the author meant.
                let is_decisive = *is_decisive && screen.toast_age(words) != Some(0);
                quote_result(holds, is_decisive, format!("the screen does not show “{words}”"))
            }
            Self::Toast { words, age, is_decisive } => {
                let holds = screen.toast_age(words).is_some_and(|own| own <= *age);
                quote_result(
                    holds,
                    *is_decisive && !screen.page_shows(words),
                    format!("no toast showed “{words}”"),
                )
            }
            Self::Absent { words, scope, is_decisive } => quote_result(
                !screen.shows_denied(words, *scope),
                *is_decisive,
                format!("the screen shows “{words}”"),
            ),
            Self::Element { locator, expected, .. } => match screen.items.find(locator) {
                Some(item) if expected.is_met_by(item) => CheckResult::Passed,
                Some(item) => CheckResult::Unconfirmed(format!(
                    "{locator} shows {}, and no longer {expected}",
                    describe(item)
                )),
                None => CheckResult::Unconfirmed(format!("the screen no longer shows {expected}")),
            },
            Self::WholeScreen { items, toasts } => {
                let difference =
                    item_difference(items, &screen.items.all).or_else(|| toast_difference(toasts, screen));
                difference.map_or(CheckResult::Passed, CheckResult::Unconfirmed)
            }
            Self::Picture { .. } => CheckResult::Passed,
            Self::Unsupported { words } => CheckResult::Unconfirmed(format!(
                "nothing in the recording shows whether “{words}” was there"
            )),
        }
    }
}

fn describe(item: &ScreenItem) -> String {
    format!("“{}”{}", item.text, item.state)
}

/// Describes how the `found` items differ from the `expected` ones, or returns `None` if they do not.
fn item_difference(expected: &[ExpectedItem], found: &[ScreenItem]) -> Option<String> {
    let is_met = |(expected, item): &(&ExpectedItem, &ScreenItem)| expected.is_met_by(item);
    let prefix = expected.iter().zip(found).take_while(is_met).count();
    let suffix = expected[prefix..].iter().rev().zip(found[prefix..].iter().rev()).take_while(is_met).count();
    let gone = &expected[prefix..expected.len() - suffix];
    let new = &found[prefix..found.len() - suffix];
    if gone.is_empty() && new.is_empty() {
        return None;
    }
    // Between the first difference and the last, most items may still match. Those are not listed.
    let differs = |position: &usize| gone.len() != new.len() || !gone[*position].is_met_by(&new[*position]);
    let shown = list((0..new.len()).filter(differs).map(|position| describe(&new[position])));
    let recorded = list((0..gone.len()).filter(differs).map(|position| gone[position].to_string()));
    Some(format!("the screen shows {shown} where the recording has {recorded}"))
}

fn list(names: impl Iterator<Item = String>) -> String {
    let names: Vec<_> = names.take(MAX_ITEMS_LISTED).collect();
    if names.is_empty() { "nothing".to_owned() } else { names.join(", ") }
}

/// Describes the first toast that is missing or unexpected, or returns `None` if there is none.
fn toast_difference(expected: &[TextPattern], screen: &ObservedScreen) -> Option<String> {
    let found: Vec<_> = screen.toasts.newest_texts().map(normalize).collect();
    if let Some(missing) = expected.iter().find(|toast| !found.iter().any(|text| toast.matches(text))) {
        return Some(format!("no toast showed “{missing}”"));
    }
    let unexpected = found.iter().find(|text| !expected.iter().any(|toast| toast.matches(text)))?;
    Some(format!("the toast “{unexpected}” is not in the recording"))
}

impl fmt::Display for ExpectedItem {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "“{}”{}", self.text, self.state)
    }
}

impl fmt::Display for Check {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Shown { words, in_field: false, .. } => write!(out, "The page shows “{words}”."),
            Self::Shown { words, in_field: true, .. } => write!(out, "A field shows “{words}”."),
            Self::Toast { words, .. } => write!(out, "A toast shows “{words}”."),
            Self::Absent { words, .. } => write!(out, "The screen does not show “{words}”."),
            Self::Element { locator: Locator::Text(_), expected, .. } => {
                write!(out, "Exactly one element shows {expected}.")
            }
            Self::Element { locator, expected, .. } => {
                let mut subject = locator.to_string();
                subject[..1].make_ascii_uppercase();
                write!(out, "{subject} shows {expected}.")
            }
            Self::WholeScreen { items, .. } => {
                write!(out, "All {} texts and switches on the screen are as recorded", items.len())?;
                let varying = items.iter().filter(|item| !item.text.is_exact()).map(ExpectedItem::to_string);
                let varying: Vec<_> = varying.take(MAX_ITEMS_LISTED).collect();
                if varying.is_empty() {
                    out.write_str(".")
                } else {
                    write!(out, ", allowing {}.", varying.join(", "))
                }
            }
            Self::Picture { is_required: true } => {
                out.write_str("The screenshot looks like the recorded one.")
            }
            Self::Picture { is_required: false } => {
                out.write_str("On a screen of the same size, the screenshot looks like the recorded one.")
            }
            Self::Unsupported { words } => {
                write!(
                    out,
                    "The recording does not show whether “{words}” was there, so a replay cannot confirm it."
                )
            }
        }
    }
}
