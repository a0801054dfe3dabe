//! Step 3: which part of each node a person can see, and which part a finger can reach.

use std::hash::{DefaultHasher, Hash, Hasher};

use events::Bounds;

use super::layout::{Layout, LayoutError};
use super::{ModalKind, Node, Visibility, WindowRole, windows};
use crate::geometry::{Rectangle, Region};

/// Text cannot be read through a background that is at least this solid.
const MIN_OPAQUE_OPACITY: f32 = 0.88;
/// A clickable veil over most of a window, at least this solid, is a dialog that the app drew itself.
const MIN_BACKDROP_OPACITY: f32 = 0.15;
/// A layout starts with this key if HarmonyRun has added the tab that the keyboard hides.
const COVERED_TAB_PREFIX: &str = r#"{"harmonyrunCoveredTab":"#;

pub(crate) struct Scene {
    pub layout: Layout,
    /// For each node, the rectangle around what can be seen of it.
    pub(super) visible_bounds: Vec<Option<Bounds>>,
    /// The overlays that are up, the topmost last.
    pub(super) modals: Vec<(usize, ModalKind)>,
    /// The selected tab, if the keyboard hides its bar and an earlier layout showed it.
    pub(super) covered_tab: Option<String>,
    /// For each node, its bounds cut to the screen, its window and its scrollers.
    clipped: Vec<Option<Bounds>>,
    /// For each node, its place in the drawing order.
    rank: Vec<usize>,
    covers: Vec<Cover>,
}

/// An area that hides, or takes the touches of, what was drawn before it.
struct Cover {
    node: usize,
    area: Bounds,
    hides: bool,
}

impl Scene {
    pub fn parse(json: &[u8]) -> Result<Self, LayoutError> {
        let mut layout = Layout::parse(json)?;
        windows::assign_roles(&mut layout);
        let order = windows::drawing_order(&layout);
        let mut rank = vec![0; order.len()];
        for (place, &node) in order.iter().enumerate() {
            rank[node] = place;
        }
        let (clipped, opacity) = clip(&layout);
        let covered_tab = (json.strip_prefix(COVERED_TAB_PREFIX.as_bytes()))
            .and_then(|rest| serde_json::Deserializer::from_slice(rest).into_iter().next()?.ok());
        let mut scene = Self {
            layout,
            visible_bounds: Vec::new(),
            modals: Vec::new(),
            covered_tab,
            clipped,
            rank,
            covers: Vec::new(),
        };
        for node in order {
            scene.add_covers(node, &opacity);
        }
        scene.visible_bounds = (0..scene.rank.len())
            .map(|node| scene.uncovered(node, |cover| cover.hides).bounding_box())
            .collect();
        for (index, node) in scene.layout.nodes.iter_mut().enumerate() {
            node.visibility = match (scene.clipped[index], scene.visible_bounds[index]) {
                (None, _) => Visibility::OffScreen,
                (_, None) => Visibility::Covered,
                _ => Visibility::Visible,
            };
        }
        scene.modals.retain(|&(node, _)| scene.visible_bounds[node].is_some());
        Ok(scene)
    }

    /// The tab becomes part of the layout, so that a saved or forwarded layout gives the same page.
    pub fn add_covered_tab(json: &mut Vec<u8>, tab: &str) {
        if let Some(members) = json.trim_ascii_start().strip_prefix(b"{") {
            *json = [format!("{COVERED_TAB_PREFIX}{},", serde_json::Value::from(tab)).as_bytes(), members]
                .concat();
        }
    }

    pub fn nodes(&self) -> &[Node] {
        &self.layout.nodes
    }

    /// Where a tap reaches `node` and no other control, leaving aside those in `same_target`.
    pub(super) fn best_reachable_area(&self, node: usize, same_target: &[usize]) -> Option<Bounds> {
        self.uncovered(node, |cover| cover.hides || !same_target.contains(&cover.node))
            .best_tap_area()
            .or_else(|| {
                // Its own controls fill it, and they are part of it.
                self.uncovered(node, |cover| cover.hides || !self.subtree_contains(node, cover.node))
                    .best_tap_area()
            })
    }

