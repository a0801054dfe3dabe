//! Converts screens to and from the Python tool's format, which it calls an observation.
//!
//! An observation is a simplified tree. Its top level is the content of all windows, without the windows themselves.

use std::iter::Peekable;
use std::slice::Iter;

use device::{FoldState, ScreenCapture, ScreenSnapshot};
use events::{Bounds, Element, ElementKind, ElementRole};
use remote_api::phone_state;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The class of the node that stands for the status bar. That node has none of the bar's text.
const STATUS_BAR_CLASS: &str = "SystemChrome";

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Rect {
    left: i32,
    top: i32,
    right: i32,
    bottom: i32,
}

impl From<Bounds> for Rect {
    fn from(Bounds { left, top, right, bottom }: Bounds) -> Self {
        Self { left, top, right, bottom }
    }
}

impl Rect {
    /// Returns the smallest rectangle that contains both.
    fn union(self, other: Self) -> Self {
        Self {
            left: self.left.min(other.left),
            top: self.top.min(other.top),
            right: self.right.max(other.right),
            bottom: self.bottom.max(other.bottom),
        }
    }

    fn to_uitest(self) -> String {
        format!("[{},{}][{},{}]", self.left, self.top, self.right, self.bottom)
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ObservationNode {
    class_name: String,
    text: String,
    content_description: String,
    original_text: String,
    hint: String,
    resource_id: String,
    package_name: String,
    bounds_in_screen: Rect,
    orig_bounds_in_screen: Option<Rect>,
    is_clickable: bool,
    is_long_clickable: bool,
    is_checkable: bool,
    is_checked: bool,
    is_enabled: bool,
    is_focused: bool,
    is_scrollable: bool,
    is_selected: bool,
    is_editable: bool,
    is_visible: bool,
    is_group: bool,
    is_highlighted: bool,
    children: Vec<ObservationNode>,
}

/// Builds the observation that our host sends to the Python tool's client.
pub(crate) fn to_observation(capture: &ScreenCapture) -> Value {
    let screen = &capture.perception;
    let mut children = build_nodes(0, &mut screen.elements.elements.iter().peekable());
    for node in &mut children {
        node.package_name = screen.app.clone().unwrap_or_default();
    }
    let full_screen =
        Rect { right: screen.size.width as i32, bottom: screen.size.height as i32, ..Rect::default() };
    json!({
        "a11y_tree": ObservationNode { bounds_in_screen: full_screen, is_visible: true, children, ..ObservationNode::default() },
        "phone_state": phone_state(capture),
        "device_context": {"screen_bounds": screen.size},
    })
}

/// Rebuilds a tree from elements that are listed parents first. It stops at an element shallower than `depth`.
fn build_nodes(depth: u32, elements: &mut Peekable<Iter<Element>>) -> Vec<ObservationNode> {
    let mut nodes = Vec::new();
    while let Some(element) = elements.next_if(|element| element.depth >= depth) {
        let class = if element.role == ElementRole::SystemBar { STATUS_BAR_CLASS } else { &element.class };
        nodes.push(ObservationNode {
            class_name: class.to_owned(),
            text: element.text.clone(),
            original_text: element.text.clone(),
            hint: element.placeholder.clone().unwrap_or_default(),
            resource_id: element.id.clone(),
            bounds_in_screen: element.bounds.into(),
            orig_bounds_in_screen: element.orig_bounds.map(Rect::from),
            is_clickable: element.clickable,
            is_checkable: element.checked.is_some(),
            is_checked: element.checked == Some(true),
            is_enabled: !element.disabled,
            is_focused: element.focused,
            is_scrollable: element.scrollable,
            is_selected: element.selected,
            is_editable: element.is_editable(),
            is_visible: true,
            is_group: element.kind == ElementKind::Group,
            is_highlighted: element.highlighted,
            children: build_nodes(depth + 1, elements),
            ..ObservationNode::default()
        });
    }
    nodes
}

/// Converts an observation from the Python tool's host back into a uitest layout, which perception can read.
pub(crate) fn to_snapshot(mut observation: Value) -> serde_json::Result<ScreenSnapshot> {
    let root: ObservationNode = serde_json::from_value(observation["a11y_tree"].take())?;
    let state = &observation["phone_state"];
    let foreground = state["packageName"].as_str().unwrap_or("");

    let mut windows = Vec::new();
    for (package, content) in group_by_package(&root, foreground) {
        let is_foreground = package == foreground;
        let content_bounds = content.iter().map(|node| node.bounds_in_screen).reduce(Rect::union);
        let bounds = match content_bounds {
            Some(bounds) if !is_foreground => bounds,
            _ => root.bounds_in_screen,
        };
        let if_foreground = |key: &str| state[key].as_str().filter(|_| is_foreground).unwrap_or("");
        let attributes = json!({
            "type": "root",
            "bundleName": package,
            "abilityName": if_foreground("abilityName"),
            "pagePath": if_foreground("pagePath"),
            "bounds": bounds.to_uitest(),
            "focused": is_foreground.to_string(),
        });
        let children: Value = content.into_iter().map(node_to_uitest).collect();
        windows.push(json!({"attributes": attributes, "children": children}));
    }
    let layout = json!({"attributes": {"bounds": root.bounds_in_screen.to_uitest()}, "children": windows});

    let tasks = state["backStack"].as_array().map(Vec::as_slice).unwrap_or_default();
    Ok(ScreenSnapshot {
        layout: serde_json::to_vec(&layout)?,
        back_stack: tasks.iter().filter_map(|task| task["bundle"].as_str().map(str::to_owned)).collect(),
        fold: state["foldStatus"].as_str().and_then(parse_fold),
        ..ScreenSnapshot::default()
    })
}

/// Groups the top-level nodes into one window for each app. The foreground app gets a window even if it is empty.
fn group_by_package<'a>(
    root: &'a ObservationNode,
    foreground: &'a str,
) -> Vec<(&'a str, Vec<&'a ObservationNode>)> {
    let mut windows: Vec<(&str, Vec<&ObservationNode>)> = Vec::new();
    for node in root.children.iter().filter(|node| node.class_name != STATUS_BAR_CLASS) {
        match windows.iter_mut().find(|(package, _)| *package == node.package_name) {
            Some((_, content)) => content.push(node),
            None => windows.push((&node.package_name, vec![node])),
        }
    }
    if windows.iter().all(|(package, _)| *package != foreground) {
        windows.push((foreground, Vec::new()));
    }
    windows
}

fn parse_fold(status: &str) -> Option<FoldState> {
    let status = status.to_lowercase();
    if status.contains("half") {
        Some(FoldState::HalfFolded)
    } else if status.contains("expand") {
        Some(FoldState::Expanded)
    } else if status.contains("fold") {
        Some(FoldState::Folded)
    } else {
        None
    }
}

fn node_to_uitest(node: &ObservationNode) -> Value {
    let mut attributes = json!({
        "type": node.class_name, "id": node.resource_id, "text": node.text, "originalText": node.original_text,
        "hint": node.hint, "description": node.content_description, "bounds": node.bounds_in_screen.to_uitest(),
        "origBounds": node.orig_bounds_in_screen.unwrap_or(node.bounds_in_screen).to_uitest(),
    });
    let flags = [
        ("clickable", node.is_clickable),
        ("longClickable", node.is_long_clickable),
        ("checkable", node.is_checkable),
        ("checked", node.is_checked),
        // A group is a container that the host added, so it has no state of its own.
        ("enabled", node.is_enabled || node.is_group),
        ("focused", node.is_focused),
        ("scrollable", node.is_scrollable),
        ("selected", node.is_selected || node.is_highlighted),
        ("visible", node.is_visible),
    ];
    for (name, value) in flags {
        attributes[name] = value.to_string().into();
    }
    json!({"attributes": attributes, "children": node.children.iter().map(node_to_uitest).collect::<Value>()})
}

#[cfg(test)]
mod tests {
    use device::CaptureOptions;

