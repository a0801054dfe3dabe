//! A problem with one value of a document.

use std::fmt;

use crate::pointer::to_dotted_path;

/// A problem with one value of a document. It prints as `test_cases[0].level: message`.
#[derive(Debug)]
pub struct DocumentMistake {
    /// The value's JSON pointer, such as `/test_cases/0/level`. An empty pointer means the whole document.
    pub pointer: String,
    /// What is wrong with the value, in words for the file's author.
    pub message: String,
}

impl DocumentMistake {
    /// Creates a mistake for the value at the JSON pointer `pointer`.
    pub fn new(pointer: impl Into<String>, message: impl Into<String>) -> Self {
        Self { pointer: pointer.into(), message: message.into() }
    }
}

impl fmt::Display for DocumentMistake {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.pointer.is_empty() {
            write!(out, "{}: ", to_dotted_path(&self.pointer))?;
        }
        out.write_str(&self.message)
    }
}
