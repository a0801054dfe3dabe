//! Calls the listener in the order of the log, with no lock held.
//!
//! Each notification is queued under the recorder's lock. A thread that finds the listener idle then passes on
//! the whole queue. A thread that finds it busy returns at once, and leaves its notification to that other thread.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use events::{Event, Run};
use parking_lot::MutexGuard;

use super::{Recorder, RecorderState};

/// Something that the listener has yet to receive.
pub(super) enum ListenerNotification {
    Event {
        event: Box<Event>,
        /// This is the run up to and including `event`.
        run: Arc<Run>,
        /// These are the name and the contents of a file for `log/`, which is written first.
        call_log: Option<(String, String)>,
    },
    Words(String),
}

#[derive(Default)]
pub(super) struct NotificationQueue {
    waiting: VecDeque<ListenerNotification>,
    /// A thread is passing notifications to the listener. If none is, `waiting` is empty.
    is_draining: bool,
}

impl Recorder {
    /// Queues `notification`, unlocks `state`, and drains the queue unless another thread is doing that.
    pub(super) fn notify(
        &self,
        mut state: MutexGuard<'_, RecorderState>,
        notification: ListenerNotification,
    ) {
        state.notifications.waiting.push_back(notification);
        if state.notifications.is_draining {
            return;
        }
        state.notifications.is_draining = true;
        drop(state);
        while let Some(notification) = self.next_notification() {
            // Other threads wait for the queue to drain, so a listener that panics must not leave it busy.
            if let Err(panic) = catch_unwind(AssertUnwindSafe(|| self.deliver(notification))) {
                while self.next_notification().is_some() {}
                resume_unwind(panic);
            }
        }
    }

    /// Waits until the listener has had everything so far. It gets nothing more until the guard is dropped.
    pub(super) fn state_when_listener_is_idle(&self) -> MutexGuard<'_, RecorderState> {
        let mut state = self.state();
        self.listener_idle.wait_while(&mut state, |state| state.notifications.is_draining);
        state
    }

    /// Takes the oldest notification. If there is none, it marks the listener as idle.
    fn next_notification(&self) -> Option<ListenerNotification> {
        let mut state = self.state();
        let next = state.notifications.waiting.pop_front();
        if next.is_none() {
            state.notifications.is_draining = false;
            self.listener_idle.notify_all();
        }
        next
    }

    fn deliver(&self, notification: ListenerNotification) {
        match notification {
            ListenerNotification::Event { event, run, call_log } => {
                if let Some((name, contents)) = call_log {
                    self.save(&name, contents.as_bytes());
                }
                self.listener.event(&event, &run);
            }
            ListenerNotification::Words(words) => self.listener.words(&words),
        }
    }
}
