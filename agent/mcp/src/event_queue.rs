//! Keeps the UI events that a client has not fetched yet.

use std::collections::VecDeque;

use device::ModalKind;
use events::DeviceNotice;
use remote_api::UiEvent;

/// A bounded queue that drops its oldest events when it is full.
pub(crate) struct EventQueue {
    capacity: usize,
    events: VecDeque<UiEvent>,
    dropped: usize,
    /// The toast, dialog or pop-up that was on the previous screen.
    overlay: Option<ModalKind>,
}

impl EventQueue {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, events: VecDeque::new(), dropped: 0, overlay: None }
    }

    /// Adds the events of one screen read. `modal` and `app` describe that screen.
    ///
    /// The phone sends no notice for a pop-up or for a dismissal, so those events are derived by comparing
    /// `modal` with that of the previous screen.
    pub fn record(&mut self, notices: Vec<DeviceNotice>, modal: Option<ModalKind>, app: Option<&str>) {
        let overlay =
            modal.filter(|kind| matches!(kind, ModalKind::Toast | ModalKind::Dialog | ModalKind::Popup));
        let previous = std::mem::replace(&mut self.overlay, overlay);
        if previous != overlay {
            if let Some(kind) = previous {
                self.push(UiEvent::now(&format!("{}_dismissed", kind.as_str()), app.map(str::to_owned)));
            }
            if overlay == Some(ModalKind::Popup) {
                self.push(UiEvent::now("popup_shown", app.map(str::to_owned)));
            }
        }
        for notice in notices {
            self.push(notice.into());
        }
    }

    fn push(&mut self, event: UiEvent) {
        self.events.push_back(event);
        if self.events.len() > self.capacity {
            self.events.pop_front();
            self.dropped += 1;
        }
    }

    /// Empties the queue. Returns its events, oldest first, and the number of older ones that were dropped.
    pub fn take(&mut self) -> (VecDeque<UiEvent>, usize) {
        (std::mem::take(&mut self.events), std::mem::take(&mut self.dropped))
    }

    /// Forgets the events and the previous screen, before the client moves to another phone.
    pub fn reset(&mut self) {
        *self = Self::new(self.capacity);
    }
}

#[cfg(test)]
mod tests {
    use device::ModalKind::{Dialog, Menu, Popup, Toast};
    use events::DeviceNoticeKind;

    use super::*;

    fn check_take(queue: &mut EventQueue, expected_types: &[&str], expected_dropped: usize) {
        let (events, dropped) = queue.take();
        let types: Vec<_> = events.iter().map(|event| event.event_type.as_str()).collect();
        assert_eq!((types.as_slice(), dropped), (expected_types, expected_dropped));
    }

    #[test]
    fn popups_and_dismissals_are_derived_from_screens() {
        let check = |screens: &[Option<ModalKind>], expected: &[&str]| {
            let mut queue = EventQueue::new(10);
            for &modal in screens {
                queue.record(Vec::new(), modal, None);
            }
            check_take(&mut queue, expected, 0);
        };
        check(&[Some(Dialog)], &[]);
        check(&[Some(Menu), None], &[]);
        check(&[Some(Toast), None, None], &["toast_dismissed"]);
        check(&[Some(Popup), Some(Popup)], &["popup_shown"]);
        check(&[Some(Dialog), Some(Popup), None], &["dialog_dismissed", "popup_shown", "popup_dismissed"]);
    }

    #[test]
    fn a_full_queue_drops_and_counts_its_oldest_events() {
        let kinds = [DeviceNoticeKind::Toast, DeviceNoticeKind::Freeze, DeviceNoticeKind::Crash];
        let mut queue = EventQueue::new(2);
        queue.record(kinds.map(|kind| DeviceNotice { kind, app: None, text: None }).into(), None, None);
        check_take(&mut queue, &["app_frozen", "app_crashed"], 1);
        check_take(&mut queue, &[], 0);
    }

    #[test]
    fn a_reset_forgets_the_previous_screen() {
        let mut queue = EventQueue::new(2);
        queue.record(Vec::new(), Some(Popup), None);
        queue.reset();
        queue.record(Vec::new(), None, None);
        check_take(&mut queue, &[], 0);
    }
}
