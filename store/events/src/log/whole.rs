//! Encodes a log whose events are all known at once.

use super::line::to_line;
use crate::Event;

/// Returns the contents of a log that has `events`, which must be redacted already. They are numbered from 0.
///
/// As with [`LogWriter`](crate::LogWriter), the texts of an event that is too large for one line are truncated. An event
/// that still does not fit is left out.
pub fn encode_log(events: Vec<Event>) -> Vec<u8> {
    let mut log = Vec::new();
    let mut seq = 0;
    for mut event in events {
        event.seq = seq;
        if let Some(line) = to_line(&mut event) {
            log.extend_from_slice(&line);
            log.push(b'\n');
            seq += 1;
        }
    }
    log
}
