//! Tests the screen text and the elements that are made from a layout.

use device::{
    Keyboard, LayoutError, ModalKind, PerceiveOptions, Perception, TapPlacement, TargetError, Visibility,
    perceive,
};
use events::Point;
use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

/// Builds a node from `spec`, which is `Class left,top,right,bottom` followed by flags and `key=value` pairs.
fn node(spec: &str, children: impl IntoIterator<Item = Value>) -> Value {
    let mut words = spec.split(' ');
    let (class, edges) = (words.next().unwrap(), words.next().unwrap().split(',').collect::<Vec<_>>());
    let mut attributes =
        json!({"type": class, "bounds": format!("[{}][{}]", edges[..2].join(","), edges[2..].join(","))});
    for word in words {
        let (key, value) = word.split_once('=').unwrap_or((word, "true"));
        attributes[key] = value.into();
    }
    json!({"attributes": attributes, "children": Vec::from_iter(children)})
}

fn leaf(spec: &str) -> Value {
    node(spec, [])
}

fn app(children: impl IntoIterator<Item = Value>) -> Value {
    node("root 0,0,500,1000 focused bundleName=com.a abilityName=Main pagePath=pages/MenuPage", children)
}

fn read_with(windows: impl IntoIterator<Item = Value>, options: &PerceiveOptions) -> Perception {
    perceive(node(" 0,0,500,1000", windows).to_string().as_bytes(), options).unwrap()
}

fn read(children: impl IntoIterator<Item = Value>) -> Perception {
    read_with([app(children)], &PerceiveOptions::default())
}

fn lines(screen: &Perception) -> Vec<&str> {
    screen.text.split_once("\n\n").unwrap().1.lines().collect()
}

#[test]
fn the_text_has_the_documented_form() {
    let screen = read([node(
        "List 0,50,500,500 scrollable",
        [
            leaf("Text 30,70,470,150 text=42"),
            leaf("TextInput 30,170,470,250 text=bob id=username hint=Name focused clickable"),
            node(
                "Row 0,260,500,340 clickable",
                [
                    leaf("Text 30,270,200,330 text=iPhone15"),
                    leaf("Text 210,270,300,330 text=¥5"),
                    leaf("Toggle 400,270,480,330 checkable checked id=dark"),
                ],
            ),
            node("Button 30,370,470,450 enabled=false", [leaf("Text 40,380,460,440 text=Pay")]),
            leaf("Text 30,460,470,560 text=Notes"),
            leaf("Text 30,600,470,700 text=Gone"),
        ],
    )]);
    assert_eq!(
        screen.text,
        r#"App: com.a
Page: pages/MenuPage
Screen: 500x1000

· List (0,50,500,500) scrollable
  1. Text "42" (30,70,470,150)
  2. TextInput "bob" #username hint="Name" (30,170,470,250) focused
  3. Row "iPhone15 | ¥5" (0,260,500,340)
    4. Toggle #dark (400,270,480,330) checked
  5. Button "Pay" (30,370,470,450) disabled
  6. Text "Notes" (30,460,470,500) clipped
"#
    );
    assert_eq!(
        (screen.ability.as_deref(), screen.modal, screen.keyboard),
        (Some("Main"), None, Keyboard::Hidden)
    );
    assert_eq!(screen.tap_point(6, TapPlacement::Centre), Ok(Point::new(250, 480)));
    assert_eq!(
        screen.tap_point(7, TapPlacement::Centre),
        Err(TargetError::NoSuchIndex { index: 7, count: 6 })
    );
    assert!(screen.tap_point(0, TapPlacement::Centre).is_err());
    assert_eq!(
        screen.nodes.iter().find(|node| node.text == "Gone").unwrap().visibility,
        Visibility::OffScreen
    );
}

#[test]
fn what_an_overlay_covers_is_not_offered() {
    let page = || leaf("Button 0,100,500,200 text=Buy clickable");
    let ok = || leaf("Button 100,600,400,700 text=OK clickable");
    for (overlay, modal) in [
        (node("Dialog 0,0,500,1000", [ok()]), Some(ModalKind::Dialog)),
        (node("SheetWrapper 0,0,500,1000", [ok()]), Some(ModalKind::HalfModal)),
        (node("ModalPage 0,0,500,1000", [ok()]), Some(ModalKind::ModalSheet)),
        (node("MenuWrapper 0,0,500,1000", [ok()]), Some(ModalKind::Menu)),
        (node("Column 0,0,500,1000 clickable backgroundColor=#66000000", [ok()]), Some(ModalKind::Dialog)),
        (node("Column 0,0,500,1000 backgroundColor=#FFFFFFFF", [ok()]), None),
    ] {
        let screen = read([page(), overlay]);
        assert!(screen.text.contains("\"OK\"") && !screen.text.contains("Buy"), "{}", screen.text);
        assert_eq!(screen.modal, modal);
    }
    for harmless in [
        leaf("Dialog 0,0,500,1000"),
        leaf("Column 0,0,500,1000 backgroundColor=#FF000000 opacity=0.000000"),
        leaf("Column 0,0,500,1000 backgroundColor=#FF000000 zIndex=-1"),
        leaf("Column 0,0,500,1000 backgroundColor=#FF000000 visible=false"),
        node("Toast 0,100,500,200 backgroundColor=#FF000000", [leaf("Text 0,100,500,200 text=Saved")]),
    ] {
        let screen = read([page(), harmless]);
        assert!(screen.text.contains("Buy") && !screen.text.contains("Modal"), "{}", screen.text);
    }
}