    use super::*;

    fn node(package: &str, class: &str, text: &str, top: i32) -> Value {
        json!({
            "packageName": package, "className": class, "text": text, "resourceId": text,
            "isClickable": true, "isEnabled": true, "isVisible": true,
            "boundsInScreen": {"left": 10, "top": top, "right": 300, "bottom": top + 100},
        })
    }

    fn shop_with(children: &[Value]) -> ScreenSnapshot {
        let screen = json!({"left": 0, "top": 0, "right": 540, "bottom": 1170});
        let state = json!({
            "packageName": "shop", "abilityName": "Main", "pagePath": "pages/Cart", "foldStatus": "EXPANDED",
            "backStack": [{"bundle": "shop"}, {"bundle": "mail"}],
        });
        to_snapshot(
            json!({"a11y_tree": {"boundsInScreen": screen, "children": children}, "phone_state": state}),
        )
        .unwrap()
    }

    #[test]
    fn a_screen_survives_conversion_in_both_directions() {
        let snapshot = shop_with(&[node("shop", "Button", "Pay", 200)]);
        let capture = ScreenCapture::of(snapshot, &CaptureOptions::default()).unwrap();
        let observation = to_observation(&capture);
        insta::assert_snapshot!(format!("{observation:#}"));
        let received =
            ScreenCapture::of(to_snapshot(observation).unwrap(), &CaptureOptions::default()).unwrap();
        assert_eq!(received.perception.text, capture.perception.text);
    }

    #[test]
    fn each_app_gets_one_window_and_the_status_bar_gets_none() {
        let snapshot = shop_with(&[
            node("system", STATUS_BAR_CLASS, "", 0),
            node("keyboard", "Button", "A", 800),
            node("keyboard", "Button", "B", 1000),
        ]);
        let layout: Value = serde_json::from_slice(&snapshot.layout).unwrap();
        let summarise = |window: &Value| {
            let attributes = &window["attributes"];
            json!([attributes["bundleName"], attributes["pagePath"], attributes["bounds"]])
        };
        let windows: Value = layout["children"].as_array().unwrap().iter().map(summarise).collect();
        assert_eq!(
            windows,
            json!([["keyboard", "", "[10,800][300,1100]"], ["shop", "pages/Cart", "[0,0][540,1170]"]])
        );
    }

    #[test]
    fn fold_states_are_read_in_any_spelling() {
        assert_eq!(parse_fold("HALF_FOLDED"), Some(FoldState::HalfFolded));
        assert_eq!(parse_fold("expand"), Some(FoldState::Expanded));
        assert_eq!(parse_fold("Folded"), Some(FoldState::Folded));
        assert_eq!(parse_fold("unknown"), None);
    }
}
