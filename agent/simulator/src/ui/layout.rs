//! Converts a screen to the JSON that `uitest dumpLayout` writes.

use serde_json::{Map, Value};

use super::{Rect, Screen, Widget, Window};

const ROOT_KEYS: [&str; 16] = [
    "accessibilityId",
    "checkable",
    "checked",
    "clickable",
    "description",
    "enabled",
    "focused",
    "hostWindowId",
    "id",
    "key",
    "longClickable",
    "origBounds",
    "scrollable",
    "selected",
    "text",
    "type",
];

/// Returns the default form of the dump, which has one root whose children are the windows.
pub(crate) fn merged(screen: &Screen) -> Value {
    let mut attributes: Map<_, _> = ROOT_KEYS.iter().map(|key| ((*key).into(), "".into())).collect();
    attributes.insert("bounds".into(), bounds(screen.area.scaled(screen.scale)).into());
    node(attributes, windows(screen))
}

/// Returns the tree of each visible window.
fn windows(screen: &Screen) -> Vec<Value> {
    let dump = |window: &Window| {
        let mut dumper = LayoutDumper { window, scale: screen.scale, next_id: 0 };
        let mut tree = dumper.dump(&window.root, window.visible, &format!("ROOT{}", window.id))?;
        let attributes = &mut tree["attributes"];
        attributes["bundleName"] = window.bundle.into();
        attributes["abilityName"] = window.ability.into();
        attributes["pagePath"] = window.page.into();
        Some(tree)
    };
    screen.windows.iter().filter_map(dump).collect()
}

struct LayoutDumper<'a> {
    window: &'a Window,
    scale: i32,
    next_id: u32,
}

impl LayoutDumper<'_> {
    /// Dumps a widget and its children. Returns `None` for a widget that is completely hidden, which uitest
    /// leaves out.
    fn dump(&mut self, widget: &Widget, clip: Rect, hierarchy: &str) -> Option<Value> {
        let shown = widget.rect.overlap(clip)?;
        let id = self.next_id;
        self.next_id += 1;
        let text = if widget.is_text_hidden { "" } else { &widget.text };
        let attributes = [
            ("accessibilityId", id.to_string()),
            ("bounds", bounds(shown.scaled(self.scale))),
            ("checkable", widget.checked.is_some().to_string()),
            ("checked", (widget.checked == Some(true)).to_string()),
            ("clickable", widget.tap.is_some().to_string()),
            ("description", widget.description.into()),
            ("enabled", (!widget.disabled).to_string()),
            ("focused", widget.focused.to_string()),
            ("hashcode", format!("{}:{id}", self.window.id)),
            ("hierarchy", hierarchy.into()),
            ("hint", widget.hint.into()),
            ("hostWindowId", self.window.id.to_string()),
            ("id", widget.id.clone()),
            ("key", widget.id.clone()),
            ("longClickable", (widget.class == "TextInput").to_string()),
            ("origBounds", bounds(widget.rect.scaled(self.scale))),
            ("originalText", widget.text.clone()),
            ("scrollable", widget.scroll.is_some_and(|scroll| scroll.limit > 0).to_string()),
            ("selected", widget.selected.to_string()),
            ("text", text.into()),
            ("type", widget.class.into()),
            ("visible", "true".into()),
        ];
        let attributes = attributes.into_iter().map(|(key, value)| (key.into(), Value::String(value)));
        let clip = widget.inner_clip(clip);
        let mut children = Vec::new();
        for child in &widget.children {
            children.extend(self.dump(child, clip, &format!("{hierarchy},{}", children.len())));
        }
        Some(node(attributes.collect(), children))
    }
}

fn node(attributes: Map<String, Value>, children: Vec<Value>) -> Value {
    Value::from_iter([("attributes", Value::Object(attributes)), ("children", Value::Array(children))])
}

fn bounds(rect: Rect) -> String {
    format!("[{},{}][{},{}]", rect.x, rect.y, rect.right(), rect.bottom())
}
