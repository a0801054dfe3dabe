//! Builds the widgets of the shop's pages.

use super::catalogue::{self, PRODUCTS, Product};
use super::{Action, BRAND, Page};
use crate::apps::kit::{CONTENT_TOP, UiKit, tile};
use crate::apps::{self, Field};
use crate::ui::{Color, Icon, Paint, Rect, Style, Widget};

const BOTTOM_BAR_HEIGHT: i32 = 104;
const ITEM_HEIGHT: i32 = 150;
const PRICE_STYLE: Style = Style::new(26, BRAND).bold();

/// Returns the current page, followed by any open dialogs.
pub(crate) fn widget(kit: &UiKit) -> Vec<Widget> {
    let mut page = match kit.state.shop.page() {
        Page::Home if kit.state.options.switches.reversed_list => {
            list_page(kit, "商城 Shop", false, listing(kit, PRODUCTS.iter().rev()))
        }
        Page::Home => list_page(kit, "商城 Shop", false, listing(kit, PRODUCTS.iter())),
        Page::Results { failed } => list_page(kit, "搜索结果 Results", true, results(kit, failed)),
        Page::Product(product) => details(kit, product),
        Page::Cart => cart(kit),
        Page::Checkout { failed } => checkout(kit, failed),
        Page::Order { total } => order(kit, total),
        Page::Account => account(kit),
        Page::Login { refused } => login(kit, refused),
    };
    if let Some(advert) = &kit.state.options.switches.advert {
        let rect = Rect::new(200, 48, kit.area.w - 224, 16);
        page = page.child(Widget::text(rect, advert, kit.muted(13).end()));
    }
    let mut widgets = vec![page];
    if kit.state.shop.is_confirming_empty {
        let buttons = [
            ("取消 Cancel", kit.theme.muted, apps::Action::Back),
            ("确定 Confirm", Color::RED, Action::Empty.into()),
        ];
        widgets.push(kit.dialog(
            "清空购物车？Empty the cart?",
            "此操作无法撤销 This cannot be undone",
            &buttons,
        ));
    }
    if let Some(title) = &kit.state.shop.pop_up {
        widgets.push(kit.dialog(title, "", &[("关闭 Close", BRAND, apps::Action::Back)]));
    }
    widgets
}

fn bar(kit: &UiKit) -> Rect {
    Rect::new(0, kit.area.h - BOTTOM_BAR_HEIGHT, kit.area.w, BOTTOM_BAR_HEIGHT)
}

/// Builds a page's scrolling content, which is between its title and its bottom bar.
fn body(kit: &UiKit, items: Vec<Widget>) -> Widget {
    kit.scroll_view("Scroll", CONTENT_TOP, bar(kit).y, items)
}

fn tabs(kit: &UiKit, current: Page) -> Widget {
    let bar = bar(kit);
    let count: u32 = kit.state.shop.cart.iter().map(|(_, count)| count).sum();
    let tabs = [
        (Page::Home, "tab_home", "首页 Home", Icon::Storefront),
        (Page::Cart, "tab_cart", "购物车 Cart", Icon::ShoppingCart),
        (Page::Account, "tab_account", "我的 Account", Icon::Person),
    ];
    let tabs = tabs.into_iter().zip(0..).map(|((page, id, name, icon), index)| {
        let cell = bar.part(index * bar.w / 3, 0, bar.w / 3, bar.h);
        let selected = page == current;
        let color = if selected { BRAND } else { kit.theme.muted };
        let badge = Widget::new("Text", cell.part(cell.w / 2 + 10, 8, 26, 26))
            .fill(Color::RED, 13)
            .label(count.to_string(), Style::new(16, Color::WHITE).bold().centre());
        let tab = Widget { selected, ..Widget::new("Column", cell) }
            .id(id)
            .on_tap(Action::Tab(page))
            .child(Widget::icon(cell.part(cell.w / 2 - 18, 16, 36, 36), icon, color))
            .child(Widget::text(cell.part(0, 56, cell.w, 28), name, Style::new(17, color).centre()));
        if page == Page::Cart && count > 0 { tab.child(badge) } else { tab }
    });
    Widget::new("TabBar", bar).fill(kit.theme.card, 0).children(tabs)
}

fn list_page(kit: &UiKit, title: &str, has_back: bool, items: Vec<Widget>) -> Widget {
    let row = kit.full_width(CONTENT_TOP, 62);
    let search =
        Widget::new("Row", row).child(kit.field(row.part(0, 0, row.w - 162, row.h), Field::Search)).child(
            kit.button(row.part(row.w - 152, 0, 152, row.h), "搜索 Search", BRAND, Action::Search)
                .id("search_button"),
        );
    let list = kit.scroll_view("List", row.bottom() + 18, bar(kit).y, items).id("products");
    kit.page(title, has_back).child(search).child(list).child(tabs(kit, Page::Home))
}

