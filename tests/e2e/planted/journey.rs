//! Plays a purchase in the shop app, with or without one planted fault.

use proptest::prelude::RngExt;
use proptest::test_runner::TestRng;
use serde_json::json;
use simulator::CartBug;

use super::controlled_model::{ControlledModel, pop_up};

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
pub enum PlantedFault {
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

pub const CAUSES: [(&str, &str, &[PlantedFault]); 3] = [
    (
        "app bug",
        "app",
        &[
            PlantedFault::Cart(CartBug::Lost),
            PlantedFault::Cart(CartBug::Doubled),
            PlantedFault::Cart(CartBug::Swapped),
            PlantedFault::SearchFails,
            PlantedFault::CheckoutFails,
            PlantedFault::Crash,
        ],
    ),
    (
        "wrong tap",
        "agent",
        &[
            PlantedFault::OtherProduct,
            PlantedFault::OtherQuery,
            PlantedFault::MissedButton,
            PlantedFault::AddedTwice,
        ],
    ),
    (
        "stray dialog",
        "app",
        &[PlantedFault::DialogSwallowsTap, PlantedFault::DialogSwallowsTap, PlantedFault::DialogBlocks],
    ),
];

/// The steps of the test case. The passing run and the failing run follow the same script.
#[derive(Clone, Copy, Debug)]
pub struct Script {
    product: usize,
    searches: bool,
    /// The number of extra taps that change the page between the product and the cart.
    extra_taps: usize,
    /// If false, the run notices a wrong cart only when it sees the order.
    checks_the_cart: bool,
    /// If false, the verdict says that the test failed but gives no reason.
    says_why: bool,
}

impl Script {
    pub fn new(seeded_rng: &mut TestRng, plant: PlantedFault) -> Self {
        Self {
            product: seeded_rng.random_range(0..PRODUCTS.len()),
            searches: match plant {
                PlantedFault::SearchFails | PlantedFault::OtherQuery => true,
                PlantedFault::OtherProduct => false,
                _ => seeded_rng.random(),
            },
            extra_taps: seeded_rng.random_range(0..4),
            checks_the_cart: seeded_rng.random(),
            says_why: seeded_rng.random(),
        }
    }

    /// Plays the script and returns the step of the planted fault. That step is the wrong tool call, or the
    /// first screen that the fault changed.
    pub fn play(&self, model: &mut ControlledModel, plant: Option<PlantedFault>) -> Option<u32> {
        model.phone.switch(|switches| {
            switches.cart_bug = if let Some(PlantedFault::Cart(bug)) = plant { Some(bug) } else { None };
            switches.flaky_search = plant == Some(PlantedFault::SearchFails);
            switches.checkout_bug = plant == Some(PlantedFault::CheckoutFails);
            switches.crash_on_add = plant == Some(PlantedFault::Crash);
        });
        let mut planted = None;
        self.shop(model, plant, &mut planted);
        model.close_dialog_and_maybe_wait();
        let (name, price) = PRODUCTS[self.product];
        let why = format!("Expected an order of one \"{name}\" for \"¥{price}\".");
        model.call("complete", json!({"success": plant.is_none(), "message": if self.says_why { &why } else { "That is the result." }}));
        planted
    }

    fn shop(&self, model: &mut ControlledModel, plant: Option<PlantedFault>, planted: &mut Option<u32>) {
        let mut mark = |plants: &[PlantedFault], step: u32| {
            let is_this = plant.is_some_and(|plant| plants.contains(&plant));
            *planted = planted.or(is_this.then_some(step));
            is_this
        };
        let is_misled = matches!(plant, Some(PlantedFault::OtherProduct | PlantedFault::OtherQuery));
        let (name, _) = PRODUCTS[(self.product + usize::from(is_misled)) % PRODUCTS.len()];
        model.maybe_visit_other_tab("tab_home");
        // A failing run sometimes scrolls instead of searching, or the reverse, if that does not skip the
        // fault.
        let may_vary = !is_misled && plant.is_some_and(|plant| plant != PlantedFault::SearchFails);
        if self.searches != (may_vary && model.noise.random_bool(0.15)) {
            model.close_dialog_and_maybe_wait();
            let (x, y) = model.phone.locate("search").unwrap();
            mark(&[PlantedFault::OtherQuery], model.step);
            model.call("type_at", json!({"x": x, "y": y, "text": name.to_lowercase()}));
            if mark(&[PlantedFault::SearchFails], model.tap("search_button") + 1) {
                return;
            }
        }
        model.scroll_to(name);
        if plant == Some(PlantedFault::DialogBlocks) {
            model.phone.switch(|switches| switches.pop_up = pop_up(true));
            let (x, y) = model.phone.locate(name).unwrap();
            mark(&[PlantedFault::DialogBlocks], model.step + 1);
            (0..model.noise.random_range(1..4)).for_each(|_| model.call("click_at", json!({"x": x, "y": y})));
            return;
        }
        mark(&[PlantedFault::OtherProduct], model.tap(name));

        model.close_dialog_and_maybe_wait();
        let added_at = match plant {
            Some(PlantedFault::MissedButton) => model.tap("price"),
            Some(PlantedFault::DialogSwallowsTap | PlantedFault::Crash) => {
                model.phone.switch(|switches| {
                    switches.pop_up = pop_up(true).filter(|_| plant != Some(PlantedFault::Crash))
                });
                model.tap_at_once("add");
                model.step - 1
            }
            _ => model.tap("add"),
        };
        mark(&[PlantedFault::MissedButton], added_at);
        let bugs = [CartBug::Lost, CartBug::Doubled, CartBug::Swapped].map(PlantedFault::Cart);
        mark(&[&bugs[..], &[PlantedFault::DialogSwallowsTap]].concat(), added_at + 1);
        if mark(&[PlantedFault::Crash], added_at + 1) {
            return;
        }
        if plant == Some(PlantedFault::AddedTwice) {
            mark(&[PlantedFault::AddedTwice], model.tap("add"));
        }

        let way = ["back", "tab_account", "tab_home"][..self.extra_taps].iter();
        way.chain([if self.extra_taps == 0 { &"open_cart" } else { &"tab_cart" }])
            .for_each(|name| _ = model.tap(name));
        model.maybe_visit_other_tab("tab_cart");
        let is_cart_wrong = plant.is_some_and(|plant| plant != PlantedFault::CheckoutFails);
        if model.phone.state().cart.is_empty() || (is_cart_wrong && self.checks_the_cart) {
            return;
        }
        mark(&[PlantedFault::CheckoutFails], model.tap("proceed") + 1);
        model.tap("proceed");
    }
}
