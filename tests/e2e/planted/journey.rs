//! Buying something in the shop, with or without one planted fault.

use proptest::prelude::RngExt;
use proptest::test_runner::TestRng;
use serde_json::json;
use simulator::CartBug;

use super::puppet::{Puppet, pop_up};

const PRODUCTS: [(&str, u32); 12] = [
    ("Headphones", 399),
    ("Smart watch", 1299),
    ("Keyboard", 459),
    ("Mouse", 129),
    ("Speaker", 299),
    ("Charger", 149),
    ("Desk lamp", 199),
    ("Backpack", 259),
    ("Umbrella", 69),
    ("Coffee mug", 49),
    ("Basketball", 139),
    ("Suitcase", 599),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Plant {
    Cart(CartBug),
    SearchFails,
    CheckoutFails,
    Crash,
    OtherProduct,
    OtherQuery,
    MissedButton,
    AddedTwice,
    DialogSwallowsTap,
    DialogBlocks,
}

pub const CAUSES: [(&str, &str, &[Plant]); 3] = [
    (
        "app bug",
        "app",
        &[
            Plant::Cart(CartBug::Lost),
            Plant::Cart(CartBug::Doubled),
            Plant::Cart(CartBug::Swapped),
            Plant::SearchFails,
            Plant::CheckoutFails,
            Plant::Crash,
        ],
    ),
    ("wrong tap", "agent", &[Plant::OtherProduct, Plant::OtherQuery, Plant::MissedButton, Plant::AddedTwice]),
    ("stray dialog", "app", &[Plant::DialogSwallowsTap, Plant::DialogSwallowsTap, Plant::DialogBlocks]),
];

/// What the test case says, which the passing and the failing run have in common.
#[derive(Clone, Copy, Debug)]
pub struct Script {
    product: usize,
    searches: bool,
    /// Tabs visited between the product and the cart.
    errands: usize,
    /// Else a wrong cart shows only in the order.
    checks_the_cart: bool,
    /// Else the verdict says only that the test failed.
    says_why: bool,
}

impl Script {
    pub fn new(dice: &mut TestRng, plant: Plant) -> Self {
        Self {
            product: dice.random_range(0..PRODUCTS.len()),
            searches: match plant {
                Plant::SearchFails | Plant::OtherQuery => true,
                Plant::OtherProduct => false,
                _ => dice.random(),
            },
            errands: dice.random_range(0..4),
            checks_the_cart: dice.random(),
            says_why: dice.random(),
        }
    }

    /// Returns the step of the planted cause: the wrong call, or the first screen that the fault changed.
    pub fn play(&self, puppet: &mut Puppet, plant: Option<Plant>) -> Option<u32> {
        puppet.phone.switch(|switches| {
            switches.cart_bug = if let Some(Plant::Cart(bug)) = plant { Some(bug) } else { None };
            switches.flaky_search = plant == Some(Plant::SearchFails);
            switches.checkout_bug = plant == Some(Plant::CheckoutFails);
            switches.crash_on_add = plant == Some(Plant::Crash);
        });
        let mut planted = None;
        self.shop(puppet, plant, &mut planted);
        puppet.get_ready();
        let (name, price) = PRODUCTS[self.product];
        let why = format!("Expected an order of one \"{name}\" for \"¥{price}\".");
        puppet.call("complete", json!({"success": plant.is_none(), "message": if self.says_why { &why } else { "That is the result." }}));
        planted
    }

    fn shop(&self, puppet: &mut Puppet, plant: Option<Plant>, planted: &mut Option<u32>) {
        let mut mark = |plants: &[Plant], step: u32| {
            let is_this = plant.is_some_and(|plant| plants.contains(&plant));
            *planted = planted.or(is_this.then_some(step));
            is_this
        };
        let is_misled = matches!(plant, Some(Plant::OtherProduct | Plant::OtherQuery));
        let (name, _) = PRODUCTS[(self.product + usize::from(is_misled)) % PRODUCTS.len()];
        puppet.maybe_stray_from("tab_home");
        // A run may find its product the other way, where the fault is not on the way.
        let may_vary = !is_misled && plant.is_some_and(|plant| plant != Plant::SearchFails);
        if self.searches != (may_vary && puppet.noise.random_bool(0.15)) {
            puppet.get_ready();
            let (x, y) = puppet.phone.locate("search").unwrap();
            mark(&[Plant::OtherQuery], puppet.step);
            puppet.call("type_at", json!({"x": x, "y": y, "text": name.to_lowercase()}));
            if mark(&[Plant::SearchFails], puppet.tap("search_button") + 1) {
                return;
            }
        }
        puppet.scroll_to(name);
        if plant == Some(Plant::DialogBlocks) {
            puppet.phone.switch(|switches| switches.pop_up = pop_up(true));
            let (x, y) = puppet.phone.locate(name).unwrap();
            mark(&[Plant::DialogBlocks], puppet.step + 1);
            (0..puppet.noise.random_range(1..4))
                .for_each(|_| puppet.call("click_at", json!({"x": x, "y": y})));
            return;
        }
        mark(&[Plant::OtherProduct], puppet.tap(name));

        puppet.get_ready();
        let added_at = match plant {
            Some(Plant::MissedButton) => puppet.tap("price"),
            Some(Plant::DialogSwallowsTap | Plant::Crash) => {
                puppet.phone.switch(|switches| {
                    switches.pop_up = pop_up(true).filter(|_| plant != Some(Plant::Crash))
                });
                puppet.tap_at_once("add");
                puppet.step - 1
            }
            _ => puppet.tap("add"),
        };
        mark(&[Plant::MissedButton], added_at);
        let bugs = [CartBug::Lost, CartBug::Doubled, CartBug::Swapped].map(Plant::Cart);
        mark(&[&bugs[..], &[Plant::DialogSwallowsTap]].concat(), added_at + 1);
        if mark(&[Plant::Crash], added_at + 1) {
            return;
        }
        if plant == Some(Plant::AddedTwice) {
            mark(&[Plant::AddedTwice], puppet.tap("add"));
        }

        let way = ["back", "tab_account", "tab_home"][..self.errands].iter();
        way.chain([if self.errands == 0 { &"open_cart" } else { &"tab_cart" }])
            .for_each(|name| _ = puppet.tap(name));
        puppet.maybe_stray_from("tab_cart");
        let is_cart_wrong = plant.is_some_and(|plant| plant != Plant::CheckoutFails);
        if puppet.phone.state().cart.is_empty() || (is_cart_wrong && self.checks_the_cart) {
            return;
        }
        mark(&[Plant::CheckoutFails], puppet.tap("proceed") + 1);
        puppet.tap("proceed");
    }
}