fn item(kit: &UiKit, index: i32, product: &'static Product, detail: &str) -> Widget {
    let card = kit.full_width(index * ITEM_HEIGHT, ITEM_HEIGHT - 14);
    let texts = card.part(140, 16, card.w - 160, 104);
    let column = Widget::new("Column", texts)
        .child(Widget::text(texts.part(0, 0, texts.w, 36), product.name, kit.plain(23).bold()))
        .child(Widget::text(texts.part(0, 38, texts.w, 28), detail, kit.muted(18)))
        .child(Widget::text(texts.part(0, 68, 160, 36), format!("¥{}", product.price), PRICE_STYLE));
    let row = kit
        .card("Row", card)
        .on_tap(Action::Open(Page::Product(product)))
        .child(tile(card.part(16, 16, 104, 104), product.icon, product.color))
        .child(column);
    Widget::new("ListItem", card).child(row)
}

fn listing(kit: &UiKit, products: impl Iterator<Item = &'static Product>) -> Vec<Widget> {
    products.zip(0..).map(|(product, index)| item(kit, index, product, product.tagline)).collect()
}

fn results(kit: &UiKit, failed: bool) -> Vec<Widget> {
    let rect = kit.full_width(120, 0);
    if failed {
        return vec![kit.notice(
            rect,
            Icon::ErrorOutline,
            Color::RED,
            "网络异常 Network error",
            "请稍后重试 Try again later",
        )];
    }
    let found = listing(kit, catalogue::search(&kit.state.shop.query));
    if found.is_empty() {
        return vec![kit.notice(
            rect,
            Icon::SearchOff,
            kit.theme.muted,
            "没有找到 No results",
            "换个词试试 Try another word",
        )];
    }
    found
}

fn details(kit: &UiKit, product: &'static Product) -> Widget {
    let card = kit.full_width(420, 190);
    let in_cart = kit.state.shop.cart.iter().find(|(in_cart, _)| *in_cart == product);
    let in_cart = in_cart.map(|(_, count)| {
        let style = Style::new(20, Color::GREEN).end();
        Widget::text(card.part(card.w - 264, 28, 240, 40), format!("已选 In cart ×{count}"), style)
            .id("in_cart")
    });
    let facts = kit
        .card("Column", card)
        .child(
            Widget::text(
                card.part(24, 20, 180, 54),
                format!("¥{}", product.price),
                Style { size: 40, ..PRICE_STYLE },
            )
            .id("price"),
        )
        .children(in_cart)
        .child(
            Widget::text(card.part(24, 82, card.w - 48, 44), product.name, kit.plain(29).bold()).id("name"),
        )
        .child(Widget::text(card.part(24, 132, card.w - 48, 34), product.tagline, kit.muted(21)));
    let delivery = icon_row(kit, 626, Icon::LocalShipping, "免费配送 Free delivery tomorrow");
    let bar = bar(kit);
    let half = (bar.w - 60) * 2 / 5;
    let (add, add_id) = match kit.state.options.switches.renamed_button {
        true => ("放入购物袋 Add to bag", "to_bag"),
        false => ("加入购物车 Add to cart", "add"),
    };
    let buttons = Widget::new("Row", bar)
        .fill(kit.theme.card, 0)
        .child(
            kit.secondary_button(bar.part(24, 16, half, 64), "购物车 Cart", BRAND, Action::Tab(Page::Cart))
                .id("open_cart"),
        )
        .child(
            kit.button(bar.part(36 + half, 16, bar.w - 60 - half, 64), add, BRAND, Action::Add(product))
                .id(add_id),
        );
    let picture = tile(kit.full_width(0, 404), product.icon, product.color);
    kit.page("商品详情 Product", true).child(body(kit, vec![picture, facts, delivery])).child(buttons)
}

fn icon_row(kit: &UiKit, y: i32, icon: Icon, text: &str) -> Widget {
    let row = kit.full_width(y, 84);
    kit.card("Row", row).child(Widget::icon(row.part(24, 26, 32, 32), icon, BRAND)).child(Widget::text(
        row.part(72, 24, row.w - 90, 36),
        text,
        kit.plain(21),
    ))
}

fn cart_items(kit: &UiKit) -> Vec<Widget> {
    let lines = kit.state.shop.cart.iter().zip(0..);
    lines
        .map(|((product, count), index)| item(kit, index, product, &format!("数量 Quantity {count}")))
        .collect()
}

/// Builds the row that shows the total and the button for the next step.
fn total_row(kit: &UiKit, rect: Rect, total: &str, label: &str, action: Action) -> Widget {
    Widget::new("Row", rect)
        .fill(kit.theme.card, 0)
        .paint(rect.part(0, rect.h - 1, rect.w, 1), Paint::solid(kit.theme.line, 0))
        .child(
            Widget::text(
                rect.part(28, 26, 230, 44),
                format!("合计 Total ¥{total}"),
                Style { size: 24, ..PRICE_STYLE },
            )
            .id("total"),
        )
        .child(kit.button(rect.part(rect.w - 276, 16, 252, 64), label, BRAND, action).id("proceed"))
}

