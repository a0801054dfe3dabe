//! Keeps a lease's UI events until the client confirms that it has received them.

use std::collections::VecDeque;

use remote_api::UiEvent;

const MAX_BUFFERED_EVENTS: usize = 200;

#[derive(Default)]
pub(super) struct EventBuffer {
    unconfirmed: VecDeque<UiEvent>,
    total: usize,
}

impl EventBuffer {
    /// Returns the number of events so far, including those that are no longer buffered.
    pub fn total(&self) -> usize {
        self.total
    }

    /// Adds `new_events`, and returns the events that come after the first `received`.
    ///
    /// The Python tool's client does not say what it has received, so for `None` only the new events are returned.
    pub fn update(&mut self, new_events: Vec<UiEvent>, received: Option<usize>) -> Vec<UiEvent> {
        let received = received.unwrap_or(self.total);
        self.total += new_events.len();
        self.unconfirmed.extend(new_events);
        let to_send = self.total.saturating_sub(received).min(MAX_BUFFERED_EVENTS);
        self.unconfirmed.drain(..self.unconfirmed.len().saturating_sub(to_send));
        self.unconfirmed.iter().cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;

    /// Each event is named by its position in the lease.
    fn check(buffer: &mut EventBuffer, new: Range<usize>, received: Option<usize>, expected: Range<usize>) {
        let events = new.clone().map(|position| UiEvent::now(&position.to_string(), None)).collect();
        let sent = buffer.update(events, received);
        let positions: Vec<usize> = sent.iter().map(|event| event.event_type.parse().unwrap()).collect();
        assert_eq!(positions, expected.collect::<Vec<_>>());
        assert_eq!(buffer.total(), new.end);
    }

    #[test]
    fn events_are_sent_again_until_they_are_confirmed() {
        let mut buffer = EventBuffer::default();
        check(&mut buffer, 0..2, Some(0), 0..2);
        check(&mut buffer, 2..3, Some(0), 0..3);
        check(&mut buffer, 3..4, Some(3), 3..4);
        check(&mut buffer, 4..6, None, 4..6);
        check(&mut buffer, 6..6, Some(99), 6..6);
        check(&mut buffer, 6..306, Some(6), 106..306);
    }
}
