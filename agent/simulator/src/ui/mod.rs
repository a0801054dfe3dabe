//! Widgets, and the two things made from them: a layout dump and a picture.

mod canvas;
mod glyphs;
pub(crate) mod layout;
pub(crate) mod screenshot;
mod theme;
mod widget;

pub(crate) use material_icons::Icon;
pub(crate) use theme::{Color, Theme};
pub(crate) use widget::{Paint, Rect, Screen, Scroll, Style, Widget, Window};
