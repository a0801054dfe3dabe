//! An append-only file of request bodies, from which a body that a crash has cut short is never read.
//!
//! A record is one byte for the encoding, the body's length (four bytes), its XXH64 (eight bytes) and the body.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use twox_hash::XxHash64;

use super::decode::{BodyEncoding, ExportBody};
use super::file_syncer::sync_folder;

const EXTENSION: &str = "spool";
const HEADER_BYTES: usize = 13;
const ENCODINGS: [(u8, BodyEncoding); 2] = [(b'P', BodyEncoding::Protobuf), (b'J', BodyEncoding::Json)];

pub(super) struct RecordFile {
    pub path: PathBuf,
    pub file: File,
}

impl RecordFile {
    /// Creates an empty file in `folder`. The names sort in the order in which the files were created.
    pub fn create(folder: &Path) -> io::Result<Self> {
        let name = format!(
            "{}-{}.{EXTENSION}",
            chrono::Utc::now().timestamp_micros(),
            uuid::Uuid::new_v4().simple()
        );
        let path = folder.join(name);
        // Someone may have emptied the folder of runs.
        create_private_folder(folder)?;
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let file = options.append(true).create_new(true).open(&path)?;
        sync_folder(folder)?;
        Ok(Self { path, file })
    }

    /// Returns the length of the record. After an error, nothing more may be appended to the file.
    pub fn append(&self, body: &ExportBody) -> io::Result<u64> {
        let tag =
            ENCODINGS.iter().find(|(_, encoding)| *encoding == body.encoding).map_or(0, |(tag, _)| *tag);
        let length = u32::try_from(body.bytes.len()).map_err(io::Error::other)?;
        let header =
            [&[tag][..], &length.to_le_bytes(), &XxHash64::oneshot(0, &body.bytes).to_le_bytes()].concat();
        (&self.file).write_all(&header)?;
        (&self.file).write_all(&body.bytes)?;
        Ok((HEADER_BYTES + body.bytes.len()) as u64)
    }
}

/// Creates the spool's folder, which only this user may open, because the spool is not redacted.
pub(super) fn create_private_folder(folder: &Path) -> io::Result<()> {
    std::fs::create_dir_all(folder)?;
    // On Windows the folder inherits its permissions, which are private inside a user's profile.
    #[cfg(unix)]
    std::fs::set_permissions(folder, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
    Ok(())
}

/// Reads the record at `offset`, and returns it with the offset of the next. Returns `None` if there is no whole record.
pub(super) fn read_record(path: &Path, offset: u64) -> io::Result<Option<(ExportBody, u64)>> {
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(offset))?;
    let mut read_up_to = |length: u64| {
        let mut bytes = Vec::new();
        (&mut file).take(length).read_to_end(&mut bytes).map(|_| bytes)
    };
    let Ok([tag, a, b, c, d, hash @ ..]) = <[u8; HEADER_BYTES]>::try_from(read_up_to(HEADER_BYTES as u64)?)
    else {
        return Ok(None);
    };
    let Some(&(_, encoding)) = ENCODINGS.iter().find(|(known, _)| *known == tag) else { return Ok(None) };
    let bytes = read_up_to(u32::from_le_bytes([a, b, c, d]).into())?;
    let next = offset + (HEADER_BYTES + bytes.len()) as u64;
    let is_whole = XxHash64::oneshot(0, &bytes) == u64::from_le_bytes(hash);
    Ok(is_whole.then_some((ExportBody { bytes, encoding }, next)))
}

/// Lists the record files in `folder`, the oldest first.
pub(super) fn list(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == EXTENSION));
    paths.sort();
    Ok(paths)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_that_is_cut_short_or_changed_is_not_read() {
        let folder = tempfile::tempdir().unwrap();
        let records = RecordFile::create(folder.path()).unwrap();
        let body = |text: &str| ExportBody { bytes: text.into(), encoding: BodyEncoding::Json };
        let second = records.append(&body("first")).unwrap();
        let end = second + records.append(&body("second")).unwrap();
        assert_eq!(read_record(&records.path, second).unwrap(), Some((body("second"), end)));

        let whole = std::fs::read(&records.path).unwrap();
        for length in second as usize..whole.len() {
            for damaged in [whole[..length].to_vec(), [&whole[..length], &[0xff; 32]].concat()] {
                std::fs::write(&records.path, damaged).unwrap();
                assert_eq!(read_record(&records.path, 0).unwrap(), Some((body("first"), second)));
                assert_eq!(read_record(&records.path, second).unwrap(), None);
            }
        }
    }
}
