//! Step 3: works out which part of each node a person can see, and which part a tap can reach.

use std::hash::{DefaultHasher, Hash, Hasher};

use events::Bounds;

use super::layout::{Layout, LayoutError};
use super::{LayoutNode, ModalKind, Visibility, WindowRole, windows};
use crate::geometry::{BoundsGeometry, Region};

/// A background with at least this opacity hides the text under it.
const MIN_OPAQUE_OPACITY: f32 = 0.88;
/// A clickable, translucent layer over most of a window, with at least this opacity, is the backdrop of a
/// dialog that the app drew itself.
const MIN_BACKDROP_OPACITY: f32 = 0.15;
/// A layout starts with this key if HarmonyRun has added the tab that the keyboard hides.
const COVERED_TAB_PREFIX: &str = r#"{"harmonyrunCoveredTab":"#;

/// A layout, together with its drawing order and what covers each node.
pub(crate) struct LayeredLayout {
    pub layout: Layout,
    /// For each node, the bounding box of its visible part.
    pub(super) visible_bounds: Vec<Option<Bounds>>,
    /// The node and the kind of each visible overlay, with the topmost last.
    pub(super) modals: Vec<(usize, ModalKind)>,
    /// The selected tab, if the keyboard hides its bar and an earlier layout showed it.
    pub(super) covered_tab: Option<String>,
    /// For each node, its bounds after clipping to the screen, its window and its scrolling containers.
    clipped: Vec<Option<Bounds>>,
    /// For each node, its position in the drawing order.
    rank: Vec<usize>,
    /// All covers, in drawing order.
    covers: Vec<CoveringArea>,
}

/// An area that hides the nodes drawn before it, or that only takes their touches.
struct CoveringArea {
    node: usize,
    area: Bounds,
    /// Whether the area hides the nodes. If this is false, it only takes their touches.
    hides: bool,
}

impl LayeredLayout {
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

    /// Writes the name of the tab that the keyboard hides into the layout, so that a saved or forwarded
    /// layout gives the same page.
    pub fn add_covered_tab(json: &mut Vec<u8>, tab: &str) {
        if let Some(members) = json.trim_ascii_start().strip_prefix(b"{") {
            *json = [format!("{COVERED_TAB_PREFIX}{},", serde_json::Value::from(tab)).as_bytes(), members]
                .concat();
        }
    }

    pub fn nodes(&self) -> &[LayoutNode] {
        &self.layout.nodes
    }

    /// Returns the best area in which a tap reaches `node` and no other control. The controls in
    /// `same_target` count as `node`.
    pub(super) fn best_reachable_area(&self, node: usize, same_target: &[usize]) -> Option<Bounds> {
        let free = self.uncovered(node, |cover| cover.hides || !same_target.contains(&cover.node));
        if !free.is_empty() {
            return free.best_tap_area();
        }
        // If the node's own controls fill it, a tap on one of them counts as a tap on the node.
        self.uncovered(node, |cover| cover.hides || !self.subtree_contains(node, cover.node)).best_tap_area()
    }

    /// Returns the best visible area of `node`, even if another control takes the touches there.
    pub(super) fn best_visible_area(&self, node: usize) -> Option<Bounds> {
        self.uncovered(node, |cover| cover.hides).best_tap_area()
    }

    /// Returns a hash that is equal for two layouts that look the same to a person. The status bar is left
    /// out, because its clock changes.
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

    /// Returns what is left of `node` after removing the later covers that `counts` accepts.
    fn uncovered(&self, node: usize, counts: impl Fn(&CoveringArea) -> bool) -> Region {
        let mut region = Region::new(self.clipped[node]);
        let role = self.layout.nodes[node].window;
        if region.is_empty() || role == WindowRole::StatusBar || self.is_in_toast(node) {
            return region;
        }
        let later = self.covers.partition_point(|cover| self.rank[cover.node] <= self.rank[node]);
        for cover in &self.covers[later..] {
            // A node's descendants do not hide it, although a control among them does take its touches.
            if !(cover.hides && self.subtree_contains(node, cover.node)) && counts(cover) {
                region.remove(&cover.area);
                if region.is_empty() {
                    break;
                }
            }
        }
        region
    }

