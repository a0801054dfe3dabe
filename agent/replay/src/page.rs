//! The page on which something was done.

use std::fmt;

use events::ScreenSeen;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub app: String,
    pub page: String,
}

impl Place {
    pub(crate) fn of(seen: &ScreenSeen) -> Option<Self> {
        Some(Self { app: seen.app.clone()?, page: seen.page.clone().unwrap_or_default() })
    }

    /// A number in a title is a count or a date. A title or tab that was not recorded as we write them is not compared.
    pub fn is_at(&self, now: &Self) -> bool {
        let plain = |page: &str| page.replace(|letter: char| letter.is_ascii_digit(), "");
        let path = |page: &'_ str| page.split(['#', '@', '›']).next().unwrap_or("").trim().to_owned();
        let is_detailed = self.page.contains(['#', '@']);
        self.app == now.app
            && path(&self.page) == path(&now.page)
            && (!is_detailed || plain(&self.page) == plain(&now.page))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.page.is_empty() {
            write!(out, "{}", self.app)
        } else {
            write!(out, "{} of {}", self.page, self.app)
        }
    }
}
