//! The widgets that the system draws over apps: the status bar, keyboards, toasts and system dialogs.

use super::Action;
use super::kit::{STATUS_BAR_HEIGHT, UiKit};
use crate::ui::{Color, Icon, Paint, Rect, Style, Widget};

/// A system dialog, which has its own window.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum SystemDialog {
    Chooser,
    CannotOpen,
}

impl SystemDialog {
    pub fn widget(self, kit: &UiKit) -> Widget {
        let accent = kit.theme.accent;
        match self {
            Self::Chooser => kit.dialog(
                "选择打开方式 Open with",
                "没有默认应用 No default app is set",
                &[("电话 Phone", accent, Action::Back), ("取消 Cancel", kit.theme.muted, Action::Back)],
            ),
            Self::CannotOpen => kit.dialog(
                "无法打开 Cannot open",
                "没有可用的应用 No app can open this",
                &[("知道了 OK", accent, Action::Back)],
            ),
        }
    }
}

pub(crate) fn status_bar(kit: &UiKit, text_color: Color) -> Widget {
    let bar = Rect::new(0, 0, kit.area.w, STATUS_BAR_HEIGHT);
    let settings = &kit.state.settings;
    let symbols = [
        (Icon::BatteryFull, true),
        (Icon::SignalCellularAlt, true),
        (Icon::Wifi, settings.wlan),
        (Icon::Bluetooth, settings.bluetooth),
    ];
    let symbols = symbols.into_iter().filter(|(_, shown)| *shown).zip(0..);
    let symbols = symbols.map(|((icon, _), index)| {
        Widget::icon(bar.part(bar.w - 52 - 30 * index, 14, 24, 24), icon, text_color)
    });
    let clock = Widget::text(bar.part(30, 10, 90, 32), kit.state.clock(), Style::new(21, text_color).bold());
    Widget::new("RelativeContainer", bar)
        .id("StatusBarComponent_RelativeContainer_container")
        .child(clock.id("ClockStatusView"))
        .child(Widget::new("Row", bar.part(bar.w - 150, 10, 130, 32)).children(symbols))
}

pub(crate) fn toast(text: &str, visible: Rect) -> Widget {
    let pill = Rect::new((visible.w - 440) / 2, visible.bottom() - 210, 440, 58);
    let message = Widget::text(pill.inset(16, 0), text, Style::new(20, Color::WHITE).centre());
    Widget::new("Toast", pill).fill(Color::hex(0x30343b).with_opacity(240), 29).child(message)
}

pub(crate) fn keyboard_area(screen: Rect) -> Rect {
    let height = screen.h / 3;
    Rect::new(0, screen.h - height, screen.w, height)
}

/// Builds the on-screen keyboard. The secure keyboard draws its keys on one canvas, so they have no nodes in
/// the layout.
pub(crate) fn keyboard(kit: &UiKit, secure: bool) -> Widget {
    let area = keyboard_area(kit.area);
    let head = area.h / 7;
    let unit = (area.w - 10) / 20;
    let board = area.part(0, head, area.w, area.h - head);
    let pitch = board.h * 2 / 9;
    let key = |row: i32, start: i32, units: i32, label: &str, action: Action| {
        let rect = board.part(5 + start * unit, row * pitch, units * unit, pitch).inset(4, pitch / 12);
        let text = Widget::text(rect, label, kit.plain(pitch / 3).centre());
        Widget::new("Stack", rect).fill(kit.theme.card, 10).on_tap(action).child(text)
    };
    let mut keys = Vec::new();
    for (row, indent, letters) in [(0, 0, "qwertyuiop"), (1, 1, "asdfghjkl"), (2, 2, "zxcvbnm")] {
        for (letter, index) in letters.chars().zip(0..) {
            keys.push(key(row, indent + 2 * index, 2, &letter.to_string(), Action::Type(letter)));
        }
    }
    keys.extend([
        key(2, 16, 4, "删除", Action::Backspace),
        key(3, 0, 3, ",", Action::Type(',')),
        key(3, 3, 10, "空格", Action::Type(' ')),
        key(3, 13, 3, ".", Action::Type('.')),
        key(3, 16, 4, "完成", Action::Enter),
    ]);
    let hide = Widget::icon(area.part(area.w - 60, 4, 36, head - 8), Icon::KeyboardHide, kit.theme.muted);
    let panel =
        Widget::new("Column", area).fill(kit.theme.line, 0).child(hide.id("hideButton").on_tap(Action::Back));
    if secure {
        let title = Widget::text(area.part(24, 0, 360, head), "安全键盘 Secure keyboard", kit.muted(18));
        panel.child(title).child(
            Widget::new("Canvas", board).id("CanvasKeyboard").paint(board, Paint::solid(kit.theme.card, 0)),
        )
    } else {
        panel.child(Widget::new("Column", board).children(keys))
    }
}
