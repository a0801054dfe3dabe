//! A command's standard input, output and error.

use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::{Mutex, mpsc};

use crate::Phone;

#[derive(Clone)]
pub(crate) enum Sink {
    Null,
    Pipe(mpsc::UnboundedSender<Bytes>),
    File(Phone, String),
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

    /// Ends when nobody reads any more.
    pub async fn closed(&self) {
        match self {
            Self::Pipe(pipe) => pipe.closed().await,
            Self::Null | Self::File(..) => std::future::pending().await,
        }
    }
}

/// Shared, since the commands of a group read one after another from the same pipe.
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

    /// The next line, with its line feed if it has one.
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
pub(crate) struct Io {
    pub input: Source,
    pub out: Sink,
    pub err: Sink,
}

impl Io {
    /// The input of a filter: the named files, or with none, its standard input.
    pub fn input_from(&self, phone: &Phone, paths: &[&str]) -> Result<Source, String> {
        if paths.is_empty() {
            return Ok(self.input.clone());
        }
        let state = phone.lock();
        let read = |path: &&str| state.files.read(path).map_err(|error| format!("{path}: {error}"));
        Ok(Source::from_bytes(paths.iter().map(read).collect::<Result<Vec<_>, _>>()?.concat().into()))
    }
}
