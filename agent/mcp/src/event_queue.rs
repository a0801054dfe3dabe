//! The events that a client has not asked for yet.

use std::collections::VecDeque;

use device::{ModalKind, Perception};
use events::DeviceNotice;

use remote_api::UiEvent;

#[derive(Default)]
pub(super) struct EventQueue {
    events: VecDeque<UiEvent>,
    lost: usize,
    /// The toast, dialog or pop-up of the last look.
    overlay: Option<ModalKind>,
}

impl EventQueue {
    /// The phone announces neither a pop-up nor the end of anything, so those are told from `screen`.
    pub fn hear(&mut self, notices: Vec<DeviceNotice>, screen: &Perception, most: usize) {
        let overlay = screen
            .modal
            .filter(|kind| matches!(kind, ModalKind::Toast | ModalKind::Dialog | ModalKind::Popup));
        let before = std::mem::replace(&mut self.overlay, overlay);
        if before != overlay {
            let event = |kind: ModalKind, what| {
                UiEvent::now(&format!("{}_{what}", kind.as_str()), screen.app.clone())
            };
            self.events.extend(before.map(|kind| event(kind, "dismissed")));
            self.events
                .extend(overlay.filter(|kind| *kind == ModalKind::Popup).map(|kind| event(kind, "shown")));
        }
        self.events.extend(notices.into_iter().map(UiEvent::of));
        self.lost += self.events.drain(..self.events.len().saturating_sub(most)).count();
    }

    /// The newest events, and how many older ones did not fit.
    pub fn take(&mut self) -> (VecDeque<UiEvent>, usize) {
        (std::mem::take(&mut self.events), std::mem::take(&mut self.lost))
    }
}
