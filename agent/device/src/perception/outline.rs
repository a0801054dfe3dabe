//! Step 5: reduces the tree to the outline that a model reads, which has only texts, controls and important
//! containers.

use events::Bounds;

use super::node::strip_invisible;
use super::scene::LayeredLayout;
use super::{LayoutNode, ModalKind, PerceiveOptions, Visibility, WindowRole};
use crate::geometry::BoundsGeometry;

/// A control with more texts than this, or with several texts that exceed [`MAX_ABSORBED_CHARS`], is a page
/// or a card. Its texts stay separate elements.
const MAX_ABSORBED_TEXTS: usize = 8;
const MAX_ABSORBED_CHARS: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ItemKind {
    Text,
    Control,
    /// A container, which is listed without a number.
    Group,
}

/// One entry of the outline, which becomes one line of the screen text.
#[derive(Debug)]
pub(super) struct OutlineItem {
    /// The index of the node that the item stands for.
    pub node: usize,
    pub kind: ItemKind,
    pub class: String,
    pub id: String,
    pub labels: Vec<String>,
    pub selected: bool,
    pub highlighted: bool,
    /// The nodes of the nested controls that were merged into this item, because a tap on them does the same.
    pub merged: Vec<usize>,
    pub children: Vec<OutlineItem>,
}

/// Returns the top-level items of all windows, starting with the window in front.
pub(super) fn outline(scene: &LayeredLayout, options: &PerceiveOptions) -> Vec<OutlineItem> {
    let outliner = Outliner { scene, simplify: options.simplify_tree, filter: options.filter_tree };
    let front = scene.front_window();
    let mut windows: Vec<_> = scene.layout.windows().collect();
    windows.sort_by_key(|&window| (Some(window) != front, scene.nodes()[window].window));
    let mut items = Vec::new();
    for window in windows {
        outliner.add_window(window, Some(window) == front, &mut items);
    }
    items
}

struct Outliner<'a> {
    scene: &'a LayeredLayout,
    simplify: bool,
    filter: bool,
}