    /// Records the covers and the overlay that the node `index` forms. It must be called in drawing order.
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
        let modal = if declared.is_some() {
            declared
        } else if is_backdrop && self.lies_on_content(index) {
            Some(ModalKind::Dialog)
        } else if is_scrim {
            Some(ModalKind::Menu)
        } else {
            None
        };
        let hidden = match (node.window, modal) {
            (WindowRole::StatusBar, _) => None,
            _ if self.is_in_toast(index) => None,
            (WindowRole::Keyboard | WindowRole::LockScreen, _) if node.parent.is_none() => Some(area),
            (_, Some(kind)) if kind.blocks() && declared.is_some() => Some(self.layout.size.bounds()),
            (_, Some(kind)) if kind.blocks() => Some(area),
            // A tab bar hides the page even without an opaque colour, because it blurs the page or has a
            // background image.
            _ => (background_opacity >= MIN_OPAQUE_OPACITY || node.class == "TabBar").then_some(area),
        };
        // The status bar is transparent, but it takes all touches.
        let is_bar = node.window == WindowRole::StatusBar && node.parent.is_none();
        if let Some(area) = hidden {
            self.covers.push(CoveringArea { node: index, area, hides: true });
        }
        if takes_touches || is_bar {
            self.covers.push(CoveringArea { node: index, area, hides: false });
        }
        if let Some(kind) = modal
            && node.window != WindowRole::Keyboard
        {
            self.modals.push((index, kind));
        }
    }

    fn is_in_toast(&self, node: usize) -> bool {
        self.layout.self_and_ancestors(node).any(|ancestor| self.layout.nodes[ancestor].class == "Toast")
    }

    fn background_opacity(&self, index: usize, opacity: &[f32]) -> f32 {
        (self.layout.nodes[index].background >> 24) as f32 / 255.0 * opacity[index]
    }

    /// Returns true if `layer` is the scrim of a menu: a transparent layer that takes the touches of labelled
    /// controls and has a small panel on it.
    ///
    /// A clickable page does not match, because it has content of its own. A video's gesture layer does not
    /// match, because there are no such controls under it.
    fn is_menu_scrim(&self, layer: usize, window: Bounds, opacity: &[f32]) -> bool {
        let Some(root) = self.layout.self_and_ancestors(layer).last() else { return false };
        let Some(area) = self.clipped[layer] else { return false };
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

    /// Returns true if the overlay `top` has visible content. An overlay's wrapper can stay in the tree while
    /// it is empty.
    fn shows_something(&self, top: usize) -> bool {
        (top..self.layout.nodes[top].end).any(|index| {
            let node = &self.layout.nodes[index];
            let is_content = node.is_control() || node.is_surface() || node.class.contains("Progress");
            self.clipped[index].is_some() && (!node.label().is_empty() || (index != top && is_content))
        })
    }

    /// Returns true if a text is drawn before `backdrop`. A tinted page with nothing under it is not a
    /// backdrop.
    fn lies_on_content(&self, backdrop: usize) -> bool {
        self.nodes().iter().enumerate().any(|(index, node)| {
            self.rank[index] < self.rank[backdrop]
                && self.clipped[index].is_some()
                && !node.label().is_empty()
        })
    }
}

/// Returns each node's clipped bounds, and each node's opacity multiplied by that of its ancestors.
fn clip(layout: &Layout) -> (Vec<Option<Bounds>>, Vec<f32>) {
    let count = layout.nodes.len();
    let mut clipped = Vec::with_capacity(count);
    let mut opacities = Vec::with_capacity(count);
    let mut viewports: Vec<Option<Bounds>> = Vec::with_capacity(count);
    for node in &layout.nodes {
        let viewport = node.parent.map_or(Some(layout.size.bounds()), |parent| viewports[parent]);
        let opacity = node.parent.map_or(1.0, |parent| opacities[parent]) * (1.0 - node.transparency);
        let within = viewport.and_then(|viewport| viewport.intersection(&node.bounds));
        // The boxes for a verification code are often drawn over a transparent field, which receives the
        // typing.
        let is_drawn = !node.invisible && (opacity > 0.01 || node.is_editable());
        clipped.push(within.filter(|_| is_drawn));
        opacities.push(opacity);
        let clips_children = node.parent.is_none() || node.clips || node.is_scroller();
        viewports.push(if clips_children { within } else { viewport });
    }
    (clipped, opacities)
}
