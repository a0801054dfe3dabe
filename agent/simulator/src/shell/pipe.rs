//! A command's standard input, output and error.

use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::{Mutex, mpsc};

use crate::SimulatedPhone;
use crate::phone::FileError;

/// The destination of a command's output or errors.
#[derive(Clone)]
pub(crate) enum Sink {
    Null,
    Pipe(mpsc::UnboundedSender<Bytes>),
    File(SimulatedPhone, String),
}

impl Sink {
    pub fn write(&self, bytes: impl Into<Bytes>) {
        let bytes = bytes.into();
        match self {
            _ if bytes.is_empty() => {}
            Self::Null => {}
            Self::Pipe(pipe) => drop(pipe.send(bytes)),
            Self::File(phone, path) => {
                let mut state = phone.lock();
                let before = state.files.read(path).unwrap_or_default();
                state.write_file(path, [before, bytes].concat()).ok();
            }
        }
    }

    /// Waits until the reader of a pipe has gone. For other sinks it waits for ever.
    pub async fn closed(&self) {
        match self {
            Self::Pipe(pipe) => pipe.closed().await,
            Self::Null | Self::File(..) => std::future::pending().await,
        }
    }
}

/// A command's input. Clones share it, because the commands of a group read from the same pipe in turn.
#[derive(Clone)]
pub(crate) struct Source(Arc<Mutex<Reader>>);

struct Reader {
    pipe: mpsc::UnboundedReceiver<Bytes>,
    unread: Bytes,
}

pub(super) fn pipe() -> (Sink, Source) {
    let (sender, pipe) = mpsc::unbounded_channel();
    (Sink::Pipe(sender), Source(Arc::new(Mutex::new(Reader { pipe, unread: Bytes::new() }))))
}

impl Source {
    pub fn from_bytes(content: Bytes) -> Self {
        let (sink, source) = pipe();
        sink.write(content);
        source
    }

    /// Returns the next line, with its line feed if it has one, or `None` at the end of the input.
    pub async fn read_line(&self) -> Option<Vec<u8>> {
        let mut reader = self.0.lock().await;
        let mut line = Vec::new();
        loop {
            if let Some(end) = reader.unread.iter().position(|byte| *byte == b'\n') {
                line.extend_from_slice(&reader.unread.split_to(end + 1));
                return Some(line);
            }
            line.extend_from_slice(&std::mem::take(&mut reader.unread));
            match reader.pipe.recv().await {
                Some(more) => reader.unread = more,
                None => return (!line.is_empty()).then_some(line),
            }
        }
    }

    pub async fn read_to_end(&self) -> Vec<u8> {
        let mut reader = self.0.lock().await;
        let mut all = Vec::from(std::mem::take(&mut reader.unread));
        while let Some(more) = reader.pipe.recv().await {
            all.extend_from_slice(&more);
        }
        all
    }
}

#[derive(Clone)]
pub(crate) struct StandardStreams {
    pub input: Source,
    pub out: Sink,
    pub err: Sink,
}

/// An input file that could not be read.
#[derive(Debug, thiserror::Error)]
#[error("{path}: {reason}")]
pub(crate) struct ReadError {
    path: String,
    reason: FileError,
}

impl StandardStreams {
    /// Returns the content of the named files as one input. With no paths, it returns standard input.
    pub fn input_from(&self, phone: &SimulatedPhone, paths: &[&str]) -> Result<Source, ReadError> {
        if paths.is_empty() {
            return Ok(self.input.clone());
        }
        let state = phone.lock();
        let read =
            |path: &&str| state.files.read(path).map_err(|reason| ReadError { path: (*path).into(), reason });
        Ok(Source::from_bytes(paths.iter().map(read).collect::<Result<Vec<_>, _>>()?.concat().into()))
    }
}
