//! Rules for reading the text of a screen.

use std::ops::Range;
use std::sync::LazyLock;

use events::Element;
use regex::Regex;

static TIME: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"\d{1,2}:\d\d(:\d\d)?|\d{4}[-/年]\d{1,2}[-/月]\d{1,2}|\d{1,2}月\d{1,2}日|\d+\s*(\w+ ago|(秒|分钟|小时|天)前)";
    Regex::new(pattern).expect("the pattern is valid")
});
static QUOTATION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"["“「【]([^"”」】]{2,})["”」】]"#).expect("the pattern is valid"));

/// Returns the elements that belong to the page, without the system's overlays and their contents.
pub(crate) fn page_elements(elements: &[Element]) -> impl Iterator<Item = &Element> {
    let mut overlay_depth = None;
    elements.iter().filter(move |element| {
        if overlay_depth.is_some_and(|depth| element.depth > depth) {
            return false;
        }
        overlay_depth = element.role.is_system_overlay().then_some(element.depth);
        overlay_depth.is_none()
    })
}

/// Returns the byte ranges of the times, dates and ages in `text`.
pub(crate) fn find_times(text: &str) -> impl Iterator<Item = Range<usize>> {
    TIME.find_iter(text).map(|found| found.range())
}

/// Returns the parts of `text` that stand in quotation marks.
pub(crate) fn quotations(text: &str) -> Vec<&str> {
    QUOTATION.captures_iter(text).filter_map(|found| Some(found.get(1)?.as_str())).collect()
}

/// Returns true if `word` occurs in `text`, and not as a part of a longer word or number.
pub(crate) fn contains_word(text: &str, word: &str) -> bool {
    let is_boundary = |next: Option<char>| !next.is_some_and(|letter| letter.is_ascii_alphanumeric());
    text.match_indices(word).any(|(start, _)| {
        is_boundary(text[..start].chars().next_back())
            && is_boundary(text[start + word.len()..].chars().next())
    })
}
