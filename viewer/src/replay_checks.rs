//! Describes what a replay of a passed run would check, in the page's language.
//!
//! The crate `replay` works the checks out. The binary converts them to the plain types here.

use runs::OpenedRun;

use crate::page::Page;

/// Lists what a replay of a run would check. The list is empty if the run cannot be replayed.
pub type ReplayCheckSource = fn(&OpenedRun) -> Vec<ReplayCheckGroup>;

/// The checks with which a replay confirms one checkpoint.
#[derive(Clone, Debug)]
pub struct ReplayCheckGroup {
    /// The number of the recorded step whose screen is checked.
    pub step: u32,
    /// The text of the checkpoint. It is empty for the outcome of a goal or of preconditions.
    pub checkpoint: String,
    /// The checks, which must all hold.
    pub checks: Vec<ReplayCheck>,
}

/// One thing that a replay checks on a screen.
#[derive(Clone, Debug)]
pub enum ReplayCheck {
    /// The page shows this text.
    PageShows(String),
    /// An input field shows this text.
    FieldShows(String),
    /// A toast shows this text.
    ToastShows(String),
    /// The screen does not show this text.
    Absent(String),
    /// One element has its recorded text and state.
    Element(ElementCheck),
    /// All texts and switches are as recorded.
    WholeScreen {
        /// The number of texts and switches.
        item_count: usize,
    },
    /// The screenshot looks like the recorded one.
    Picture {
        /// If this is false, the check is skipped on a screen of another size.
        is_required: bool,
    },
    /// The recording has no evidence for this text, so a replay cannot confirm it.
    Unsupported(String),
}

/// The text and state that an element must have.
#[derive(Clone, Debug)]
pub struct ElementCheck {
    /// How the replay finds the element.
    pub locator: ElementLocator,
    /// The element's text, or `None` if it has no text.
    pub text: Option<String>,
    /// Whether the element is switched on, or `None` if it is not a switch.
    pub is_on: Option<bool>,
    /// Whether the element is selected.
    pub is_selected: bool,
    /// Whether the element is disabled.
    pub is_disabled: bool,
}

/// How a replay finds the element that it checks.
#[derive(Clone, Debug)]
pub enum ElementLocator {
    /// The element has this id.
    Id(String),
    /// The element is the only one with its text.
    Text,
    /// The element is at its recorded position after the element with this text.
    After(String),
    /// The element is at its recorded position before the element with this text.
    Before(String),
}

impl ReplayCheck {
    pub(crate) fn describe(&self, page: &Page) -> String {
        match self {
            Self::PageShows(text) => page.t_with("check.shown", text),
            Self::FieldShows(text) => page.t_with("check.in_field", text),
            Self::ToastShows(text) => page.t_with("check.toast", text),
            Self::Absent(text) => page.t_with("check.absent", text),
            Self::Element(element) => element.describe(page),
            Self::WholeScreen { item_count } => page.t_with("check.whole_screen", item_count),
            Self::Picture { is_required: true } => page.t("check.picture").into_owned(),
            Self::Picture { is_required: false } => page.t("check.picture_if_same_size").into_owned(),
            Self::Unsupported(text) => page.t_with("check.unsupported", text),
        }
    }
}

impl ElementCheck {
    fn describe(&self, page: &Page) -> String {
        let mut description = match &self.locator {
            ElementLocator::Id(id) => page.t_with("check.by_id", id),
            ElementLocator::Text => page.t("check.by_text").into_owned(),
            ElementLocator::After(anchor) => page.t_with("check.after", anchor),
            ElementLocator::Before(anchor) => page.t_with("check.before", anchor),
        };
        if let Some(text) = &self.text {
            description.push_str(&page.t_with("check.shows", text));
        }
        match self.is_on {
            Some(true) => description.push_str(&page.t("check.on")),
            Some(false) => description.push_str(&page.t("check.off")),
            None => {}
        }
        if self.is_selected {
            description.push_str(&page.t("check.selected"));
        }
        if self.is_disabled {
            description.push_str(&page.t("check.disabled"));
        }
        description
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_check_reads_as_a_sentence() {
        let total = ElementCheck {
            locator: ElementLocator::Id("total".to_owned()),
            text: Some("¥49".to_owned()),
            is_on: None,
            is_selected: false,
            is_disabled: false,
        };
        let switch = ElementCheck {
            locator: ElementLocator::After("Wi-Fi".to_owned()),
            text: None,
            is_on: Some(false),
            is_selected: false,
            is_disabled: true,
        };
        for (check, expected) in [
            (ReplayCheck::PageShows("Paid".to_owned()), "The page shows “Paid”"),
            (ReplayCheck::Element(total), "The element with the id “total” shows “¥49”"),
            (
                ReplayCheck::Element(switch),
                "The element at the recorded position after “Wi-Fi” (is off) (is disabled)",
            ),
        ] {
            assert_eq!(check.describe(&Page::at("/")), expected);
        }
    }
}
