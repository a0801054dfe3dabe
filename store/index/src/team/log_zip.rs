//! Packs an entry's redacted text files into one zip, so that a single request opens the entry.
//!
//! The zip also lists the entry's screenshots and recordings. Unpacking writes a placeholder file for each.

use std::fs;
use std::io::{self, Cursor, Read, Write};
use std::path::Path;

use events::{FEEDBACK_LOG, RunFiles};
use export::feedback::Bundle;
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

/// The contents of a screenshot or recording until it is fetched. An empty file would count as missing.
const PLACEHOLDER: &[u8] = b"?";
const MEDIA_LIST: &str = ".media.json";
const MAX_FILE_BYTES: u64 = 1 << 30;
const MAX_TOTAL_BYTES: u64 = 8 << 30;

/// Returns the zip. It has no notes, because the catalogue holds those.
pub(super) fn pack(bundle: &Bundle) -> io::Result<Vec<u8>> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for name in bundle.texts.iter().filter(|name| !name.ends_with(FEEDBACK_LOG)) {
        zip.start_file(name, SimpleFileOptions::default())?;
        zip.write_all(bundle.read_redacted(name)?.as_bytes())?;
    }
    zip.start_file(MEDIA_LIST, SimpleFileOptions::default())?;
    zip.write_all(&serde_json::to_vec(&[&bundle.screenshots[..], &bundle.recordings].concat())?)?;
    Ok(zip.finish()?.into_inner())
}

/// Unpacks the zip into `folder`, and returns the names of the placeholders that it wrote.
pub(super) fn unpack(packed: &[u8], folder: &Path, has_media: bool) -> io::Result<Vec<String>> {
    let mut zip = ZipArchive::new(Cursor::new(packed))?;
    let mut bytes_left = MAX_TOTAL_BYTES;
    let mut media: Vec<String> = Vec::new();
    for position in 0..zip.len() {
        let mut file = zip.by_index(position)?;
        let name = String::from_utf8_lossy(file.name_raw()).into_owned();
        let mut contents = Vec::new();
        let size = file.by_ref().take(bytes_left.min(MAX_FILE_BYTES)).read_to_end(&mut contents)?;
        bytes_left =
            bytes_left.checked_sub(size as u64 + 1).ok_or_else(|| io::Error::other("it is too large"))?;
        if name != MEDIA_LIST {
            write_file(folder, &name, &contents)?;
        } else if has_media {
            media = serde_json::from_slice(&contents)?;
        }
    }
    for name in &media {
        write_file(folder, name, PLACEHOLDER)?;
    }
    Ok(media)
}

pub(super) fn is_placeholder(file: &Path) -> bool {
    file.metadata().is_ok_and(|metadata| metadata.len() == PLACEHOLDER.len() as u64)
}

fn write_file(folder: &Path, name: &str, contents: &[u8]) -> io::Result<()> {
    if !RunFiles::is_plain_name(name) {
        return Err(io::Error::other(format!("{name:?} lies outside its run")));
    }
    let path = folder.join(name);
    fs::create_dir_all(path.with_file_name(""))?;
    fs::write(path, contents)
}
