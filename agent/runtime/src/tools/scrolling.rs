//! The tools `scroll` and `scroll_to`.

use device::{Perception, Quoted};
use events::{Action, Bounds, Point};
use replay::{Match, Spot, elements_with_text, scroller_in};
use serde::Deserialize;

use super::{Arguments, ToolError};
use crate::screen_observer::is_same_screen;
use crate::session::Session;

/// This is the limit in each direction, because a feed has no end.
const MAX_SWIPES: usize = 30;
/// A slower swipe stops where the finger does, so that nothing goes by unseen.
const SWIPE_MS: u32 = 600;

/// The side from which more content comes into view.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Direction {
    Down,
    Up,
    Left,
    Right,
}

impl Direction {
    fn of(arguments: &Arguments) -> Result<Option<Self>, ToolError> {
        arguments.optional("direction", "down, up, left or right")
    }

    /// The finger crosses the middle half of `area`.
    fn swipe_in(self, area: Bounds) -> Action {
        let ends = match self {
            Self::Down => [(0.5, 0.75), (0.5, 0.25)],
            Self::Up => [(0.5, 0.25), (0.5, 0.75)],
            Self::Right => [(0.75, 0.5), (0.25, 0.5)],
            Self::Left => [(0.25, 0.5), (0.75, 0.5)],
        };
        let [from, to] = ends.map(|(x, y)| Spot { x, y }.within(area)).map(|(x, y)| Point::new(x, y));
        Action::Swipe { from, to, duration_ms: SWIPE_MS, fast: false }
    }
}

/// Returns the bounds of the largest list, or else of the screen.
fn main_area(screen: &Perception) -> Bounds {
    let whole =
        Bounds { left: 0, top: 0, right: screen.size.width as i32, bottom: screen.size.height as i32 };
    scroller_in(&screen.elements.elements, None).map_or(whole, |list| list.bounds)
}

pub(super) async fn scroll(
    session: &Session<'_>,
    arguments: &Arguments,
    screen: &Perception,
) -> Result<String, ToolError> {
    let direction = Direction::of(arguments)?.unwrap_or(Direction::Down);
    session.device.act(&direction.swipe_in(main_area(screen))).await?;
    Ok("Scrolled.".to_owned())
}

pub(super) async fn scroll_to(
    session: &Session<'_>,
    arguments: &Arguments,
    screen: &Perception,
) -> Result<String, ToolError> {
    let words = arguments.text("text")?;
    let directions =
        Direction::of(arguments)?.map_or(vec![Direction::Down, Direction::Up], |only| vec![only]);
    let found_on = |screen: &Perception| -> Vec<_> {
        let found = elements_with_text(&screen.elements.elements, &words, Match::WholeOrPart);
        found.iter().map(|element| element.orig_bounds).collect()
    };
    let (mut screen, mut has_reached_the_ends) = (screen.clone(), true);
    for direction in directions {
        for swipes in 1..=MAX_SWIPES {
            // An element that the list's edge cuts off has its whole bounds beside the visible ones.
            if found_on(&screen).contains(&None) {
                break;
            }
            session.device.act(&direction.swipe_in(main_area(&screen))).await?;
            let before = std::mem::replace(&mut screen, session.observer.capture_unrecorded().await?);
            if is_same_screen(&before, &screen) {
                break;
            }
            has_reached_the_ends &= swipes < MAX_SWIPES;
        }
        if !found_on(&screen).is_empty() {
            return Ok(format!("{} is on the screen now.", Quoted(&words)));
        }
    }
    let how_far = if has_reached_the_ends {
        "to the end of the list".to_owned()
    } else {
        format!("{MAX_SWIPES} times")
    };
    Err(ToolError::Refused(format!(
        "no element with the text {} came by, after scrolling {how_far}",
        Quoted(&words)
    )))
}