    /// The best of what can be seen of `node`, whoever gets the touch there.
    pub(super) fn best_visible_area(&self, node: usize) -> Option<Bounds> {
        self.uncovered(node, |cover| cover.hides).best_tap_area()
    }

    /// Equal for two layouts that a person would call the same, whatever the status bar's clock says.
    pub fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        for node in self.nodes().iter().filter(|node| node.window != WindowRole::StatusBar) {
            (&node.class, &node.text, node.bounds, node.checked, node.selected, node.disabled)
                .hash(&mut hasher);
            (node.focused, node.invisible, &node.bundle, &node.page_path).hash(&mut hasher);
        }
        hasher.finish()
    }

    fn subtree_contains(&self, outer: usize, inner: usize) -> bool {
        (outer..self.layout.nodes[outer].end).contains(&inner)
    }

    fn uncovered(&self, node: usize, counts: impl Fn(&Cover) -> bool) -> Region {
        let mut region = Region::new(self.clipped[node]);
        let role = self.layout.nodes[node].window;
        let in_toast =
            || self.layout.self_and_ancestors(node).any(|above| self.layout.nodes[above].class == "Toast");
        if region.is_empty() || role == WindowRole::StatusBar || in_toast() {
            return region;
        }
        let later = self.covers.partition_point(|cover| self.rank[cover.node] <= self.rank[node]);
        for cover in &self.covers[later..] {
            // A node's own children are how it looks, but a control among them takes the touch.
            if !(cover.hides && self.subtree_contains(node, cover.node)) && counts(cover) {
                region.remove(&cover.area);
                if region.is_empty() {
                    break;
                }
            }
        }
        region
    }

    fn add_covers(&mut self, index: usize, opacity: &[f32]) {
        let node = &self.layout.nodes[index];
        let Some(area) = self.clipped[index] else { return };
        let window = self
            .layout
            .self_and_ancestors(index)
            .last()
            .and_then(|window| self.clipped[window])
            .unwrap_or(area);
        let background_opacity = self.background_opacity(index, opacity);
        let takes_touches = node.is_control() && !node.lets_touches_through && !node.disabled;
        let is_layer = takes_touches && area.area() * 5 >= window.area() * 4;
        let is_backdrop =
            is_layer && (MIN_BACKDROP_OPACITY..MIN_OPAQUE_OPACITY).contains(&background_opacity);
        let is_scrim = is_layer
            && background_opacity < MIN_BACKDROP_OPACITY
            && self.is_menu_scrim(index, window, opacity);
        let declared = ModalKind::of(node).filter(|_| self.shows_something(index));
        let modal = declared
            .or((is_backdrop && self.lies_on_content(index)).then_some(ModalKind::Dialog))
            .or(is_scrim.then_some(ModalKind::Menu));
        let in_toast =
            self.layout.self_and_ancestors(index).any(|above| self.layout.nodes[above].class == "Toast");
        let hidden = match (node.window, modal) {
            (WindowRole::StatusBar, _) => None,
            _ if in_toast => None,
            (WindowRole::Keyboard | WindowRole::LockScreen, _) if node.parent.is_none() => Some(area),
            (_, Some(kind)) if kind.blocks() && declared.is_some() => Some(self.layout.size.bounds()),
            (_, Some(kind)) if kind.blocks() => Some(area),
            // A tab bar over a page blurs it, or has a picture for a background.
            _ => (background_opacity >= MIN_OPAQUE_OPACITY || node.class == "TabBar").then_some(area),
        };
        // The status bar is see-through, but no touch gets past it.
        let is_bar = node.window == WindowRole::StatusBar && node.parent.is_none();
        self.covers.extend(hidden.map(|area| Cover { node: index, area, hides: true }));
        if takes_touches || is_bar {
            self.covers.push(Cover { node: index, area, hides: false });
        }
        self.modals.extend(modal.filter(|_| node.window != WindowRole::Keyboard).map(|kind| (index, kind)));
    }

    fn background_opacity(&self, index: usize, opacity: &[f32]) -> f32 {
        (self.layout.nodes[index].background >> 24) as f32 / 255.0 * opacity[index]
    }

    /// Returns true if a clear layer takes the touches of labelled controls, and a small panel lies on it.
    /// A clickable page has content of its own, and a video's gesture layer has no such controls under it.
    fn is_menu_scrim(&self, layer: usize, window: Bounds, opacity: &[f32]) -> bool {
        let (Some(root), Some(area)) = (self.layout.self_and_ancestors(layer).last(), self.clipped[layer])
        else {
            return false;
        };
        let subtree = |top: usize| top..self.nodes()[top].end;
        let has_label =
            |index: usize| self.clipped[index].is_some() && !self.nodes()[index].label().is_empty();
        let is_panel = |&index: &usize| {
            let Some(bounds) = self.clipped[index] else { return false };
            let is_at_edge = bounds.top <= window.top || bounds.bottom >= window.bottom;
            let is_bar =
                is_at_edge && bounds.width() >= window.width() && bounds.height() * 6 < window.height();
            self.rank[index] > self.rank[layer]
                && self.background_opacity(index, opacity) >= MIN_OPAQUE_OPACITY
                && bounds.area() * 2 <= window.area()
                && !is_bar
                && subtree(index).any(has_label)
        };
        let loses_its_touches = |index: usize| {
            self.rank[index] < self.rank[layer]
                && self.nodes()[index].is_control()
                && !self.subtree_contains(index, layer)
                && self.clipped[index].is_some_and(|bounds| area.intersection(&bounds) == Some(bounds))
                && subtree(index).any(has_label)
                && !self.uncovered(index, |cover| cover.hides).is_empty()
        };
        let Some(panel) = subtree(root).find(is_panel) else { return false };
        subtree(layer).all(|index| self.subtree_contains(panel, index) || !has_label(index))
            && subtree(root).any(loses_its_touches)
    }

    /// An overlay's wrapper can stay in the tree with nothing in it.
    fn shows_something(&self, top: usize) -> bool {
        (top..self.layout.nodes[top].end).any(|index| {
            let node = &self.layout.nodes[index];
            let is_content = node.is_control() || node.is_surface() || node.class.contains("Progress");
            self.clipped[index].is_some() && (!node.label().is_empty() || (index != top && is_content))
        })
    }

    /// A tinted page with nothing under it is no veil.
    fn lies_on_content(&self, backdrop: usize) -> bool {
        self.nodes().iter().enumerate().any(|(index, node)| {
            self.rank[index] < self.rank[backdrop]
                && self.clipped[index].is_some()
                && !node.label().is_empty()
        })
    }
}

/// Each node's bounds within all that clips it, and its opacity with its ancestors' applied.
fn clip(layout: &Layout) -> (Vec<Option<Bounds>>, Vec<f32>) {
    let count = layout.nodes.len();
    let (mut clipped, mut opacities) = (Vec::with_capacity(count), Vec::with_capacity(count));
    let mut viewports: Vec<Option<Bounds>> = Vec::with_capacity(count);
    for node in &layout.nodes {
        let viewport = node.parent.map_or(Some(layout.size.bounds()), |parent| viewports[parent]);
        let opacity = node.parent.map_or(1.0, |parent| opacities[parent]) * (1.0 - node.transparency);
        let within = viewport.and_then(|viewport| viewport.intersection(&node.bounds));
        // A row of boxes for a code is often drawn over a transparent field, which takes the typing.
        let is_drawn = !node.invisible && (opacity > 0.01 || node.is_editable());
        clipped.push(within.filter(|_| is_drawn));
        opacities.push(opacity);
        viewports.push(if node.parent.is_none() || node.clips || node.is_scroller() {
            within
        } else {
            viewport
        });
    }
    (clipped, opacities)
}
