//! The packets that the hdc client and the phone exchange during a transfer.
//!
//! A packet is one frame. It starts with a two-byte code in little-endian order, and its payload follows.

use std::borrow::Cow;

use prost::Message;

use super::TransferError;
use crate::hdc::wire::Channel;

/// The packet codes. hdc's source has the same names with the prefix `CMD_`.
pub(super) mod code {
    pub const KERNEL_CHANNEL_CLOSE: u16 = 2;
    pub const KERNEL_WAKEUP_SLAVETASK: u16 = 12;
    pub const FILE_INIT: u16 = 3000;
    pub const FILE_CHECK: u16 = 3001;
    pub const FILE_BEGIN: u16 = 3002;
    pub const FILE_DATA: u16 = 3003;
    pub const FILE_FINISH: u16 = 3004;
    pub const FILE_MODE: u16 = 3006;
    pub const DIR_MODE: u16 = 3007;
    pub const APP_INIT: u16 = 3500;
    pub const APP_CHECK: u16 = 3501;
    pub const APP_BEGIN: u16 = 3502;
    pub const APP_DATA: u16 = 3503;
    pub const APP_FINISH: u16 = 3504;
}

/// A chunk's header is padded to this length.
const CHUNK_HEADER_BYTES: usize = 64;
/// The most file content that hdc accepts in one chunk.
const MAX_CHUNK_BYTES: usize = 511 * 1024;
const UNCOMPRESSED: u32 = 0;
const LZ4: u32 = 1;

/// The payload of `FILE_CHECK` and `APP_CHECK`, which announces one file. Unused fields are left out.
///
/// Every field is written even when it is zero or empty. The client parses each announcement on top of the
/// previous one, so a missing field would keep the previous file's value.
#[derive(Message)]
pub(super) struct FileInfo {
    #[prost(uint64, required, tag = "1")]
    pub size: u64,
    /// The destination, as the user typed it.
    #[prost(string, required, tag = "5")]
    pub destination: String,
    /// The file's name. When a folder is sent, this is a relative path that starts with the folder's name.
    #[prost(string, required, tag = "6")]
    pub name: String,
    #[prost(string, required, tag = "11")]
    pub working_folder: String,
    /// The app whose sandbox `-b` names, or an empty string.
    #[prost(string, required, tag = "12")]
    pub bundle: String,
}

impl FileInfo {
    pub fn parse(payload: &[u8]) -> Result<Self, TransferError> {
        Self::decode(payload).map_err(|_| TransferError::Damaged("file header"))
    }
}

#[derive(Message)]
struct ChunkHeader {
    #[prost(uint64, required, tag = "1")]
    offset: u64,
    #[prost(uint32, required, tag = "2")]
    compression: u32,
    #[prost(uint32, required, tag = "3")]
    compressed_size: u32,
    #[prost(uint32, required, tag = "4")]
    size: u32,
}

impl ChunkHeader {
    /// Parses the fields up to the zero byte that follows them. The rest of the padding can hold anything.
    fn parse(padded: &[u8]) -> Option<Self> {
        let mut end = 0;
        while *padded.get(end)? != 0 {
            // A field is a one-byte key and a varint, whose last byte has its top bit clear.
            let varint_length = padded[end + 1..].iter().position(|byte| byte & 0x80 == 0)? + 1;
            end += 1 + varint_length;
        }
        Self::decode(&padded[..end]).ok()
    }
}

/// The payload of `FILE_DATA` and `APP_DATA`, which is one part of a file.
pub(super) struct FileChunk<'a> {
    pub offset: u64,
    pub content: Cow<'a, [u8]>,
}

impl<'a> FileChunk<'a> {
    /// Parses and decompresses a chunk. Returns `None` if it is damaged.
    pub fn parse(payload: &'a [u8]) -> Option<Self> {
        let (header, body) = payload.split_at_checked(CHUNK_HEADER_BYTES)?;
        let header = ChunkHeader::parse(header)?;
        let body = body.get(..header.compressed_size as usize)?;
        let size = header.size as usize;
        let content = match header.compression {
            _ if size > MAX_CHUNK_BYTES => return None,
            LZ4 if size > 0 => {
                let mut content = vec![0; size];
                let length = lz4_flex::block::decompress_into(body, &mut content).ok()?;
                content.truncate(length);
                Cow::Owned(content)
            }
            _ => Cow::Borrowed(body),
        };
        (content.len() == size).then_some(Self { offset: header.offset, content })
    }

    pub fn encode(&self) -> Vec<u8> {
        let size = self.content.len() as u32;
        let header =
            ChunkHeader { offset: self.offset, compression: UNCOMPRESSED, compressed_size: size, size };
        let mut payload = header.encode_to_vec();
        payload.resize(CHUNK_HEADER_BYTES, 0);
        payload.extend_from_slice(&self.content);
        payload
    }
}

pub(super) async fn write(channel: &mut Channel, code: u16, payload: &[u8]) -> Result<(), TransferError> {
    let frame = [&code.to_le_bytes(), payload].concat();
    channel.write_frame(&frame).await.map_err(|_| TransferError::Closed)
}

/// Returns the next packet's code and payload. A request to close becomes [`TransferError::Closed`].
pub(super) async fn read(channel: &mut Channel) -> Result<(u16, Vec<u8>), TransferError> {
    loop {
        let frame = channel.read_frame().await.map_err(|_| TransferError::Closed)?;
        let (code, payload) = frame.split_first_chunk().ok_or(TransferError::Damaged("packet"))?;
        match u16::from_le_bytes(*code) {
            code::KERNEL_CHANNEL_CLOSE => return Err(TransferError::Closed),
            // A sending client starts with this packet, so that the phone prepares to receive. It needs no reply.
            code::KERNEL_WAKEUP_SLAVETASK => {}
            code => return Ok((code, payload.to_vec())),
        }
    }
}

/// Returns the next packet's payload, and fails if the packet has another code.
pub(super) async fn expect(channel: &mut Channel, expected: u16) -> Result<Vec<u8>, TransferError> {
    match read(channel).await? {
        (code, payload) if code == expected => Ok(payload),
        (code, _) => Err(TransferError::UnexpectedPacket(code)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_are_decoded_or_refused() {
        let check = |header: &[u8], body: &[u8], expected: Option<&[u8]>| {
            let mut payload = [header, &[0]].concat();
            payload.resize(CHUNK_HEADER_BYTES, 0xee);
            payload.extend(body);
            let chunk = FileChunk::parse(&payload);
            assert_eq!(chunk.as_ref().map(|chunk| &*chunk.content), expected, "{header:?}");
        };
        check(&[8, 0, 16, 0, 24, 2, 32, 2], b"hi", Some(b"hi"));
        check(&[8, 0x80, 1, 16, 1, 24, 0, 32, 0], b"", Some(b""));
        // This LZ4 block is one literal, a match of four bytes, and five more literals.
        check(&[8, 0, 16, 1, 24, 10, 32, 10], b"\x10a\x01\0\x50bcdef", Some(b"aaaaabcdef"));
        check(&[8, 0, 16, 1, 24, 2, 32, 10], b"\xff\xff", None);
        check(&[8, 0, 16, 0, 24, 3, 32, 3], b"hi", None);
        check(&[8, 0, 16, 0, 24, 2, 32, 1], b"hi", None);
        check(&[8, 0, 16, 1, 24, 2, 32, 0xff, 0xff, 0xff, 0x7f], b"hi", None);
        check(&[0xff; 63], b"", None);
    }
}
