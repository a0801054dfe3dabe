//! The Python tool's form of a screen: a simplified tree, whose top level is the content of all windows.

use std::iter::Peekable;
use std::slice::Iter;

use device::{Capture, Fold, Snapshot};
use events::{Bounds, Element, ElementKind, ElementRole};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use remote_api::phone_state;

/// It stands for the status bar, and has none of its text.
const CHROME_CLASS: &str = "SystemChrome";

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Frame {
    left: i32,
    top: i32,
    right: i32,
    bottom: i32,
}

impl From<Bounds> for Frame {
    fn from(Bounds { left, top, right, bottom }: Bounds) -> Self {
        Self { left, top, right, bottom }
    }
}

impl Frame {
    fn around(self, other: Self) -> Self {
        Self {
            left: self.left.min(other.left),
            top: self.top.min(other.top),
            right: self.right.max(other.right),
            bottom: self.bottom.max(other.bottom),
        }
    }

    fn as_uitest_has_it(self) -> String {
        format!("[{},{}][{},{}]", self.left, self.top, self.right, self.bottom)
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Node {
    class_name: String,
    text: String,
    content_description: String,
    original_text: String,
    hint: String,
    resource_id: String,
    package_name: String,
    bounds_in_screen: Frame,
    orig_bounds_in_screen: Option<Frame>,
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
    children: Vec<Node>,
}

/// For the Python tool's client.
pub(super) fn observation(capture: &Capture) -> Value {
    let (screen, app) = (&capture.perception, capture.perception.app.as_deref().unwrap_or(""));
    let mut children = nodes_at(0, &mut screen.elements.elements.iter().peekable());
    children.iter_mut().for_each(|node| node.package_name = app.to_owned());
    let whole =
        Frame { right: screen.size.width as i32, bottom: screen.size.height as i32, ..Frame::default() };
    json!({
        "a11y_tree": Node { bounds_in_screen: whole, is_visible: true, children, ..Node::default() },
        "phone_state": phone_state(capture),
        "device_context": {"screen_bounds": screen.size},
    })
}

fn nodes_at(depth: u32, elements: &mut Peekable<Iter<Element>>) -> Vec<Node> {
    let mut nodes = Vec::new();
    while let Some(element) = elements.next_if(|element| element.depth >= depth) {
        nodes.push(Node {
            class_name: if element.role == ElementRole::SystemBar { CHROME_CLASS } else { &element.class }
                .to_owned(),
            text: element.text.clone(),
            original_text: element.text.clone(),
            hint: element.placeholder.clone().unwrap_or_default(),
            resource_id: element.id.clone(),
            bounds_in_screen: element.bounds.into(),
            orig_bounds_in_screen: element.orig_bounds.map(Frame::from),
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
            children: nodes_at(depth + 1, elements),
            ..Node::default()
        });
    }
    nodes
}

/// From the Python tool's host: the layout that would have been simplified to `observation`.
pub(super) fn snapshot_of(mut observation: Value) -> serde_json::Result<Snapshot> {
    let root: Node = serde_json::from_value(observation["a11y_tree"].take())?;
    let state = &observation["phone_state"];
    let mut windows: Vec<(&str, Vec<&Node>)> = Vec::new();
    for node in root.children.iter().filter(|node| node.class_name != CHROME_CLASS) {
        match windows.iter_mut().find(|(package, _)| *package == node.package_name) {
            Some((_, content)) => content.push(node),
            None => windows.push((&node.package_name, vec![node])),
        }
    }
    let front = state["packageName"].as_str().unwrap_or("");
    if windows.iter().all(|(package, _)| *package != front) {
        windows.push((front, Vec::new()));
    }
    let window = |(package, content): (&str, Vec<&Node>)| {
        let is_front = package == front;
        let extent =
            content.iter().map(|node| node.bounds_in_screen).reduce(Frame::around).filter(|_| !is_front);
        let fact = |name: &str| state[name].as_str().filter(|_| is_front).unwrap_or("");
        let attributes = json!({
            "type": "root", "bundleName": package, "abilityName": fact("abilityName"), "pagePath": fact("pagePath"),
            "bounds": extent.unwrap_or(root.bounds_in_screen).as_uitest_has_it(), "focused": is_front.to_string(),
        });
        json!({"attributes": attributes, "children": content.into_iter().map(as_uitest_has_it).collect::<Value>()})
    };
    let layout = json!({
        "attributes": {"bounds": root.bounds_in_screen.as_uitest_has_it()},
        "children": windows.into_iter().map(window).collect::<Value>(),
    });
    let tasks = state["backStack"].as_array().into_iter().flatten();
    Ok(Snapshot {
        layout: serde_json::to_vec(&layout)?,
        back_stack: tasks.filter_map(|task| Some(task["bundle"].as_str()?.to_owned())).collect(),
        fold: state["foldStatus"].as_str().and_then(fold_named),
        ..Snapshot::default()
    })
}

fn fold_named(status: &str) -> Option<Fold> {
    let (status, parts) = (
        status.to_lowercase(),
        [("half", Fold::HalfFolded), ("expand", Fold::Expanded), ("fold", Fold::Folded)],
    );
    parts.into_iter().find_map(|(part, fold)| status.contains(part).then_some(fold))
}

fn as_uitest_has_it(node: &Node) -> Value {
    let mut attributes = json!({
        "type": node.class_name, "id": node.resource_id, "text": node.text, "originalText": node.original_text,
        "hint": node.hint, "description": node.content_description, "bounds": node.bounds_in_screen.as_uitest_has_it(),
        "origBounds": node.orig_bounds_in_screen.unwrap_or(node.bounds_in_screen).as_uitest_has_it(),
    });
    let flags = [
        ("clickable", node.is_clickable),
        ("longClickable", node.is_long_clickable),
        ("checkable", node.is_checkable),
        ("checked", node.is_checked),
        // A container that the host made up has no state of its own.
        ("enabled", node.is_enabled || node.is_group),
        ("focused", node.is_focused),
        ("scrollable", node.is_scrollable),
        ("selected", node.is_selected || node.is_highlighted),
        ("visible", node.is_visible),
    ];
    flags.into_iter().for_each(|(name, holds)| attributes[name] = holds.to_string().into());
    json!({"attributes": attributes, "children": node.children.iter().map(as_uitest_has_it).collect::<Value>()})
}
