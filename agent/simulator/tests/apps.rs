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

#[test]
fn cleaning_the_data_leaves_the_shop_as_new() {
    let rig = Rig::new();
    rig.phone.switch(|switches| switches.clock = Some("09:41".into()));
    let pages = || {
        rig.phone.launch(SHOP);
        ["tab_cart", "tab_account", "tab_home"].map(|tab| {
            let before = rig.dump();
            rig.tap(tab);
            before
        })
    };
    let new = pages();
    for name in ["Headphones", "add", "open_cart", "proceed", "proceed", "tab_account", "session"] {
        rig.tap(name);
    }
    for field in ["username", "password"] {
        rig.tap(field);
        rig.input("text bob");
    }
    for name in ["submit", "tab_home", "Mouse", "add", "open_cart", "tab_home", "search"] {
        rig.tap(name);
    }
    rig.input("text mug");
    rig.input("swipe 270 700 270 300");
    let used = rig.phone.state();
    assert_eq!((used.user.as_deref(), used.orders, used.cart.len()), (Some("bob"), 1, 1));
    assert_eq!(rig.sh(&format!("bm clean -n {SHOP} -d")), "clean bundle data files successfully.\n");
    assert_eq!(rig.phone.state().app, LAUNCHER);
    assert!(pages() == new);
}

#[test]
fn installing_a_package_sets_the_shops_version_and_keeps_its_data() {
    let rig = shop_with_headphones_in_the_cart();
    let folder = tempfile::tempdir().unwrap();
    let install = |name: &str, content: &str| {
        let file = folder.path().join(name);
        std::fs::write(&file, content).unwrap();
        rig.hdc(&format!("file send \"{}\" /data/local/tmp", file.display()));
        rig.sh(&format!("bm install -r -p /data/local/tmp/{name}"))
    };
    let has_version = |version: &str| {
        rig.sh(&format!("bm dump -n {SHOP}")).contains(&format!("\"versionName\": \"{version}\""))
    };
    assert!(install("junk.hap", "PK").contains("code:9568320"));
    assert!(install("shop.zip", "version=2.0.0").contains("code:9568269"));
    assert!(rig.sh("bm install -p /data/local/tmp/missing.hap").contains("code:9568269"));
    assert!(has_version("1.4.0") && rig.phone.state().app == SHOP);

    assert_eq!(install("商城.hap", "\u{feff}version=1.5.0\r\n"), "install bundle successfully.\n");
    assert!(has_version("1.5.0"));
    assert_eq!((rig.phone.state().app, rig.phone.state().cart.len()), (LAUNCHER, 1));
    rig.sh("mkdir /data/local/tmp/new && echo version=1.6.0 > /data/local/tmp/new/a.hap");
    rig.sh("bm install -p /data/local/tmp/new");
    assert!(has_version("1.6.0"));
}
