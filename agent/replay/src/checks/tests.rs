//! From a recorded screen and a judgement to what a replay finds on another screen.

use events::{Basis, Bounds, DeviceNotice, DeviceNoticeKind, Element, ElementRole};

use super::*;

/// Each line is a row, and `;` parts its elements. `>` begins what a field holds, and `[x]` or `[ ]` a switch.
fn screen(rows: &[&str]) -> Vec<Element> {
    let cells = (0..).zip(rows).flat_map(|(row, cells)| cells.split(';').map(move |cell| (row, cell)));
    let element = |(index, (row, cell)): (u32, (i32, &str))| Element {
        index: Some(index),
        class: if cell.starts_with('>') { "TextInput" } else { "Text" }.into(),
        role: if cell.starts_with('>') { ElementRole::Field } else { ElementRole::Text },
        text: cell.trim_start_matches(['>', '[', 'x', ' ', ']']).into(),
        checked: cell.starts_with('[').then(|| cell.starts_with("[x]")),
        bounds: Bounds { left: 0, top: row * 10, right: 100, bottom: row * 10 + 9 },
        ..Element::default()
    };
    (1..).zip(cells).map(element).collect()
}

fn toast(text: &str) -> RecentToasts {
    let mut toasts = RecentToasts::default();
    toasts.add([DeviceNotice { kind: DeviceNoticeKind::Toast, app: None, text: Some(text.into()) }]);
    toasts
}

fn judgement<'a>(checkpoint: &'a str, evidence: &'a str) -> Judgement<'a> {
    Judgement {
        subject: Subject::Outcome,
        checkpoint,
        instructions: "",
        evidence,
        elements: &[],
        basis: Basis::Model,
        screenshot: None,
    }
}

fn claim(judgement: &Judgement, rows: &[&str]) -> Claim {
    Claim::of(judgement, &Observation::new(&screen(rows), &RecentToasts::default(), Vec::new()))
}

fn outcome(claim: &Claim, rows: &[&str]) -> &'static str {
    match claim.against(&Observation::new(&screen(rows), &RecentToasts::default(), Vec::new())) {
        Finding::Holds if claim.requires_picture() == Some(true) => "up to the picture",
        Finding::Holds => "holds",
        Finding::Refuted(_) => "refuted",
        Finding::Doubted(_) => "doubted",
    }
}

const CART: [&str; 4] = ["Cart", "Mug;¥49", "Total;¥49", "Sale ends 10:00"];

