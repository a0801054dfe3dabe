//! Naming an element so that it can be found again.

use std::fmt;

use events::{Element, ElementRole, PASSWORD_PLACEHOLDER, is_same_text};

use crate::is_steady;
use crate::texts::labels;

/// A longer text is prose, which gets edited.
const LONGEST_TEXT: usize = 60;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selector {
    Id(String),
    /// One of its texts, whole.
    Text(String),
    /// Of a field.
    Hint(String),
    /// The first element of that class, and with that text if any, after the anchor text or else before it.
    Beside {
        class: String,
        text: Option<String>,
        anchor: String,
        is_after: bool,
    },
}

impl Selector {
    /// The best that finds `elements[position]` and nothing else. A text within it stands for it.
    pub fn of(elements: &[Element], position: usize) -> Option<Self> {
        let element = &elements[position];
        let within = elements[position + 1..].iter().take_while(|inner| inner.depth > element.depth);
        let within = within.filter(|inner| inner.role == ElementRole::Text && !inner.clickable);
        let finds = |selector: &Self, meant: &Element| {
            selector.find(elements).is_some_and(|found| std::ptr::eq(found, meant))
        };
        let text_of = |owner: &Element| {
            usable_texts(owner).map(|text| Self::Text(text.to_owned())).find(|text| finds(text, owner))
        };

        let id =
            Some(Self::Id(element.id.clone())).filter(|id| is_usable_id(&element.id) && finds(id, element));
        let text = [element].into_iter().chain(within).find_map(text_of);
        // An id with a number is usually a row's place in its list, where another row may stand tomorrow.
        let is_numbered = element.id.contains(|letter: char| letter.is_ascii_digit());
        let hint = element.placeholder.clone().map(Self::Hint).filter(|hint| finds(hint, element));
        let beside = |other: &Element, is_after| {
            let Self::Text(anchor) = text_of(other)? else { return None };
            let text = usable_texts(element).next().map(str::to_owned);
            Some(Self::Beside { class: element.class.clone(), text, anchor, is_after })
                .filter(|beside| finds(beside, element))
        };
        (if is_numbered { text.or(id) } else { id.or(text) })
            .or(hint)
            .or_else(|| elements[..position].iter().rev().find_map(|earlier| beside(earlier, true)))
            .or_else(|| elements[position + 1..].iter().find_map(|later| beside(later, false)))
    }

    /// `None` if there are several.
    pub fn find<'a>(&self, elements: &'a [Element]) -> Option<&'a Element> {
        if let [only] = self.all_in(elements)[..] {
            Some(only).filter(|only| only.index.is_some())
        } else {
            None
        }
    }

    pub(crate) fn all_in<'a>(&self, elements: &'a [Element]) -> Vec<&'a Element> {
        let says = |element: &Element, text: &str| labels(element).any(|label| is_same_text(label, text));
        match self {
            Self::Id(id) => elements.iter().filter(|element| element.id == *id).collect(),
            Self::Text(text) => elements.iter().filter(|element| says(element, text)).collect(),
            Self::Hint(hint) => {
                let has_it = |element: &&Element| {
                    element.placeholder.as_ref().is_some_and(|own| is_same_text(own, hint))
                };
                elements.iter().filter(has_it).collect()
            }
            Self::Beside { class, text, anchor, is_after } => {
                let anchors = (0..elements.len()).filter(|position| says(&elements[*position], anchor));
                let fits = |element: &&Element| {
                    element.class == *class && text.as_ref().is_none_or(|text| says(element, text))
                };
                anchors
                    .filter_map(|at| {
                        if *is_after { &elements[at + 1..] } else { &elements[..at] }.iter().find(fits)
                    })
                    .collect()
            }
        }
    }
}

fn usable_texts(element: &Element) -> impl Iterator<Item = &str> {
    labels(element).filter(|text| {
        text.chars().count() <= LONGEST_TEXT && is_steady(text) && !text.contains(PASSWORD_PLACEHOLDER)
    })
}

/// Not one that was cut short, or that ends in a hash which changes with each launch.
pub(crate) fn is_usable_id(id: &str) -> bool {
    let stem = id.trim_end_matches(|letter: char| letter.is_ascii_hexdigit() || letter == '-');
    !id.is_empty() && id.len() - stem.len() < 16 && !id.contains('…') && !id.contains("...")
}

impl fmt::Display for Selector {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Id(id) => write!(out, "the id {id:?}"),
            Self::Text(text) => write!(out, "the text {text:?}"),
            Self::Hint(hint) => write!(out, "the hint {hint:?}"),
            Self::Beside { anchor, is_after, .. } => {
                write!(out, "its place {} {anchor:?}", if *is_after { "after" } else { "before" })
            }
        }
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    /// From lines of `class#id:text`, indented by a space a level.
    pub fn screen(lines: &[&str]) -> Vec<Element> {
        let element = |(index, line): (u32, &&str)| {
            let (name, text) = line.trim().split_once(':').unwrap();
            let (class, id) = name.split_once('#').unwrap_or((name, ""));
            let depth = (line.len() - line.trim_start().len()) as u32;
            Element {
                index: Some(index),
                depth,
                class: class.into(),
                role: migrations::role_of_class(class),
                id: id.into(),
                text: text.into(),
                ..Element::default()
            }
        };
        (1..).zip(lines).map(element).collect()
    }

    #[test]
    fn each_element_gets_the_best_name_that_is_its_alone() {
        let elements = screen(&[
            "Image:",
            "Text#title:Cart",
            "Row#row_0:Tea | ¥9",
            " Button#remove:Remove",
            "Row#row_1:",
            " Text:Milk",
            " Button#remove:Remove",
            "Text#clock_5f3a9c0d11e24b7788:09:41",
            "Text#clock_5f3a9c0d11e24b7799:09:42",
        ]);
        let beside = |class: &str, text: Option<&str>, anchor: &str, is_after| {
            Some(Selector::Beside {
                class: class.into(),
                text: text.map(Into::into),
                anchor: anchor.into(),
                is_after,
            })
        };
        let text = |text: &str| Some(Selector::Text(text.into()));
        assert_eq!(
            (0..elements.len()).map(|position| Selector::of(&elements, position)).collect::<Vec<_>>(),
            [
                beside("Image", None, "Cart", false),
                Some(Selector::Id("title".into())),
                text("Tea"),
                beside("Button", Some("Remove"), "Tea", true),
                text("Milk"),
                text("Milk"),
                beside("Button", Some("Remove"), "Milk", true),
                beside("Text", None, "Milk", true),
                None,
            ]
        );
    }

    #[test]
    fn a_rows_button_follows_its_row_and_a_name_that_two_share_finds_neither() {
        let remove_milk =
            Selector::of(&screen(&["Row:Tea", " Button:Remove", "Row:Milk", " Button:Remove"]), 3).unwrap();
        let found = |lines| remove_milk.find(&screen(lines)).and_then(|element| element.index);
        assert_eq!(found(&["Row:Milk", " Button:Remove", "Row:Tea", " Button:Remove"]), Some(2));
        assert_eq!(found(&["Row:Milk", " Button:Remove", "Row:Milk", " Button:Remove"]), None);
    }
}
