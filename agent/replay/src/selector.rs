//! Selectors, which describe an element so that it can be found on a later screen.

use std::fmt;

use events::{Element, ElementRole, PASSWORD_PLACEHOLDER, ValueKind, is_same_text, normalize};

use crate::identifiers::{find_values_and_identifiers, looks_like_an_identifier};
use crate::texts::{descendants, has_a_digit, labels};

/// A longer text is prose, which gets edited too often to identify an element.
const MAX_TEXT_LENGTH: usize = 60;

/// A way to find one element on a screen.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selector {
    /// Finds the element that has this id.
    Id(String),
    /// Finds the element that has this as one of its whole texts.
    Text(String),
    /// Finds the field that has this hint.
    Hint(String),
    /// Finds an element by its position relative to an element with a unique text.
    Beside {
        /// The element's class.
        class: String,
        /// The element's own text, if it has one without a password. Only its times and identifiers may differ.
        text: Option<String>,
        /// The unique text.
        anchor: String,
        /// The first such element after the anchor is meant. Otherwise it is the first one before the anchor.
        is_after: bool,
    },
}

impl Selector {
    /// Returns the most robust selector that finds `elements[position]` and nothing else.
    /// It may find a text inside the element instead, because touching that has the same effect.
    pub(crate) fn for_element(elements: &[Element], position: usize) -> Option<Self> {
        let element = &elements[position];
        let if_unique = |selector: Self| selector.finds(element, elements).then_some(selector);
        let by_id = if_unique(Self::Id(element.id.clone())).filter(|_| is_usable_id(&element.id));

        let mut inner_texts = descendants(elements, position)
            .filter(|inner| inner.role == ElementRole::Text && !inner.clickable);
        let by_text = unique_text(element, elements)
            .or_else(|| inner_texts.find_map(|inner| unique_text(inner, elements)))
            .map(Self::Text);

        let own_text = usable_texts(element)
            .next()
            .or_else(|| labels(element).find(|text| !text.contains(PASSWORD_PLACEHOLDER)));
        let by_anchor = |other: &Element, is_after| {
            let anchor = unique_text(other, elements)?;
            let text = own_text.map(str::to_owned);
            if_unique(Self::Beside { class: element.class.clone(), text, anchor, is_after })
        };
        // An id with a number is usually a row's position in its list, and another row may have that position
        // in a later run.
        let by_name = if has_a_digit(&element.id) { by_text.or(by_id) } else { by_id.or(by_text) };
        by_name
            .or_else(|| if_unique(Self::Hint(element.placeholder.clone()?)))
            .or_else(|| elements[..position].iter().rev().find_map(|earlier| by_anchor(earlier, true)))
            .or_else(|| elements[position + 1..].iter().find_map(|later| by_anchor(later, false)))
    }

    /// Returns the one element that matches, or `None` if none or several do, or if the match has no index.
    pub(crate) fn find<'a>(&self, elements: &'a [Element]) -> Option<&'a Element> {
        match self.find_all(elements)[..] {
            [only] if only.index.is_some() => Some(only),
            _ => None,
        }
    }

    fn finds(&self, element: &Element, elements: &[Element]) -> bool {
        self.find(elements).is_some_and(|found| std::ptr::eq(found, element))
    }

    fn find_all<'a>(&self, elements: &'a [Element]) -> Vec<&'a Element> {
        let has_text = |element: &Element, text: &str| labels(element).any(|label| is_same_text(label, text));
        match self {
            Self::Id(id) => elements.iter().filter(|element| element.id == *id).collect(),
            Self::Text(text) => elements.iter().filter(|element| has_text(element, text)).collect(),
            Self::Hint(hint) => {
                let has_hint = |element: &&Element| {
                    element.placeholder.as_ref().is_some_and(|own| is_same_text(own, hint))
                };
                elements.iter().filter(has_hint).collect()
            }
            Self::Beside { class, text, anchor, is_after } => {
                let pieces = text.as_deref().map(fixed_pieces);
                let has_own_text = |element: &Element| match pieces.as_deref() {
                    None => true,
                    Some([whole]) => has_text(element, whole),
                    Some(pieces) => labels(element).any(|label| fixed_pieces(label) == pieces),
                };
                let fits = |element: &&Element| element.class == *class && has_own_text(element);
                let beside = |position: usize| {
                    let side = if *is_after { &elements[position + 1..] } else { &elements[..position] };
                    side.iter().find(fits)
                };
                (0..elements.len())
                    .filter(|position| has_text(&elements[*position], anchor))
                    .filter_map(beside)
                    .collect()
            }
        }
    }
}

/// Returns the first usable text of `element` that no other of `elements` has.
fn unique_text(element: &Element, elements: &[Element]) -> Option<String> {
    usable_texts(element)
        .map(str::to_owned)
        .find(|text| Selector::Text(text.clone()).finds(element, elements))
}

fn usable_texts(element: &Element) -> impl Iterator<Item = &str> {
    labels(element).filter(|text| {
        text.chars().count() <= MAX_TEXT_LENGTH
            && is_stable_text(text)
            && !text.contains(PASSWORD_PLACEHOLDER)
    })
}

/// Returns true if `text` has no time, no identifier such as an order number, and no long number, so that it can
/// identify an element in another run.
///
/// This only chooses how to find an element. It has no say in whether a checkpoint holds.
pub(crate) fn is_stable_text(text: &str) -> bool {
    /// A number is usually a count or a choice, such as a year or `1080P`, unless it is longer than this.
    const MAX_NUMBER_LENGTH: usize = 5;
    let text = normalize(text);
    find_values_and_identifiers(&text).into_iter().all(|(range, kind)| match kind {
        ValueKind::Time => false,
        ValueKind::Amount => true,
        ValueKind::Number => range.len() <= MAX_NUMBER_LENGTH && !looks_like_an_identifier(&text, range),
    })
}

