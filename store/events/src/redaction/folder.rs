//! Removes a password from the files of a run that were written before the password was known.

use std::fs;
use std::io;
use std::path::Path;

use crate::log::redact_log;
use crate::{Redactor, SUITE_LOG, TRACE_LOG, decode_text, is_being_written, write_atomically};

const TEXT_EXTENSIONS: [&str; 5] = ["json", "txt", "log", "xml", "html"];

/// Rewrites each text file at any depth under `dir` in which `redactor` finds a secret.
///
/// A log that has a writer is left alone, because only that writer may replace it.
pub fn redact_folder(dir: &Path, redactor: &Redactor) -> io::Result<()> {
    for child in fs::read_dir(dir)? {
        let child = child?;
        let path = child.path();
        let kind = child.file_type()?;
        let name = child.file_name().to_string_lossy().into_owned();
        let is_text =
            TEXT_EXTENSIONS.iter().any(|extension| path.extension().is_some_and(|own| own == *extension));
        if kind.is_dir() {
            redact_folder(&path, redactor)?;
        } else if !kind.is_file() {
            continue;
        } else if [TRACE_LOG, SUITE_LOG].contains(&name.as_str()) && !is_being_written(&path) {
            redact_log(&path, redactor)?;
        } else if is_text {
            let bytes = fs::read(&path)?;
            let text = decode_text(&bytes).0;
            let redacted = redactor.redact_file(&name, &text);
            if redacted != text {
                write_atomically(&path, redacted)?;
            }
        }
    }
    Ok(())
}
