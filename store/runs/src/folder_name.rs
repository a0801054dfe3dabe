//! Ids as the names of folders.

use sha2::{Digest, Sha256};

/// Whatever `id` holds, the name is one plain, visible folder on every system.
pub fn folder_name(id: &str) -> String {
    const LONGEST: usize = 64;
    // 64 four-byte characters would pass the 255 bytes that file systems allow.
    const MOST_BYTES: usize = 200;
    let mut name = id.replace(|letter: char| letter.is_control() || r#"/\:<>"|?*"#.contains(letter), "_");
    if name.chars().count() > LONGEST || name.len() > MOST_BYTES {
        let hash: String = Sha256::digest(id)[..4].iter().map(|byte| format!("{byte:02x}")).collect();
        name = name.chars().take(LONGEST - 9).collect();
        name.truncate(name.floor_char_boundary(MOST_BYTES));
        name = format!("{name}_{hash}");
    }
    // Windows drops dots and spaces at the end, and keeps some names for devices.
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
