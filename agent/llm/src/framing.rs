//! Splits a streamed body into lines and server-sent events, reading each byte once.

use std::mem;

/// How a stream separates its JSON values.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Framing {
    ServerSentEvents,
    JsonLines,
}

/// One server-sent event, or one line of JSON.
#[derive(Default)]
pub(crate) struct Frame {
    pub data: Vec<u8>,
    /// Whether the event is named `error`.
    pub is_error: bool,
}

/// Collects chunks of a response, which may end anywhere, into frames.
pub(crate) struct FrameDecoder {
    framing: Framing,
    /// The bytes of the current line that have arrived so far.
    line: Vec<u8>,
    /// Whether the last byte was a carriage return, whose line feed may come in the next chunk.
    after_return: bool,
    /// The server-sent event whose closing blank line has not arrived yet.
    frame: Frame,
}

impl FrameDecoder {
    pub fn new(framing: Framing) -> Self {
        Self { framing, line: Vec::new(), after_return: false, frame: Frame::default() }
    }

    /// Returns the frames that `chunk` completes, except for blank ones.
    pub fn push(&mut self, mut chunk: &[u8]) -> Vec<Frame> {
        let mut frames = Vec::new();
        while let Some(end) = memchr::memchr2(b'\n', b'\r', chunk) {
            let completes_crlf = self.after_return && end == 0 && chunk[0] == b'\n';
            self.after_return = chunk[end] == b'\r';
            if !completes_crlf {
                self.line.extend_from_slice(&chunk[..end]);
                if let Some(frame) = self.end_line()
                    && !frame.data.trim_ascii().is_empty()
                {
                    frames.push(frame);
                }
            }
            chunk = &chunk[end + 1..];
        }
        self.after_return &= chunk.is_empty();
        self.line.extend_from_slice(chunk);
        frames
    }

    /// Processes the current line, and returns the frame that it completes, if any.
    fn end_line(&mut self) -> Option<Frame> {
        let line = mem::take(&mut self.line);
        if self.framing == Framing::JsonLines {
            return Some(Frame { data: line, is_error: false });
        }
        if let Some(data) = line.strip_prefix(b"data:") {
            self.frame.data.extend_from_slice(data);
            self.frame.data.push(b'\n');
        } else if let Some(name) = line.strip_prefix(b"event:") {
            self.frame.is_error = name.trim_ascii() == b"error";
        }
        line.is_empty().then(|| mem::take(&mut self.frame))
    }
}