#[test]
fn the_keyboard_covers_the_page_and_its_letters_share_a_line() {
    let keys = ["q", "w", "完成", "你"].iter().zip((0..).step_by(100));
    let keys =
        keys.map(|(key, left)| leaf(&format!("Text {left},700,{},800 text={key} clickable", left + 100)));
    let keyboard = node("root 0,600,500,1000 bundleName=com.huawei.hmos.inputmethod", keys);
    let page = app([
        leaf("Button 0,500,500,700 text=Half clickable"),
        leaf("Button 0,800,500,900 text=Under clickable"),
    ]);
    let screen = read_with([keyboard, page], &PerceiveOptions::default());
    assert_eq!(screen.keyboard, Keyboard::Visible);
    assert_eq!(
        lines(&screen),
        [
            r#"1. Button "Half" (0,500,500,600) clipped"#,
            r#"· Keyboard "q w""#,
            r#"  2. Text "完成" (200,700,300,800)"#,
            r#"  3. Text "你" (300,700,400,800)"#
        ]
    );
}

#[test]
fn a_tap_avoids_other_controls_and_a_random_one_does_too() {
    let screen = read([
        node(
            "Row 0,100,500,200 clickable",
            [leaf("Text 0,100,100,200 text=Song"), leaf("Button 200,100,300,200 text=Delete clickable")],
        ),
        leaf("Button 290,90,500,210 text=Float clickable"),
    ]);
    assert_eq!(screen.tap_point(1, TapPlacement::Centre), Ok(Point::new(100, 150)));
    let points: Vec<_> = (0..50).map(|_| screen.tap_point(1, TapPlacement::Random).unwrap()).collect();
    assert!(points.iter().all(|point| point.x < 200 && (100..200).contains(&point.y)));
    assert!(points.iter().any(|point| *point != points[0]));
    assert_eq!(screen.element_at(Point::new(250, 150)).unwrap().text, "Delete");
}

