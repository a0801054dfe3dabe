//! Reading a file that the user names.

use std::path::Path;

use crate::failure::{Failure, Outcome};

pub fn read(path: &Path) -> Outcome<String> {
    user_files::read_text(path).map_err(Failure::usage)
}
