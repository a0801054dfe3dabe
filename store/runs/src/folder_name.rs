//! Turns an id into the name of a folder.

use events::RunFiles;
use sha2::{Digest, Sha256};

const MAX_LENGTH: usize = 64;
/// File systems allow this many bytes in a name.
const MAX_BYTES_ALLOWED: usize = 255;
/// A name is also limited in bytes, because 64 characters of four bytes each would not be allowed.
const MAX_BYTES: usize = 200;
/// A shortened name ends with `_` and eight hex digits of the id's hash.
const HASH_SUFFIX_LENGTH: usize = 9;

/// Returns a name for `id` that is one plain, visible folder on every system, whatever characters `id` has.
pub fn folder_name(id: &str) -> String {
    let mut name = id.replace(|letter: char| letter.is_control() || r#"/\:<>"|?*"#.contains(letter), "_");
    if name.chars().count() > MAX_LENGTH || name.len() > MAX_BYTES {
        let hash: String = Sha256::digest(id)[..4].iter().map(|byte| format!("{byte:02x}")).collect();
        name = name.chars().take(MAX_LENGTH - HASH_SUFFIX_LENGTH).collect();
        name.truncate(name.floor_char_boundary(MAX_BYTES));
        name = format!("{name}_{hash}");
    }
    // Windows drops dots and spaces at the end, and reserves some names for devices.
    let stem = name.split('.').next().unwrap_or("").to_ascii_uppercase();
    let is_numbered_port = stem.len() == 4
        && ["COM", "LPT"].iter().any(|port| stem.starts_with(port))
        && stem.ends_with(|last: char| last.is_ascii_digit());
    if name.starts_with('.') || is_numbered_port || ["CON", "PRN", "AUX", "NUL"].contains(&stem.as_str()) {
        name.insert(0, '_');
    }
    if name.ends_with(['.', ' ']) {
        name.push('_');
    }
    name
}

/// Returns `name` itself if a folder on this computer can have it, and otherwise its [`folder_name`].
///
/// A name in a team store may be too long, because `push` adds an id to some names.
pub fn fitting_name(name: &str) -> String {
    if name.len() <= MAX_BYTES_ALLOWED && RunFiles::is_plain_name(name) {
        name.to_owned()
    } else {
        folder_name(name)
    }
}

#[cfg(test)]
mod tests {
    use super::folder_name;

    #[test]
    fn a_name_is_safe_on_every_system() {
        for (id, name) in [
            ("登录 1", "登录 1"),
            ("a/b:c", "a_b_c"),
            ("..", "_.._"),
            ("con.txt", "_con.txt"),
            ("COM1", "_COM1"),
        ] {
            assert_eq!(folder_name(id), name);
        }
        let [one, other] = ["1", "2"].map(|end| folder_name(&("a".repeat(70) + end)));
        assert_eq!(one.len(), 64);
        assert_ne!(one, other);
    }
}
