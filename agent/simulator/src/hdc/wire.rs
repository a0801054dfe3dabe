//! The framing and the handshake of hdc's protocol. A frame is a four-byte length in big-endian order,
//! followed by that many bytes.

use std::io::{self, ErrorKind};

use bytes::Bytes;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::mpsc;

const BANNER: &[u8] = b"OHOS HDC";
const HANDSHAKE_BYTES: usize = 44;
const KEY_OFFSET: usize = 12;
const MAX_KEY_BYTES: usize = 32;
const MAX_REQUEST_BYTES: u32 = 1 << 20;
const MAX_FRAME_BYTES: usize = 16 * 1024;

/// One connection from an hdc client.
pub(super) struct Channel(TcpStream);

impl Channel {
    /// Sends the server's handshake, and returns the connect key from the client's reply. A connect key is
    /// the serial of the phone that the client wants.
    pub async fn handshake(stream: TcpStream, id: u32) -> io::Result<(Self, String)> {
        stream.set_nodelay(true)?;
        let mut channel = Self(stream);
        let mut hello = [BANNER, b"\0\0\0H", &id.to_be_bytes()].concat();
        hello.resize(HANDSHAKE_BYTES, 0);
        channel.send(&hello).await?;
        let answer = channel.read_frame().await?;
        if answer.len() < HANDSHAKE_BYTES || !answer.starts_with(BANNER) {
            return Err(ErrorKind::InvalidData.into());
        }
        let key = String::from_utf8_lossy(until_nul(&answer[KEY_OFFSET..])).into_owned();
        if key.len() > MAX_KEY_BYTES {
            return Err(ErrorKind::InvalidData.into());
        }
        Ok((channel, key))
    }

    pub async fn command(&mut self) -> io::Result<String> {
        Ok(String::from_utf8_lossy(until_nul(&self.read_frame().await?)).into())
    }

    pub async fn read_frame(&mut self) -> io::Result<Vec<u8>> {
        let length = self.0.read_u32().await?;
        if !(1..=MAX_REQUEST_BYTES).contains(&length) {
            return Err(ErrorKind::InvalidData.into());
        }
        let mut body = vec![0; length as usize];
        self.0.read_exact(&mut body).await?;
        Ok(body)
    }

    /// Sends `body` as exactly one frame.
    pub async fn write_frame(&mut self, body: &[u8]) -> io::Result<()> {
        self.0.write_all(&[&(body.len() as u32).to_be_bytes(), body].concat()).await
    }

    /// Sends output in frames, which can end in the middle of a line or of a character.
    pub async fn send(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        let mut framed = Vec::new();
        // A real server sometimes splits a character between frames. This one always splits the first
        // multi-byte character, so that a client that mishandles it fails its tests.
        let mut inside_character = bytes
            .iter()
            .position(|byte| byte & 0xc0 == 0x80)
            .filter(|at| *at > 0 && !bytes.starts_with(BANNER));
        while !bytes.is_empty() {
            let length = match &mut inside_character {
                Some(at) if *at > MAX_FRAME_BYTES => {
                    *at -= MAX_FRAME_BYTES;
                    MAX_FRAME_BYTES
                }
                split => split.take().unwrap_or(bytes.len().min(MAX_FRAME_BYTES)),
            };
            let (frame, rest) = bytes.split_at(length);
            framed.extend((length as u32).to_be_bytes());
            framed.extend_from_slice(frame);
            bytes = rest;
        }
        self.0.write_all(&framed).await
    }

    /// Sends a message from the server itself, and closes the connection.
    pub async fn finish(mut self, message: &str) -> io::Result<()> {
        let ending = if message.is_empty() || message.ends_with('\n') { "" } else { "\r\n" };
        self.send(format!("{message}{ending}").as_bytes()).await?;
        self.0.shutdown().await?;
        // Closing with unread input would reset the connection, and the client could lose the message.
        tokio::io::copy(&mut self.0, &mut tokio::io::sink()).await.map(drop)
    }

    /// Sends a command's output to the client until the output ends. Fails if the client hangs up first.
    pub async fn relay(&mut self, mut output: mpsc::UnboundedReceiver<Bytes>) -> io::Result<()> {
        let mut ignored = [0; 64];
        loop {
            tokio::select! {
                biased;
                bytes = output.recv() => match bytes {
                    Some(bytes) => self.send(&bytes).await?,
                    None => return Ok(()),
                },
                read = self.0.read(&mut ignored) => if read? == 0 {
                    return Err(ErrorKind::ConnectionAborted.into());
                },
            }
        }
    }
}

/// Returns the bytes before the first zero, or all of them if there is no zero.
pub(super) fn until_nul(bytes: &[u8]) -> &[u8] {
    bytes.split(|byte| *byte == 0).next().unwrap_or_default()
}
