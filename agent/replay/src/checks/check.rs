//! One explicit check of a replay, and how it is held against a screen.

use std::fmt;

use events::{Element, ElementRole, normalize};

use super::RecentToasts;
use super::items::{Item, Items, Locator, State};
use super::pattern::Pattern;
use super::parse::Reach;
use crate::texts::{folded, is_the_whole_label, mentions, states};

const MOST_DIFFERENCES_NAMED: usize = 5;

/// What the phone shows at one moment.
pub struct Observation<'a> {
    pub(super) elements: &'a [Element],
    pub(super) items: Items,
    pub(super) toasts: &'a RecentToasts,
    /// Texts that the elements may lack or cut short, such as the full text of a long label.
    further_texts: Vec<String>,
    /// The bundle of the app in front, which a checkpoint may quote whole.
    app: Option<&'a str>,
}

impl<'a> Observation<'a> {
    pub fn new(elements: &'a [Element], toasts: &'a RecentToasts, further_texts: Vec<String>) -> Self {
        Self { elements, items: Items::of(elements), toasts, further_texts, app: None }
    }

    pub fn in_app(self, app: Option<&'a str>) -> Self {
        Self { app, ..self }
    }

    pub(super) fn page_shows(&self, words: &str) -> bool {
        !self.items.showing(words, false).is_empty()
            || self.further_texts.iter().any(|text| states(text, words))
            || self.app == Some(words)
    }

    /// Returns true if a field holds `words`, or has them as its hint.
    pub(super) fn field_shows(&self, words: &str) -> bool {
        let mut hints = self.elements.iter().filter_map(|element| element.placeholder.as_deref());
        !self.items.showing(words, true).is_empty() || hints.any(|hint| mentions(hint, words))
    }

    /// Returns the age of the latest toast that has `words`. One that is on the screen has the age 0.
    pub(super) fn toast_age(&self, words: &str) -> Option<u32> {
        let ages = self.toasts.with_ages().filter(|(text, _)| states(text, words)).map(|(_, age)| age);
        let on_screen = self.toast_elements().any(|element| states(&element.text, words));
        ages.chain(on_screen.then_some(0)).min()
    }

    /// Returns each toast on the screen, and the elements within it.
    pub(super) fn toast_elements(&self) -> impl Iterator<Item = &Element> {
        let toasts =
            (0..self.elements.len()).filter(|position| self.elements[*position].role == ElementRole::Toast);
        toasts.flat_map(|position| {
            let (toast, later) = (&self.elements[position], &self.elements[position + 1..]);
            [toast].into_iter().chain(later.iter().take_while(|inner| inner.depth > toast.depth))
        })
    }

