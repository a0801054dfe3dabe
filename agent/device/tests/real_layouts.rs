//! Tests perception on layouts from real phones.

use device::{
    Keyboard, ModalKind, PerceiveOptions, Perception, TapPlacement, Visibility, WindowRole, perceive,
};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/data/layouts");

fn read(file: &str) -> Perception {
    perceive(&std::fs::read(format!("{FOLDER}/{file}")).unwrap(), &PerceiveOptions::default()).unwrap()
}

/// Returns each layout's file name, its number of nodes, and the number of bytes that the Python tool prints
/// for it.
fn dumps() -> Vec<(String, usize, usize)> {
    let table = std::fs::read_to_string(format!("{FOLDER}/python-tool.tsv")).unwrap();
    let rows = table.lines().skip(1).map(|row| row.split('\t').collect::<Vec<_>>());
    rows.map(|row| (row[0].to_owned(), row[1].parse().unwrap(), row[3].parse().unwrap())).collect()
}

#[test]
#[ignore = "needs ../shared"]
fn the_text_is_at_most_seven_tenths_of_the_python_tools() {
    let (ours, theirs) =
        dumps().iter().fold((0, 0), |sum, (file, _, bytes)| (sum.0 + read(file).text.len(), sum.1 + bytes));
    println!("{ours} bytes against {theirs}");
    assert!(ours * 10 <= theirs * 7);
}

#[test]
#[ignore = "needs ../shared"]
fn every_visible_text_and_control_is_kept() {
    for (file, nodes, _) in dumps() {
        let screen = read(&file);
        assert!(nodes - screen.nodes.len() <= 1, "{file}: only the root is not a node");
        for node in screen
            .nodes
            .iter()
            .filter(|node| node.visibility == Visibility::Visible && node.window != WindowRole::StatusBar)
        {
            let quoted = device::Quoted(&node.label()).to_string();
            assert!(screen.text.contains(quoted.trim_matches('"')), "{file}: {quoted} is missing");

            // A control may stand for the one around it or in it, and letter keys are listed without a number.
            let is_control =
                node.clickable || node.long_clickable || node.checked.is_some() || node.is_editable();
            let is_listed =
                screen.elements.elements.iter().filter(|element| element.clickable).any(|element| {
                    let (a, b) = (element.bounds, node.bounds);
                    let holds = |a: events::Bounds, b: events::Bounds| {
                        a.contains(b.left + b.width() / 2, b.top + b.height() / 2)
                    };
                    holds(a, b) || holds(b, a)
                });
            assert!(!is_control || is_listed || node.window == WindowRole::Keyboard, "{file}: {node:?}");
        }
        for element in &screen.elements.elements {
            let point = element.index.map(|index| screen.tap_point(index, TapPlacement::Centre).unwrap());
            assert!(
                point.is_none_or(|point| element.bounds.contains(point.x, point.y)),
                "{file}: {element:?}"
            );
        }
    }
}

/// The lists are model-labelled, from each dump's bounds and colours.
#[test]
#[ignore = "needs ../shared"]
fn the_texts_that_are_left_out_are_those_that_cannot_be_seen() {
    for (file, ..) in dumps() {
        let screen = read(&file);
        let unseen = screen
            .nodes
            .iter()
            .filter(|node| node.visibility != Visibility::Visible && node.window != WindowRole::StatusBar);
        let unseen: Vec<String> = unseen
            .map(|node| node.label().chars().take(6).collect())
            .filter(|text: &String| !text.is_empty())
            .collect();
        let expected: &[&str] = match file.as_str() {
            "panels-over-text.json" => &["雨声在窗外连"],
            "permission-dialog-over-page.json" => &["录音机", "录音机", "没有录音"],
            // Under the player bar, but for one row of pixels.
            "search-and-list.json" => &["The Un"],
            // Under the tab bar.
            "shop-feed-deep.json" => &["牛筋底软底透", "¥5.9", "券后价", "大容量冰霸杯", "¥12.9"],
            // Below the end of their scroller.
            "settings-list.json" => &["Biomet"],
            "widgets-sample.json" => &["3", "4", "5", "6", "7"],
            _ => &[],
        };
        assert_eq!(unseen, expected, "{file}");
    }
}

#[test]
#[ignore = "needs ../shared"]
fn dialogs_keypads_keyboards_and_unmerged_dumps_are_understood() {
    let dialog = read("permission-dialog-over-page.json");
    let controls = dialog.elements.elements.iter().filter(|element| element.clickable);
    assert_eq!(controls.map(|element| element.text.as_str()).collect::<Vec<_>>(), ["禁止", "允许"]);
    assert_eq!(dialog.modal, Some(ModalKind::Dialog));

    let lock = read("lock-screen-pin.json");
    let labels: Vec<_> =
        lock.elements.elements.iter().flat_map(|element| element.text.split(" | ")).collect();
    assert!(lock.locked && (0..10).all(|digit| labels.contains(&digit.to_string().as_str())));

    let launcher = read("launcher.json");
    assert_eq!(
        (launcher.app.as_deref(), launcher.size.to_string().as_str()),
        (Some("com.ohos.sceneboard"), "1320x2856")
    );
    assert!(launcher.text.contains("\"Gallery\"") && launcher.text.contains("com.huawei.hmos.browser"));

    let keyboards = ["login-password-field", "keyboard-handwriting", "keyboard-secure"]
        .map(|name| read(&format!("{name}.json")).keyboard);
    assert_eq!(keyboards, [Keyboard::Hidden, Keyboard::Visible, Keyboard::Secure]);
}
