//! Parses the text that describes the screen in the prompt. The model knows nothing else about the screen.

use std::sync::LazyLock;

use regex::Regex;

static ELEMENT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"^\s*(\d+)\. (\S+)(?: ("(?:[^"\\]|\\.)*"))?(.*)$"#).expect("the pattern is valid")
});

pub(super) struct Element<'a> {
    pub index: u32,
    pub class: &'a str,
    pub label: String,
    /// The rest of the line, which has the id, the hint, the position and flags such as `checked`.
    rest: &'a str,
}

#[derive(Default)]
pub(super) struct Screen<'a> {
    pub app: &'a str,
    pub page: &'a str,
    /// The screen's size, in the units that tool calls use for coordinates.
    pub size: Option<(u32, u32)>,
    pub elements: Vec<Element<'a>>,
}

impl Element<'_> {
    /// Returns the separate texts that were joined into the label.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.label.split(" | ")
    }

    pub fn has_flag(&self, mark: &str) -> bool {
        self.rest.split_whitespace().any(|word| word == mark)
    }
}

impl<'a> Screen<'a> {
    pub fn read(text: &'a str) -> Self {
        let fact = |name: &str| {
            text.lines()
                .find_map(|line| line.trim_start().strip_prefix(name)?.split_whitespace().next())
                .unwrap_or_default()
        };
        let element = |line| {
            let found = ELEMENT.captures(line)?;
            let label =
                found.get(3).and_then(|label| serde_json::from_str(label.as_str()).ok()).unwrap_or_default();
            let element = Element {
                index: found[1].parse().ok()?,
                class: found.get(2)?.as_str(),
                label,
                rest: found.get(4)?.as_str(),
            };
            (!element.has_flag("covered") && !element.has_flag("offscreen")).then_some(element)
        };
        let size = fact("Screen:").split_once('x').and_then(|(w, h)| w.parse().ok().zip(h.parse().ok()));
        let size = if fact("Coordinates:") == "0-1000" { Some((1000, 1000)) } else { size };
        Self {
            app: fact("App:"),
            page: fact("Page:"),
            size,
            elements: text.lines().filter_map(element).collect(),
        }
    }

    /// Returns every text from top to bottom, except the contents of text fields.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.elements.iter().filter(|element| element.class != "TextInput").flat_map(Element::texts)
    }

    pub fn text_with(&self, part: &str) -> Option<&str> {
        self.texts().find(|text| text.contains(part))
    }

    pub fn shows(&self, part: &str) -> bool {
        self.text_with(part).is_some()
    }

    /// Returns the last element with exactly this text. A page's title can have the same text as a control,
    /// and comes before it.
    pub fn control(&self, text: &str) -> Option<&Element<'a>> {
        self.elements
            .iter()
            .rfind(|element| element.class != "TextInput" && element.texts().any(|own| own == text))
    }

    pub fn fields(&self) -> impl Iterator<Item = &Element<'a>> {
        self.elements.iter().filter(|element| element.class == "TextInput")
    }

    pub fn field(&self, id: &str) -> Option<&Element<'a>> {
        self.elements.iter().find(|element| element.has_flag(&format!("#{id}")))
    }
}
