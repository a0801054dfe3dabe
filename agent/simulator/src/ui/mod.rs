//! Widgets, and the layout dumps and screenshots that are made from them.

mod canvas;
mod glyphs;
pub(crate) mod layout;
pub(crate) mod screenshot;
mod theme;
mod widget;

pub(crate) use material_icons::Icon;
pub(crate) use theme::{Color, Theme};
pub(crate) use widget::{Paint, Rect, Screen, Scroll, Style, Widget, Window};
