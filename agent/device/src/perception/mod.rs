//! Turns a layout into the text that a model reads and the elements that it can act on.
//!
//! The work has seven steps. Each is pure, and has its own module:
//!
//! 1. `layout` parses uitest's JSON into a list of nodes.
//! 2. `windows` finds each window's role and the drawing order.
//! 3. `scene` works out what is visible and what a tap can reach.
//! 4. `screen_state` finds the app, the page, the overlays and the keyboard.
//! 5. `outline` reduces the tree to texts, controls and important containers.
//! 6. `listing` numbers the elements.
//! 7. `text` writes the screen text.

mod layout;
mod listing;
mod node;
mod outline;
mod scene;
mod screen_state;
mod text;
mod windows;

use events::{Bounds, Element, Elements, Point};
use serde::{Deserialize, Serialize};
use thiserror::Error;

pub use self::layout::LayoutError;
use self::listing::ElementListing;
pub use self::node::{LayoutNode, Visibility, WindowRole};
pub(crate) use self::scene::LayeredLayout;
pub use self::screen_state::{Keyboard, ModalKind, Page};
pub use self::text::Quoted;
use self::text::ScreenText;
use crate::geometry::BoundsGeometry;
use crate::{ScreenSnapshot, Size};

/// The form in which the screen is shown to the model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PerceptionMode {
    /// The model gets the screen text and no picture.
    A11y,
    /// The model gets the picture and the header of the screen text, without the list of elements.
    Screenshot,
    /// The model gets the screen text, and a picture with numbered boxes.
    #[default]
    Both,
}

/// The options that decide what the screen text contains.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PerceiveOptions {
    /// Whether the model gets the text, the picture or both.
    pub mode: PerceptionMode,
    /// Whether to leave out nodes that only arrange other nodes, and to merge a control's texts into the
    /// control.
    pub simplify_tree: bool,
    /// Whether to leave out nodes that are covered or off the screen, and to list the keyboard's letter keys
    /// on one line.
    pub filter_tree: bool,
    /// Whether positions in the text run from 0 to 1000 instead of being pixels.
    pub normalized_coordinates: bool,
}

impl Default for PerceiveOptions {
    fn default() -> Self {
        Self {
            mode: PerceptionMode::Both,
            simplify_tree: true,
            filter_tree: true,
            normalized_coordinates: false,
        }
    }
}

/// Everything that is derived from one layout. Of the public fields, only `text` depends on the mode and on
/// the units of the coordinates.
#[derive(Clone, Debug)]
pub struct Perception {
    /// The screen text for the model. It ends with a line break.
    pub text: String,
    /// The elements that the text lists, always in device pixels.
    pub elements: Elements,
    /// The screen's size in device pixels.
    pub size: Size,
    /// The bundle name of the app in front.
    pub app: Option<String>,
    /// The name of the ability in front.
    pub ability: Option<String>,
    /// The page that the app shows.
    pub page: Page,
    /// The topmost overlay, if there is one. A toast counts only if there is no dialog, sheet, menu or popup.
    pub modal: Option<ModalKind>,
    /// Whether the on-screen keyboard is shown.
    pub keyboard: Keyboard,
    /// Whether the lock screen is shown.
    pub locked: bool,
    /// Every node of the layout, with parents before their children. Assertions use this list.
    pub nodes: Vec<LayoutNode>,
    /// For each numbered element, the area in which to tap it, or the reason why it cannot be tapped.
    targets: Vec<Result<Bounds, Visibility>>,
    units: CoordinateUnits,
}

/// The units of a model's coordinates. The picture, the text and the tools all use the same units.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum CoordinateUnits {
    Pixels,
    Thousandths,
    Picture(Size),
}

/// How to choose the point to tap within an element's uncovered area.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TapPlacement {
    /// Tap the centre of the area.
    #[default]
    Centre,
    /// Tap a random point in the middle part of the area, as a person would.
    Random,
}

/// The reason why an element or a point cannot be tapped. The messages are written for a model to act on.
#[derive(Clone, Debug, Error, PartialEq, Eq)]
pub enum TargetError {
    /// No element has this number.
    #[error("there is no element {index} on this screen, {}", describe_index_range(*count))]
    NoSuchIndex {
        /// The number that was asked for.
        index: u32,
        /// How many numbered elements the screen has.
        count: usize,
    },
    /// The element with this number is under something else.
    #[error("element {0} is covered by something else; close that first")]
    Covered(u32),
    /// The element with this number is not on the screen.
    #[error("element {0} is not on the screen; scroll to it first")]
    OffScreen(u32),
    /// The point is outside the screen.
    #[error("({x}, {y}) is outside the screen, whose coordinates end at {}x{}", size.width, size.height)]
    Outside {
        /// The horizontal coordinate that the model gave.
        x: i64,
        /// The vertical coordinate that the model gave.
        y: i64,
        /// The screen's size in the model's units.
        size: Size,
    },
}

