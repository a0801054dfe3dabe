//! Reading a file that a person wrote.

use std::fs::File;
use std::io::Read;
use std::path::Path;

const LARGEST_MIB: u64 = 16;

/// UTF-8, or UTF-16 with a byte order mark, as Windows saves it.
pub fn read_text(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take((LARGEST_MIB << 20) + 1).read_to_end(&mut bytes));
    read.map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    if bytes.len() as u64 > LARGEST_MIB << 20 {
        return Err(format!("{} is over the limit of {LARGEST_MIB} MiB", path.display()));
    }
    let (text, had_invalid_bytes) = events::decode_text(&bytes);
    if had_invalid_bytes || text.contains('\0') {
        let line = text
            .lines()
            .position(|line| line.contains(['\u{fffd}', '\0']))
            .map_or(1, |position| position + 1);
        return Err(format!(
            "{}:{line}: this is not UTF-8 text; save the file with the encoding UTF-8",
            path.display()
        ));
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}