    /// Returns true if `words`, which a checkpoint denies, are there.
    pub(super) fn shows_denied(&self, words: &str, reach: Reach) -> bool {
        let is_on_the_page = || self.page_shows(words) || self.toast_age(words) == Some(0);
        match reach {
            Reach::Page => is_on_the_page(),
            Reach::PageAndFields => is_on_the_page() || self.field_shows(words),
            Reach::WholeLabel => {
                let words = folded(words);
                self.items.all.iter().any(|item| !item.is_field && is_the_whole_label(&item.folded, &words))
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding {
    Holds,
    /// The author's own quote is plainly wrong, so the app is at fault.
    Refuted(String),
    /// Something differs from the recording, and only a model or a person can say whether it matters.
    Doubted(String),
}

/// The text and state that an element had in the recording.
#[derive(Clone, Debug, PartialEq)]
pub struct Expected {
    pub text: Pattern,
    pub state: State,
}

impl Expected {
    fn is_met_by(&self, item: &Item) -> bool {
        self.state == item.state && self.text.matches(&item.text)
    }
}

/// In each check, `is_decisive` means that the recording bore the author's quote out. Only such a check can refute.
#[derive(Clone, Debug, PartialEq)]
pub enum Check {
    /// The page shows these quoted words, or with `in_field` a field does.
    Shown { words: String, in_field: bool, is_decisive: bool },
    /// A toast that is at most `age` acting steps old has these quoted words.
    Toast { words: String, age: u32, is_decisive: bool },
    /// Neither the page nor a new toast has these quoted words.
    Absent { words: String, reach: Reach, is_decisive: bool },
    /// The element that `locator` finds is as recorded. `position` is its place among the recorded elements.
    Element { locator: Locator, expected: Expected, position: usize },
    /// Every text and switch, and each new toast, is as recorded and in the same order.
    WholeScreen { items: Vec<Expected>, toasts: Vec<Pattern> },
    /// The screenshot looks like the recorded one. Unless it `is_required`, a screen of another size is exempt.
    Picture { is_required: bool },
    /// The recording has nothing by which to confirm these quoted words.
    Unsupported { words: String },
}

impl Check {
    /// A picture always holds here, because only the caller can compare screenshots.
    pub fn against(&self, screen: &Observation) -> Finding {
        let quote = |holds: bool, is_decisive: bool, why: String| match (holds, is_decisive) {
            (true, _) => Finding::Holds,
            (false, true) => Finding::Refuted(why),
            (false, false) => Finding::Doubted(why),
        };
        match self {
            Self::Shown { words, in_field, is_decisive } => {
                let holds = if *in_field { screen.field_shows(words) } else { screen.page_shows(words) };
                // A text that has moved into a toast may still be what the author meant.
                let is_decisive = *is_decisive && screen.toast_age(words) != Some(0);
                quote(holds, is_decisive, format!("the screen does not show “{words}”"))
            }
            Self::Toast { words, age, is_decisive } => {
                let holds = screen.toast_age(words).is_some_and(|own| own <= *age);
                quote(holds, *is_decisive && !screen.page_shows(words), format!("no toast showed “{words}”"))
            }
            Self::Absent { words, reach, is_decisive } => quote(
                !screen.shows_denied(words, *reach),
                *is_decisive,
                format!("the screen shows “{words}”"),
            ),
            Self::Element { locator, expected, .. } => match screen.items.find(locator) {
                Some(item) if expected.is_met_by(item) => Finding::Holds,
                Some(item) => {
                    Finding::Doubted(format!("{locator} shows {}, and no longer {expected}", describe(item)))
                }
                None => Finding::Doubted(format!("the screen no longer shows {expected}")),
            },
            Self::WholeScreen { items, toasts } => compare_whole_screen(items, toasts, screen),
            Self::Picture { .. } => Finding::Holds,
            Self::Unsupported { words } => {
                Finding::Doubted(format!("nothing in the recording shows whether “{words}” was there"))
            }
        }
    }
}

fn describe(item: &Item) -> String {
    format!("“{}”{}", item.text, item.state)
}

fn compare_whole_screen(expected: &[Expected], toasts: &[Pattern], screen: &Observation) -> Finding {
    let found = &screen.items.all;
    let same = |(expected, item): &(&Expected, &Item)| expected.is_met_by(item);
    let start = expected.iter().zip(found).take_while(same).count();
    let end = expected[start..].iter().rev().zip(found[start..].iter().rev()).take_while(same).count();
    let (gone, new) = (&expected[start..expected.len() - end], &found[start..found.len() - end]);
    if !gone.is_empty() || !new.is_empty() {
        // Between two differences, most items are still alike.
        let differs = |place: &usize| gone.len() != new.len() || !gone[*place].is_met_by(&new[*place]);
        let listed = |count: usize, name: &dyn Fn(usize) -> String| {
            let names: Vec<_> = (0..count).filter(differs).take(MOST_DIFFERENCES_NAMED).map(name).collect();
            if names.is_empty() { "nothing".to_owned() } else { names.join(", ") }
        };
        return Finding::Doubted(format!(
            "the screen shows {} where the recording has {}",
            listed(new.len(), &|place| describe(&new[place])),
            listed(gone.len(), &|place| gone[place].to_string())
        ));
    }
    let new_toasts: Vec<_> = screen.toasts.up_to(0).map(normalize).collect();
    if let Some(missing) = toasts.iter().find(|toast| !new_toasts.iter().any(|text| toast.matches(text))) {
        return Finding::Doubted(format!("no toast showed “{missing}”"));
    }
    match new_toasts.iter().find(|text| !toasts.iter().any(|toast| toast.matches(text))) {
        Some(text) => Finding::Doubted(format!("the toast “{text}” is not in the recording")),
        None => Finding::Holds,
    }
}

impl fmt::Display for Expected {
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
                let locator = locator.to_string();
                write!(out, "T{} shows {expected}.", &locator[1..])
            }
            Self::WholeScreen { items, .. } => {
                write!(out, "All {} texts and switches on the screen are as recorded", items.len())?;
                let varying = items.iter().filter(|item| !item.text.is_exact()).map(Expected::to_string);
                let varying: Vec<_> = varying.take(MOST_DIFFERENCES_NAMED).collect();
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
