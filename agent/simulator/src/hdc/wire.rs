//! hdc's framing and handshake.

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

pub(super) struct Channel(TcpStream);

impl Channel {
    /// Speaks first, and returns the connect key that the client answers with.
    pub async fn handshake(stream: TcpStream, id: u32) -> io::Result<(Self, String)> {
        stream.set_nodelay(true)?;
        let mut channel = Self(stream);
        let mut hello = [BANNER, b"\0\0\0H", &id.to_be_bytes()].concat();
        hello.resize(HANDSHAKE_BYTES, 0);
        channel.send(&hello).await?;
        let answer = channel.receive().await?;
        if answer.len() < HANDSHAKE_BYTES || !answer.starts_with(BANNER) {
            return Err(ErrorKind::InvalidData.into());
        }
        let key = until_nul(&answer[KEY_OFFSET..]);
        if key.len() > MAX_KEY_BYTES {
            return Err(ErrorKind::InvalidData.into());
        }
        Ok((channel, key))
    }

    pub async fn command(&mut self) -> io::Result<String> {
        Ok(until_nul(&self.receive().await?))
    }

    async fn receive(&mut self) -> io::Result<Vec<u8>> {
        let length = self.0.read_u32().await?;
        if !(1..=MAX_REQUEST_BYTES).contains(&length) {
            return Err(ErrorKind::InvalidData.into());
        }
        let mut body = vec![0; length as usize];
        self.0.read_exact(&mut body).await?;
        Ok(body)
    }

    /// Sends bytes in frames that respect neither lines nor characters.
    pub async fn send(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        let mut framed = Vec::new();
        // A real server splits a character now and then; this one does whenever there is one to split.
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

    /// Sends one of the server's own messages, and closes.
    pub async fn finish(mut self, message: &str) -> io::Result<()> {
        let ending = if message.is_empty() || message.ends_with('\n') { "" } else { "\r\n" };
        self.send(format!("{message}{ending}").as_bytes()).await?;
        self.0.shutdown().await?;
        // Closing on an unread command would reset the connection and could lose the message.
        tokio::io::copy(&mut self.0, &mut tokio::io::sink()).await.map(drop)
    }

    /// Passes a command's output on until it ends. A client that hangs up first is an error.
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

fn until_nul(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|byte| *byte == 0).next().unwrap_or_default()).into()
}
