//! Step 7: writes the screen text. Text from an app is escaped, so that it cannot start a line or form a tag
//! of the prompt.

use std::fmt::{self, Write};

use events::{Bounds, DIALOG_LINE, Element};

use super::{CoordinateUnits, Keyboard, ModalKind, PerceiveOptions, Perception, PerceptionMode, Visibility};
use crate::ScreenSnapshot;

const MAX_LABEL_CHARS: usize = 2_000;
const MAX_IDENTIFIER_CHARS: usize = 120;
/// The list of elements is cut off once it is longer than this.
const MAX_BYTES: usize = 40_000;
const MAX_INDENT_DEPTH: u32 = 24;
const MAX_BACKGROUND_APPS: usize = 5;

pub(super) struct ScreenText<'a> {
    pub screen: &'a Perception,
    pub options: &'a PerceiveOptions,
    pub snapshot: Option<&'a ScreenSnapshot>,
}

impl fmt::Display for ScreenText<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_facts(out)?;
        if self.options.mode == PerceptionMode::Screenshot {
            return Ok(());
        }
        let elements = &self.screen.elements.elements;
        let mut lines = String::new();
        for (position, element) in elements.iter().enumerate() {
            if lines.len() > MAX_BYTES {
                writeln!(lines, "({} more elements are left out)", elements.len() - position)?;
                break;
            }
            self.write_element(&mut lines, element)?;
        }
        write!(out, "\n{lines}")
    }
}

impl ScreenText<'_> {
    fn write_facts(&self, out: &mut impl Write) -> fmt::Result {
        let screen = self.screen;
        if let Some(app) = &screen.app {
            writeln!(out, "App: {}", Identifier(app))?;
        }
        if let Some(path) = &screen.page.path {
            writeln!(out, "Page: {}", Identifier(path))?;
        }
        if let Some(title) = &screen.page.title {
            writeln!(out, "Title: {}", Quoted(title))?;
        }
        if let Some(tab) = &screen.page.tab {
            writeln!(out, "Tab: {}", Quoted(tab))?;
        }
        match screen.units {
            CoordinateUnits::Picture(size) => writeln!(out, "Screen: {size}")?,
            CoordinateUnits::Thousandths => {
                writeln!(out, "Screen: {}\nCoordinates: 0-1000 on both axes", screen.size)?
            }
            CoordinateUnits::Pixels => writeln!(out, "Screen: {}", screen.size)?,
        }
        if screen.size.width > screen.size.height {
            writeln!(out, "Orientation: landscape")?;
        }
        if screen.locked {
            writeln!(out, "Locked: yes")?;
        }
        match screen.keyboard {
            Keyboard::Hidden => {}
            Keyboard::Visible => writeln!(out, "Keyboard: visible")?,
            Keyboard::Secure => writeln!(out, "Keyboard: visible (secure; screenshots are black)")?,
        }
        match screen.modal {
            None | Some(ModalKind::Toast) => {}
            Some(ModalKind::Dialog) => writeln!(out, "{DIALOG_LINE}")?,
            Some(modal) => writeln!(out, "Modal: {}", modal.as_str())?,
        }
        let Some(snapshot) = self.snapshot else { return Ok(()) };
        if let Some(fold) = snapshot.fold {
            writeln!(out, "Fold: {}", fold.as_str())?;
        }
        let background_apps = snapshot.back_stack.iter().filter(|task| Some(*task) != screen.app.as_ref());
        let background_apps: Vec<_> =
            background_apps.take(MAX_BACKGROUND_APPS).map(|task| Identifier(task).to_string()).collect();
        // Within an app, the other tasks are of no use to a model and would be repeated with every screen.
        if !background_apps.is_empty() && screen.app.as_deref().is_none_or(|app| app == events::LAUNCHER) {
            writeln!(out, "Background apps: {}", background_apps.join(", "))?;
        }
        if snapshot.moving {
            writeln!(out, "Moving: the screen was still changing")?;
        }
        Ok(())
    }

    fn write_element(&self, out: &mut String, element: &Element) -> fmt::Result {
        write!(out, "{:1$}", "", element.depth.min(MAX_INDENT_DEPTH) as usize * 2)?;
        match element.index {
            Some(index) => write!(out, "{index}. {}", Identifier(class_name(&element.class)))?,
            None => write!(out, "· {}", Identifier(class_name(&element.class)))?,
        }
        if !element.text.is_empty() {
            write!(out, " {}", Quoted(&element.text))?;
        }
        let needs_id = element.is_editable() || (element.text.is_empty() && element.index.is_some());
        if needs_id && !element.id.is_empty() {
            write!(out, " #{}", Identifier(strip_random_suffix(&element.id)))?;
        }
        if let Some(hint) = &element.placeholder {
            write!(out, " hint={}", Quoted(hint))?;
        }
        if element.index.is_some() || element.scrollable {
            write!(out, " ({})", self.position(element.bounds))?;
        }
        let unreachable_reason =
            element.index.and_then(|index| self.screen.targets[index as usize - 1].err());
        let marks = [
            (element.checked == Some(true), "checked"),
            (element.checked == Some(false), "unchecked"),
            (element.selected, "selected"),
            (element.highlighted, "highlighted"),
            (element.disabled, "disabled"),
            (element.focused, "focused"),
            (element.scrollable, "scrollable"),
            (element.orig_bounds.is_some(), "clipped"),
            (unreachable_reason == Some(Visibility::Covered), "covered"),
            (unreachable_reason == Some(Visibility::OffScreen), "offscreen"),
        ];
        for (applies, mark) in marks {
            if applies {
                write!(out, " {mark}")?;
            }
        }
        writeln!(out)
    }

    fn position(&self, bounds: Bounds) -> Bounds {
        let from = self.screen.size;
        let to = self.screen.size_in_units();
        let scale = |value: i32, from: u32, to: u32| {
            (f64::from(value) * f64::from(to) / f64::from(from)).round() as i32
        };
        Bounds {
            left: scale(bounds.left, from.width, to.width),
            top: scale(bounds.top, from.height, to.height),
            right: scale(bounds.right, from.width, to.width),
            bottom: scale(bounds.bottom, from.height, to.height),
        }
    }
}