fn describe_index_range(count: usize) -> String {
    if count == 0 {
        "which has no numbered elements".into()
    } else {
        format!("whose numbers run from 1 to {count}")
    }
}

/// Makes a [`Perception`] from a layout, which is the JSON of `uitest dumpLayout` or of the uitest socket.
pub fn perceive(layout: &[u8], options: &PerceiveOptions) -> Result<Perception, LayoutError> {
    perceive_with(layout, options, None, None)
}

/// Like [`perceive`], but adds the facts of `snapshot` to the text, and gives coordinates in the pixels of a
/// picture of the size `picture`.
pub(crate) fn perceive_with(
    layout: &[u8],
    options: &PerceiveOptions,
    snapshot: Option<&ScreenSnapshot>,
    picture: Option<Size>,
) -> Result<Perception, LayoutError> {
    let scene = LayeredLayout::parse(layout)?;
    let ElementListing { elements, targets } = ElementListing::new(&scene, outline::outline(&scene, options));
    let size = scene.layout.size;
    let mut screen = Perception {
        text: String::new(),
        elements: Elements {
            screen_width: size.width,
            screen_height: size.height,
            coordinates_normalized: false,
            elements,
        },
        size,
        app: scene.app().map(Into::into),
        ability: scene.window_attribute(|window| &window.ability),
        page: scene.page(),
        modal: scene.modal(),
        keyboard: scene.keyboard(),
        locked: scene.is_locked(),
        nodes: scene.layout.nodes,
        targets,
        units: match options.mode {
            _ if options.normalized_coordinates => CoordinateUnits::Thousandths,
            PerceptionMode::Screenshot | PerceptionMode::Both => {
                CoordinateUnits::Picture(picture.unwrap_or(size))
            }
            PerceptionMode::A11y => CoordinateUnits::Pixels,
        },
    };
    screen.text = ScreenText { screen: &screen, options, snapshot }.to_string();
    Ok(screen)
}

impl Perception {
    /// Returns the element that has the number `index` in the screen text.
    pub fn element(&self, index: u32) -> Result<&Element, TargetError> {
        let element = self.elements.elements.iter().find(|element| element.index == Some(index));
        element.ok_or(TargetError::NoSuchIndex { index, count: self.targets.len() })
    }

    /// Returns the smallest numbered element that can be tapped and contains `point`, which is in device
    /// pixels.
    pub fn element_at(&self, point: Point) -> Option<&Element> {
        let is_there = |element: &&Element| {
            let in_reach = element.index.is_some_and(|index| self.targets[index as usize - 1].is_ok());
            in_reach && element.bounds.contains(point.x, point.y)
        };
        self.elements.elements.iter().filter(is_there).min_by_key(|element| element.bounds.area())
    }

    /// Returns the field that would receive typed text.
    pub fn focused_field(&self) -> Option<&Element> {
        self.elements.elements.iter().rfind(|element| element.focused)
    }

    /// Returns a point at which to tap the element `index`, in device pixels. The point is inside the
    /// element's scrolling containers, is not covered, and avoids the controls inside the element.
    pub fn tap_point(&self, index: u32, placement: TapPlacement) -> Result<Point, TargetError> {
        self.element(index)?;
        let area = self.targets[index as usize - 1].map_err(|visibility| match visibility {
            Visibility::OffScreen => TargetError::OffScreen(index),
            Visibility::Covered | Visibility::Visible => TargetError::Covered(index),
        })?;
        let spread = |length: i32| {
            if placement == TapPlacement::Random { fastrand::i32(-length / 4..=length / 4) } else { 0 }
        };
        let centre = area.centre();
        Ok(Point::new(centre.x + spread(area.width()), centre.y + spread(area.height())))
    }

    fn size_in_units(&self) -> Size {
        match self.units {
            CoordinateUnits::Pixels => self.size,
            CoordinateUnits::Thousandths => Size::new(1000, 1000),
            CoordinateUnits::Picture(size) => size,
        }
    }

    /// Turns coordinates that a model gave, in the units of this screen's text, into device pixels.
    pub fn to_device(&self, x: f64, y: f64) -> Result<Point, TargetError> {
        let size = self.size_in_units();
        let convert = |value: f64, from: u32, to: u32| {
            let pixel = (value * f64::from(to) / f64::from(from)).round() as i32;
            let is_on_screen = (0.0..=f64::from(from)).contains(&value);
            is_on_screen.then_some(pixel.min(to as i32 - 1))
        };
        match (convert(x, size.width, self.size.width), convert(y, size.height, self.size.height)) {
            (Some(x), Some(y)) => Ok(Point { x, y }),
            _ => Err(TargetError::Outside { x: x as i64, y: y as i64, size }),
        }
    }
}
