//! Loads the files that a `screen_seen` event names, and describes files that cannot be read.

use std::io::{self, ErrorKind};

use events::{Bounds, DIALOG_LINE, Element, Elements, Problem, RunFiles, Screen, ScreenSeen, decode_text};

use crate::role_of_class;

/// Normalised coordinates run from 0 to this number.
const NORMALIZED_SIZE: f64 = 1000.0;

/// Loads a screen's text and elements, and fills in the size of `seen` if only the elements file has it.
///
/// A missing elements file is no problem, because the Python tool writes none for an empty screen. Its name
/// is removed from `seen`.
pub(crate) fn load_screen(files: &RunFiles, seen: &mut ScreenSeen, problems: &mut Vec<Problem>) -> Screen {
    let mut screen = Screen::default();
    if let Some(name) = &seen.text_file {
        match files.read_text(name) {
            Ok(text) if text.contains('\r') => screen.text = Some(text.replace("\r\n", "\n")),
            Ok(text) => screen.text = Some(text),
            Err(error) => problems.push(read_problem(name, &error)),
        }
    }
    screen.has_dialog =
        screen.text.as_deref().is_some_and(|text| text.lines().any(|line| line.starts_with(DIALOG_LINE)));
    let Some(name) = &seen.elements_file else { return screen };
    match files.read(name).map(|bytes| serde_json::from_str::<Elements>(&decode_text(&bytes).0)) {
        Ok(Ok(stored)) => {
            seen.width = seen.width.or(Some(stored.screen_width).filter(|width| *width > 0));
            seen.height = seen.height.or(Some(stored.screen_height).filter(|height| *height > 0));
            screen.elements = to_pixels(stored);
            for element in &mut screen.elements {
                element.role = role_of_class(&element.class);
            }
        }
        Ok(Err(error)) => problems.push(parse_problem(name, &error)),
        Err(error) if error.kind() == ErrorKind::NotFound => seen.elements_file = None,
        Err(error) => problems.push(read_problem(name, &error)),
    }
    screen
}

fn to_pixels(
    Elements { screen_width, screen_height, coordinates_normalized, mut elements }: Elements,
) -> Vec<Element> {
    if coordinates_normalized {
        let scale =
            |value: i32, size: u32| (f64::from(value) * f64::from(size) / NORMALIZED_SIZE).round() as i32;
        let scale_bounds = |bounds: Bounds| Bounds {
            left: scale(bounds.left, screen_width),
            top: scale(bounds.top, screen_height),
            right: scale(bounds.right, screen_width),
            bottom: scale(bounds.bottom, screen_height),
        };
        for element in &mut elements {
            element.bounds = scale_bounds(element.bounds);
            element.orig_bounds = element.orig_bounds.map(scale_bounds);
        }
    }
    elements
}

/// Returns the screen of another agent's run, with a text that lists its `elements`.
pub(crate) fn screen_of_elements(mut elements: Vec<Element>) -> Screen {
    let mut text = String::new();
    for element in &mut elements {
        element.role = role_of_class(&element.class);
        let indent = "  ".repeat(element.depth as usize);
        let number = element.index.map_or("-".to_owned(), |index| format!("{index}."));
        let label = element.text.replace('\n', " ");
        text += format!("{indent}{number} {} {label}", element.class).trim_end();
        text.push('\n');
    }
    Screen { text: Some(text), elements, has_dialog: false }
}

/// Describes a failure to read the run's file `name`.
pub fn read_problem(name: &str, error: &io::Error) -> Problem {
    match error.kind() {
        ErrorKind::NotFound => Problem::in_file(name, "is missing"),
        _ => Problem::in_file(name, format!("cannot be read: {error}")),
    }
}

/// Describes a failure to parse the run's JSON file `name`.
pub(crate) fn parse_problem(name: &str, error: &serde_json::Error) -> Problem {
    let message = if error.is_eof() { "is cut short" } else { "is damaged" };
    Problem { is_cut_short: error.is_eof(), ..Problem::at_line(name, error.line(), message) }
}