/// Returns the class to show. ArkUI reports an app's own components as `__Common__`, which is shown as
/// `View`.
fn class_name(class: &str) -> &str {
    if class.is_empty() || class == "__Common__" { "View" } else { class }
}

/// Removes a final UUID or long hexadecimal number, which tells a model nothing.
fn strip_random_suffix(id: &str) -> &str {
    let stem = id.trim_end_matches(|character: char| character.is_ascii_hexdigit() || character == '-');
    match stem.strip_suffix(['_', '.', ':']) {
        Some(name) if id.len() - stem.len() >= 16 && !name.is_empty() => name,
        _ => id,
    }
}

/// Prints a class, id, bundle name or path as one word, with `_` in place of any unsafe character.
struct Identifier<'a>(&'a str);

impl fmt::Display for Identifier<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_harmless = |character: char| character.is_alphanumeric() || "_-./:@$".contains(character);
        for character in self.0.chars().take(MAX_IDENTIFIER_CHARS) {
            out.write_char(if is_harmless(character) { character } else { '_' })?;
        }
        Ok(())
    }
}

/// Prints text from a phone as a JSON string that stays on one line and contains no `<`. The text can then
/// imitate neither a line nor a tag of a prompt. Very long text is truncated.
pub struct Quoted<'a>(pub &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_char('"')?;
        let mut characters = self.0.chars();
        for character in characters.by_ref().take(MAX_LABEL_CHARS) {
            match character {
                '"' | '\\' => write!(out, "\\{character}")?,
                '\n' => out.write_str("\\n")?,
                '\r' => out.write_str("\\r")?,
                '\t' => out.write_str("\\t")?,
                _ if character.is_control() || matches!(character, '<' | '\u{2028}' | '\u{2029}') => {
                    write!(out, "\\u{:04x}", character as u32)?;
                }
                _ => out.write_char(character)?,
            }
        }
        out.write_str(if characters.next().is_some() { "…\"" } else { "\"" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_long_hexadecimal_suffix_is_removed_from_an_id() {
        let check = |id, expected| assert_eq!(strip_random_suffix(id), expected);
        check("card_3f2504e0-4f89-11d3-9a0c-0305e82c3301", "card");
        check("row:0123456789abcdef", "row");
        check("row_12", "row_12");
        check("_0123456789abcdef", "_0123456789abcdef");
        check("facade", "facade");
    }
}
