//! Writes a project to disk without overwriting files that a person has edited.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use sha2::{Digest, Sha256};

use super::HypiumProject;

/// This file lists the digest of each file as it was generated, which tells an edited file from an outdated one.
const MANIFEST_FILE: &str = ".generated.json";

/// The reason why a project was not saved.
#[derive(Debug, thiserror::Error)]
pub enum SaveError {
    /// This file is not as it was generated. Nothing has been written.
    #[error("{} has been edited, or was written by another program", .0.display())]
    Edited(PathBuf),
    /// A file or its folder could not be written.
    #[error("cannot write {}: {source}", path.display())]
    Write {
        /// The file that was being written.
        path: PathBuf,
        /// The operating system's error.
        source: io::Error,
    },
}

impl HypiumProject {
    /// Writes the project's files into `dir`, which is created if it is missing.
    pub fn save(&self, dir: &Path, overwrites_edits: bool) -> Result<(), SaveError> {
        let mut digests = read_manifest(dir).unwrap_or_default();
        if !overwrites_edits && let Some(path) = self.find_edited_file(dir, &digests) {
            return Err(SaveError::Edited(path));
        }
        for (name, text) in &self.files {
            write_file(&dir.join(name), text)?;
            digests.insert(name.clone(), digest(text.as_bytes()));
        }
        write_file(&dir.join(MANIFEST_FILE), &format!("{:#}\n", serde_json::json!(digests)))
    }

    fn find_edited_file(&self, dir: &Path, digests: &BTreeMap<String, String>) -> Option<PathBuf> {
        self.files.iter().find_map(|(name, text)| {
            let path = dir.join(name);
            let on_disk = digest(&fs::read(&path).ok()?);
            let is_generated = on_disk == digest(text.as_bytes()) || digests.get(name) == Some(&on_disk);
            (!is_generated).then_some(path)
        })
    }
}

fn read_manifest(dir: &Path) -> Option<BTreeMap<String, String>> {
    serde_json::from_slice(&fs::read(dir.join(MANIFEST_FILE)).ok()?).ok()
}

/// Hashes a text file. Git and editors change line endings and byte order marks, so those do not count.
fn digest(bytes: &[u8]) -> String {
    let text = events::decode_text(bytes).0.replace("\r\n", "\n");
    hex::encode(Sha256::digest(text))
}

fn write_file(path: &Path, text: &str) -> Result<(), SaveError> {
    let written = fs::create_dir_all(path.with_file_name("")).and_then(|()| fs::write(path, text));
    written.map_err(|source| SaveError::Write { path: path.to_owned(), source })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outdated_file_is_replaced_and_an_edited_one_only_when_asked() {
        let dir = tempfile::tempdir().unwrap();
        let file = dir.path().join("testcases/a.py");
        let save = |text: &str, overwrites_edits| {
            let project = HypiumProject {
                files: vec![("testcases/a.py".into(), text.into())],
                ..HypiumProject::default()
            };
            let result = project.save(dir.path(), overwrites_edits);
            (matches!(result, Err(SaveError::Edited(_))), fs::read_to_string(&file).unwrap())
        };
        assert_eq!(save("first\n", false), (false, "first\n".into()));
        fs::write(&file, "first\r\n").unwrap();
        assert_eq!(save("second\n", false), (false, "second\n".into()));
        fs::write(&file, "mine\n").unwrap();
        assert_eq!(save("third\n", false), (true, "mine\n".into()));
        assert_eq!(save("third\n", true), (false, "third\n".into()));
    }
}
