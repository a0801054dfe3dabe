//! Appending to a log.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use chrono::{SubsecRound, Utc};

use super::line::to_line;
use super::{NewerFormat, lock, read_log, redact_log};
use crate::{Block, Body, Event, Redactor, Timestamp};

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    #[error("cannot write {}: {source}", path.display())]
    Io { path: PathBuf, source: io::Error },
    #[error("another process is writing {}", .0.display())]
    Locked(PathBuf),
    #[error("cannot add to {}: {source}", path.display())]
    Newer { path: PathBuf, source: NewerFormat },
}

/// The one writer of a log. It holds the log's lock until it is dropped.
#[derive(Debug)]
pub struct LogWriter {
    path: PathBuf,
    file: File,
    redactor: Redactor,
    next_seq: u64,
    stored_blocks: HashSet<String>,
    /// The file ends in the middle of a line.
    torn: bool,
    _lock: File,
}

impl LogWriter {
    /// Creates the log and its folder, or goes on where an earlier writer stopped.
    /// Nothing that `redactor` hides reaches the disk through this writer.
    pub fn open(path: &Path, redactor: Redactor) -> Result<Self, WriteError> {
        let failed = |source| WriteError::Io { path: path.to_owned(), source };
        if let Some(folder) = path.parent() {
            fs::create_dir_all(folder).map_err(failed)?;
        }
        if path.is_symlink() || path.with_extension("lock").is_symlink() {
            return Err(failed(io::Error::other("it, or its lock, is a link to another file")));
        }
        let lock = lock::acquire(path).map_err(failed)?.ok_or_else(|| WriteError::Locked(path.to_owned()))?;
        let mut file = File::options().create(true).read(true).append(true).open(path).map_err(failed)?;
        let mut earlier = Vec::new();
        file.read_to_end(&mut earlier).map_err(failed)?;
        let log =
            read_log("", &earlier).map_err(|source| WriteError::Newer { path: path.to_owned(), source })?;
        Ok(Self {
            path: path.to_owned(),
            file,
            redactor,
            next_seq: log.events.iter().map(|event| event.seq.saturating_add(1)).max().unwrap_or(0),
            stored_blocks: stored_blocks(&log.events),
            torn: earlier.last().is_some_and(|byte| *byte != b'\n'),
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
        self.redactor.apply(&mut event);
        let new_blocks = self.drop_stored_text(&mut event.body);

        let too_large = || self.failed(io::Error::other("an event is too large for one line of the log"));
        let mut line = to_line(&mut event).ok_or_else(too_large)?;
        line.push(b'\n');
        if self.torn {
            line.insert(0, b'\n');
        }
        // A full disk can take part of the line.
        self.torn = true;
        self.file.write_all(&line).map_err(|source| self.failed(source))?;
        self.torn = false;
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

    /// Hides what `redactor` hides from now on, and removes it from the lines that are written already.
    ///
    /// This is the one case in which a log is rewritten. It returns the log's events as they now are.
    pub fn redact(&mut self, redactor: Redactor) -> Result<Vec<Event>, WriteError> {
        self.redactor = redactor;
        let events = redact_log(&self.path, &self.redactor).map_err(|source| self.failed(source))?;
        self.file = File::options().append(true).open(&self.path).map_err(|source| self.failed(source))?;
        self.stored_blocks = stored_blocks(&events);
        Ok(events)
    }

    pub fn sync(&self) -> Result<(), WriteError> {
        match self.file.sync_data() {
            // EINVAL, ENOTTY and ENOTSUP: macOS cannot fully sync a network share.
            Err(error) if cfg!(target_os = "macos") && matches!(error.raw_os_error(), Some(22 | 25 | 45)) => {
                Ok(())
            }
            synced => synced.map_err(|source| self.failed(source)),
        }
    }

    pub fn next_seq(&self) -> u64 {
        self.next_seq
    }

    /// Returns the hashes whose text this event is the first to hold.
    fn drop_stored_text(&self, body: &mut Body) -> HashSet<String> {
        let mut new_blocks = HashSet::new();
        let Body::LlmRequested(request) = body else { return new_blocks };
        for block in &mut request.prompt {
            let Some(text) = &block.text else { continue };
            // Masking may have changed the text, and a hash of a secret is a way to guess it.
            block.hash = Block::hash_of(text);
            if self.stored_blocks.contains(&block.hash) || !new_blocks.insert(block.hash.clone()) {
                block.text = None;
            }
        }
        new_blocks
    }

    fn failed(&self, source: io::Error) -> WriteError {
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