/// Returns true if two texts of a target differ only in their times and identifiers.
pub fn is_same_label(one: &str, other: &str) -> bool {
    fixed_pieces(one) == fixed_pieces(other)
}

/// Splits `text` at its times and identifiers, and returns the normalized pieces around them, even empty ones.
///
/// Every other number stays in its piece, because it may be an amount.
pub(crate) fn fixed_pieces(text: &str) -> Vec<String> {
    let text = normalize(text);
    let mut pieces = Vec::new();
    let mut end = 0;
    for (range, kind) in find_values_and_identifiers(&text) {
        let may_differ = match kind {
            ValueKind::Time => true,
            ValueKind::Amount => false,
            ValueKind::Number => looks_like_an_identifier(&text, range.clone()),
        };
        if may_differ {
            pieces.push(text[end..range.start].trim().to_owned());
            end = range.end;
        }
    }
    pieces.push(text[end..].trim().to_owned());
    pieces
}

/// Returns false for an id that is empty, was cut short, or ends in a hash that changes with each launch.
pub(crate) fn is_usable_id(id: &str) -> bool {
    const MIN_HASH_LENGTH: usize = 16;
    let stem = id.trim_end_matches(|letter: char| letter.is_ascii_hexdigit() || letter == '-');
    !id.is_empty() && id.len() - stem.len() < MIN_HASH_LENGTH && !id.contains('…') && !id.contains("...")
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

    /// Parses lines of the form `class#id:text`, indented by one space for each level.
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
            (0..elements.len())
                .map(|position| Selector::for_element(&elements, position))
                .collect::<Vec<_>>(),
            [
                beside("Image", None, "Cart", false),
                Some(Selector::Id("title".into())),
                text("Tea"),
                beside("Button", Some("Remove"), "Tea", true),
                text("Milk"),
                text("Milk"),
                beside("Button", Some("Remove"), "Milk", true),
                beside("Text", Some("09:41"), "Milk", true),
                None,
            ]
        );
    }

    #[test]
    fn a_text_with_a_time_or_a_long_number_cannot_identify_an_element() {
        for (text, expected) in [
            ("×2", true),
            ("1500000元", true),
            ("Version 10.123456", true),
            ("2027年", true),
            ("Video 1080P", true),
            ("Cart (12)", true),
            ("Top up 2000", true),
            ("Option #2", true),
            ("Order no. 101", false),
            ("Order A1001", false),
            ("09:41", false),
            ("Order no. 1001", false),
            ("20270102001", false),
        ] {
            assert_eq!(is_stable_text(text), expected, "{text}");
        }
    }

    #[test]
    fn a_target_without_an_id_may_differ_only_in_its_times_and_identifiers() {
        let prose = "By going on you agree to the terms of service and to the privacy policy";
        for (recorded, current, expected) in [
            ("Top up 2000", "Top up 2000", true),
            ("Top up 2000", "Delete all", false),
            ("Top up 2000", "Top up 5000", false),
            ("Top up 200000", "Top up 200000", true),
            ("Top up 200000", "Top up 500000", false),
            ("Top up 200000", "Delete all", false),
            ("Top up RMB2000", "Top up RMB5000", false),
            ("Order no. 101", "Order no. 102", true),
            ("Order no. 9", "Order no. 10", true),
            ("Order no. 101", "Delete all", false),
            ("Order A1001", "Order A1002", true),
            ("Order A1001", "Cancel A1001", false),
            ("Order 1001", "Order 1002", true),
            ("订单号：101", "订单号：102", true),
            ("20270102001", "20270102002", true),
            ("Order no. 101 · ¥49", "Order no. 102 · ¥49", true),
            ("Order no. 101 ¥49", "Order no. 102 ¥49", true),
            ("Order no. 101 · ¥49", "Order no. 102 · ¥59", false),
            ("Order no. 101 · ¥1 299", "Order no. 102 · ¥1 999", false),
            ("Sent 09:41", "Sent 10:02", true),
            ("09:41", "Delete all", false),
            (prose, "Delete all", false),
        ] {
            let page = |text| screen(&["Text:Wallet", &format!("Button:{text}")]);
            let selector = Selector::for_element(&page(recorded), 1).unwrap();
            assert_eq!(selector.find(&page(current)).is_some(), expected, "{recorded} => {current}");
        }
    }

    #[test]
    fn a_field_is_found_by_its_hint_and_never_by_what_it_holds() {
        let mut elements = screen(&["TextInput:tea", "TextInput:milk"]);
        elements[1].placeholder = Some("Search".into());
        assert_eq!(Selector::for_element(&elements, 0), None);
        assert_eq!(Selector::for_element(&elements, 1), Some(Selector::Hint("Search".into())));
    }

    #[test]
    fn a_rows_button_follows_its_row_and_a_name_that_two_share_finds_neither() {
        let remove_milk =
            Selector::for_element(&screen(&["Row:Tea", " Button:Remove", "Row:Milk", " Button:Remove"]), 3)
                .unwrap();
        let found = |lines| remove_milk.find(&screen(lines)).and_then(|element| element.index);
        assert_eq!(found(&["Row:Milk", " Button:Remove", "Row:Tea", " Button:Remove"]), Some(2));
        assert_eq!(found(&["Row:Milk", " Button:Remove", "Row:Milk", " Button:Remove"]), None);
    }
}
