//! The files of a new skill.

use std::path::{Path, PathBuf};

use crate::skill::MANIFEST;

/// Writes a working skill into `parent`, and returns its folder.
pub fn start_skill(parent: &Path, name: &str, is_a_goal: bool) -> Result<PathBuf, String> {
    let is_allowed = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit() || letter == '_';
    if !name.starts_with(|letter: char| letter.is_ascii_lowercase())
        || !name.chars().all(is_allowed)
        || name.len() > 64
    {
        return Err(
            "a name has up to 64 lower-case letters, digits and _, and begins with a letter".to_owned()
        );
    }
    let files: &[_] = match is_a_goal {
        true => &[(MANIFEST, include_str!("../templates/goal.yaml"))],
        false => &[
            (MANIFEST, include_str!("../templates/skill.yaml")),
            ("main.py", include_str!("../templates/main.py")),
        ],
    };
    let folder = parent.join(name);
    let write = || {
        std::fs::create_dir_all(parent).and_then(|()| std::fs::create_dir(&folder))?;
        files.iter().try_for_each(|(file, text)| {
            std::fs::write(folder.join(file), text.replace("NAME", &format!("\"{name}\"")))
        })
    };
    write().map_err(|error| format!("cannot make {}: {error}", folder.display())).map(|()| folder)
}
