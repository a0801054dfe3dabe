//! Reading a file that the user names.

use std::path::Path;

use crate::failure::{Failure, Outcome};

pub fn read(path: &Path) -> Outcome<String> {
    documents::read_text(path).map_err(Failure::usage)
}