impl Outliner<'_> {
    fn node(&self, index: usize) -> &LayoutNode {
        &self.scene.nodes()[index]
    }

    fn bounds(&self, index: usize) -> Bounds {
        self.scene.visible_bounds[index].unwrap_or(self.node(index).bounds)
    }

    fn item(
        &self,
        index: usize,
        kind: ItemKind,
        labels: Vec<String>,
        children: Vec<OutlineItem>,
    ) -> OutlineItem {
        let node = self.node(index);
        OutlineItem {
            node: index,
            kind,
            class: node.class.clone(),
            id: node.id.clone(),
            labels,
            selected: node.selected,
            highlighted: false,
            merged: Vec::new(),
            children,
        }
    }

    fn add_window(&self, window: usize, is_front: bool, items: &mut Vec<OutlineItem>) {
        let node = self.node(window);
        let group = |class: &str, labels, children| OutlineItem {
            class: class.to_owned(),
            id: String::new(),
            ..self.item(window, ItemKind::Group, labels, children)
        };
        if node.window == WindowRole::StatusBar {
            // Only the innermost texts are used, because a clock reports its time twice: as a whole and in
            // parts.
            let has_text =
                |node: &LayoutNode| node.visibility == Visibility::Visible && !node.shown_text().is_empty();
            let is_innermost = |&index: &usize| {
                has_text(self.node(index)) && !self.scene.layout.subtree(index)[1..].iter().any(has_text)
            };
            let texts: Vec<_> =
                (window..node.end).filter(is_innermost).map(|index| self.node(index).shown_text()).collect();
            if !texts.is_empty() {
                items.push(group(migrations::SYSTEM_BAR_CLASS, vec![texts.join(" ")], Vec::new()));
            }
            return;
        }
        let mut content = self.outline_subtree(window);
        if node.window == WindowRole::Keyboard {
            let mut keys = Vec::new();
            if self.filter {
                take_letter_keys(&mut content, &mut keys);
            }
            let labels = if keys.is_empty() { keys } else { vec![keys.join(" ")] };
            if !content.is_empty() || !labels.is_empty() {
                items.push(group("Keyboard", labels, content));
            }
        } else if is_front || Some(node.bundle.as_str()) == self.scene.app() {
            items.append(&mut content);
        } else if !content.is_empty() {
            items.push(group("Window", vec![node.bundle.clone()], content));
        }
    }

    /// Returns the items for the node `index` and its descendants.
    fn outline_subtree(&self, index: usize) -> Vec<OutlineItem> {
        let mut children = Vec::new();
        for child in self.scene.layout.children(index) {
            children.append(&mut self.outline_subtree(child));
        }
        if self.simplify {
            self.attach_captions(index, &mut children);
        }
        self.mark_highlighted(index, &mut children);
        self.outline_node(index, children)
    }

    /// Returns the items for the node `index`, given the items of its children. It is not inlined, which
    /// keeps the stack frames of the recursion small.
    #[inline(never)]
    fn outline_node(&self, index: usize, mut children: Vec<OutlineItem>) -> Vec<OutlineItem> {
        let node = self.node(index);
        if self.filter && node.visibility != Visibility::Visible {
            return children;
        }
        let mut labels = own_labels(node);
        let is_modal =
            self.scene.modals.iter().any(|&(modal, kind)| modal == index && kind != ModalKind::Toast);
        let is_container =
            (node.is_scroller() || node.class == "TabBar" || (is_modal && ModalKind::of(node).is_some()))
                && (!children.is_empty() || !node.is_control());
        let screen_area = self.scene.layout.size.bounds().area();
        // A large canvas or video without children is listed, so that the model knows to use the picture.
        let is_undescribed_surface =
            node.is_surface() && children.is_empty() && self.bounds(index).area() * 20 >= screen_area;
        let kind = if is_undescribed_surface && !node.is_control() {
            ItemKind::Text
        } else if is_container {
            ItemKind::Group
        } else if node.is_control() && node.parent.is_some() {
            ItemKind::Control
        } else if !labels.is_empty() {
            ItemKind::Text
        } else if !self.simplify {
            ItemKind::Group
        } else {
            // The node only arranges its children, so they take its place.
            if let Some(first) = children.first_mut() {
                first.selected |= node.selected;
            }
            return children;
        };
        if !self.simplify {
            return vec![self.item(index, kind, labels, children)];
        }
        match kind {
            ItemKind::Control => self.simplify_control(self.item(index, kind, labels, children)),
            ItemKind::Group => self.simplify_group(self.item(index, kind, labels, children)),
            ItemKind::Text => {
                // A bar or a paragraph repeats the texts of its children.
                let parts: String =
                    children.iter().flat_map(|child| &child.labels).map(String::as_str).collect();
                labels.retain(|label| !parts.contains(label.as_str()));
                if labels.is_empty() && !is_undescribed_surface {
                    return children;
                }
                vec![self.item(index, kind, labels, children)]
            }
        }
    }

    /// Replaces an unlabelled group by its children if it only wraps another group, or if it has nothing to
    /// scroll.
    fn simplify_group(&self, item: OutlineItem) -> Vec<OutlineItem> {
        let node = self.node(item.node);
        let wraps_group = matches!(&item.children[..], [only] if only.kind == ItemKind::Group
            && (self.node(only.node).scrollable || !node.scrollable)
            && (ModalKind::of(node).is_none() || ModalKind::of(self.node(only.node)).is_some()));
        let is_static = !node.scrollable
            && (item.children.is_empty() || matches!(node.class.as_str(), "Scroll" | "Swiper"));
        if item.labels.is_empty() && (wraps_group || is_static) { item.children } else { vec![item] }
    }

    /// Merges a control with its texts, and with a nested control that is the same target. A control that a
    /// model could not use is replaced by its children.
    fn simplify_control(&self, mut item: OutlineItem) -> Vec<OutlineItem> {
        let node = self.node(item.node);
        if node.is_editable() {
            // A field's text children only draw its content or its hint.
            item.children.retain(|child| child.kind != ItemKind::Text);
            return vec![item];
        }
        if self.is_page_sized(item.node) {
            let holds_controls = item.children.iter().any(|child| child.kind != ItemKind::Text);
            return if item.labels.is_empty() && holds_controls { item.children } else { vec![item] };
        }
        self.absorb_texts(&mut item);
        if let [only] = &item.children[..]
            && only.kind == ItemKind::Control
            && self.is_same_target(&item, only)
        {
            let mut inner = item.children.remove(0);
            // Of the two controls, the one that has a state or a more specific class is listed.
            let has_state = |node: &LayoutNode| node.is_editable() || node.checked.is_some() || node.disabled;
            if has_state(self.node(inner.node))
                || (node.is_generic_class() && !self.node(inner.node).is_generic_class())
            {
                std::mem::swap(&mut item, &mut inner);
            }
            item.selected |= inner.selected;
            item.highlighted |= inner.highlighted;
            item.merged.extend(inner.merged.iter().chain([&inner.node]));
            item.children.append(&mut inner.children);
            inner.labels.retain(|label| !item.labels.contains(label));
            item.labels.append(&mut inner.labels);
            if item.id.is_empty() {
                item.id = inner.id;
            }
        }
        let is_anonymous = item.labels.is_empty()
            && self.node(item.node).checked.is_none()
            && !self.node(item.node).is_editable();
        if self.filter && is_anonymous && self.scene.best_reachable_area(item.node, &item.merged).is_none() {
            return item.children;
        }
        vec![item]
    }

    /// Turns the item's text children into its labels, unless there are too many.
    fn absorb_texts(&self, item: &mut OutlineItem) {
        let visibility = self.node(item.node).visibility;
        let is_text = |child: &OutlineItem| {
            child.kind == ItemKind::Text
                && child.children.is_empty()
                && self.node(child.node).visibility == visibility
        };
        let texts = item.children.iter().filter(|child| is_text(child)).flat_map(|child| &child.labels);
        let characters: usize = texts.clone().map(|text| text.chars().count()).sum();
        let count = texts.count();
        if count > 1 && (count > MAX_ABSORBED_TEXTS || characters > MAX_ABSORBED_CHARS) {
            return;
        }
        let own = item.labels.len();
        for text in item.children.extract_if(.., |child| is_text(child)) {
            item.selected |= text.selected;
            for label in text.labels {
                if !item.labels[..own].iter().any(|own| own.contains(&label)) {
                    item.labels.push(label);
                }
            }
        }
    }

    /// Gives each unlabelled control the texts that its siblings draw within its bounds.
    fn attach_captions(&self, parent: usize, items: &mut Vec<OutlineItem>) {
        let is_bare = |item: &&OutlineItem| {
            let node = self.node(item.node);
            let is_plain =
                item.kind == ItemKind::Control && !node.is_editable() && !self.is_page_sized(item.node);
            is_plain && node.parent == Some(parent) && item.labels.is_empty() && item.children.is_empty()
        };
        for control in items.iter().filter(is_bare).map(|item| item.node).collect::<Vec<_>>() {
            let frame = self.bounds(control);
            let lies_on_it = |item: &mut OutlineItem| {
                let bounds = self.bounds(item.node);
                item.kind == ItemKind::Text && frame.intersection(&bounds) == Some(bounds)
            };
            let texts = items.extract_if(.., lies_on_it).collect();
            if let Some(item) = items.iter_mut().find(|item| item.node == control) {
                item.children = texts;
                self.absorb_texts(item);
            }
        }
    }

    /// Returns true if the node covers at least two fifths of the screen.
    fn is_page_sized(&self, index: usize) -> bool {
        self.bounds(index).area() * 5 >= self.scene.layout.size.bounds().area() * 2
    }

    /// Returns true if a tap that is meant for `outer` would land on `inner` and have the same effect.
    fn is_same_target(&self, outer: &OutlineItem, inner: &OutlineItem) -> bool {
        let around = self.bounds(outer.node);
        let within = self.bounds(inner.node);
        let centre = around.centre();
        let node = self.node(inner.node);
        let is_its_icon =
            node.class == "Image" && inner.labels.is_empty() && within.contains(centre.x, centre.y);
        let would_relabel_field = node.is_editable() && !outer.labels.is_empty();
        let both_tick = node.checked.is_some() && self.node(outer.node).checked.is_some();
        (is_its_icon || within.area() * 100 >= around.area() * 85) && !would_relabel_field && !both_tick
    }

    /// Marks the one control whose background differs in a row of similar controls. That is how a custom tab
    /// bar shows its selected item.
    fn mark_highlighted(&self, parent: usize, items: &mut [OutlineItem]) {
        let is_on_field = |item: &OutlineItem| {
            self.scene.layout.self_and_ancestors(item.node).take(3).any(|above| above == parent)
        };
        let mut row: Vec<_> =
            items.iter_mut().filter(|item| item.kind == ItemKind::Control && is_on_field(item)).collect();
        let appearance = |item: &OutlineItem| {
            let node = self.node(item.node);
            (&node.class, node.full_bounds.height() / 4, node.disabled, node.is_editable())
        };
        if row.len() < 3 || row.iter().any(|item| appearance(item) != appearance(row[0])) {
            return;
        }
        let colours: Vec<_> = row.iter().map(|item| self.node(item.node).background).collect();
        let common_colour = if colours[0] == colours[1] { colours[0] } else { colours[2] };
        let mut odd = (0..row.len()).filter(|&place| colours[place] != common_colour);
        if let (Some(only), None) = (odd.next(), odd.next()) {
            row[only].highlighted = true;
        }
    }
}

