//! Packs an entry's redacted text files into one zip, so that a single request opens the entry.
//!
//! The zip also lists the entry's screenshots and recordings. Those are separate objects of the store.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Cursor, Read, Write};
use std::path::Path;

use events::{FEEDBACK_LOG, MEDIA_LIST, RunFiles};
use export::feedback::Bundle;
use runs::layout::CASES_FOLDER;
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

const MAX_FILE_BYTES: u64 = 1 << 30;
const MAX_TOTAL_BYTES: u64 = 8 << 30;

/// Returns the names of the files that go into the zip. The notes do not, because the catalogue holds those.
pub(super) fn logs_and_texts<'a>(bundle: &'a Bundle) -> impl Iterator<Item = &'a String> {
    bundle.texts.iter().filter(|name| !name.ends_with(FEEDBACK_LOG))
}

/// Returns the zip.
///
/// `media` has the names of the entry's screenshots and recordings.
pub(super) fn pack(bundle: &Bundle, media: &[String]) -> io::Result<Vec<u8>> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for name in logs_and_texts(bundle) {
        zip.start_file(name, SimpleFileOptions::default())?;
        zip.write_all(bundle.read_redacted(name)?.as_bytes())?;
    }
    zip.start_file(MEDIA_LIST, SimpleFileOptions::default())?;
    zip.write_all(&serde_json::to_vec(media)?)?;
    Ok(zip.finish()?.into_inner())
}

/// Unpacks the zip into `folder`, and returns the names of the screenshots and recordings that the store has.
///
/// Each run's folder gets a list of that run's media files, which [`RunFiles::lists_media`] reads.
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
    // Drop any name that points outside the folder, so that no download is written there.
    media.retain(|name| RunFiles::is_plain_name(name));
    write_media_lists(folder, &media)?;
    Ok(media)
}

/// Returns the total size of the files in the zip.
pub(super) fn unpacked_size(packed: &[u8]) -> io::Result<u64> {
    let mut zip = ZipArchive::new(Cursor::new(packed))?;
    let mut total = 0_u64;
    for position in 0..zip.len() {
        total += zip.by_index_raw(position)?.size().min(MAX_FILE_BYTES);
    }
    Ok(total)
}

fn write_media_lists(folder: &Path, media: &[String]) -> io::Result<()> {
    let cases = format!("{CASES_FOLDER}/");
    let mut lists = BTreeMap::<String, Vec<&str>>::new();
    for name in media {
        lists.entry(MEDIA_LIST.to_owned()).or_default().push(name);
        if let Some((case, within_case)) = name.strip_prefix(&cases).and_then(|rest| rest.split_once('/')) {
            lists.entry(format!("{cases}{case}/{MEDIA_LIST}")).or_default().push(within_case);
        }
    }
    lists.iter().try_for_each(|(file, names)| write_file(folder, file, &serde_json::to_vec(names)?))
}

fn write_file(folder: &Path, name: &str, contents: &[u8]) -> io::Result<()> {
    if !RunFiles::is_plain_name(name) {
        return Err(io::Error::other(format!("{name:?} lies outside its run")));
    }
    let path = folder.join(name);
    fs::create_dir_all(path.with_file_name(""))?;
    fs::write(path, contents)
}
