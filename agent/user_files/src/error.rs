//! The reasons why a file cannot be read or parsed.

use std::io;
use std::path::PathBuf;

use crate::LookalikeCharacter;
use crate::text::MAX_FILE_MIB;

/// A file that cannot be read or parsed. The message names the file, and the line where there is one.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    /// Nothing exists at the path.
    #[error("cannot read {path}: {cause}")]
    Missing {
        /// The path as the caller gave it.
        path: PathBuf,
        /// The operating system's error.
        cause: io::Error,
    },
    /// The path cannot be read, for example because it is a folder or permission is denied.
    #[error("cannot read {path}: {cause}")]
    Unreadable {
        /// The path as the caller gave it.
        path: PathBuf,
        /// The operating system's error.
        cause: io::Error,
    },
    /// The file is larger than the size limit.
    #[error("{path} is over the limit of {MAX_FILE_MIB} MiB")]
    TooLarge {
        /// The path as the caller gave it.
        path: PathBuf,
    },
    /// The file is binary, or is text in an unsupported encoding such as GBK.
    #[error("{path}:{line}: this is not UTF-8 text; save the file with the encoding UTF-8")]
    InvalidEncoding {
        /// The path as the caller gave it.
        path: PathBuf,
        /// The first line that cannot be decoded, counted from 1.
        line: u64,
    },
    /// The text is not valid JSON or YAML, or it repeats a key.
    #[error("{path}:{line}: {message}{}", lookalike.map(|cause| format!("; {cause}")).unwrap_or_default())]
    InvalidSyntax {
        /// The path as the caller gave it.
        path: PathBuf,
        /// The line at which the parser stopped, counted from 1.
        line: u64,
        /// The parser's explanation, without its position.
        message: String,
        /// A nearby character that is the likely cause.
        lookalike: Option<LookalikeCharacter>,
    },
}
