//! Takes pictures that are written as base64 out of a text, before the text is parsed.
//!
//! Most of a report is pictures. Without them, it is quick to parse and small in memory.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::LazyLock;

use events::{EmbeddedPicture, PictureType, decode_text};
use regex::bytes::Regex;

use crate::surrogates::replace_lone_surrogates;

/// A picture is replaced by this, followed by its name.
const MARKER: &str = "picture:";
/// No picture is smaller, so shorter base64 is some other text.
const MIN_BASE64_BYTES: usize = 32;

/// Matches the start of a picture's base64, with one group for each of [`PictureType::ALL`].
static SIGNATURE: LazyLock<Regex> = LazyLock::new(|| {
    let to_group = |kind: &PictureType| format!("({})", kind.base64_signature().replace('/', r"\\*/"));
    Regex::new(&PictureType::ALL.iter().map(to_group).collect::<Vec<_>>().join("|"))
        .expect("the pattern is valid")
});
/// The JSON writers of PHP, .NET and Java escape some of base64's characters.
static BASE64_TEXT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?-u:[A-Za-z0-9+/=]|\\+/|\\+u00(?i:2b|2f|3d))*").expect("the pattern is valid")
});

/// Replaces each data URI of a picture, and each string that is a picture's base64, by `picture:NAME`.
///
/// `name_of` gets the position of the base64 in `text`. It is called once for each different picture.
pub fn replace_pictures(
    text: &[u8],
    mut name_of: impl FnMut(Range<usize>, PictureType) -> String,
) -> Cow<'_, [u8]> {
    let mut names = HashMap::new();
    let mut replaced = Vec::new();
    let mut copied_to = 0;
    let mut position = 0;
    while let Some(signature) = SIGNATURE.captures_at(text, position) {
        let start = signature.get_match().start();
        let end = start + BASE64_TEXT.find(&text[start..]).map_or(0, |base64| base64.len());
        position = end;
        if end - start >= MIN_BASE64_BYTES
            && let Some((kind, _)) =
                PictureType::ALL.iter().zip(signature.iter().skip(1)).find(|(_, group)| group.is_some())
            && let Some(cut) = start_of_picture(&text[..start]).filter(|cut| *cut >= copied_to)
        {
            let name = names.entry(&text[start..end]).or_insert_with(|| name_of(start..end, *kind));
            for piece in [&text[copied_to..cut], MARKER.as_bytes(), name.as_bytes()] {
                replaced.extend_from_slice(piece);
            }
            copied_to = end;
        }
    }
    if copied_to == 0 {
        return Cow::Borrowed(text);
    }
    replaced.extend_from_slice(&text[copied_to..]);
    Cow::Owned(replaced)
}

/// Returns where the data URI begins whose base64 follows `before`, or where the base64 begins if it is a whole string.
fn start_of_picture(before: &[u8]) -> Option<usize> {
    const MAX_PREFIX_BYTES: usize = 40;
    if before.is_empty() || before.ends_with(b"\"") || before.ends_with(b"'") {
        return Some(before.len());
    }
    let start = before.len().saturating_sub(MAX_PREFIX_BYTES);
    let prefix = before[start..].strip_suffix(b";base64,")?;
    memchr::memmem::rfind(prefix, b"data:").map(|offset| start + offset)
}

/// Returns the contents of a file as text, in which each picture is replaced by its place in the file.
pub(crate) fn text_without_pictures(bytes: &[u8]) -> String {
    let name_of = |place: Range<usize>, kind| {
        EmbeddedPicture { file: "", bytes: place.start as u64..place.end as u64, kind }.to_string()
    };
    replace_lone_surrogates(&decode_text(&replace_pictures(bytes, name_of)).0).into_owned()
}

/// Returns the name of the picture that `text` has replaced, among the files of a run that was read from `file`.
pub(crate) fn picture_name(text: &str, file: &str) -> Option<String> {
    let name = text.trim().strip_prefix(MARKER)?;
    PictureType::of_name(name)
        .map(|_| if name.starts_with('#') { format!("{file}{name}") } else { name.to_owned() })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_files::{PNG_BASE64, TestFolder};

    #[test]
    fn a_picture_is_replaced_by_its_first_place_and_can_be_read_from_there() {
        let json = format!(
            r#"["图 data:image/png;base64,{PNG_BASE64}", "{PNG_BASE64}", "/9j/short", "x{PNG_BASE64}"]"#
        );
        let texts: Vec<String> = serde_json::from_str(&text_without_pictures(json.as_bytes())).unwrap();
        assert_eq!(texts[0], format!("图 {}", texts[1]));
        assert_eq!(texts[2..], ["/9j/short".to_owned(), format!("x{PNG_BASE64}")]);

        let name = picture_name(&texts[1], "a.json").unwrap();
        let folder = TestFolder::new().with("a.json", json);
        assert!(folder.files("").read(&name).unwrap().starts_with(b"\x89PNG"));
    }

    #[test]
    fn a_picture_whose_json_has_escapes_is_read() {
        let jpeg = format!("/9j/{}+w==", "4AAQ".repeat(9));
        let escaped = jpeg.replace('/', r"\/").replace('+', r"\u002B").replace('=', r"\u003d");
        let json = format!(r#""data:image\/jpeg;base64,{escaped}""#);
        let text: String = serde_json::from_str(&text_without_pictures(json.as_bytes())).unwrap();
        let picture =
            TestFolder::new().with("a.json", json).files("").read(&picture_name(&text, "a.json").unwrap());
        assert_eq!(picture.ok(), Some(events::decode_picture(jpeg.as_bytes(), PictureType::Jpeg).unwrap()));
    }
}
