//! The Settings app, with pages for WLAN, Bluetooth, the display and the phone's details.

use super::kit::{CONTENT_TOP, UiKit, tile};
use crate::phone::SOFTWARE_VERSION;
use crate::ui::{Color, Icon, Paint, Rect, Style, Theme, Widget};

const ROW_HEIGHT: i32 = 88;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Page {
    #[default]
    Home,
    Wlan,
    Bluetooth,
    Display,
    About,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Action {
    Open(Page),
    ToggleWlan,
    ToggleBluetooth,
    ToggleDarkMode,
}

impl From<Action> for super::Action {
    fn from(action: Action) -> Self {
        Self::Settings(action)
    }
}

#[derive(Default)]
pub(crate) struct Settings {
    pub page: Page,
    pub wlan: bool,
    pub bluetooth: bool,
    pub dark_mode: bool,
}

impl Page {
    pub fn path(self) -> &'static str {
        match self {
            Self::Home => "pages/Settings",
            Self::Wlan => "pages/Wlan",
            Self::Bluetooth => "pages/Bluetooth",
            Self::Display => "pages/Display",
            Self::About => "pages/About",
        }
    }

    fn title(self) -> &'static str {
        match self {
            Self::Home => "设置 Settings",
            Self::Wlan => "无线网络 WLAN",
            Self::Bluetooth => "蓝牙 Bluetooth",
            Self::Display => "显示和亮度 Display",
            Self::About => "关于本机 About phone",
        }
    }
}

impl Settings {
    pub fn apply(&mut self, action: Action) {
        match action {
            Action::Open(page) => self.page = page,
            Action::ToggleWlan => self.wlan = !self.wlan,
            Action::ToggleBluetooth => self.bluetooth = !self.bluetooth,
            Action::ToggleDarkMode => self.dark_mode = !self.dark_mode,
        }
    }

    pub fn widget(&self, kit: &UiKit) -> Widget {
        let items = match self.page {
            Page::Home => self.home(kit),
            Page::Wlan => {
                let networks =
                    [("Studio-5G", "已连接 Connected"), ("Guest", "开放 Open"), ("Lab-2.4G", "加密 Secured")];
                let switch = switch(kit, 0, "无线网络 WLAN", "wlan_switch", self.wlan, Action::ToggleWlan);
                if self.wlan {
                    vec![switch, value_rows(kit, ROW_HEIGHT + 20, &networks)]
                } else {
                    vec![switch]
                }
            }
            Page::Bluetooth => {
                let devices = [("Studio Buds", "已配对 Paired"), ("Desk Speaker", "可用 Available")];
                let switch = switch(
                    kit,
                    0,
                    "蓝牙 Bluetooth",
                    "bluetooth_switch",
                    self.bluetooth,
                    Action::ToggleBluetooth,
                );
                if self.bluetooth {
                    vec![switch, value_rows(kit, ROW_HEIGHT + 20, &devices)]
                } else {
                    vec![switch]
                }
            }
            Page::Display => vec![
                self.previews(kit),
                switch(
                    kit,
                    320,
                    "深色模式 Dark mode",
                    "dark_mode_switch",
                    self.dark_mode,
                    Action::ToggleDarkMode,
                ),
                value_rows(kit, 340 + ROW_HEIGHT, &[("亮度 Brightness", "60%"), ("休眠 Sleep", "30 s")]),
            ],
            Page::About => about(kit),
        };
        kit.page(self.page.title(), self.page != Page::Home).child(kit.scroll_view(
            "List",
            CONTENT_TOP,
            kit.area.h,
            items,
        ))
    }

    fn home(&self, kit: &UiKit) -> Vec<Widget> {
        let status = |on| if on { "已开启 On" } else { "已关闭 Off" };
        let owner = kit.full_width(0, 132);
        let owner = kit
            .card("Row", owner)
            .child(tile(owner.part(22, 24, 84, 84), Icon::Person, Color::hex(0x7d8bf2)))
            .child(Widget::text(
                owner.part(126, 26, 340, 42),
                "模拟手机 Simulated phone",
                kit.plain(25).bold(),
            ))
            .child(Widget::text(owner.part(126, 72, 340, 32), "本机账号 Local account", kit.muted(19)));
        let connections = [
            (Page::Wlan, Icon::Wifi, Color::BLUE, status(self.wlan)),
            (Page::Bluetooth, Icon::Bluetooth, Color::hex(0x1d8cf0), status(self.bluetooth)),
        ];
        let device = [
            (Page::Display, Icon::BrightnessMedium, Color::GREEN, ""),
            (Page::About, Icon::Info, Color::hex(0x6b7685), ""),
        ];
        vec![owner, link_rows(kit, 152, &connections), link_rows(kit, 172 + 2 * ROW_HEIGHT, &device)]
    }

