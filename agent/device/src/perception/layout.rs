//! Step 1: parses uitest's JSON into a flat list of nodes, with parents before their children.

use std::borrow::Cow;
use std::fmt;

use events::Bounds;
use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use thiserror::Error;

use super::LayoutNode;
use crate::Size;
use crate::geometry::BoundsGeometry;

/// The limit on a layout's depth. It is four times the depth of the deepest known layout, and far from
/// overflowing a thread's stack.
const MAX_LEVELS: usize = 256;
const MAX_NODES: usize = 20_000;
/// Coordinates are clamped to this value, so that their sums cannot overflow. No screen is as large.
const MAX_COORDINATE: i32 = 1_000_000;

/// The reason why a layout cannot be used.
#[derive(Clone, Debug, Error, PartialEq)]
pub enum LayoutError {
    /// The layout is not valid JSON of the expected shape, or is too large. The string is the parser's
    /// message.
    #[error("the layout cannot be read: {0}; it should be the JSON of `uitest dumpLayout`")]
    Unreadable(String),
    /// The layout has no window with a size.
    #[error("the layout has no window; the phone may be starting, or between two apps")]
    Empty,
}

/// The UI tree of one screen. Nodes refer to each other by their index in `nodes`.
pub(crate) struct Layout {
    pub size: Size,
    /// All nodes in depth-first order. The nodes without a parent are the windows.
    pub nodes: Vec<LayoutNode>,
}

impl Layout {
    pub fn parse(json: &[u8]) -> Result<Self, LayoutError> {
        let (json, _) = events::decode_text(json);
        let mut nodes = Vec::new();
        let mut reader = serde_json::Deserializer::from_str(&json);
        reader.disable_recursion_limit();
        (SubtreeReader { nodes: &mut nodes, parent: None, level: 0 }.deserialize(&mut reader))
            .and_then(|()| reader.end())
            .map_err(|error| LayoutError::Unreadable(error.to_string()))?;

        // A merged dump has a root that only gives the screen's size; an unmerged one lists the windows.
        let has_root = nodes.first().is_some_and(|node| node.class.is_empty() && node.end == nodes.len());
        let root = if has_root { Some(remove_root(&mut nodes)) } else { None };
        let frames: Vec<_> = match root {
            Some(root) if root.bounds.area() > 0 => vec![root.bounds],
            _ => nodes.iter().filter(|node| node.parent.is_none()).map(|node| node.bounds).collect(),
        };
        let farthest = |edge: fn(&Bounds) -> i32| frames.iter().map(edge).fold(0, i32::max) as u32;
        let size = Size::new(farthest(|frame| frame.right), farthest(|frame| frame.bottom));
        if nodes.is_empty() || size.width == 0 || size.height == 0 {
            return Err(LayoutError::Empty);
        }
        Ok(Self { size, nodes })
    }

    pub fn windows(&self) -> impl Iterator<Item = usize> {
        self.siblings(0, self.nodes.len())
    }

    pub fn children(&self, parent: usize) -> impl Iterator<Item = usize> {
        self.siblings(parent + 1, self.nodes[parent].end)
    }

    /// Returns the node `top` and all of its descendants.
    pub fn subtree(&self, top: usize) -> &[LayoutNode] {
        &self.nodes[top..self.nodes[top].end]
    }

    /// Returns `node`, then its parent, and so on up to its window.
    pub fn self_and_ancestors(&self, node: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(node), |&node| self.nodes[node].parent)
    }

    fn siblings(&self, first: usize, end: usize) -> impl Iterator<Item = usize> {
        let within = move |node: usize| (node < end).then_some(node);
        std::iter::successors(within(first), move |&node| within(self.nodes[node].end))
    }
}

/// Removes the first node, and corrects the indexes in the others. Its children become windows.
fn remove_root(nodes: &mut Vec<LayoutNode>) -> LayoutNode {
    let root = nodes.remove(0);
    for node in nodes {
        node.parent = node.parent.and_then(|parent| parent.checked_sub(1));
        node.end -= 1;
    }
    root
}

/// A deserializer that appends a node with its descendants, or a list of such nodes, to `nodes`.
struct SubtreeReader<'a> {
    nodes: &'a mut Vec<LayoutNode>,
    parent: Option<usize>,
    /// The depth of JSON nesting. Each level of nodes adds two.
    level: usize,
}

