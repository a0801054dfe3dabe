//! The Camera app, which has a viewfinder and a shutter. It stays upright when the phone is rotated.

use super::Action;
use super::kit::UiKit;
use crate::ui::{Color, Icon, Paint, Rect, Style, Widget};

pub(crate) fn page(kit: &UiKit) -> Widget {
    let view = Rect::new(0, 110, kit.area.w, 740);
    let finder = Widget::new("XComponent", view)
        .id("viewfinder")
        .gradient(Color::hex(0x5aa9f0), Color::hex(0xffd9b0), 0)
        .paint(view.part(view.w - 190, 110, 96, 96), Paint::solid(Color::hex(0xfff3c4), 48))
        .paint(
            view.part((view.w - 580) / 2, 220, 580, 580),
            Paint::Icon(Icon::Landscape, Color::hex(0x3d6a7a)),
        )
        .paint(view.part(0, 650, view.w, 90), Paint::solid(Color::hex(0x2b4f4a), 0));
    let ring = kit.full_width(960, 116).centred(116, 116);
    let shutter = Widget::new("Button", ring)
        .id("shutter")
        .described("快门 Shutter")
        .fill(Color::WHITE, 58)
        .paint(ring.inset(5, 5), Paint::solid(Color::BLACK, 58))
        .paint(ring.inset(11, 11), Paint::solid(Color::WHITE, 58))
        .on_tap(Action::Shutter);
    let mode = Widget::text(
        kit.full_width(884, 40),
        "拍照 Photo",
        Style::new(22, Color::hex(0xffd45e)).bold().centre(),
    );
    Widget::new("Column", kit.area).fill(Color::BLACK, 0).child(finder).child(mode).child(shutter)
}
