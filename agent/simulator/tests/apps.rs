//! The simulated apps, driven through the shell.

use simulator::{LAUNCHER, SETTINGS, SHOP};

use crate::client::{Fixture, nodes};

fn shop_with_headphones_in_the_cart() -> Fixture {
    let fixture = Fixture::new();
    for name in ["商城 Shop", "Headphones", "add", "open_cart"] {
        fixture.tap(name);
    }
    fixture
}

#[test]
fn a_dialog_leaves_the_page_in_the_layout_but_takes_its_taps() {
    let fixture = shop_with_headphones_in_the_cart();
    fixture.tap("empty_cart");
    let layout = fixture.layout();
    let siblings = layout["children"][0]["children"].as_array().unwrap();
    assert_eq!(siblings[1]["attributes"]["type"], "Dialog");
    assert!(nodes(&siblings[0]).iter().any(|node| node["id"] == "proceed" && node["clickable"] == "true"));
    fixture.tap("proceed");
    assert_eq!(fixture.phone.state().page, "pages/Cart");
    fixture.tap("Confirm");
    assert!(fixture.phone.state().cart.is_empty());
}

#[test]
fn checkout_fails_only_while_the_bug_is_on() {
    let fixture = shop_with_headphones_in_the_cart();
    fixture.phone.switch(|switches| switches.checkout_bug = true);
    fixture.tap("Check out");
    fixture.tap("Place order");
    assert!(fixture.shows("Order failed") && fixture.shows("¥NaN"));
    fixture.phone.switch(|switches| switches.checkout_bug = false);
    fixture.tap("Place order");
    assert!(fixture.shows("Order placed") && fixture.shows("¥399"));
}

#[test]
fn a_crash_keeps_the_cart_and_cleaning_the_data_does_not() {
    let fixture = shop_with_headphones_in_the_cart();
    fixture.phone.switch(|switches| switches.crash_on_add = true);
    fixture.tap("Headphones");
    fixture.tap("add");
    assert_eq!(
        (fixture.phone.state().app, fixture.phone.state().cart),
        (LAUNCHER, vec![("无线耳机 Headphones", 1)])
    );
    fixture.sh(&format!("bm clean -n {SHOP} -d"));
    assert!(fixture.phone.state().cart.is_empty());
}

#[test]
fn the_keyboard_shortens_the_app_and_back_closes_it_first() {
    let fixture = Fixture::new();
    fixture.phone.launch(SHOP);
    fixture.tap("search");
    let layout = fixture.layout();
    assert_eq!(layout["children"][0]["attributes"]["bounds"], "[0,0][540,780]");
    assert_eq!(layout["children"][2]["attributes"]["bundleName"], "com.huawei.hmos.inputmethod");
    assert!(
        nodes(&layout).iter().all(|node| node.as_object().unwrap().values().all(|value| value.is_string()))
    );
    fixture.input("keyEvent Back");
    assert_eq!((fixture.phone.state().app, fixture.phone.state().focus), (SHOP, None));
}

#[test]
fn a_slow_transition_takes_several_captures_to_settle() {
    let fixture = Fixture::new();
    fixture.phone.switch(|switches| {
        switches.transition_captures = 2;
        switches.clock = Some("09:41".into());
    });
    fixture.phone.launch(SETTINGS);
    let [first, second, third, fourth] = [(); 4].map(|()| fixture.dump());
    assert!(first != second && second != third && third == fourth);
}

#[test]
fn dark_mode_darkens_the_picture() {
    let fixture = Fixture::new();
    for name in ["Settings", "Display", "dark_mode_switch"] {
        fixture.tap(name);
    }
    assert!(fixture.picture("").get_pixel(270, 1100).0.iter().all(|level| *level < 30));
}

#[test]
fn cleaning_the_data_leaves_the_shop_as_new() {
    let fixture = Fixture::new();
    fixture.phone.switch(|switches| switches.clock = Some("09:41".into()));
    let pages = || {
        fixture.phone.launch(SHOP);
        ["tab_cart", "tab_account", "tab_home"].map(|tab| {
            let before = fixture.dump();
            fixture.tap(tab);
            before
        })
    };
    let new = pages();
    for name in ["Headphones", "add", "open_cart", "proceed", "proceed", "tab_account", "session"] {
        fixture.tap(name);
    }
    for field in ["username", "password"] {
        fixture.tap(field);
        fixture.input("text bob");
    }
    for name in ["submit", "tab_home", "Mouse", "add", "open_cart", "tab_home", "search"] {
        fixture.tap(name);
    }
    fixture.input("text mug");
    fixture.input("swipe 270 700 270 300");
    let used = fixture.phone.state();
    assert_eq!((used.user.as_deref(), used.orders, used.cart.len()), (Some("bob"), 1, 1));
    assert_eq!(fixture.sh(&format!("bm clean -n {SHOP} -d")), "clean bundle data files successfully.\n");
    assert_eq!(fixture.phone.state().app, LAUNCHER);
    assert!(pages() == new);
}

#[test]
fn installing_a_package_sets_the_shops_version_and_keeps_its_data() {
    let fixture = shop_with_headphones_in_the_cart();
    let folder = tempfile::tempdir().unwrap();
    let install = |name: &str, content: &str| {
        let file = folder.path().join(name);
        std::fs::write(&file, content).unwrap();
        fixture.hdc(&format!("file send \"{}\" /data/local/tmp", file.display()));
        fixture.sh(&format!("bm install -r -p /data/local/tmp/{name}"))
    };
    let has_version = |version: &str| {
        fixture.sh(&format!("bm dump -n {SHOP}")).contains(&format!("\"versionName\": \"{version}\""))
    };
    assert!(install("junk.hap", "PK").contains("code:9568320"));
    assert!(install("shop.zip", "version=2.0.0").contains("code:9568269"));
    assert!(fixture.sh("bm install -p /data/local/tmp/missing.hap").contains("code:9568269"));
    assert!(has_version("1.4.0") && fixture.phone.state().app == SHOP);

    assert_eq!(install("商城.hap", "\u{feff}version=1.5.0\r\n"), "install bundle successfully.\n");
    assert!(has_version("1.5.0"));
    assert_eq!((fixture.phone.state().app, fixture.phone.state().cart.len()), (LAUNCHER, 1));
    fixture.sh("mkdir /data/local/tmp/new && echo version=1.6.0 > /data/local/tmp/new/a.hap");
    fixture.sh("bm install -p /data/local/tmp/new");
    assert!(has_version("1.6.0"));
}
