//! Loading the files that a `screen_seen` names.

use std::io::ErrorKind;

use events::{Bounds, Elements, Problem, RunFiles, Screen, ScreenSeen, decode_text};

/// Also fills in the size of `seen`, if only its elements file knows it. An elements file that
/// does not exist is forgotten, since none is written for an empty screen.
pub fn load_screen(files: &RunFiles, seen: &mut ScreenSeen, problems: &mut Vec<Problem>) -> Screen {
    let mut screen = Screen::default();
    if let Some(name) = &seen.text_file {
        match files.read_text(name) {
            Ok(text) if text.contains('\r') => screen.text = Some(text.replace("\r\n", "\n")),
            Ok(text) => screen.text = Some(text),
            Err(error) => problems.push(unreadable(name, &error)),
        }
    }
    screen.has_dialog = screen.text.as_deref().is_some_and(|text| text.contains("\nModal: dialog"));
    let Some(name) = &seen.elements_file else { return screen };
    match files.read(name).map(|bytes| serde_json::from_str::<Elements>(&decode_text(&bytes).0)) {
        Ok(Ok(stored)) => {
            seen.width = seen.width.or(Some(stored.screen_width).filter(|width| *width > 0));
            seen.height = seen.height.or(Some(stored.screen_height).filter(|height| *height > 0));
            screen.elements = in_pixels(stored);
            for element in &mut screen.elements {
                element.role = crate::role_of_class(&element.class);
            }
        }
        Ok(Err(error)) => problems.push(damaged(name, &error)),
        Err(error) if error.kind() == ErrorKind::NotFound => seen.elements_file = None,
        Err(error) => problems.push(unreadable(name, &error)),
    }
    screen
}

fn in_pixels(mut stored: Elements) -> Vec<events::Element> {
    if stored.coordinates_normalized {
        let scale = |value: i32, size: u32| (f64::from(value) * f64::from(size) / 1000.0).round() as i32;
        let all_bounds = stored
            .elements
            .iter_mut()
            .flat_map(|element| element.orig_bounds.iter_mut().chain([&mut element.bounds]));
        for bounds in all_bounds {
            *bounds = Bounds {
                left: scale(bounds.left, stored.screen_width),
                top: scale(bounds.top, stored.screen_height),
                right: scale(bounds.right, stored.screen_width),
                bottom: scale(bounds.bottom, stored.screen_height),
            };
        }
    }
    stored.elements
}

pub fn unreadable(name: &str, error: &std::io::Error) -> Problem {
    match error.kind() {
        ErrorKind::NotFound => Problem::in_file(name, "is missing"),
        _ => Problem::in_file(name, format!("cannot be read: {error}")),
    }
}

pub fn damaged(name: &str, error: &serde_json::Error) -> Problem {
    let message = if error.is_eof() { "is cut short" } else { "is damaged" };
    Problem { is_cut_short: error.is_eof(), ..Problem::at_line(name, error.line(), message) }
}
