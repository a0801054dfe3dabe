//! Tests that record a checkpoint on one screen and evaluate it on another.

use events::{Basis, Bounds, DeviceNotice, DeviceNoticeKind, Element, ElementRole};

use super::*;

/// Each line is a row, and `;` separates its elements. `>` begins what a field holds, and `[x]` or `[ ]` a switch.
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

fn judgement<'a>(checkpoint: &'a str, evidence: &'a str) -> RecordedJudgement<'a> {
    RecordedJudgement {
        kind: JudgementKind::Outcome,
        checkpoint,
        task: "",
        evidence,
        elements: &[],
        basis: Basis::Model,
    }
}

fn record(judgement: &RecordedJudgement, rows: &[&str]) -> RecordedCheckpoint {
    RecordedCheckpoint::new(
        judgement,
        &ObservedScreen::new(&screen(rows), &RecentToasts::default(), Vec::new()),
        None,
    )
}

fn outcome(recorded: &RecordedCheckpoint, rows: &[&str]) -> &'static str {
    match recorded.evaluate(&ObservedScreen::new(&screen(rows), &RecentToasts::default(), Vec::new())) {
        CheckResult::Passed if recorded.requires_picture() == Some(true) => "up to the picture",
        CheckResult::Passed => "passed",
        CheckResult::Refuted(_) => "refuted",
        CheckResult::Unconfirmed(_) => "unconfirmed",
    }
}

const CART: [&str; 4] = ["Cart", "Mug;¥49", "Total;¥49", "Sale ends 10:00"];

