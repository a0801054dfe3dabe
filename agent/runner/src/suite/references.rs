//! `file:` references. What they name goes to a model, so a suite may name only what came with it.

use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;

use runtime::read_card;

/// The text that `value` stands for.
pub(super) fn resolve(value: &str, suite_file: &Path, allowed: &[PathBuf]) -> Result<String, String> {
    let Some(named) = named_path(value.trim()) else { return Ok(value.to_owned()) };
    let folder = std::path::absolute(suite_file).map_err(|error| error.to_string())?.with_file_name("");
    let refusal = || {
        format!(
            "{named} is hidden, or outside the suite's folder and the working folder; to send it to the model, pass --allow-file {named}"
        )
    };
    let mut path = folder.join(&named);
    // Even looking for a file on a network share sends the user's credentials to its host.
    let is_on_a_share = named.replace('\\', "/").starts_with("//");
    if is_on_a_share && !allowed.iter().any(|allowed| path.starts_with(allowed)) {
        return Err(refusal());
    }
    if !path.exists() && Path::new(&named).exists() {
        path = named.clone().into();
    }
    let path = path
        .canonicalize()
        .map_err(|error| format!("cannot read {}: {}", folder.join(&named).display(), error.kind()))?;
    let is_plainly_under = |base: &Path| {
        let inside = base.canonicalize().ok().and_then(|base| path.strip_prefix(base).ok());
        inside.is_some_and(|inside| inside.iter().all(|name| !name.as_encoded_bytes().starts_with(b".")))
    };
    if ![folder.as_path(), Path::new(".")]
        .into_iter()
        .chain(allowed.iter().map(PathBuf::as_path))
        .any(is_plainly_under)
    {
        return Err(refusal());
    }
    read_card(&path).map_err(|error| error.to_string())
}

/// `None` if `value` is the text itself.
fn named_path(value: &str) -> Option<String> {
    let Some(rest) =
        value.get(..5).filter(|prefix| prefix.eq_ignore_ascii_case("file:")).map(|_| value[5..].trim())
    else {
        // "See the notes in shop.md" is advice, and "docs/shop card.md" a path.
        let is_one_name = !value.contains(char::is_whitespace)
            || (value.contains(['/', '\\']) && !value.contains('\n') && value.split(' ').count() <= 3);
        return (value.to_lowercase().ends_with(".md") && is_one_name).then(|| portable(value));
    };
    let Some(address) = rest.strip_prefix("//") else { return Some(portable(rest)) };
    let address = percent_decode_str(address).decode_utf8_lossy();
    let address = address.strip_prefix("localhost").filter(|path| path.starts_with('/')).unwrap_or(&address);
    let has_drive = |path: &str| path.get(1..2) == Some(":");
    Some(match address.strip_prefix('/') {
        Some(path) if has_drive(path) => path.to_owned(),
        _ if address.starts_with(['/', '.']) || has_drive(address) => address.to_owned(),
        _ => format!("//{address}"),
    })
}

/// A suite written on Windows runs elsewhere too.
fn portable(path: &str) -> String {
    path.replace('\\', "/")
}
