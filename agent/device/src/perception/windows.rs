//! Step 2: finds the role of each window, and the order in which the nodes are drawn.

use std::cmp::Reverse;

use super::layout::Layout;
use super::{ModalKind, WindowRole};
use crate::geometry::BoundsGeometry;

/// The bundle that draws the launcher, the lock screen and the status bar.
pub(crate) const SYSTEM_UI: &str = events::LAUNCHER;
/// A keyboard's bundle name contains one of these strings.
pub(super) const KEYBOARD_BUNDLES: [&str; 3] = ["inputmethod", "keyboard", ".input"];
/// The id of the keyboard's panel when it is in a system window.
pub(super) const KEYBOARD_PANEL: &str = "inputMethodPanel";

pub(super) fn assign_roles(layout: &mut Layout) {
    for window in layout.windows().collect::<Vec<_>>() {
        let role = role_of(layout, window);
        let end = layout.nodes[window].end;
        for node in &mut layout.nodes[window..end] {
            node.window = role;
        }
    }
}

fn role_of(layout: &Layout, window: usize) -> WindowRole {
    let node = &layout.nodes[window];
    let has_id = |id: &str| layout.subtree(window).iter().any(|node| node.id == id);
    let is_system = node.bundle == SYSTEM_UI || node.bundle == "com.ohos.systemui" || node.bundle.is_empty();
    let is_top_strip = node.bounds.top <= 0 && node.bounds.height() * 8 <= layout.size.height as i32;
    let is_input_method = KEYBOARD_BUNDLES.iter().any(|part| node.bundle.contains(part));
    // A keyboard's own settings page has the same bundle, but takes the focus.
    if (is_input_method && !node.focused) || (is_system && has_id(KEYBOARD_PANEL)) {
        WindowRole::Keyboard
    } else if is_system && has_id("ScreenLockRootComponent") {
        WindowRole::LockScreen
    } else if is_system && is_top_strip && !node.focused {
        WindowRole::StatusBar
    } else {
        WindowRole::App
    }
}

/// Returns the index of every node, from the bottom of the picture to the top.
///
/// A layout does not state the order of its windows. A smaller window is assumed to be on top, because the
/// layout would leave it out if it lay under a larger one. A window that holds only overlays is assumed to be
/// on top too.
pub(super) fn drawing_order(layout: &Layout) -> Vec<usize> {
    let mut pending: Vec<_> = layout.windows().collect();
    pending.sort_by_cached_key(|&window| {
        let node = &layout.nodes[window];
        let is_overlay = layout.children(window).all(|child| ModalKind::of(&layout.nodes[child]).is_some());
        (node.window, is_overlay, Reverse(node.bounds.area()), node.focused)
    });
    pending.reverse();
    let mut order = Vec::with_capacity(layout.nodes.len());
    while let Some(node) = pending.pop() {
        order.push(node);
        let first = pending.len();
        pending.extend(layout.children(node));
        pending[first..].sort_by_key(|&child| layout.nodes[child].z_index);
        pending[first..].reverse();
    }
    order
}
