//! The products that the shop sells.

use crate::ui::{Color, Icon};

#[derive(Debug, PartialEq)]
pub(crate) struct Product {
    pub name: &'static str,
    pub tagline: &'static str,
    /// The price in yuan.
    pub price: u32,
    pub icon: Icon,
    pub color: Color,
}

const fn product(name: &'static str, tagline: &'static str, price: u32, icon: Icon, rgb: u32) -> Product {
    Product { name, tagline, price, icon, color: Color::hex(rgb) }
}

pub(crate) static PRODUCTS: [Product; 12] = [
    product("无线耳机 Headphones", "主动降噪 Noise cancelling", 399, Icon::Headphones, 0x5b6cf0),
    product("智能手表 Smart watch", "两周续航 Two-week battery", 1299, Icon::Watch, 0x12a594),
    product("机械键盘 Keyboard", "静音红轴 Quiet switches", 459, Icon::Keyboard, 0xf08c2e),
    product("无线鼠标 Mouse", "轻巧便携 Light and small", 129, Icon::Mouse, 0xd6569b),
    product("桌面音箱 Speaker", "立体声 Stereo sound", 299, Icon::Speaker, 0x3a8fe0),
    product("快速充电器 Charger", "双口快充 Two fast ports", 149, Icon::Power, 0x57a83c),
    product("护眼台灯 Desk lamp", "无级调光 Smooth dimming", 199, Icon::Light, 0xe0a91b),
    product("通勤背包 Backpack", "防泼水 Water resistant", 259, Icon::Backpack, 0x8659d6),
    product("折叠雨伞 Umbrella", "晴雨两用 For sun and rain", 69, Icon::Umbrella, 0x2aa5c9),
    product("陶瓷咖啡杯 Coffee mug", "手工上釉 Glazed by hand", 49, Icon::Coffee, 0xa9713f),
    product("室外篮球 Basketball", "耐磨防滑 Lasting grip", 139, Icon::SportsBasketball, 0xe8642c),
    product("登机箱 Suitcase", "二十英寸 Cabin size", 599, Icon::Luggage, 0x4b6584),
];

pub(crate) fn search(query: &str) -> impl Iterator<Item = &'static Product> {
    let query = query.trim().to_lowercase();
    PRODUCTS.iter().filter(move |product| product.name.to_lowercase().contains(&query))
}
