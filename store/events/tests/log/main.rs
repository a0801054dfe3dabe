//! Tests of the public interface: logs are written, damaged, redacted, read back and folded.

mod files;
mod fold;
mod keys;
mod redaction;
mod writing;

use events::{Body, Event, Timestamp};

/// Events a second apart.
fn events(bodies: impl IntoIterator<Item = (Option<u32>, Body)>) -> Vec<Event> {
    let event = |(seq, (step, body))| Event {
        seq,
        ts: Timestamp::from_timestamp_secs(seq as i64).unwrap(),
        step,
        body,
        extra: None,
    };
    (0..).zip(bodies).map(event).collect()
}
