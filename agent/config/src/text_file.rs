//! Reads a text file that the user names.

use std::path::Path;

use crate::error::{ConfigError, Result};

/// Reads a file in UTF-8, or in UTF-16 with a byte order mark. The error names the file.
pub fn read(path: &Path) -> Result<String> {
    user_files::read_text(path).map_err(ConfigError::new)
}