impl SubtreeReader<'_> {
    fn nested(&mut self, parent: Option<usize>) -> SubtreeReader<'_> {
        SubtreeReader { nodes: self.nodes, parent, level: self.level + 1 }
    }

    /// Reads the attributes of the node `index`. It is not inlined, because its large stack frame would then
    /// be part of every level of the recursion.
    #[inline(never)]
    fn read_attributes<'de, A: MapAccess<'de>>(&mut self, index: usize, map: &mut A) -> Result<(), A::Error> {
        self.nodes[index] = map.next_value::<NodeAttributes>()?.into_node(self.parent);
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for SubtreeReader<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<(), D::Error> {
        if self.level > 2 * MAX_LEVELS || self.nodes.len() > MAX_NODES {
            return Err(de::Error::custom(format!("it has over {MAX_LEVELS} levels or {MAX_NODES} nodes")));
        }
        reader.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for SubtreeReader<'_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a node or a list of nodes")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<(), A::Error> {
        while list.next_element_seed(self.nested(self.parent))?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<(), A::Error> {
        let index = self.nodes.len();
        self.nodes.push(LayoutNode { parent: self.parent, ..LayoutNode::default() });
        while let Some(BorrowedStr(key)) = map.next_key()? {
            match &*key {
                "attributes" => self.read_attributes(index, &mut map)?,
                "children" => map.next_value_seed(self.nested(Some(index)))?,
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        self.nodes[index].end = self.nodes.len();
        Ok(())
    }
}

/// A string that is borrowed from the JSON, unless it contains an escape.
#[derive(Default, Deserialize)]
struct BorrowedStr<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct NodeAttributes<'a> {
    r#type: String,
    id: String,
    key: String,
    text: String,
    original_text: String,
    hint: String,
    description: String,
    bundle_name: String,
    ability_name: String,
    page_path: String,
    bounds: BorrowedStr<'a>,
    orig_bounds: BorrowedStr<'a>,
    clickable: BorrowedStr<'a>,
    long_clickable: BorrowedStr<'a>,
    scrollable: BorrowedStr<'a>,
    checkable: BorrowedStr<'a>,
    checked: BorrowedStr<'a>,
    selected: BorrowedStr<'a>,
    enabled: BorrowedStr<'a>,
    focused: BorrowedStr<'a>,
    visible: BorrowedStr<'a>,
    clip: BorrowedStr<'a>,
    z_index: BorrowedStr<'a>,
    opacity: BorrowedStr<'a>,
    background_color: BorrowedStr<'a>,
    hit_test_behavior: BorrowedStr<'a>,
}

impl NodeAttributes<'_> {
    fn into_node(self, parent: Option<usize>) -> LayoutNode {
        let or = |first: String, second: String| if first.is_empty() { second } else { first };
        let bounds = parse_bounds(&self.bounds.0).unwrap_or_default();
        let is_checked = self.checked.0 == "true";
        let is_checkable = is_checked || self.checkable.0 == "true";
        let colour = self.background_color.0.strip_prefix('#');
        LayoutNode {
            parent,
            class: self.r#type,
            id: or(self.id, self.key),
            text: or(self.text, self.original_text),
            hint: self.hint,
            description: self.description,
            bounds,
            full_bounds: parse_bounds(&self.orig_bounds.0).filter(|full| full.area() > 0).unwrap_or(bounds),
            clickable: self.clickable.0 == "true",
            long_clickable: self.long_clickable.0 == "true",
            scrollable: self.scrollable.0 == "true",
            checked: is_checkable.then_some(is_checked),
            selected: self.selected.0 == "true",
            disabled: self.enabled.0 == "false",
            focused: self.focused.0 == "true",
            bundle: self.bundle_name,
            ability: self.ability_name,
            page_path: self.page_path,
            invisible: self.visible.0 == "false",
            clips: self.clip.0 == "true",
            z_index: self.z_index.0.parse().unwrap_or(0),
            transparency: self.opacity.0.parse().map_or(0.0, |opacity: f32| 1.0 - opacity),
            background: colour.and_then(|argb| u32::from_str_radix(argb, 16).ok()).unwrap_or(0),
            lets_touches_through: ["None", "Transparent"]
                .iter()
                .any(|mode| self.hit_test_behavior.0.ends_with(mode)),
            ..LayoutNode::default()
        }
    }
}

/// Parses bounds of the form `[left,top][right,bottom]`.
fn parse_bounds(text: &str) -> Option<Bounds> {
    let mut numbers = text.split(['[', ']', ',']).filter(|part| !part.is_empty());
    let mut next =
        || Some(numbers.next()?.trim().parse::<i32>().ok()?.clamp(-MAX_COORDINATE, MAX_COORDINATE));
    Some(Bounds { left: next()?, top: next()?, right: next()?, bottom: next()? })
}
