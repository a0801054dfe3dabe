//! An entry's texts as one zip, masked, with a stand-in for each picture. One request then opens it.

use std::fs;
use std::io::{self, Cursor, Read, Write};
use std::path::Path;

use events::{FEEDBACK_LOG, RunFiles};
use export::feedback::Bundle;
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

/// What a picture or recording holds until it is fetched. An empty file would count as missing.
pub(crate) const STAND_IN: &[u8] = b"?";
const MEDIA_LIST: &str = ".media.json";
const LARGEST_UNPACKED: u64 = 8 << 30;

/// Notes are left out: the catalogue has them.
pub(crate) fn pack(bundle: &Bundle) -> io::Result<Vec<u8>> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for name in bundle.texts.iter().filter(|name| !name.ends_with(FEEDBACK_LOG)) {
        zip.start_file(name, SimpleFileOptions::default())?;
        zip.write_all(bundle.masked_text(name)?.as_bytes())?;
    }
    zip.start_file(MEDIA_LIST, SimpleFileOptions::default())?;
    zip.write_all(&serde_json::to_vec(&[&bundle.screenshots[..], &bundle.recordings].concat())?)?;
    Ok(zip.finish()?.into_inner())
}

fn write(folder: &Path, name: &str, contents: &[u8]) -> io::Result<()> {
    if !RunFiles::is_plain_name(name) {
        return Err(io::Error::other(format!("{name:?} lies outside its run")));
    }
    let path = folder.join(name);
    fs::create_dir_all(path.with_file_name("")).and_then(|()| fs::write(path, contents))
}

/// Returns the names of the stand-ins that it wrote.
pub(crate) fn unpack(packed: &[u8], folder: &Path, has_media: bool) -> io::Result<Vec<String>> {
    let (mut zip, mut room, mut media) =
        (ZipArchive::new(Cursor::new(packed))?, LARGEST_UNPACKED, Vec::<String>::new());
    for position in 0..zip.len() {
        let (mut file, mut contents) = (zip.by_index(position)?, Vec::new());
        let name = String::from_utf8_lossy(file.name_raw()).into_owned();
        let size = file.by_ref().take(room.min(1 << 30)).read_to_end(&mut contents)?;
        room = room.checked_sub(size as u64 + 1).ok_or_else(|| io::Error::other("it is too large"))?;
        match name.as_str() {
            MEDIA_LIST if has_media => media = serde_json::from_slice(&contents)?,
            MEDIA_LIST => {}
            _ => write(folder, &name, &contents)?,
        }
    }
    media.iter().try_for_each(|name| write(folder, name, STAND_IN)).map(|()| media)
}
