//! The launcher, the list of recent apps and the lock screen.

use super::kit::{UiKit, tile};
use super::{Action, App};
use crate::ui::{Color, Icon, Paint, Rect, Style, Widget};

const ICONS: [(App, Icon, Color); 3] = [
    (App::Settings, Icon::Settings, Color::hex(0x566274)),
    (App::Camera, Icon::PhotoCamera, Color::hex(0x20242c)),
    (App::Shop, Icon::ShoppingBag, super::shop::BRAND),
];

const fn white(size: i32) -> Style {
    Style::new(size, Color::WHITE).centre()
}

fn wallpaper(area: Rect) -> Widget {
    let disc = |color: Color| Paint::Fill {
        top: color.with_opacity(110),
        bottom: color.with_opacity(0),
        radius: 400,
    };
    Widget::new("Stack", area)
        .gradient(Color::hex(0x14286e), Color::hex(0x6a4bc4), 0)
        .paint(Rect::new(area.w - 380, area.h - 640, 640, 640), disc(Color::hex(0xff8fb1)))
        .paint(Rect::new(-240, area.h - 440, 600, 600), disc(Color::hex(0x54c8ff)))
}

pub(crate) fn launcher(kit: &UiKit) -> Widget {
    let banner = kit.full_width(84, 190);
    let weather = Widget::new("Column", banner)
        .fill(Color::WHITE.with_opacity(36), 32)
        .child(Widget::text(banner.part(32, 26, 260, 84), "24°", Style::new(72, Color::WHITE)))
        .child(Widget::text(
            banner.part(32, 120, 320, 36),
            "杭州 Hangzhou · 晴 Sunny",
            Style::new(21, Color::WHITE),
        ))
        .child(Widget::icon(banner.part(banner.w - 136, 43, 104, 104), Icon::WbSunny, Color::hex(0xffd45e)));
    let grid = kit.full_width(310, 150);
    let icons = ICONS.into_iter().zip(0..).map(|((app, icon, color), index)| {
        let bundle = app.bundle();
        let cell = grid.part(index * 123, 0, 123, 140);
        let view = Widget::new("RelativeContainer", cell)
            .id(format!("AppIconCommonView_{}.{}", bundle.name, bundle.main_ability))
            .on_tap(Action::Launch(app))
            .child(tile(cell.part(16, 4, 90, 90), icon, color))
            .child(Widget::text(cell.part(0, 102, cell.w, 28), bundle.label, white(17)));
        Widget::new("GridItem", cell).child(view)
    });
    wallpaper(kit.area).child(weather).child(Widget::new("Grid", grid).children(icons))
}

/// Builds a card for each running app, with the most recently used first.
pub(crate) fn recent_apps(kit: &UiKit) -> Widget {
    let cards = kit.state.missions.iter().zip(0..).map(|(app, index)| {
        let rect = kit.full_width(150 + index * 120, 104);
        let label = Widget::text(rect, app.bundle().label, kit.plain(24).centre());
        kit.card("Stack", rect).on_tap(Action::Launch(*app)).child(label)
    });
    let title = Widget::text(kit.full_width(84, 44), "最近任务 Recent apps", white(26));
    wallpaper(kit.area).child(title).children(cards)
}

/// Builds the lock screen. With `None` it shows the clock, and with the number of digits entered so far it
/// shows the PIN keypad.
pub(crate) fn lock_screen(kit: &UiKit, typed: Option<usize>) -> Widget {
    let root = wallpaper(kit.area).id("ScreenLockRootComponent");
    if let Some(typed) = typed {
        return root.child(keypad(kit, typed));
    }
    let clock = Widget::new("Column", kit.full_width(110, 220))
        .id("ScreenLock_Clock")
        .child(Widget::icon(kit.full_width(110, 40), Icon::Lock, Color::WHITE))
        .child(Widget::text(kit.full_width(170, 140), kit.state.clock(), white(120)));
    root.child(clock).child(Widget::text(
        kit.full_width(kit.area.h - 120, 40),
        "上滑解锁 Swipe up to unlock",
        white(21),
    ))
}

fn keypad(kit: &UiKit, typed: usize) -> Widget {
    const LETTERS: [&str; 10] = ["", "", "ABC", "DEF", "GHI", "JKL", "MNO", "PQRS", "TUV", "WXYZ"];
    let pitch = (kit.area.h / 6).min(136);
    let panel = kit.area.centred(420, pitch * 5 + 20);
    let prompt = match kit.state.wrong_pins {
        0 => "输入密码 Enter PIN",
        _ => "密码错误 Wrong PIN",
    };
    let length = kit.state.options.pin.as_ref().map_or(0, String::len);
    let dots = (0..length).map(|index| {
        let x = panel.w / 2 + 36 * index as i32 - 18 * length as i32 + 10;
        let color = Color::WHITE.with_opacity(if index < typed { 255 } else { 70 });
        Widget::new("Image", panel.part(x, 60, 16, 16)).fill(color, 8)
    });
    let keys = ('1'..='9').chain(['0']).zip((0..9).chain([10])).map(|(digit, index)| {
        let cell = panel.part(index % 3 * 140, 20 + pitch * (1 + index / 3), 140, pitch);
        let key = cell.centred(pitch - 24, pitch - 24);
        let hide_text = |text: Widget| Widget { is_text_hidden: true, ..text };
        let letters = LETTERS[usize::from(digit as u8 - b'0')];
        let caption = Widget::text(key.part(0, key.h * 2 / 3, key.w, key.h / 5), letters, white(pitch / 10));
        let mut button =
            Widget::new("Stack", key).fill(Color::WHITE.with_opacity(40), key.h).on_tap(Action::Type(digit));
        if !letters.is_empty() {
            button = button.child(hide_text(caption.id("numKeyBoard")));
        }
        button.child(hide_text(Widget::text(key.part(0, 0, key.w, key.h * 5 / 6), digit, white(pitch / 3))))
    });
    Widget::new("Flex", panel)
        .id("Digital_PSD_Input_Tip")
        .child(Widget::text(panel.part(0, 0, panel.w, 44), prompt, white(26)))
        .child(Widget::new("Row", panel.part(0, 60, panel.w, 16)).children(dots))
        .child(Widget::new("RelativeContainer", panel.part(0, pitch + 20, panel.w, pitch * 4)).children(keys))
}
