//! Resolves `file:` references. The file's text is sent to a model, so a suite may name only files that came with it.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use runtime::{AppCardError, read_card};

const SCHEME: &str = "file:";

#[derive(Debug, thiserror::Error)]
pub(super) enum ReferenceError {
    #[error(
        "{0} is hidden, or outside the suite's folder and the working folder; \
         to send it to the model, pass --allow-file {0}"
    )]
    NotAllowed(String),
    #[error("cannot read {}: {kind}", path.display())]
    Unreadable { path: PathBuf, kind: ErrorKind },
    #[error(transparent)]
    InvalidCard(#[from] AppCardError),
}

/// Returns the text of the file that `value` refers to, or `value` itself if it is not a reference.
pub(super) fn resolve(value: &str, suite_file: &Path, allowed: &[PathBuf]) -> Result<String, ReferenceError> {
    let Some(reference) = referenced_path(value.trim()) else { return Ok(value.to_owned()) };
    let suite_folder = std::path::absolute(suite_file)
        .map_err(|error| ReferenceError::Unreadable { path: suite_file.to_owned(), kind: error.kind() })?
        .with_file_name("");
    let beside_suite = suite_folder.join(&reference);
    // Even looking for a file on a network share sends the user's credentials to its host.
    let is_on_share = with_forward_slashes(&reference).starts_with("//");
    if is_on_share && !allowed.iter().any(|allowed| beside_suite.starts_with(allowed)) {
        return Err(ReferenceError::NotAllowed(reference));
    }
    let in_working_folder = Path::new(&reference);
    let path =
        if !beside_suite.exists() && in_working_folder.exists() { in_working_folder } else { &beside_suite };
    let path = path
        .canonicalize()
        .map_err(|error| ReferenceError::Unreadable { path: beside_suite.clone(), kind: error.kind() })?;
    let is_allowed = is_visible_under(&path, &suite_folder)
        || is_visible_under(&path, Path::new("."))
        || allowed.iter().any(|base| is_visible_under(&path, base));
    if !is_allowed {
        return Err(ReferenceError::NotAllowed(reference));
    }
    Ok(read_card(&path)?)
}

/// Returns true if the canonical `path` is at or under `base`, and no name below `base` starts with a dot.
fn is_visible_under(path: &Path, base: &Path) -> bool {
    let relative = base.canonicalize().ok().and_then(|base| path.strip_prefix(base).ok());
    relative.is_some_and(|relative| relative.iter().all(|name| !name.as_encoded_bytes().starts_with(b".")))
}

/// Returns the path that `value` refers to, or `None` if `value` is the text itself.
fn referenced_path(value: &str) -> Option<String> {
    match value.split_at_checked(SCHEME.len()) {
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case(SCHEME) => match rest.trim().strip_prefix("//") {
            Some(address) => Some(path_of_file_url(address)),
            None => Some(with_forward_slashes(rest.trim())),
        },
        _ if looks_like_markdown_path(value) => Some(with_forward_slashes(value)),
        _ => None,
    }
}

/// Tells a path, such as "docs/shop card.md", from advice, such as "See the notes in shop.md".
fn looks_like_markdown_path(value: &str) -> bool {
    let is_one_word = !value.contains(char::is_whitespace);
    let is_short_path = value.contains(['/', '\\']) && !value.contains('\n') && value.split(' ').count() <= 3;
    value.to_lowercase().ends_with(".md") && (is_one_word || is_short_path)
}

/// Converts the part of a URL after `file://` to a path. A URL with a host becomes a path on a network share.
fn path_of_file_url(address: &str) -> String {
    let address = percent_decode_str(address).decode_utf8_lossy();
    let address = address.strip_prefix("localhost").filter(|path| path.starts_with('/')).unwrap_or(&address);
    let has_drive = |path: &str| path.get(1..2) == Some(":");
    match address.strip_prefix('/') {
        Some(path) if has_drive(path) => path.to_owned(),
        _ if address.starts_with(['/', '.']) || has_drive(address) => address.to_owned(),
        _ => format!("//{address}"),
    }
}

/// Forward slashes work on every system, so a suite that was written on Windows also runs elsewhere.
fn with_forward_slashes(path: &str) -> String {
    path.replace('\\', "/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_are_told_apart_from_advice() {
        for (value, expected) in [
            (r"FILE: .\cards\shop.txt", Some("./cards/shop.txt")),
            ("file:///C:/my%20cards/shop.md", Some("C:/my cards/shop.md")),
            ("file://localhost/cards/shop.md", Some("/cards/shop.md")),
            ("file://server/cards/shop.md", Some("//server/cards/shop.md")),
            ("docs/shop card.md", Some("docs/shop card.md")),
            ("See the notes in shop.md", None),
            ("购物车在右下角", None),
        ] {
            assert_eq!(referenced_path(value).as_deref(), expected, "{value}");
        }
    }

    #[test]
    fn hidden_files_and_files_elsewhere_must_be_allowed() {
        let root = tempfile::tempdir().unwrap();
        std::fs::create_dir(root.path().join("suites")).unwrap();
        let suite = root.path().join("suites/shop.yaml");
        for (name, needs_permission) in [("card.md", false), (".hidden", true), ("../outside.md", true)] {
            let file = suite.with_file_name(name);
            std::fs::write(&file, "advice").unwrap();
            let reference = format!("file:{name}");
            let result = resolve(&reference, &suite, &[]);
            assert_eq!(matches!(result, Err(ReferenceError::NotAllowed(_))), needs_permission, "{name}");
            assert_eq!(resolve(&reference, &suite, &[file]).unwrap(), "advice");
        }
    }
}
