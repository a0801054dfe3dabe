use simulator::{LAUNCHER, SETTINGS, SHOP};

use crate::client::{Rig, nodes};

fn shop_with_headphones_in_the_cart() -> Rig {
    let rig = Rig::new();
    for name in ["商城 Shop", "Headphones", "add", "open_cart"] {
        rig.tap(name);
    }
    rig
}

#[test]
fn a_dialog_leaves_the_page_in_the_layout_but_takes_its_taps() {
    let rig = shop_with_headphones_in_the_cart();
    rig.tap("empty_cart");
    let layout = rig.layout();
    let siblings = layout["children"][0]["children"].as_array().unwrap();
    assert_eq!(siblings[1]["attributes"]["type"], "Dialog");
    assert!(nodes(&siblings[0]).iter().any(|node| node["id"] == "proceed" && node["clickable"] == "true"));
    rig.tap("proceed");
    assert_eq!(rig.phone.state().page, "pages/Cart");
    rig.tap("Confirm");
    assert!(rig.phone.state().cart.is_empty());
}

#[test]
fn checkout_fails_only_while_the_bug_is_on() {
    let rig = shop_with_headphones_in_the_cart();
    rig.phone.switch(|switches| switches.checkout_bug = true);
    rig.tap("Check out");
    rig.tap("Place order");
    assert!(rig.shows("Order failed") && rig.shows("¥NaN"));
    rig.phone.switch(|switches| switches.checkout_bug = false);
    rig.tap("Place order");
    assert!(rig.shows("Order placed") && rig.shows("¥399"));
}

#[test]
fn a_crash_keeps_the_cart_and_cleaning_the_data_does_not() {
    let rig = shop_with_headphones_in_the_cart();
    rig.phone.switch(|switches| switches.crash_on_add = true);
    rig.tap("Headphones");
    rig.tap("add");
    assert_eq!((rig.phone.state().app, rig.phone.state().cart), (LAUNCHER, vec![("无线耳机 Headphones", 1)]));
    rig.sh(&format!("bm clean -n {SHOP} -d"));
    assert!(rig.phone.state().cart.is_empty());
}

#[test]
fn the_keyboard_shortens_the_app_and_back_closes_it_first() {
    let rig = Rig::new();
    rig.phone.launch(SHOP);
    rig.tap("search");
    let layout = rig.layout();
    assert_eq!(layout["children"][0]["attributes"]["bounds"], "[0,0][540,780]");
    assert_eq!(layout["children"][2]["attributes"]["bundleName"], "com.huawei.hmos.inputmethod");
    assert!(
        nodes(&layout).iter().all(|node| node.as_object().unwrap().values().all(|value| value.is_string()))
    );
    rig.input("keyEvent Back");
    assert_eq!((rig.phone.state().app, rig.phone.state().focus), (SHOP, None));
}

#[test]
fn a_slow_transition_takes_several_captures_to_settle() {
    let rig = Rig::new();
    rig.phone.switch(|switches| {
        switches.transition_captures = 2;
        switches.clock = Some("09:41".into());
    });
    rig.phone.launch(SETTINGS);
    let [first, second, third, fourth] = [(); 4].map(|()| rig.dump());
    assert!(first != second && second != third && third == fourth);
}

#[test]
fn dark_mode_darkens_the_picture() {
    let rig = Rig::new();
    for name in ["Settings", "Display", "dark_mode_switch"] {
        rig.tap(name);
    }
    assert!(rig.picture("").get_pixel(270, 1100).0.iter().all(|level| *level < 30));
}
