//! Reads a text file, whichever editor saved it.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::FileError;

pub(crate) const MAX_FILE_MIB: u64 = 16;
const MAX_FILE_BYTES: u64 = MAX_FILE_MIB << 20;

/// Reads a file of at most 16 MiB. The file is UTF-8, or UTF-16 with a byte order mark, as Windows saves it.
///
/// The returned text has no byte order mark, and all its line endings are `\n`.
pub fn read_text(path: &Path) -> Result<String, FileError> {
    let bytes = read_at_most(path, MAX_FILE_BYTES + 1).map_err(|cause| match cause.kind() {
        io::ErrorKind::NotFound => FileError::Missing { path: path.to_owned(), cause },
        _ => FileError::Unreadable { path: path.to_owned(), cause },
    })?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(FileError::TooLarge { path: path.to_owned() });
    }
    let (text, had_invalid_bytes) = events::decode_text(&bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    // UTF-16 without a byte order mark can be valid UTF-8, but it then contains NUL characters.
    if had_invalid_bytes || text.contains('\0') {
        let index = text.lines().position(|line| line.contains([char::REPLACEMENT_CHARACTER, '\0']));
        return Err(FileError::InvalidEncoding {
            path: path.to_owned(),
            line: index.unwrap_or(0) as u64 + 1,
        });
    }
    Ok(text)
}

fn read_at_most(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_bytes(bytes: &[u8]) -> Result<String, FileError> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        read_text(file.path())
    }

    /// Expects either the decoded text, or the line of an encoding error.
    #[track_caller]
    fn check(bytes: &[u8], expected: Result<&str, u64>) {
        let actual = read_bytes(bytes).map_err(|error| match error {
            FileError::InvalidEncoding { line, .. } => line,
            other => panic!("{other}"),
        });
        assert_eq!(actual, expected.map(str::to_owned));
    }

    fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
        text.encode_utf16().flat_map(to_bytes).collect()
    }

    #[test]
    fn byte_order_marks_and_line_endings_are_normalised() {
        check(b"", Ok(""));
        check(b"a\r\nb\rc\n\r\n", Ok("a\nb\nc\n\n"));
        check("\u{feff}id: 登录\r\n".as_bytes(), Ok("id: 登录\n"));
        check(&utf16("\u{feff}id: 登录🙂\r\n", u16::to_le_bytes), Ok("id: 登录🙂\n"));
        check(&utf16("\u{feff}id: 登录🙂\r\n", u16::to_be_bytes), Ok("id: 登录🙂\n"));
        check("\u{fffd}".as_bytes(), Ok("\u{fffd}"));
    }

    #[test]
    fn other_encodings_are_reported_with_their_first_bad_line() {
        // These four bytes are 登录 in GBK.
        check(b"a: 1\r\nb: \xb5\xc7\xc2\xbc\r\n", Err(2));
        check(b"a: 1\rb: 2\rc: \xff\r", Err(3));
        check(&utf16("a: 1\n", u16::to_le_bytes), Err(1));
    }

    #[test]
    fn the_size_limit_is_16_mib() {
        assert_eq!(read_bytes(&vec![b'a'; 16 << 20]).unwrap().len(), 16 << 20);
        assert!(matches!(read_bytes(&vec![b'a'; (16 << 20) + 1]), Err(FileError::TooLarge { .. })));
    }

    #[test]
    fn a_missing_file_differs_from_an_unreadable_one() {
        let folder = tempfile::tempdir().unwrap();
        assert!(matches!(read_text(&folder.path().join("absent")), Err(FileError::Missing { .. })));
        assert!(matches!(read_text(folder.path()), Err(FileError::Unreadable { .. })));
    }
}
