//! Pictures that are written as base64 inside another file, as in a report or a trace.
//!
//! An event names such a picture by its place in that file, so the file is read in place and is never unpacked.

use std::fmt;
use std::ops::Range;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

use crate::string_enum;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

string_enum! {
    /// The type of a picture, which is written as its file extension.
    PictureType {
        /// The picture is a PNG.
        Png = "png",
        /// The picture is a JPEG.
        Jpeg = "jpeg",
        /// The picture is a WebP.
        Webp = "webp",
        /// The picture is a GIF.
        Gif = "gif",
    }
}

impl PictureType {
    /// Returns the type that the extension of `name` stands for.
    pub fn of_name(name: &str) -> Option<Self> {
        Self::parse(&name.rsplit_once('.')?.1.to_ascii_lowercase().replace("jpg", "jpeg"))
    }

    /// Returns the base64 text with which every picture of this type begins.
    pub const fn base64_signature(self) -> &'static str {
        match self {
            Self::Png => "iVBORw0KGg",
            Self::Jpeg => "/9j/",
            Self::Webp => "UklGR",
            Self::Gif => "R0lGOD",
        }
    }
}

/// The place of a picture in a file. As a name, it is written `FILE#START-END.EXTENSION`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EmbeddedPicture<'a> {
    /// The name of the file, among the run's files.
    pub file: &'a str,
    /// The positions of the base64 text in the file.
    pub bytes: Range<u64>,
    /// The type of the picture.
    pub kind: PictureType,
}

impl<'a> EmbeddedPicture<'a> {
    /// Returns `None` if `name` is the name of an ordinary file.
    pub fn parse(name: &'a str) -> Option<Self> {
        let (file, place) = name.rsplit_once('#')?;
        let (range, extension) = place.split_once('.')?;
        let (start, end) = range.split_once('-')?;
        Some(Self {
            file,
            bytes: start.parse().ok()?..end.parse().ok()?,
            kind: PictureType::parse(extension)?,
        })
    }
}

impl fmt::Display for EmbeddedPicture<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}#{}-{}.{}", self.file, self.bytes.start, self.bytes.end, self.kind)
    }
}

/// Decodes `base64`. Returns `None` unless it is a picture of the type `kind`, so that a name in a log cannot be
/// used to read any other data.
pub fn decode_picture(base64: &[u8], kind: PictureType) -> Option<Vec<u8>> {
    if base64.contains(&b'\\') {
        return decode_picture(&without_json_escapes(base64), kind);
    }
    BASE64.decode(base64.starts_with(kind.base64_signature().as_bytes()).then_some(base64)?).ok()
}

/// Undoes the escapes that some JSON writers use for `/`, `+` and `=`. It leaves no backslash.
fn without_json_escapes(base64: &[u8]) -> Vec<u8> {
    let mut pieces = base64.split(|byte| *byte == b'\\');
    let mut plain = pieces.next().unwrap_or_default().to_vec();
    for piece in pieces {
        let escapes = [(b"u002b", b'+'), (b"u002f", b'/'), (b"u003d", b'=')];
        let escape = escapes
            .iter()
            .find(|(code, _)| piece.get(..code.len()).is_some_and(|start| start.eq_ignore_ascii_case(*code)));
        plain.extend(escape.map(|(_, character)| character));
        plain.extend(&piece[escape.map_or(0, |(code, _)| code.len())..]);
    }
    plain
}