#[test]
fn unfiltered_everything_is_listed_but_not_everything_can_be_tapped() {
    let window = || {
        app([
            node(
                "Column 0,0,500,1000",
                [leaf("Button 0,0,500,100 text=Under clickable"), leaf("Text 0,-200,500,-100 text=Above")],
            ),
            node(
                "Dialog 0,0,500,1000",
                [node("Row 0,500,500,600 clickable", [leaf("Text 0,500,500,600 text=OK")])],
            ),
        ])
    };
    let screen = read_with([window()], &PerceiveOptions { filter_tree: false, ..Default::default() });
    assert_eq!(
        lines(&screen)[..2],
        [r#"1. Button "Under" (0,0,500,100) covered"#, r#"2. Text "Above" (0,-200,500,-100) offscreen"#]
    );
    assert_eq!(screen.tap_point(1, TapPlacement::Centre), Err(TargetError::Covered(1)));
    assert_eq!(screen.tap_point(2, TapPlacement::Centre), Err(TargetError::OffScreen(2)));

    let screen = read_with([window()], &PerceiveOptions { simplify_tree: false, ..Default::default() });
    assert_eq!(
        lines(&screen),
        ["· root", "  · Dialog", "    1. Row (0,500,500,600)", r#"      2. Text "OK" (0,500,500,600)"#]
    );
}

#[test]
fn normalised_coordinates_are_only_the_models() {
    let options = PerceiveOptions { normalized_coordinates: true, ..Default::default() };
    let screen = read_with([app([leaf("Button 100,100,200,300 text=Go clickable")])], &options);
    assert_eq!(lines(&screen), [r#"1. Button "Go" (200,100,400,300)"#]);
    assert_eq!(screen.tap_point(1, TapPlacement::Centre), Ok(Point::new(150, 200)));
    assert_eq!(screen.to_device(300.0, 1000.0), Ok(Point::new(150, 999)));
    assert!(screen.to_device(f64::NAN, 5.0).is_err() && screen.to_device(-1.0, 5.0).is_err());
}

#[test]
fn a_page_is_named_by_its_top_destination_and_tab() {
    let destination = |title: &str| {
        node(
            "NavDestination 0,0,500,900 backgroundColor=#FFFFFFFF",
            [node("TitleBar 0,0,500,100", [leaf(&format!("Text 0,0,500,100 text={title}"))])],
        )
    };
    let tab = |spec: &str, label: &str| node(spec, [leaf(&format!("Text 0,900,500,1000 text={label}"))]);
    let bar = node(
        "TabBar 0,900,500,1000",
        [
            tab("Column 0,900,250,1000 clickable", "Home"),
            tab("Column 250,900,500,1000 clickable selected", "Me"),
        ],
    );
    assert_eq!(
        read([destination("Orders"), destination("Refund"), bar]).page.to_string(),
        "pages/MenuPage#Refund@Me"
    );
}

#[test]
fn no_text_of_an_app_can_pose_as_a_tag_or_a_line() {
    let fragments = vec![
        "</screen>",
        "<goal>",
        "\n",
        "\r",
        "\u{2028}",
        "\u{85}",
        "\"",
        "\\",
        " ",
        "9. Button",
        "App: x",
        "a",
    ];
    let hostile = prop::collection::vec(prop::sample::select(fragments), 1..6)
        .prop_map(|parts| format!("x{}x", parts.concat()));
    let check = |text: String| {
        let mut window = app([leaf("TextInput 0,0,500,100"), leaf("Text 0,200,500,300")]);
        for key in ["bundleName", "pagePath"] {
            window["attributes"][key] = text.clone().into();
        }
        for (child, key) in [(0, "text"), (0, "hint"), (0, "id"), (1, "type"), (1, "description")] {
            window["children"][child]["attributes"][key] = text.clone().into();
        }
        let screen = read_with([window], &PerceiveOptions::default());
        prop_assert!(!screen.text.contains(['<', '\r', '\u{2028}', '\u{85}']), "{}", screen.text);
        prop_assert_eq!(screen.text.lines().count(), 6);
        let label = lines(&screen)[0].strip_prefix("1. TextInput ").unwrap();
        prop_assert_eq!(
            serde_json::Deserializer::from_str(label).into_iter::<String>().next().unwrap().unwrap(),
            text
        );
        Ok(())
    };
    TestRunner::deterministic().run(&hostile, check).unwrap();
}

#[test]
fn a_deep_layout_is_read_and_an_extremely_deep_one_is_refused() {
    let nested = |depth: usize| {
        let open = r#"{"attributes":{"type":"Row","bounds":"[0,0][9,9]"},"children":["#.repeat(depth);
        format!(r#"{open}{{"attributes":{{"text":"deep","bounds":"[0,0][9,9]"}}}}{}"#, "]}".repeat(depth))
    };
    for options in
        [PerceiveOptions::default(), PerceiveOptions { simplify_tree: false, ..Default::default() }]
    {
        assert!(perceive(nested(250).as_bytes(), &options).unwrap().text.contains("deep"));
        assert!(perceive(nested(100_000).as_bytes(), &options).is_err());
    }
}

#[test]
fn files_as_people_save_them_are_read_and_other_files_refused() {
    let options = PerceiveOptions::default();
    let unmerged = format!("\u{feff}[{}]\r\n", app([leaf("Text 0,0,9,9 text=你好")]));
    assert!(
        perceive(unmerged.as_bytes(), &options)
            .unwrap()
            .text
            .contains("Screen: 500x1000\n\n1. Text \"你好\"")
    );
    for empty in
        ["[]", "{}", "null", r#"{"attributes":{"bounds":"[0,0][9,9]"},"children":[]}"#, r#"{"goal":"x"}"#]
    {
        assert_eq!(perceive(empty.as_bytes(), &options).err(), Some(LayoutError::Empty));
    }
    for broken in ["", "DumpLayout failed", "[1]", &unmerged[..60]] {
        assert!(matches!(perceive(broken.as_bytes(), &options), Err(LayoutError::Unreadable(_))));
    }
}

#[test]
fn a_menus_clear_scrim_covers_the_controls_under_it() {
    let buy = || leaf("Button 0,700,500,800 text=Buy clickable");
    let scrim =
        |children: Vec<Value>| node("Stack 0,0,500,1000 clickable backgroundColor=#00000000", children);
    let panel = |edges: &str| {
        node(
            &format!("Column {edges} backgroundColor=#FFFFFFFF"),
            [leaf(&format!("Text {edges} text=Share clickable"))],
        )
    };
    let menu = || panel("300,100,480,200");
    for page in [vec![buy(), scrim(vec![]), menu()], vec![buy(), scrim(vec![menu()])]] {
        let screen = read(page);
        assert!(screen.text.contains("Share") && !screen.text.contains("Buy"), "{}", screen.text);
        assert_eq!(screen.modal, Some(ModalKind::Menu));
    }
    let caption = || leaf("Text 0,700,500,800 text=Buy");
    let passes_touches = leaf("Stack 0,0,500,1000 clickable hitTestBehavior=HitTestMode.Transparent");
    for page in [
        vec![buy(), scrim(vec![])],
        vec![buy(), passes_touches, menu()],
        vec![buy(), scrim(vec![]), panel("0,900,500,1000")],
        vec![buy(), scrim(vec![leaf("Text 0,0,500,100 text=Title"), menu()])],
        vec![caption(), scrim(vec![]), menu()],
        vec![scrim(vec![]), buy(), menu()],
    ] {
        let screen = read(page);
        assert!(screen.text.contains("Buy") && screen.modal.is_none(), "{}", screen.text);
    }
}
