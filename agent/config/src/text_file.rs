//! Reading a file that the user names.

use std::path::Path;

use crate::error::{ConfigError, Result};

pub fn read(path: &Path) -> Result<String> {
    user_files::read_text(path).map_err(ConfigError::new)
}
