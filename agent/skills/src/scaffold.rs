//! Creates the files of a new skill from the templates.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::skill::MANIFEST;

const MAX_NAME_LENGTH: usize = 64;

/// The two kinds of skill.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SkillKind {
    /// A program that speaks JSON-RPC.
    Program,
    /// A goal for the phone agent.
    Goal,
}

impl SkillKind {
    /// Returns an input, as `NAME=VALUE`, with which a new skill of this kind can be called.
    pub fn example_input(self) -> &'static str {
        match self {
            Self::Program => "who=world",
            Self::Goal => "product=watch",
        }
    }
}

/// Why a new skill was not created.
#[derive(Debug, thiserror::Error)]
pub enum ScaffoldError {
    /// A manifest may not have this name.
    #[error("a name has up to {MAX_NAME_LENGTH} lower-case letters, digits and _, and begins with a letter")]
    InvalidName,
    /// This folder exists already, or cannot be written.
    #[error("cannot create {}: {}", .0.display(), .1)]
    Io(PathBuf, io::Error),
}

/// Writes a working example of a skill into a new folder in `parent`, and returns that folder.
pub fn create_skill(parent: &Path, name: &str, kind: SkillKind) -> Result<PathBuf, ScaffoldError> {
    let is_allowed = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit() || letter == '_';
    let starts_with_letter = name.starts_with(|letter: char| letter.is_ascii_lowercase());
    if !starts_with_letter || !name.chars().all(is_allowed) || name.len() > MAX_NAME_LENGTH {
        return Err(ScaffoldError::InvalidName);
    }
    let files: &[_] = match kind {
        SkillKind::Goal => &[(MANIFEST, include_str!("../templates/goal.yaml"))],
        SkillKind::Program => &[
            (MANIFEST, include_str!("../templates/skill.yaml")),
            ("main.py", include_str!("../templates/main.py")),
        ],
    };
    let folder = parent.join(name);
    let cannot_create = |error| ScaffoldError::Io(folder.clone(), error);
    fs::create_dir_all(parent).map_err(cannot_create)?;
    fs::create_dir(&folder).map_err(cannot_create)?;
    for (file, template) in files {
        fs::write(folder.join(file), template.replace("NAME", &format!("\"{name}\"")))
            .map_err(cannot_create)?;
    }
    Ok(folder)
}
