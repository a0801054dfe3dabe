//! Writes the built-in prompts to a folder, so that the user can edit them for `agent.prompts_dir`.

use std::io;
use std::path::{Path, PathBuf};

use runtime::Prompts;

/// What [`export_prompts`] did.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct PromptExport {
    /// The number of files that were written.
    pub written: usize,
    /// The number of files that were left alone, because they differ from the built-in text.
    pub kept: usize,
}

/// A prompt's file or its folder cannot be written.
#[derive(Debug, thiserror::Error)]
#[error("cannot write {}: {source}", path.display())]
pub struct PromptExportError {
    path: PathBuf,
    source: io::Error,
}

/// Writes every built-in prompt under `folder`. An edited file is replaced only if `overwrite` is true.
pub fn export_prompts(folder: &Path, overwrite: bool) -> Result<PromptExport, PromptExportError> {
    let mut export = PromptExport::default();
    for (name, text) in Prompts::built_in() {
        let path = folder.join(name);
        if !overwrite && std::fs::read(&path).is_ok_and(|existing| existing != text.as_bytes()) {
            export.kept += 1;
            continue;
        }
        let parent = path.parent().unwrap_or(folder);
        let result = std::fs::create_dir_all(parent).and_then(|()| std::fs::write(&path, text));
        result.map_err(|source| PromptExportError { path, source })?;
        export.written += 1;
    }
    Ok(export)
}
