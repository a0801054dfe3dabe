//! Identifies the page on which an action or a checkpoint was recorded.

use std::fmt;

use events::ScreenSeen;

/// One page of one app.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PageRef {
    /// The app's bundle name.
    pub app: String,
    /// The page's path, which `#`, `@` or `›` and a title or tab may follow. It is empty if it is unknown.
    pub page: String,
}

impl PageRef {
    pub(crate) fn from_screen(seen: &ScreenSeen) -> Option<Self> {
        Some(Self { app: seen.app.clone()?, page: seen.page.clone().unwrap_or_default() })
    }

    /// Returns true if `current` is the same page as this recorded one.
    ///
    /// Digits in a title are ignored, because they are counts or dates. Titles and tabs are compared only if the
    /// recording has them in HarmonyRun's own form, after `#` or `@`.
    pub fn matches(&self, current: &Self) -> bool {
        let without_digits = |page: &str| page.replace(|letter: char| letter.is_ascii_digit(), "");
        let has_title = self.page.contains(['#', '@']);
        self.app == current.app
            && self.path() == current.path()
            && (!has_title || without_digits(&self.page) == without_digits(&current.page))
    }

    fn path(&self) -> &str {
        self.page.split(['#', '@', '›']).next().unwrap_or("").trim()
    }
}

impl fmt::Display for PageRef {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.page.is_empty() {
            write!(out, "{}", self.app)
        } else {
            write!(out, "{} of {}", self.page, self.app)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_match_by_path_and_by_a_recorded_title_without_its_digits() {
        let page = |page: &str| PageRef { app: "shop".into(), page: page.into() };
        for (recorded, current, expected) in [
            ("pages/Cart@Cart (1)", "pages/Cart@Cart (12)", true),
            ("pages/Index#Home", "pages/Index#Account", false),
            ("pages/Index › Home", "pages/Index#Account", true),
            ("pages/Cart", "pages/Order", false),
        ] {
            assert_eq!(page(recorded).matches(&page(current)), expected, "{recorded}");
        }
    }
}
