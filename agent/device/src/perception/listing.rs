//! Step 6: flattens the outline into numbered elements, and finds the area in which to tap each one.

use events::{Bounds, Element, ElementKind};

use super::node::strip_invisible;
use super::outline::{ItemKind, OutlineItem};
use super::scene::LayeredLayout;
use super::{Visibility, WindowRole};

/// An element counts as clipped only if more than this many pixels are cut off a side. Smaller differences
/// come from rounding and shadows.
const CLIP_TOLERANCE: i32 = 8;

#[derive(Default)]
pub(super) struct ElementListing {
    pub elements: Vec<Element>,
    /// For each numbered element, the area in which to tap it, or the reason why it cannot be tapped.
    pub targets: Vec<Result<Bounds, Visibility>>,
}

impl ElementListing {
    pub fn new(scene: &LayeredLayout, items: Vec<OutlineItem>) -> Self {
        let mut listing = Self::default();
        let mut pending: Vec<_> = items.into_iter().rev().map(|item| (item, 0)).collect();
        while let Some((mut item, depth)) = pending.pop() {
            pending.extend(item.children.drain(..).rev().map(|child| (child, depth + 1)));
            listing.add(scene, item, depth);
        }
        listing
    }

    fn add(&mut self, scene: &LayeredLayout, mut item: OutlineItem, depth: u32) {
        let node = &scene.nodes()[item.node];
        let is_group = item.kind == ItemKind::Group;
        if !is_group {
            let target = scene
                .best_reachable_area(item.node, &item.merged)
                .or_else(|| scene.best_visible_area(item.node));
            self.targets.push(target.ok_or(node.visibility));
        }
        // The id of a keyboard key is moved to its label. Ids identify a page, so otherwise the page would
        // look like a different one whenever the keyboard is shown.
        if node.window == WindowRole::Keyboard {
            let id = std::mem::take(&mut item.id);
            if item.labels.is_empty() && !id.is_empty() {
                item.labels.push(id);
            }
        }
        let bounds = scene.visible_bounds[item.node].unwrap_or(node.bounds);
        let full = node.full_bounds;
        let cut = [
            bounds.left - full.left,
            bounds.top - full.top,
            full.right - bounds.right,
            full.bottom - bounds.bottom,
        ];
        let is_clipped = !is_group && cut.iter().any(|&pixels| pixels > CLIP_TOLERANCE);
        let hint = [&node.hint, &node.description]
            .into_iter()
            .map(|hint| strip_invisible(hint))
            .find(|hint| !hint.is_empty());
        let is_field = node.is_editable();
        self.elements.push(Element {
            index: (!is_group).then_some(self.targets.len() as u32),
            kind: if is_group { ElementKind::Group } else { ElementKind::Element },
            depth,
            role: migrations::role_of_class(&item.class),
            class: item.class,
            id: item.id,
            // A field's outer spaces are part of what was typed.
            text: if is_field && node.text.trim() == node.shown_text() {
                node.text.clone()
            } else {
                item.labels.join(" | ")
            },
            placeholder: hint.filter(|_| is_field).map(Into::into),
            bounds,
            orig_bounds: is_clipped.then_some(full),
            checked: node.checked,
            scrollable: node.scrollable && node.is_scroller(),
            clickable: item.kind == ItemKind::Control,
            selected: item.selected,
            highlighted: item.highlighted && !item.selected,
            disabled: !is_group
                && scene.layout.self_and_ancestors(item.node).any(|above| scene.nodes()[above].disabled),
            focused: node.focused && is_field,
        });
    }
}
