//! Removes a password from a log that was written before the password was known.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use super::line::to_line;
use super::read_log;
use crate::{Body, Event, PromptBlock, Redactor};

/// Replaces the log atomically if `redactor` changes anything in it, and returns the redacted events.
///
/// The caller must be the log's only writer. A log that has damaged lines is redacted as plain text, which
/// keeps them.
pub(crate) fn redact_log(path: &Path, redactor: &Redactor) -> io::Result<Vec<Event>> {
    let bytes = fs::read(path)?;
    let log = read_log("", &bytes).map_err(io::Error::other)?;
    let mut events = log.events.clone();
    for event in &mut events {
        redactor.redact_event(event);
    }
    if events == log.events {
        return Ok(events);
    }
    rehash_blocks(&mut events);

    let draft = path.with_added_extension("draft");
    let mut file = File::create(&draft)?;
    if log.problems.is_empty() {
        for event in &mut events {
            file.write_all(&to_line(event).ok_or_else(|| io::Error::other("an event is too large"))?)?;
            file.write_all(b"\n")?;
        }
    } else {
        writeln!(file, "{}", redactor.redact_text(crate::decode_text(&bytes).0.trim_end()))?;
    }
    file.sync_data()?;
    drop(file);
    fs::rename(draft, path)?;
    Ok(events)
}

/// Recomputes the hash of every prompt block, because the old hash would let someone guess the password.
fn rehash_blocks(events: &mut [Event]) {
    let mut new_hashes = HashMap::new();
    for event in events {
        let Body::LlmRequested(request) = &mut event.body else { continue };
        for block in &mut request.prompt {
            if let Some(text) = &block.text {
                new_hashes.insert(block.hash.clone(), PromptBlock::hash_of(text));
            }
            if let Some(hash) = new_hashes.get(&block.hash) {
                block.hash.clone_from(hash);
            }
        }
    }
}
