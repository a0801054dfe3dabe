use events::*;

fn keys(page: &str, change: impl FnOnce(&mut Vec<Element>)) -> ScreenKeys {
    let element = |depth, class: &str, id: &str, text: &str| Element {
        depth,
        class: class.into(),
        role: match class {
            "SystemChrome" => ElementRole::SystemBar,
            "List" => ElementRole::List,
            "TextInput" => ElementRole::Field,
            _ => ElementRole::Other,
        },
        id: id.into(),
        text: text.into(),
        ..Element::default()
    };
    let mut elements = vec![
        element(0, "SystemChrome", "", "9:41"),
        element(0, "Text", "badge3", "3 items"),
        element(0, "List", "", ""),
        element(1, "Button", "tea", "Tea"),
        element(0, "Button", "pay", "Pay"),
    ];
    change(&mut elements);
    ScreenKeys::of(
        &ScreenSeen { app: Some("shop".into()), page: Some(page.into()), ..ScreenSeen::default() },
        &elements,
    )
    .unwrap()
}

#[test]
fn the_screen_key_follows_the_page_and_the_content_key_all_but_the_status_bar() {
    let first = keys("cart", |_| {});
    let same = |other: ScreenKeys| (other.screen == first.screen, other.content == first.content);
    assert_eq!(same(keys("cart", |elements| elements[0].text = "9:42".into())), (true, true));
    assert_eq!(
        same(keys("cart", |elements| (elements[1].id, elements[1].text) =
            ("badge12".into(), "12 items".into()))),
        (true, false)
    );
    assert_eq!(same(keys("cart", |elements| elements[3].id = "mug".into())), (true, false));
    assert_eq!(same(keys("cart", |elements| elements[4].disabled = true)), (true, false));
    assert_eq!(same(keys("cart", |elements| elements[4].id = "retry".into())), (false, false));
    assert_eq!(same(keys("orders", |_| {})), (false, false));
}
