//! Defines how a screen is requested, and how it is compressed and framed in the response.

use std::io::{self, Read, Write};

use device::FoldState;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use remote_api::UiEvent;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// This is twice the limit for a layout, because the layout is escaped as a string inside the state.
const MAX_STATE_BYTES: u64 = 32 << 20;

/// Extension: this query string asks for a [`RawScreen`] instead of an observation.
///
/// The three times are those of [`device::SettleOptions`].
#[derive(Serialize, Deserialize)]
pub(crate) struct RawScreenQuery {
    /// How many events the client has received. With it, the host can resend the events of a lost response.
    #[serde(rename = "heard")]
    pub events_received: usize,
    pub interval_ms: u32,
    pub patience_ms: u32,
    pub limit_ms: u32,
}

/// A screen, and the events since the previous one.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ScreenState {
    /// The screen in the Python tool's format. It is null if the client asked for `raw`.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub observation: Value,
    pub events: Vec<UiEvent>,
    /// Extension: the number of events in the lease so far, including those in `events`.
    #[serde(rename = "heard")]
    pub event_count: usize,
    /// Extension: the answer to a [`RawScreenQuery`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub raw: Option<RawScreen>,
}

/// A [`device::ScreenSnapshot`] without its screenshot. The layout is exactly as the phone gave it.
#[derive(Serialize, Deserialize)]
pub(crate) struct RawScreen {
    pub layout: String,
    pub back_stack: Vec<String>,
    pub fold: Option<FoldState>,
    pub moving: bool,
}

impl ScreenState {
    pub fn to_gzip(&self) -> io::Result<Vec<u8>> {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
        gzip.write_all(&serde_json::to_vec(self)?)?;
        gzip.finish()
    }

    fn from_gzip(bytes: &[u8]) -> io::Result<Self> {
        let mut json = Vec::new();
        GzDecoder::new(bytes).take(MAX_STATE_BYTES).read_to_end(&mut json)?;
        Ok(serde_json::from_slice(&json)?)
    }

    /// Reads the body of `/ui_tree`. The host compresses it, but a proxy may have decompressed it.
    pub fn from_gzip_or_json(body: &[u8]) -> io::Result<Self> {
        if body.starts_with(b"{") { Ok(serde_json::from_slice(body)?) } else { Self::from_gzip(body) }
    }

    /// Builds the body of `/state`: the length of the compressed state as a big-endian `u32`, then that state,
    /// then the screenshot.
    pub fn to_frame(&self, jpeg: &[u8]) -> io::Result<Vec<u8>> {
        let state = self.to_gzip()?;
        Ok([&(state.len() as u32).to_be_bytes(), &state[..], jpeg].concat())
    }

    /// Splits the body of `/state` into the state and the screenshot.
    pub fn from_frame(frame: &[u8]) -> io::Result<(Self, &[u8])> {
        let (length, rest) = frame.split_first_chunk().ok_or(io::ErrorKind::UnexpectedEof)?;
        let length = u32::from_be_bytes(*length) as usize;
        let (state, jpeg) = rest.split_at_checked(length).ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok((Self::from_gzip(state)?, jpeg))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_holds_the_state_and_the_screenshot() {
        let frame = ScreenState { event_count: 7, ..ScreenState::default() }.to_frame(b"jpeg").unwrap();
        let (state, jpeg) = ScreenState::from_frame(&frame).unwrap();
        assert_eq!(serde_json::to_string(&state).unwrap(), r#"{"events":[],"heard":7}"#);
        assert_eq!(jpeg, b"jpeg");
        for length in 0..frame.len() - jpeg.len() {
            assert!(ScreenState::from_frame(&frame[..length]).is_err(), "cut at {length}");
        }
    }

    #[test]
    fn a_tree_is_read_whether_or_not_it_is_compressed() {
        let state = ScreenState { event_count: 7, ..ScreenState::default() };
        for body in [state.to_gzip().unwrap(), serde_json::to_vec(&state).unwrap()] {
            assert_eq!(ScreenState::from_gzip_or_json(&body).unwrap().event_count, 7);
        }
    }
}
