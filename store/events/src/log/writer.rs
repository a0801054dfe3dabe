//! Appends events to a log.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use chrono::{SubsecRound, Utc};

use super::line::to_line;
use super::{NewerFormat, lock, read_log, redact_log};
use crate::{Body, Event, PromptBlock, Redactor, Timestamp};

/// The reason why a log cannot be opened or written.
#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    /// The file system io_error, the log is a link, or an event is too large.
    #[error("cannot write {}: {source}", path.display())]
    Io {
        /// The log's path.
        path: PathBuf,
        /// The underlying error.
        source: io::Error,
    },
    /// Another writer holds the lock of the log at this path.
    #[error("another process is writing {}", .0.display())]
    Locked(PathBuf),
    /// A later release wrote the log.
    #[error("cannot add to {}: {source}", path.display())]
    Newer {
        /// The log's path.
        path: PathBuf,
        /// The format that the log is in.
        source: NewerFormat,
    },
}

/// The one writer of a log. It holds the log's lock until it is dropped.
#[derive(Debug)]
pub struct LogWriter {
    path: PathBuf,
    file: File,
    redactor: Redactor,
    next_seq: u64,
    /// The hashes of the prompt blocks whose text is in the log already.
    stored_blocks: HashSet<String>,
    /// The file ends in the middle of a line.
    has_partial_line: bool,
    _lock: File,
}

impl LogWriter {
    /// Creates the log and its folder, or continues an existing log. Every event passes through `redactor`
    /// before it reaches the disk.
    pub fn open(path: &Path, redactor: Redactor) -> Result<Self, WriteError> {
        let io_error = |source| WriteError::Io { path: path.to_owned(), source };
        if let Some(folder) = path.parent() {
            fs::create_dir_all(folder).map_err(io_error)?;
        }
        if path.is_symlink() || path.with_extension("lock").is_symlink() {
            return Err(io_error(io::Error::other("it, or its lock, is a link to another file")));
        }
        let lock =
            lock::acquire(path).map_err(io_error)?.ok_or_else(|| WriteError::Locked(path.to_owned()))?;
        let mut file = File::options().create(true).read(true).append(true).open(path).map_err(io_error)?;
        let mut earlier = Vec::new();
        file.read_to_end(&mut earlier).map_err(io_error)?;
        let log =
            read_log("", &earlier).map_err(|source| WriteError::Newer { path: path.to_owned(), source })?;
        Ok(Self {
            path: path.to_owned(),
            file,
            redactor,
            next_seq: log.events.iter().map(|event| event.seq.saturating_add(1)).max().unwrap_or(0),
            stored_blocks: stored_blocks(&log.events),
            has_partial_line: earlier.last().is_some_and(|byte| *byte != b'\n'),
            _lock: lock,
        })
    }

    /// Writes one line and returns the event as a reader will see it.
    pub fn append(&mut self, step: Option<u32>, body: Body) -> Result<Event, WriteError> {
        self.append_at(Utc::now(), step, body)
    }

    /// Appends an event that happened at `time`.
    pub fn append_at(&mut self, time: Timestamp, step: Option<u32>, body: Body) -> Result<Event, WriteError> {
        let mut event = Event { seq: self.next_seq, ts: time.trunc_subsecs(6), step, body, extra: None };
        self.redactor.redact_event(&mut event);
        let new_blocks = self.drop_stored_text(&mut event.body);

        let too_large = || self.io_error(io::Error::other("an event is too large for one line of the log"));
        let mut line = to_line(&mut event).ok_or_else(too_large)?;
        line.push(b'\n');
        if self.has_partial_line {
            line.insert(0, b'\n');
        }
        // A full disk can take part of the line.
        self.has_partial_line = true;
        self.file.write_all(&line).map_err(|source| self.io_error(source))?;
        self.has_partial_line = false;
        self.next_seq = self.next_seq.saturating_add(1);
        self.stored_blocks.extend(new_blocks);

        if matches!(
            event.body,
            Body::StepFinished(_)
                | Body::CaseFinished(_)
                | Body::RunFinished(_)
                | Body::SuiteFinished(_)
                | Body::NoteAdded(_)
        ) {
            self.sync()?;
        }
        Ok(event)
    }

    /// Uses `redactor` from now on, applies it to the lines that are written already, and returns the
    /// redacted events.
    ///
    /// This is the only case in which a log is rewritten.
    pub fn redact(&mut self, redactor: Redactor) -> Result<Vec<Event>, WriteError> {
        self.redactor = redactor;
        let events = redact_log(&self.path, &self.redactor).map_err(|source| self.io_error(source))?;
        self.file = File::options().append(true).open(&self.path).map_err(|source| self.io_error(source))?;
        self.stored_blocks = stored_blocks(&events);
        Ok(events)
    }

    /// Waits until everything that was appended is on the disk.
    pub fn sync(&self) -> Result<(), WriteError> {
        match self.file.sync_data() {
            // EINVAL, ENOTTY and ENOTSUP: macOS cannot fully sync a network share.
            Err(error) if cfg!(target_os = "macos") && matches!(error.raw_os_error(), Some(22 | 25 | 45)) => {
                Ok(())
            }
            synced => synced.map_err(|source| self.io_error(source)),
        }
    }

    /// Returns the `seq` that the next event will get.
    pub fn next_seq(&self) -> u64 {
        self.next_seq
    }

    /// Removes the text from the prompt blocks that the log has already, and returns the hashes of the other
    /// blocks.
    fn drop_stored_text(&self, body: &mut Body) -> HashSet<String> {
        let mut new_blocks = HashSet::new();
        let Body::LlmRequested(request) = body else { return new_blocks };
        for block in &mut request.prompt {
            let Some(text) = &block.text else { continue };
            // Redaction may have changed the text, and the old hash would let someone guess the secret.
            block.hash = PromptBlock::hash_of(text);
            if self.stored_blocks.contains(&block.hash) || !new_blocks.insert(block.hash.clone()) {
                block.text = None;
            }
        }
        new_blocks
    }

    fn io_error(&self, source: io::Error) -> WriteError {
        WriteError::Io { path: self.path.clone(), source }
    }
}

/// Returns the hashes of the prompt blocks whose text is in `events`.
fn stored_blocks(events: &[Event]) -> HashSet<String> {
    let prompts = events.iter().filter_map(|event| match &event.body {
        Body::LlmRequested(request) => Some(&request.prompt),
        _ => None,
    });
    prompts.flatten().filter(|block| block.text.is_some()).map(|block| block.hash.clone()).collect()
}
