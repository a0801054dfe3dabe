//! From a layout to what a model reads and can point at. Every step is pure, and has a file.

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
use self::listing::Listing;
pub use self::node::{Node, Visibility, WindowRole};
pub(crate) use self::scene::Scene;
pub use self::screen_state::{Keyboard, ModalKind, Page};
pub use self::text::Quoted;
use self::text::ScreenText;
use crate::geometry::Rectangle;
use crate::{Size, Snapshot};

/// What the model is shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// The text alone.
    A11y,
    /// The picture, and of the text only the phone's facts.
    Screenshot,
    #[default]
    Both,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PerceiveOptions {
    pub mode: Mode,
    /// Leave out nodes that only arrange others, and let a control absorb its texts.
    pub simplify_tree: bool,
    /// Leave out what is covered or off the screen, and the keyboard's letter keys.
    pub filter_tree: bool,
    /// Positions in the text run from 0 to 1000.
    pub normalized_coordinates: bool,
}

impl Default for PerceiveOptions {
    fn default() -> Self {
        Self { mode: Mode::Both, simplify_tree: true, filter_tree: true, normalized_coordinates: false }
    }
}

/// One screen, understood. Only `text` depends on the mode and the coordinates' units.
#[derive(Clone, Debug)]
pub struct Perception {
    /// For the model. It ends with a line break.
    pub text: String,
    /// What the text lists, always in device pixels.
    pub elements: Elements,
    pub size: Size,
    pub app: Option<String>,
    pub ability: Option<String>,
    pub page: Page,
    pub modal: Option<ModalKind>,
    pub keyboard: Keyboard,
    pub locked: bool,
    /// The full tree, parents first, for assertions.
    pub nodes: Vec<Node>,
    targets: Vec<Result<Bounds, Visibility>>,
    units: Units,
}

/// What a model's coordinates are in. The picture, the text and the tools all use the same units.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Units {
    Pixels,
    Thousandths,
    Picture(Size),
}

/// Where in an element's free area to tap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TapPlacement {
    #[default]
    Centre,
    /// Anywhere in its middle part, as a person would.
    Random,
}

/// In words that a model can act on.
#[derive(Clone, Debug, Error, PartialEq, Eq)]
pub enum TargetError {
    #[error("there is no element {index} on this screen, {}", describe_index_range(*count))]
    NoSuchIndex { index: u32, count: usize },
    #[error("element {0} is covered by something else; close that first")]
    Covered(u32),
    #[error("element {0} is not on the screen; scroll to it first")]
    OffScreen(u32),
    #[error("({x}, {y}) is outside the screen, whose coordinates end at {}x{}", size.width, size.height)]
    Outside { x: i64, y: i64, size: Size },
}

fn describe_index_range(count: usize) -> String {
    if count == 0 {
        "which has no numbered elements".into()
    } else {
        format!("whose numbers run from 1 to {count}")
    }
}

/// Understands a layout as `uitest dumpLayout` or the socket gives it.
pub fn perceive(layout: &[u8], options: &PerceiveOptions) -> Result<Perception, LayoutError> {
    perceive_with(layout, options, None, None)
}

pub(crate) fn perceive_with(
    layout: &[u8],
    options: &PerceiveOptions,
    snapshot: Option<&Snapshot>,
    picture: Option<Size>,
) -> Result<Perception, LayoutError> {
    let scene = Scene::parse(layout)?;
    let Listing { elements, targets } = Listing::new(&scene, outline::outline(&scene, options));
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
            _ if options.normalized_coordinates => Units::Thousandths,
            Mode::Screenshot | Mode::Both => Units::Picture(picture.unwrap_or(size)),
            Mode::A11y => Units::Pixels,
        },
    };
    screen.text = ScreenText { screen: &screen, options, snapshot }.to_string();
    Ok(screen)
}

impl Perception {
    pub fn element(&self, index: u32) -> Result<&Element, TargetError> {
        let element = self.elements.elements.iter().find(|element| element.index == Some(index));
        element.ok_or(TargetError::NoSuchIndex { index, count: self.targets.len() })
    }

    /// The smallest numbered element at a point in device pixels.
    pub fn element_at(&self, point: Point) -> Option<&Element> {
        let is_there = |element: &&Element| {
            let in_reach = element.index.is_some_and(|index| self.targets[index as usize - 1].is_ok());
            in_reach && element.bounds.contains(point.x, point.y)
        };
        self.elements.elements.iter().filter(is_there).min_by_key(|element| element.bounds.area())
    }

    /// The field that typing would go to.
    pub fn focused_field(&self) -> Option<&Element> {
        self.elements.elements.iter().rfind(|element| element.focused)
    }

    /// A point of the element, in device pixels, that is within its scrollers, under nothing else,
    /// and on none of the controls inside it.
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
            Units::Pixels => self.size,
            Units::Thousandths => Size::new(1000, 1000),
            Units::Picture(size) => size,
        }
    }

    /// Turns coordinates that a model gave, in the units of this screen's text, into device pixels.
    pub fn to_device(&self, x: f64, y: f64) -> Result<Point, TargetError> {
        let size = self.size_in_units();
        let convert = |value: f64, from: u32, to: u32| {
            let pixel = (value * f64::from(to) / f64::from(from)).round() as i32;
            (0.0..=f64::from(from)).contains(&value).then_some(pixel.min(to as i32 - 1))
        };
        match (convert(x, size.width, self.size.width), convert(y, size.height, self.size.height)) {
            (Some(x), Some(y)) => Ok(Point { x, y }),
            _ => Err(TargetError::Outside { x: x as i64, y: y as i64, size }),
        }
    }
}
