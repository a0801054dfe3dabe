//! The shop app's state, and what its buttons do.

pub(crate) mod backend;
mod catalogue;
mod pages;

use self::catalogue::Product;
pub(crate) use self::pages::widget;
use super::{App, Field, settings};
use crate::phone::{CartBug, PhoneState};
use crate::ui::Color;

pub(crate) const BRAND: Color = Color::hex(0xf2542d);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Page {
    #[default]
    Home,
    Results {
        failed: bool,
    },
    Product(&'static Product),
    Cart,
    Checkout {
        failed: bool,
    },
    Order {
        total: u32,
    },
    Account,
    Login {
        refused: bool,
    },
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Action {
    Tab(Page),
    Open(Page),
    Search,
    Add(&'static Product),
    AskToEmpty,
    Empty,
    PlaceOrder,
    SignIn,
    SignOut,
    ContactSupport,
}

impl From<Action> for super::Action {
    fn from(action: Action) -> Self {
        Self::Shop(action)
    }
}

/// The shop's state. The account, the cart and the orders survive a restart of the app, but the open pages do
/// not.
#[derive(Default)]
pub(crate) struct Shop {
    pub user: Option<String>,
    pub cart: Vec<(&'static Product, u32)>,
    pub orders: Vec<Vec<(&'static Product, u32)>>,
    /// The pages above the home page.
    pub stack: Vec<Page>,
    pub is_confirming_empty: bool,
    pub pop_up: Option<String>,
    query: String,
}

impl Page {
    pub fn path(self) -> &'static str {
        match self {
            Self::Home => "pages/Index",
            Self::Results { .. } => "pages/Search",
            Self::Product(_) => "pages/Product",
            Self::Cart => "pages/Cart",
            Self::Checkout { .. } => "pages/Checkout",
            Self::Order { .. } => "pages/Order",
            Self::Account => "pages/Account",
            Self::Login { .. } => "pages/Login",
        }
    }
}

impl Shop {
    pub fn page(&self) -> Page {
        self.stack.last().copied().unwrap_or_default()
    }

    fn total(&self) -> u32 {
        self.cart.iter().map(|(product, count)| product.price * count).sum()
    }

    /// Opens a page. It replaces the top page if both have the same path.
    fn show(&mut self, page: Page) {
        self.stack.pop_if(|top| top.path() == page.path());
        self.stack.push(page);
    }
}

pub(crate) fn apply(state: &mut PhoneState, action: Action) {
    state.focus = None;
    if let Some(pop_up) = state.options.switches.pop_up.take() {
        state.shop.pop_up = Some(pop_up.title);
        state.log_dialog();
        if pop_up.swallows_the_tap {
            return;
        }
    }
    match action {
        Action::Tab(page) => {
            state.scroll_offsets.remove(page.path());
            state.shop.stack = if page == Page::Home { Vec::new() } else { vec![page] };
        }
        Action::Open(page) => {
            if matches!(page, Page::Login { .. }) {
                state.fields.retain(|field, _| *field == Field::Search);
            }
            state.scroll_offsets.remove(page.path());
            state.shop.show(page);
        }
        Action::Search => {
            let is_flaky = state.options.switches.flaky_search;
            if is_flaky {
                state.search_failed_last = !state.search_failed_last;
            }
            let failed = is_flaky && state.search_failed_last;
            state.shop.query = state.field(Field::Search).to_owned();
            apply(state, Action::Open(Page::Results { failed }));
        }
        Action::Add(_) if state.options.switches.crash_on_add => state.crash(App::Shop, "jscrash"),
        Action::Add(product) => add_to_cart(state, product),
        Action::AskToEmpty => {
            state.shop.is_confirming_empty = true;
            state.log_dialog();
        }
        Action::Empty => {
            state.shop.is_confirming_empty = false;
            state.shop.cart.clear();
        }
        Action::PlaceOrder if state.options.switches.checkout_bug => {
            state.log_from_app('E', "A00000", "Shop", "placeOrder failed: amount is NaN");
            state.shop.show(Page::Checkout { failed: true });
        }
        Action::PlaceOrder => {
            state.shop.stack = vec![Page::Order { total: state.shop.total() }];
            state.shop.orders.push(std::mem::take(&mut state.shop.cart));
        }
        Action::SignIn => sign_in(state),
        Action::SignOut => state.shop.user = None,
        // Support would ask for the phone's model, so the shop opens the Settings page that shows it.
        Action::ContactSupport => {
            state.settings.page = settings::Page::About;
            state.bring_to_front(Some(App::Settings));
        }
    }
}

fn add_to_cart(state: &mut PhoneState, product: &'static Product) {
    let [first, second, ..] = &catalogue::PRODUCTS;
    let (product, added) = match state.options.switches.cart_bug {
        None => (product, 1),
        Some(CartBug::Lost) => (product, 0),
        Some(CartBug::Doubled) => (product, 2),
        Some(CartBug::Swapped) if product == first => (second, 1),
        Some(CartBug::Swapped) => (first, 1),
    };
    match state.shop.cart.iter_mut().find(|(in_cart, _)| *in_cart == product) {
        Some((_, count)) => *count += added,
        None if added > 0 => state.shop.cart.push((product, added)),
        None => {}
    }
    state.show_toast("已加入购物车 Added to cart");
}

fn sign_in(state: &mut PhoneState) {
    let user = state.field(Field::Username);
    let password = state.field(Field::Password);
    if user.is_empty() || password.is_empty() || password.starts_with("wrong") {
        state.shop.show(Page::Login { refused: true });
    } else {
        state.shop.user = Some(user.to_owned());
        state.shop.stack = vec![Page::Account];
        state.show_toast("欢迎回来 Welcome back");
    }
}