    fn previews(&self, kit: &UiKit) -> Widget {
        let card = kit.full_width(0, 300);
        let choices = [
            ("浅色 Light", Theme::LIGHT, !self.dark_mode, -150),
            ("深色 Dark", Theme::DARK, self.dark_mode, 30),
        ];
        kit.card("Row", card).children(choices.map(|(name, theme, chosen, x)| {
            let frame = card.part(card.w / 2 + x, 28, 120, 206);
            let color = if chosen { kit.theme.accent } else { kit.theme.muted };
            let mut sketch = Widget::new("Image", frame)
                .fill(color, 22)
                .paint(frame.inset(4, 4), Paint::solid(theme.page, 18));
            for y in [24, 80, 136] {
                sketch = sketch.paint(frame.part(16, y, 88, 46), Paint::solid(theme.line, 10));
            }
            let caption = Widget::text(frame.part(0, 218, 120, 32), name, Style::new(19, color).centre());
            Widget::new("Column", frame.part(0, 0, 120, 250)).child(sketch).child(caption)
        }))
    }
}

fn about(kit: &UiKit) -> Vec<Widget> {
    let banner = kit.full_width(0, 240);
    let banner = Widget::new("Stack", banner)
        .gradient(Color::hex(0x14286e), Color::hex(0x6a4bc4), 24)
        .child(Widget::icon(banner.part(0, 40, banner.w, 90), Icon::Smartphone, Color::WHITE))
        .child(Widget::text(
            banner.part(0, 148, banner.w, 50),
            "模拟手机 Simulator",
            Style::new(32, Color::WHITE).bold().centre(),
        ));
    let rows = [
        ("型号 Model", kit.state.model()),
        ("软件版本 Version", SOFTWARE_VERSION),
        ("运行内存 Memory", "12 GB"),
        ("存储 Storage", "256 GB"),
    ];
    vec![banner, value_rows(kit, 260, &rows)]
}

/// Builds a card of rows with a thin line between them.
fn group<T>(kit: &UiKit, y: i32, items: &[T], row: impl Fn(Rect, &T) -> Widget) -> Widget {
    let card = kit.full_width(y, ROW_HEIGHT * items.len() as i32);
    kit.card("ListItemGroup", card).children(items.iter().zip(0..).map(|(item, index)| {
        let rect = card.part(0, index * ROW_HEIGHT, card.w, ROW_HEIGHT);
        let line = rect.part(22, 0, rect.w - 44, index.min(1));
        Widget::new("ListItem", rect).paint(line, Paint::solid(kit.theme.line, 0)).child(row(rect, item))
    }))
}

fn link_rows(kit: &UiKit, y: i32, items: &[(Page, Icon, Color, &str)]) -> Widget {
    group(kit, y, items, |rect, &(page, icon, color, status)| {
        let title_width = if status.is_empty() { 330 } else { 220 };
        let mut row = Widget::new("Row", rect)
            .on_tap(Action::Open(page))
            .child(tile(rect.part(22, 20, 48, 48), icon, color))
            .child(Widget::text(rect.part(88, 26, title_width, 36), page.title(), kit.plain(23)));
        if !status.is_empty() {
            row = row.child(Widget::text(rect.part(rect.w - 180, 26, 124, 36), status, kit.muted(19).end()));
        }
        row.child(Widget::icon(rect.part(rect.w - 48, 29, 30, 30), Icon::ChevronRight, kit.theme.muted))
    })
}

fn value_rows(kit: &UiKit, y: i32, items: &[(&str, &str)]) -> Widget {
    group(kit, y, items, |rect, &(name, value)| {
        Widget::new("Row", rect)
            .child(Widget::text(rect.part(22, 26, 210, 36), name, kit.plain(23)))
            .child(Widget::text(rect.part(236, 26, rect.w - 258, 36), value, kit.muted(20).end()))
    })
}

fn switch(kit: &UiKit, y: i32, name: &str, id: &str, on: bool, action: Action) -> Widget {
    let row = kit.full_width(y, ROW_HEIGHT);
    let track = row.part(row.w - 94, 24, 72, 40);
    let toggle = Widget { checked: Some(on), ..Widget::new("Toggle", track) }
        .id(id)
        .fill(if on { kit.theme.accent } else { kit.theme.line }, 20)
        .paint(track.part(if on { 36 } else { 4 }, 4, 32, 32), Paint::solid(Color::WHITE, 16))
        .on_tap(action);
    kit.card("Row", row).child(Widget::text(row.part(22, 26, 320, 36), name, kit.plain(23))).child(toggle)
}