#[test]
fn only_the_authors_quotes_refute_and_any_other_change_that_matters_is_unconfirmed() {
    let wrong_total = ["Cart", "Mug;¥49", "Total;¥NaN", "Sale ends 10:00"];
    for (checkpoint, evidence, now, expected) in [
        (r#"It shows "Mug""#, "The total is ¥49", &["Advert", "Mug"][..], "passed"),
        (r#"It says "Total ¥49""#, "", &["Total;¥49"], "passed"),
        ("合计为“¥49”", "", &["Total ¥499"], "refuted"),
        ("合计为“¥49”", "", &wrong_total, "unconfirmed"),
        (r#"There is no "Error""#, "", &["Cart"], "passed"),
        ("没有“Error”", "", &["Cart", "Network error"], "refuted"),
        (
            "The total is right",
            "The total is ¥49, which matches the one item at ¥49.",
            &wrong_total,
            "unconfirmed",
        ),
        ("The total is right", "I see Mug", &wrong_total, "unconfirmed"),
        ("The total is right", "It is", &wrong_total, "unconfirmed"),
        (r#"It shows "Mug" and the right total"#, "", &wrong_total, "unconfirmed"),
        ("The total is right", "It is", &["Cart", "Mug;¥49", "Total;¥49", "Sale ends 11:30"], "passed"),
        ("The sale ends at 10:00", "", &["Cart", "Mug;¥49", "Total;¥49", "Sale ends 11:30"], "unconfirmed"),
        (
            r#"Only "Mug" is listed"#,
            "",
            &["Cart", "Mug;¥49", "Tea", "Total;¥49", "Sale ends 10:00"],
            "unconfirmed",
        ),
        (r#"The "Mug" icon is red"#, "", &CART, "up to the picture"),
        ("“Mug”是红色的", "", &["Cart"], "refuted"),
    ] {
        let recorded = record(&judgement(checkpoint, evidence), &CART);
        assert_ne!(outcome(&recorded, &CART), "unconfirmed", "{recorded:?}");
        assert_eq!(outcome(&recorded, now), expected, "{checkpoint} on {now:?}");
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
            "passed",
        ),
        (r#"It shows "Order placed""#, "", &["Order placed #1001"], &["Order placed #1002"], "passed"),
        ("合计为“¥49”", "", &["Mug;¥49", "Total ¥49"], &["Mug;¥49", "Total ¥98"], "unconfirmed"),
        ("合计正确并显示“支付成功”", "", &["支付成功", "¥399"], &["支付成功", "¥NaN"], "unconfirmed"),
        ("输入关键词后列表显示“耳机”", "", &[">耳机", "蓝牙耳机"], &[">耳机", "暂无结果"], "refuted"),
        ("“登录”按钮消失", "", &["退出登录"], &["登录 Sign in"], "refuted"),
        (
            r#"The total is "¥59""#,
            "",
            &["Subtotal;¥49", "Total;¥59"],
            &["Subtotal;¥59", "Total;¥49"],
            "unconfirmed",
        ),
        ("The balance is right", "It shows 150000", &["150000"], &["999999"], "unconfirmed"),
        ("结果里有“手表”", "", &[">手表", "智能手表"], &[">手表", "没有找到"], "refuted"),
        (r#"The box holds "tea""#, "", &[">tea", "Search"], &[">tea", "Search", "Tips"], "passed"),
        (
            r#"It shows "Bluetooth""#,
            "",
            &["Bluetooth;[x]", "WLAN;[x]"],
            &["Bluetooth;[ ]", "WLAN;[x]"],
            "unconfirmed",
        ),
        (
            r#"It shows "Bluetooth""#,
            "",
            &["Bluetooth;[x]", "WLAN;[x]"],
            &["Bluetooth;[x]", "WLAN;[ ]"],
            "passed",
        ),
    ] {
        assert_eq!(outcome(&record(&judgement(checkpoint, evidence), then), now), expected, "{checkpoint}");
    }
}

#[test]
fn elements_that_the_model_names_spare_the_rest_of_the_screen() {
    let recorded =
        record(&RecordedJudgement { elements: &[4], ..judgement("The total is right", "It is") }, &CART);
    assert_eq!(outcome(&recorded, &["Advert", "Total;¥49"]), "passed");
    assert_eq!(outcome(&recorded, &["Advert", "Total;¥NaN"]), "unconfirmed");
}

#[test]
fn naming_a_label_or_the_wrong_element_does_not_hide_a_change() {
    for (checkpoint, elements, then, now) in [
        ("页面没有报错", &[1][..], &["页面 1"][..], &["页面 1", "系统错误"][..]),
        ("The cart holds two items", &[1, 2], &["Cart 1", "Cart 2"], &["Cart 1", "Cart 2", "Cart 3"]),
        (
            "The order is paid",
            &[1],
            &["Order no.;1001", "Status;Paid"],
            &["Order no.;1001", "Status;Cancelled"],
        ),
        (
            "The refund went through",
            &[1],
            &["Refund ticket ID 1001", "Approved"],
            &["Refund ticket ID 1001", "Rejected"],
        ),
        (
            "The refund went through",
            &[1],
            &["Refund ticket ID;1001", "Approved"],
            &["Refund ticket ID;1001", "Rejected"],
        ),
        ("The balance is right", &[1], &["Balance;150000"], &["Balance;NaN"]),
        ("单价和合计正确", &[1], &["单价;¥49", "应付;¥98"], &["单价;¥49", "应付;¥NaN"]),
        ("The total is right", &[1], &["Total", "¥399"], &["Total", "¥NaN"]),
        ("The total is right", &[1], &["Mug;¥49", "Total;¥49"], &["Mug;¥49", "Total;¥NaN"]),
    ] {
        let recorded = record(&RecordedJudgement { elements, ..judgement(checkpoint, "It is") }, then);
        assert_eq!(
            (outcome(&recorded, then), outcome(&recorded, now)),
            ("passed", "unconfirmed"),
            "{checkpoint}"
        );
    }
}

#[test]
fn words_that_differed_between_passes_vary_only_beside_what_the_checkpoint_is_about() {
    for (checkpoint, expected) in [("The order succeeded", "unconfirmed"), ("The total is ¥49", "passed")] {
        let pass = |words| record(&judgement(checkpoint, "I see Order"), &["Order", "Total ¥49", words]);
        let mut first = pass("Paid");
        first.learn_from(&pass("Shipped"));
        assert_eq!(outcome(&first, &["Order", "Total ¥49", "Payment failed"]), expected, "{checkpoint}");
    }
}

#[test]
fn a_quote_that_the_recording_lacks_is_never_taken_for_a_denial() {
    for checkpoint in ["蓝牙页的横幅写着“半价”", "无线网络页的横幅写着“半价”", r#"Banner No. 2 reads "半价""#]
    {
        assert_eq!(outcome(&record(&judgement(checkpoint, ""), &CART), &CART), "unconfirmed", "{checkpoint}");
        let in_a_picture =
            record(&RecordedJudgement { basis: Basis::Picture, ..judgement(checkpoint, "") }, &CART);
        assert_eq!(outcome(&in_a_picture, &CART), "up to the picture", "{checkpoint}");
    }
}

#[test]
fn a_changed_number_is_unconfirmed_until_two_passes_differ_in_it() {
    let page =
        |number: u32, amount: &str| ["Order placed".to_owned(), format!("Order no. {number} · {amount}")];
    for (checkpoint, evidence, elements) in [
        ("The order succeeds", "It says Order placed", &[][..]),
        ("The order succeeds", "Order placed, with the number 1001", &[]),
        ("The order succeeds", "Fine", &[1]),
        (r#"The order number follows "Order no.""#, "", &[]),
    ] {
        let judgement = RecordedJudgement { elements, ..judgement(checkpoint, evidence) };
        let pass = |number| record(&judgement, &page(number, "¥49").each_ref().map(String::as_str));
        let replay = |recorded: &RecordedCheckpoint, amount| {
            outcome(recorded, &page(1003, amount).each_ref().map(String::as_str))
        };
        let mut first = pass(1001);
        assert_eq!(replay(&first, "¥49"), "unconfirmed", "{checkpoint}: {evidence}");
        first.learn_from(&pass(1001));
        assert_eq!(replay(&first, "¥49"), "unconfirmed", "{checkpoint}: {evidence}");
        first.learn_from(&pass(1002));
        assert_eq!(replay(&first, "¥49"), "passed", "{checkpoint}: {evidence}");
        assert_eq!(replay(&first, "¥50"), "unconfirmed", "{checkpoint}: {evidence}");
    }
}

#[test]
fn two_passes_free_a_labelled_identifier_but_no_part_of_an_amount() {
    for (checkpoint, first, second, now, expected) in [
        ("The total is right", "Total ¥1 299", "Total ¥1 399", "Total ¥1 999", "unconfirmed"),
        ("退款成功", "退款单号 1001", "退款单号 1002", "退款单号 1003", "passed"),
        ("The order is paid", "Order no. 1001 paid", "Order no. 1002 paid", "Order no. 1003 paid", "passed"),
    ] {
        let judgement = RecordedJudgement { elements: &[1], ..judgement(checkpoint, "It is") };
        let mut recorded = record(&judgement, &[first]);
        assert_eq!(outcome(&recorded, &[now]), "unconfirmed", "{first}");
        recorded.learn_from(&record(&judgement, &[second]));
        assert_eq!(outcome(&recorded, &[now]), expected, "{first}");
    }
}

#[test]
fn a_checkpoint_that_only_quotes_words_does_not_check_a_number_beside_them() {
    let placed = r#"The page says "Order placed""#;
    for (checkpoint, elements, then, now, expected) in [
        (placed, &[][..], &["Order placed, no. 1001"][..], &["Order placed, no. 1002"][..], "passed"),
        (
            placed,
            &[1],
            &["Order placed", "Order no. 1001 · ¥49"],
            &["Order placed", "Order no. 1002 · ¥49"],
            "passed",
        ),
        (
            placed,
            &[1],
            &["Order placed", "Order no. 1001 · ¥49"],
            &["Order placed", "Order no. 1002 · ¥0"],
            "unconfirmed",
        ),
        (placed, &[], &["Order placed, no. 1001"], &["Order placed, no. undefined"], "unconfirmed"),
        (placed, &[], &["Order placed #1001"], &["Order failed #1002"], "refuted"),
        (r#"The page shows "Total""#, &[], &["Total ¥1 299"], &["Total ¥1 999"], "unconfirmed"),
        (r#"The page shows "Mug""#, &[], &["Mug ¥49 x2"], &["Mug ¥49 x9"], "unconfirmed"),
        (r#"The page shows "Mug""#, &[], &["Mug ¥49 2件"], &["Mug ¥49 9件"], "unconfirmed"),
        (r#"It shows "In cart""#, &[], &["In cart ×1"], &["In cart ×2"], "unconfirmed"),
        (r#"It shows "Order 1001""#, &[], &["Order 1001"], &["Order 1002"], "refuted"),
        (r#"The number is "Ticket""#, &[], &["Ticket 1001"], &["Ticket 1002"], "unconfirmed"),
    ] {
        let recorded = record(&RecordedJudgement { elements, ..judgement(checkpoint, "") }, then);
        assert_eq!(outcome(&recorded, now), expected, "{checkpoint} on {now:?}");
    }
}

#[test]
fn a_toast_must_come_again_and_no_earlier_than_it_did() {
    let (elements, mut toasts) = (screen(&CART), toast("Added to cart"));
    let recorded = RecordedCheckpoint::new(
        &judgement(r#"It says "Added""#, ""),
        &ObservedScreen::new(&elements, &toasts, Vec::new()),
        None,
    );
    assert_eq!(recorded.evaluate(&ObservedScreen::new(&elements, &toasts, Vec::new())), CheckResult::Passed);
    toasts.note_action(2);
    assert!(matches!(
        recorded.evaluate(&ObservedScreen::new(&elements, &toasts, Vec::new())),
        CheckResult::Refuted(_)
    ));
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
        (r#"The page says "Order placed""#, "missing"),
        (r#"There is no "Order failed""#, "contradicted"),
        (r#""Order failed" and "Oops" are not shown"#, "contradicted"),
        (r#"The list does not have "WLAN""#, "missing"),
        (r#"The title is "Shop""#, "missing"),
        (r#"There is no "failed""#, "missing"),
        (r#"The total is "¥49""#, "text"),
        ("标题栏显示“tea”", "missing"),
        ("点击“提交”后，页面显示“WLAN”", "text"),
        (r#""WLAN" is on"#, "model"),
        (r#"The results include "tea""#, "missing"),
        ("未读消息的横幅写着“半价优惠”", "missing"),
    ] {
        let screen = ObservedScreen::new(&elements, &toasts, Vec::new()).in_app(Some("com.example.shop"));
        let found = match evaluate_evidence(checkpoint, &screen) {
            CheckpointEvidence::Contradicted(_) => "contradicted",
            CheckpointEvidence::Text => "text",
            CheckpointEvidence::ModelOnly => "model",
            CheckpointEvidence::Missing(_) => "missing",
        };
        assert_eq!(found, expected, "{checkpoint}");
    }
}

#[test]
fn a_picture_confirms_a_quote_only_if_the_quote_was_read_in_it() {
    let found =
        evaluate_evidence(r#"It says "Order placed""#, &ObservedScreen::new(&[], &toast(""), Vec::new()));
    let CheckpointEvidence::Missing(missing) = found else { panic!("an empty screen has no text") };
    assert!(missing.is_supplied_by("ORDER PLACED!") && !missing.is_supplied_by("Order failed"));
}

#[test]
fn an_amount_counts_only_beside_the_label_that_the_checkpoint_names() {
    let weigh = |rows: &[&str]| {
        evaluate_evidence(
            "合计为“¥49”",
            &ObservedScreen::new(&screen(rows), &RecentToasts::default(), Vec::new()),
        )
    };
    assert!(matches!(weigh(&["单价;¥49", "合计;¥NaN"]), CheckpointEvidence::Missing(_)));
    for rows in [&["合计;¥49"][..], &["合计", "¥49"], &["合计 ¥49.00"], &["应付 ¥49"]] {
        assert_eq!(weigh(rows), CheckpointEvidence::Text, "{rows:?}");
    }
}
