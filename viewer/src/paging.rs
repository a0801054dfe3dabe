//! Splits a long list into pages.

use crate::page::Page;

/// The part of a list that is shown, and the length of the whole list.
pub(crate) struct Paging {
    /// The query parameter that holds the page number.
    pub parameter: &'static str,
    /// The page number, counted from 1.
    pub number: usize,
    size: usize,
    pub total: usize,
}

impl Paging {
    /// Reads the page number from the URL. A number past the end gives the last page. A saved report
    /// always has the whole list.
    pub fn new(page: &Page, parameter: &'static str, size: usize, total: usize) -> Self {
        let size = if page.is_saved_report { total.max(1) } else { size };
        let last_number = total.div_ceil(size).max(1);
        let number = page.parameter(parameter).parse().unwrap_or(1).clamp(1, last_number);
        Self { parameter, number, size, total }
    }

    /// Returns the items on this page. `all` must have `total` items.
    pub fn slice<'a, T>(&self, all: &'a [T]) -> &'a [T] {
        &all[self.start()..self.end()]
    }

    pub fn start(&self) -> usize {
        (self.number - 1) * self.size
    }

    pub fn end(&self) -> usize {
        self.total.min(self.number * self.size)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::language::Language;

    #[test]
    fn the_shown_range_is_always_inside_the_list() {
        for (page, total, expected) in [
            (Page::at("/"), 25, 0..10),
            (Page::at("/?page=2"), 25, 10..20),
            (Page::at("/?page=99"), 25, 20..25),
            (Page::at("/?page=0"), 25, 0..10),
            (Page::at("/?page=x"), 0, 0..0),
            (Page::for_saved_report(Language::English, "/"), 25, 0..25),
        ] {
            let paging = Paging::new(&page, "page", 10, total);
            assert_eq!(paging.start()..paging.end(), expected);
        }
    }
}
