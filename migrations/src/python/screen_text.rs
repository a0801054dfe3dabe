//! Parses `device_state/*.txt`, which is the only record of each step's app and page.

use events::{Bounds, Element, ScreenSeen};

/// Fills in the app, page and size of `seen` from the list under `### Phone`.
pub(super) fn read_phone_facts(text: &str, seen: &mut ScreenSeen) {
    let facts = text.lines().take_while(|line| !line.starts_with("### UI Tree"));
    let mut route = Vec::new();
    for (name, value) in facts.filter_map(|line| line.strip_prefix("- **")?.split_once("**: ")) {
        match name {
            "App" => seen.app = seen.app.take().or(Some(value.to_owned())),
            // Many apps keep one page path throughout, so their screens differ only in the route or the tab.
            "Page" | "Nav route" | "Selected tab" => route.push(value),
            "Screen" => {
                let size = value.split(' ').next().and_then(|size| size.split_once('×'));
                seen.width = seen.width.or(size.and_then(|(width, _)| width.parse().ok()));
                seen.height = seen.height.or(size.and_then(|(_, height)| height.parse().ok()));
            }
            _ => {}
        }
    }
    seen.page = Some(route.join(" › ")).filter(|page| !page.is_empty());
}

/// Returns the numbered elements, for a run whose `ui_states/` is gone.
///
/// A single quoted string could be an id or a text, and is taken to be the text.
pub(super) fn read_elements(text: &str) -> Vec<Element> {
    text.lines().filter_map(parse_element).collect()
}

/// Parses a line such as `  3. TextInput: "id", "text" placeholder="hint" - (30,270,510,350)`.
fn parse_element(line: &str) -> Option<Element> {
    let (index, rest) = line.trim_start().split_once(". ")?;
    let (class, rest) = rest.split_once(':')?;
    let (labels, bounds) = rest.rsplit_once(" - (")?;
    let (labels, placeholder) =
        labels.split_once(" placeholder=").map_or((labels, None), |(labels, hint)| (labels, Some(hint)));
    let (id, text) = labels.split_once("\", \"").unwrap_or(("", labels));
    let unquoted = |quoted: &str| quoted.trim().trim_matches('"').to_owned();
    Some(Element {
        index: Some(index.parse().ok()?),
        class: class.to_owned(),
        role: crate::role_of_class(class),
        id: unquoted(id),
        text: unquoted(text),
        placeholder: placeholder.map(unquoted),
        bounds: Bounds::parse(bounds.split_once(')')?.0)?,
        ..Element::default()
    })
}
