//! The framing and the handshake of the protocol between an hdc client and its server.

use std::io::{self, ErrorKind};

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

const BANNER: &[u8] = b"OHOS HDC";
const GREETING_BYTES: usize = 44;
pub(super) const MAX_KEY_BYTES: usize = 32;
const MAX_FRAME_BYTES: usize = 16 << 20;

/// The connection for one command. Each command needs a new one.
pub(crate) struct Channel<Stream = TcpStream>(BufReader<Stream>);

impl Channel {
    /// Reads the server's greeting. It fails with `InvalidData` if the other end is not an hdc server.
    pub(super) async fn accept_greeting(stream: TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        Self::read_greeting(stream).await
    }

    /// Sends the handshake and `command`. `key` is the phone's serial, or is empty for a command to the
    /// server itself.
    pub(super) async fn send(&mut self, key: &str, command: &str) {
        let mut handshake = [BANNER, &[0; 4], key.as_bytes()].concat();
        handshake.resize(GREETING_BYTES, 0);
        for body in [handshake, [command.as_bytes(), &[0]].concat()] {
            let frame = [&(body.len() as u32).to_be_bytes(), &body[..]].concat();
            // A server that rejects the key closes the connection, but its reason can still be read.
            if self.0.write_all(&frame).await.is_err() {
                return;
            }
        }
    }
}

impl<Stream: AsyncRead + Unpin> Channel<Stream> {
    pub async fn read_greeting(stream: Stream) -> io::Result<Self> {
        let mut channel = Self(BufReader::new(stream));
        let mut greeting = Vec::new();
        if !channel.read_frame(&mut greeting).await? {
            return Err(io::Error::new(ErrorKind::UnexpectedEof, "it hung up without a greeting"));
        }
        if greeting.len() < GREETING_BYTES || !greeting.starts_with(BANNER) {
            return Err(ErrorKind::InvalidData.into());
        }
        Ok(channel)
    }

    /// Appends the next frame to `answer`. Returns false if the server has closed the connection.
    pub async fn read_frame(&mut self, answer: &mut Vec<u8>) -> io::Result<bool> {
        if self.0.fill_buf().await?.is_empty() {
            return Ok(false);
        }
        let length = self.0.read_u32().await? as usize;
        if length > MAX_FRAME_BYTES {
            return Err(io::Error::new(ErrorKind::InvalidData, "the frame is too long"));
        }
        let read = (&mut self.0).take(length as u64).read_to_end(answer).await?;
        if read < length { Err(ErrorKind::UnexpectedEof.into()) } else { Ok(true) }
    }

    /// Reads until the connection ends, normally or not. The caller must decide from the content whether the
    /// answer is complete. The frames are joined, because a frame can end inside a line or a character.
    ///
    /// Returns `None`, and closes the connection, if the answer is longer than `max_bytes`.
    pub async fn read_to_end(mut self, max_bytes: usize) -> Option<Vec<u8>> {
        let mut answer = Vec::new();
        while let Ok(true) = self.read_frame(&mut answer).await {
            if answer.len() > max_bytes {
                return None;
            }
        }
        Some(answer)
    }
}
