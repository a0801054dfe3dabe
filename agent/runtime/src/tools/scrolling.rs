//! The tools `scroll` and `scroll_to`, and the swipe with which a replay scrolls too.

use device::{Perception, Quoted};
use events::{Action, Bounds, Point};
use replay::{RelativePoint, TextMatch, elements_with_text, find_scroll_container};

use super::ToolError;
use super::call::{ScrollArguments, ScrollDirection, ScrollToArguments};
use crate::screen_observer::{is_same_screen, screen_bounds};
use crate::session::Session;

/// A search stops after this many swipes in one direction, because a feed has no end.
pub(crate) const MAX_SWIPES: usize = 30;
/// A swipe this slow stops where the finger does, so that no item scrolls past without being read.
const SWIPE_MS: u32 = 600;

impl ScrollDirection {
    /// Returns a swipe that crosses the middle half of `area`.
    pub fn swipe_in(self, area: Bounds) -> Action {
        let ends = match self {
            Self::Down => [(0.5, 0.75), (0.5, 0.25)],
            Self::Up => [(0.5, 0.25), (0.5, 0.75)],
            Self::Right => [(0.75, 0.5), (0.25, 0.5)],
            Self::Left => [(0.25, 0.5), (0.75, 0.5)],
        };
        let [from, to] =
            ends.map(|(x, y)| RelativePoint { x, y }.to_pixels(area)).map(|(x, y)| Point::new(x, y));
        Action::Swipe { from, to, duration_ms: SWIPE_MS, fast: false }
    }
}

/// Returns the bounds of the largest list, or of the screen if it has no list.
fn main_area(screen: &Perception) -> Bounds {
    find_scroll_container(&screen.elements.elements, None).map_or(screen_bounds(screen), |list| list.bounds)
}

pub(super) async fn scroll(
    session: &Session<'_>,
    arguments: &ScrollArguments,
    screen: &Perception,
) -> Result<String, ToolError> {
    let direction = arguments.direction.unwrap_or(ScrollDirection::Down);
    session.device.act(&direction.swipe_in(main_area(screen))).await?;
    Ok("Scrolled.".to_owned())
}

pub(super) async fn scroll_to(
    session: &Session<'_>,
    arguments: &ScrollToArguments,
    screen: &Perception,
) -> Result<String, ToolError> {
    let text = &arguments.text;
    let directions = match arguments.direction {
        Some(only) => vec![only],
        None => vec![ScrollDirection::Down, ScrollDirection::Up],
    };
    let mut screen = screen.clone();
    let mut has_reached_the_ends = true;
    for direction in directions {
        for swipes in 1..=MAX_SWIPES {
            let found = elements_with_text(&screen.elements.elements, text, TextMatch::WholeOrPart);
            // Only an element that the list's edge cuts off has `orig_bounds`.
            if found.iter().any(|element| element.orig_bounds.is_none()) {
                break;
            }
            session.device.act(&direction.swipe_in(main_area(&screen))).await?;
            let before = std::mem::replace(&mut screen, session.observer.capture_unrecorded().await?);
            if is_same_screen(&before, &screen) {
                break;
            }
            has_reached_the_ends &= swipes < MAX_SWIPES;
        }
        if !elements_with_text(&screen.elements.elements, text, TextMatch::WholeOrPart).is_empty() {
            return Ok(format!("{} is on the screen now.", Quoted(text)));
        }
    }
    let how_far = if has_reached_the_ends {
        "to the end of the list".to_owned()
    } else {
        format!("{MAX_SWIPES} times")
    };
    Err(ToolError::Refused(format!(
        "no element with the text {} came by, after scrolling {how_far}",
        Quoted(text)
    )))
}