#[test]
fn only_the_authors_quotes_refute_and_any_other_change_that_matters_leaves_doubt() {
    let wrong_total = ["Cart", "Mug;¥49", "Total;¥NaN", "Sale ends 10:00"];
    for (checkpoint, evidence, now, expected) in [
        (r#"It shows "Mug""#, "The total is ¥49", &["Advert", "Mug"][..], "holds"),
        (r#"It says "Total ¥49""#, "", &["Total;¥49"], "holds"),
        ("合计为“¥49”", "", &["Total ¥499"], "refuted"),
        ("合计为“¥49”", "", &wrong_total, "doubted"),
        (r#"There is no "Error""#, "", &["Cart"], "holds"),
        ("没有“Error”", "", &["Cart", "Network error"], "refuted"),
        (
            "The total is right",
            "The total is ¥49, which matches the one item at ¥49.",
            &wrong_total,
            "doubted",
        ),
        ("The total is right", "I see Mug", &wrong_total, "doubted"),
        ("The total is right", "It is", &wrong_total, "doubted"),
        (r#"It shows "Mug" and the right total"#, "", &wrong_total, "doubted"),
        ("The total is right", "It is", &["Cart", "Mug;¥49", "Total;¥49", "Sale ends 11:30"], "holds"),
        ("The sale ends at 10:00", "", &["Cart", "Mug;¥49", "Total;¥49", "Sale ends 11:30"], "doubted"),
        (
            r#"Only "Mug" is listed"#,
            "",
            &["Cart", "Mug;¥49", "Tea", "Total;¥49", "Sale ends 10:00"],
            "doubted",
        ),
        (r#"The "Mug" icon is red"#, "", &CART, "up to the picture"),
        ("“Mug”是红色的", "", &["Cart"], "refuted"),
    ] {
        let claim = claim(&judgement(checkpoint, evidence), &CART);
        assert_ne!(outcome(&claim, &CART), "doubted", "{claim:?}");
        assert_eq!(outcome(&claim, now), expected, "{checkpoint} on {now:?}");
    }
}

#[test]
fn a_value_is_tied_to_its_own_element() {
    for (checkpoint, evidence, then, now, expected) in [
        (r#"It shows "paid""#, "", &["Order paid"][..], &["Order not paid"][..], "refuted"),
        (
            r#"It shows "Cart""#,
            "",
            &["Cart", "Add to cart"],
            &["Cart", "Add to cart", "Add to cart"],
            "holds",
        ),
        (r#"It shows "Order placed""#, "", &["Order placed #1001"], &["Order placed #1002"], "holds"),
        ("合计为“¥49”", "", &["Mug;¥49", "Total ¥49"], &["Mug;¥49", "Total ¥98"], "doubted"),
        ("合计正确并显示“支付成功”", "", &["支付成功", "¥399"], &["支付成功", "¥NaN"], "doubted"),
        ("输入关键词后列表显示“耳机”", "", &[">耳机", "蓝牙耳机"], &[">耳机", "暂无结果"], "refuted"),
        ("“登录”按钮消失", "", &["退出登录"], &["登录 Sign in"], "refuted"),
        (
            r#"The total is "¥59""#,
            "",
            &["Subtotal;¥49", "Total;¥59"],
            &["Subtotal;¥59", "Total;¥49"],
            "doubted",
        ),
        ("The balance is right", "It shows 150000", &["150000"], &["999999"], "doubted"),
        ("结果里有“手表”", "", &[">手表", "智能手表"], &[">手表", "没有找到"], "refuted"),
        (r#"The box holds "tea""#, "", &[">tea", "Search"], &[">tea", "Search", "Tips"], "holds"),
        (
            r#"It shows "Bluetooth""#,
            "",
            &["Bluetooth;[x]", "WLAN;[x]"],
            &["Bluetooth;[ ]", "WLAN;[x]"],
            "doubted",
        ),
        (
            r#"It shows "Bluetooth""#,
            "",
            &["Bluetooth;[x]", "WLAN;[x]"],
            &["Bluetooth;[x]", "WLAN;[ ]"],
            "holds",
        ),
    ] {
        assert_eq!(outcome(&claim(&judgement(checkpoint, evidence), then), now), expected, "{checkpoint}");
    }
}

#[test]
fn elements_that_the_model_names_spare_the_rest_of_the_screen() {
    let claim = claim(&Judgement { elements: &[4], ..judgement("The total is right", "It is") }, &CART);
    assert_eq!(outcome(&claim, &["Advert", "Total;¥49"]), "holds");
    assert_eq!(outcome(&claim, &["Advert", "Total;¥NaN"]), "doubted");
}

#[test]
fn naming_a_label_or_the_wrong_element_does_not_hide_a_change() {
    for (checkpoint, elements, then, now) in [
        ("页面没有报错", &[1][..], &["页面 1"][..], &["页面 1", "系统错误"][..]),
        ("The cart holds two items", &[1, 2], &["Cart 1", "Cart 2"], &["Cart 1", "Cart 2", "Cart 3"]),
        ("The balance is right", &[1], &["Balance;150000"], &["Balance;NaN"]),
        ("单价和合计正确", &[1], &["单价;¥49", "应付;¥98"], &["单价;¥49", "应付;¥NaN"]),
        ("The total is right", &[1], &["Total", "¥399"], &["Total", "¥NaN"]),
        ("The total is right", &[1], &["Mug;¥49", "Total;¥49"], &["Mug;¥49", "Total;¥NaN"]),
    ] {
        let claim = claim(&Judgement { elements, ..judgement(checkpoint, "It is") }, then);
        assert_eq!((outcome(&claim, then), outcome(&claim, now)), ("holds", "doubted"), "{checkpoint}");
    }
}

#[test]
fn words_that_differed_between_passes_vary_only_beside_what_the_checkpoint_is_about() {
    for (checkpoint, expected) in [("The order succeeded", "doubted"), ("The total is ¥49", "holds")] {
        let pass = |words| claim(&judgement(checkpoint, "I see Order"), &["Order", "Total ¥49", words]);
        let mut first = pass("Paid");
        first.learn_from(&pass("Shipped"));
        assert_eq!(outcome(&first, &["Order", "Total ¥49", "Payment failed"]), expected, "{checkpoint}");
    }
}

#[test]
fn a_quote_that_the_recording_lacks_is_never_taken_for_a_denial() {
    for checkpoint in ["蓝牙页的横幅写着“半价”", "无线网络页的横幅写着“半价”", r#"Banner No. 2 reads "半价""#]
    {
        assert_eq!(outcome(&claim(&judgement(checkpoint, ""), &CART), &CART), "doubted", "{checkpoint}");
        let in_a_picture = claim(&Judgement { basis: Basis::Picture, ..judgement(checkpoint, "") }, &CART);
        assert_eq!(outcome(&in_a_picture, &CART), "up to the picture", "{checkpoint}");
    }
}

#[test]
fn an_order_number_that_is_cited_varies_only_once_two_passes_differ_in_it() {
    let pass = |number: u32, evidence: &str| {
        let rows = ["Order placed".to_owned(), format!("Order no. {number}"), "Paid ¥49".to_owned()];
        claim(&judgement("The order succeeds", evidence), &rows.each_ref().map(String::as_str))
    };
    let later = ["Order placed", "Order no. 1003", "Paid ¥49"];
    assert_eq!(outcome(&pass(1001, "It says Order placed"), &later), "holds");
    for evidence in ["Order placed, with the number 1001", "Fine"] {
        let mut first = pass(1001, evidence);
        assert_eq!(outcome(&first, &later), "doubted");
        first.learn_from(&pass(1002, ""));
        assert_eq!(outcome(&first, &later), "holds");
        assert_eq!(outcome(&first, &["Order placed", "Order no. 1003", "Paid ¥50"]), "doubted");
    }
}

#[test]
fn a_toast_must_come_again_and_no_earlier_than_it_did() {
    let (elements, mut toasts) = (screen(&CART), toast("Added to cart"));
    let claim =
        Claim::of(&judgement(r#"It says "Added""#, ""), &Observation::new(&elements, &toasts, Vec::new()));
    assert_eq!(claim.against(&Observation::new(&elements, &toasts, Vec::new())), Finding::Holds);
    toasts.note_action(2);
    assert!(matches!(claim.against(&Observation::new(&elements, &toasts, Vec::new())), Finding::Refuted(_)));
}

#[test]
fn a_models_pass_is_held_against_the_elements_and_the_toasts() {
    let (elements, toasts) =
        (screen(&["Order\u{a0}failed", ">tea", "WLAN", "Total;￥49"]), toast("Try again"));
    for (checkpoint, expected) in [
        (r#"The page says "order failed""#, "text"),
        (r#"It shows "Total ¥49" and a toast says "Try again""#, "text"),
        (r#"It shows "Order placed" or "Order failed""#, "text"),
        (r#"There is no "Order placed""#, "text"),
        (r#"The search box holds "tea""#, "text"),
        ("The order goes through", "model"),
        ("无线网络页显示“WLAN”", "model"),
        (r#"The page says "Order placed""#, "lacking"),
        (r#"There is no "Order failed""#, "contradicted"),
        (r#""Order failed" and "Oops" are not shown"#, "contradicted"),
        (r#"The list does not have "WLAN""#, "lacking"),
        (r#"The title is "Shop""#, "lacking"),
        (r#"There is no "failed""#, "lacking"),
        (r#"The total is "¥49""#, "text"),
        ("标题栏显示“tea”", "lacking"),
        ("点击“提交”后，页面显示“WLAN”", "text"),
        (r#""WLAN" is on"#, "model"),
        (r#"The results include "tea""#, "lacking"),
        ("未读消息的横幅写着“半价优惠”", "lacking"),
    ] {
        let screen = Observation::new(&elements, &toasts, Vec::new()).in_app(Some("com.example.shop"));
        let found = match weigh_evidence(checkpoint, &screen) {
            Evidence::Contradicted(_) => "contradicted",
            Evidence::Text => "text",
            Evidence::ModelOnly => "model",
            Evidence::Lacking(_) => "lacking",
        };
        assert_eq!(found, expected, "{checkpoint}");
    }
}

#[test]
fn a_picture_confirms_a_quote_only_if_the_quote_was_read_in_it() {
    let found = weigh_evidence(r#"It says "Order placed""#, &Observation::new(&[], &toast(""), Vec::new()));
    let Evidence::Lacking(lack) = found else { panic!("an empty screen has no text") };
    assert!(lack.is_made_up_by("ORDER PLACED!") && !lack.is_made_up_by("Order failed"));
}

#[test]
fn an_amount_counts_only_beside_the_label_that_the_checkpoint_names() {
    let weigh = |rows: &[&str]| {
        weigh_evidence("合计为“¥49”", &Observation::new(&screen(rows), &RecentToasts::default(), Vec::new()))
    };
    assert!(matches!(weigh(&["单价;¥49", "合计;¥NaN"]), Evidence::Lacking(_)));
    for rows in [&["合计;¥49"][..], &["合计", "¥49"], &["合计 ¥49.00"], &["应付 ¥49"]] {
        assert_eq!(weigh(rows), Evidence::Text, "{rows:?}");
    }
}