fn cart(kit: &UiKit) -> Widget {
    let page = kit.page("购物车 Cart", false);
    let shop = &kit.state.shop;
    if shop.cart.is_empty() {
        let notice = kit.notice(
            kit.full_width(180, 0),
            Icon::ShoppingCart,
            BRAND,
            "购物车是空的 Your cart is empty",
            "去首页看看 Have a look around",
        );
        return page.child(body(kit, vec![notice])).child(tabs(kit, Page::Cart));
    }
    let footer = bar(kit).part(0, -96, kit.area.w, 96);
    page.child(
        kit.secondary_button(
            Rect::new(kit.area.w - 184, 66, 160, 52),
            "清空 Empty",
            Color::RED,
            Action::AskToEmpty,
        )
        .id("empty_cart"),
    )
    .child(kit.scroll_view("List", CONTENT_TOP, footer.y, cart_items(kit)))
    .child(total_row(
        kit,
        footer,
        &shop.total().to_string(),
        "去结算 Check out",
        Action::Open(Page::Checkout { failed: false }),
    ))
    .child(tabs(kit, Page::Cart))
}

fn error_banner(rect: Rect, text: &str) -> Widget {
    Widget::new("Row", rect)
        .fill(Color::RED.with_opacity(34), 20)
        .child(Widget::icon(rect.part(20, 0, 30, rect.h), Icon::ErrorOutline, Color::RED))
        .child(
            Widget::text(rect.part(62, 0, rect.w - 72, rect.h), text, Style::new(20, Color::RED)).id("error"),
        )
}

fn checkout(kit: &UiKit, failed: bool) -> Widget {
    let top = if failed { 88 } else { 0 };
    let mut items = Vec::new();
    if failed {
        items.push(error_banner(kit.full_width(0, 72), "下单失败 Order failed: invalid amount"));
    }
    items.push(icon_row(kit, top, Icon::LocalShipping, "示例路 1 号 1 Example Road"));
    items.push(icon_row(kit, top + 98, Icon::CheckCircle, "货到付款 Pay on delivery"));
    items.extend(cart_items(kit).into_iter().map(|mut item| {
        item.shift(0, top + 196);
        item
    }));
    let total = match kit.state.options.switches.checkout_bug {
        true => "NaN".to_owned(),
        false => kit.state.shop.total().to_string(),
    };
    kit.page("确认订单 Checkout", true).child(body(kit, items)).child(total_row(
        kit,
        bar(kit),
        &total,
        "提交订单 Place order",
        Action::PlaceOrder,
    ))
}

fn order(kit: &UiKit, total: u32) -> Widget {
    let detail = format!("订单号 Order no. {} · ¥{total}", 1000 + kit.state.shop.orders.len());
    let notice =
        kit.notice(kit.full_width(180, 0), Icon::CheckCircle, Color::GREEN, "下单成功 Order placed", &detail);
    kit.page("订单 Order", true).child(body(kit, vec![notice])).child(tabs(kit, kit.state.shop.page()))
}

fn account(kit: &UiKit) -> Widget {
    let shop = &kit.state.shop;
    let card = kit.full_width(0, 150);
    let action = kit.full_width(268, 68);
    let (name, status, button) = match &shop.user {
        Some(user) => (
            user.as_str(),
            "已登录 Signed in",
            kit.secondary_button(action, "退出登录 Sign out", Color::RED, Action::SignOut),
        ),
        None => (
            "游客 Guest",
            "未登录 Signed out",
            kit.button(action, "去登录 Sign in", BRAND, Action::Open(Page::Login { refused: false })),
        ),
    };
    let profile = kit
        .card("Row", card)
        .child(tile(card.part(24, 27, 96, 96), Icon::Person, BRAND))
        .child(Widget::text(card.part(142, 32, card.w - 160, 46), name, kit.plain(30).bold()).id("user"))
        .child(Widget::text(card.part(142, 84, card.w - 160, 32), status, kit.muted(20)));
    let orders = icon_row(kit, 164, Icon::ShoppingBag, &format!("订单数 Orders: {}", shop.orders.len()));
    let support = kit.secondary_button(
        kit.full_width(352, 68),
        "联系客服 Contact support",
        BRAND,
        Action::ContactSupport,
    );
    kit.page("我的 Account", false)
        .child(body(kit, vec![profile, orders, button.id("session"), support.id("support")]))
        .child(tabs(kit, Page::Account))
}

fn login(kit: &UiKit, refused: bool) -> Widget {
    let mut items = vec![
        tile(kit.full_width(20, 110).centred(110, 110), Icon::ShoppingBag, BRAND),
        Widget::text(kit.full_width(146, 36), "欢迎光临 Welcome", kit.muted(22).centre()),
        kit.field(kit.full_width(210, 72), Field::Username),
        kit.field(kit.full_width(300, 72), Field::Password),
        kit.button(kit.full_width(404, 72), "登录 Log in", BRAND, Action::SignIn).id("submit"),
    ];
    if refused {
        items.push(error_banner(kit.full_width(500, 72), "账号或密码错误 Wrong name or password"));
    }
    kit.page("账号登录 Sign in", true).child(kit.scroll_view("Scroll", CONTENT_TOP, kit.area.h, items))
}