impl LayoutNode {
    /// Returns true if the node's class does not say what kind of control it is.
    fn is_generic_class(&self) -> bool {
        !matches!(
            self.class.as_str(),
            "Button" | "Slider" | "Select" | "Rating" | "MenuItem" | "button" | "link"
        )
    }
}

/// Returns the node's text, and its description if that adds something.
fn own_labels(node: &LayoutNode) -> Vec<String> {
    let text = node.shown_text();
    let description = strip_invisible(&node.description);
    // A field's description is shown as its hint, so that it is not mistaken for its content.
    let adds_something = !node.is_editable() && !text.contains(&*description);
    let mut labels = Vec::new();
    if !text.is_empty() {
        labels.push(text.into_owned());
    }
    if adds_something {
        labels.push(description.into_owned());
    }
    labels
}

/// Moves the labels of single-character keys from `items` to `keys`. A model types text and never taps it key
/// by key, so these keys do not each need a line.
fn take_letter_keys(items: &mut Vec<OutlineItem>, keys: &mut Vec<String>) {
    items.retain_mut(|item| {
        take_letter_keys(&mut item.children, keys);
        // A single Chinese character is a candidate to choose, not a key.
        let is_key_label = |label: &String| {
            let mut characters = label.chars();
            let Some(first) = characters.next() else { return false };
            characters.next().is_none() && (first.is_ascii() || !first.is_alphabetic())
        };
        let is_key =
            item.children.is_empty() && !item.labels.is_empty() && item.labels.iter().all(is_key_label);
        if is_key {
            keys.push(item.labels.concat());
        }
        !is_key
    });
}
