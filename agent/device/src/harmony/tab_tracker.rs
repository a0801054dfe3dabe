//! Remembers the selected tab while the keyboard is shown, because uitest then leaves the tab bar out of the
//! layout.

use crate::perception::LayeredLayout;

#[derive(Default)]
pub(super) struct TabTracker {
    /// The last layout without a keyboard, if it had a tab bar. It is parsed only when it is needed.
    earlier_layout: Option<Vec<u8>>,
}

impl TabTracker {
    /// Adds the selected tab to `layout` if the keyboard hides it, so that the page keeps its name.
    pub fn restore_covered_tab(&mut self, layout: &mut Vec<u8>) {
        let Some(scene) = parse_if_keyboard_is_up(layout) else {
            self.earlier_layout = memchr::memmem::find(layout, b"TabBar").map(|_| layout.clone());
            return;
        };
        let earlier = self.earlier_layout.as_deref().and_then(|earlier| LayeredLayout::parse(earlier).ok());
        if let Some(tab) = earlier.and_then(|earlier| scene.tab_under_keyboard(&earlier)) {
            LayeredLayout::add_covered_tab(layout, &tab);
        }
    }
}

fn parse_if_keyboard_is_up(layout: &[u8]) -> Option<LayeredLayout> {
    if !LayeredLayout::may_show_keyboard(layout) {
        return None;
    }
    LayeredLayout::parse(layout).ok().filter(|scene| scene.keyboard().is_up())
}
