//! A skill as one file, which is a zip, and as it is installed.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Cursor, Read, Write};
use std::path::{Path, PathBuf};

use events::RunFiles;
use tempfile::TempDir;
use walkdir::DirEntry;
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

use crate::folder::{MOST_FILES, files_in};
use crate::{Skill, TrustedKeys};

/// Packed, and unpacked too.
const LARGEST_MIB: u64 = 200;
/// An installed skill keeps its package, against which it is checked as it is loaded.
const KEPT_AS: &str = ".package";

fn too_large() -> String {
    format!("it is over the limit of {LARGEST_MIB} MiB or {MOST_FILES} files")
}

pub(crate) fn signature_beside(package: &Path) -> PathBuf {
    package.with_added_extension("minisig")
}

pub(crate) fn read_package(path: &Path) -> Result<Vec<u8>, String> {
    if path.metadata().is_ok_and(|facts| facts.len() > LARGEST_MIB << 20) {
        return Err(format!("{}: {}", path.display(), too_large()));
    }
    fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))
}

/// Returns the package, which is the same for the same files, and their names.
pub fn pack(skill: &Skill) -> Result<(Vec<u8>, Vec<String>), String> {
    let (mut zip, mut names, mut size) = (ZipWriter::new(Cursor::new(Vec::new())), Vec::new(), 0);
    for file in files_in(&skill.folder, &[])? {
        let wrong = |why: &dyn ToString| format!("{}: {}", file.path().display(), why.to_string());
        let parts = file.path().strip_prefix(&skill.folder).unwrap_or(file.path()).iter();
        let name = parts.map(|part| part.to_string_lossy()).collect::<Vec<_>>().join("/");
        if [".skill", ".minisig", ".key"].iter().any(|ending| name.ends_with(ending)) {
            continue;
        }
        if !file.file_type().is_file() || !RunFiles::is_plain_name(&name) {
            return Err(wrong(&"a package holds only plain files, with names that any system takes"));
        }
        let facts = file.metadata().map_err(|error| wrong(&error))?;
        size += facts.len();
        if size > LARGEST_MIB << 20 {
            return Err(format!("{}: {}", skill.folder.display(), too_large()));
        }
        let is_a_program =
            may_be_run(&facts) || skill.manners.command().first() == Some(&format!("./{name}"));
        let options = SimpleFileOptions::DEFAULT.unix_permissions(if is_a_program { 0o755 } else { 0o644 });
        zip.start_file(&name, options).map_err(|error| wrong(&error))?;
        File::open(file.path())
            .and_then(|mut contents| io::copy(&mut contents, &mut zip))
            .map_err(|error| wrong(&error))?;
        names.push(name);
    }
    Ok((zip.finish().map_err(|error| error.to_string())?.into_inner(), names))
}

#[cfg(unix)]
fn may_be_run(facts: &fs::Metadata) -> bool {
    std::os::unix::fs::MetadataExt::mode(facts) & 0o100 != 0
}

#[cfg(not(unix))]
fn may_be_run(_: &fs::Metadata) -> bool {
    false
}

fn create(path: &Path, is_a_program: bool) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, if is_a_program { 0o755 } else { 0o644 });
    #[cfg(not(unix))]
    let _ = is_a_program;
    fs::create_dir_all(path.with_file_name(""))?;
    options.write(true).create_new(true).open(path)
}

/// One whose signature is good.
pub struct Package {
    path: PathBuf,
    bytes: Vec<u8>,
    pub signer: String,
}

impl Package {
    pub fn open(path: &Path, keys: &TrustedKeys) -> Result<Self, String> {
        let bytes = read_package(path)?;
        let signer =
            keys.signer(path, &bytes).map_err(|why| format!("{} is refused: {why}", path.display()))?;
        Ok(Self { path: path.to_owned(), bytes, signer })
    }

    /// `take` gets each file's name, its contents, and whether it is a program.
    fn for_each_file(
        &self,
        mut take: impl FnMut(&str, &[u8], bool) -> Result<(), String>,
    ) -> Result<(), String> {
        let mut zip = ZipArchive::new(Cursor::new(&self.bytes)).map_err(|error| error.to_string())?;
        let mut room = LARGEST_MIB << 20;
        for position in 0..zip.len() {
            let mut file = zip.by_index(position).map_err(|error| error.to_string())?;
            let name = String::from_utf8_lossy(file.name_raw()).into_owned();
            if file.is_dir() {
                continue;
            }
            if file.is_symlink()
                || !RunFiles::is_plain_name(&name)
                || name.split('/').any(|part| part.starts_with('.'))
            {
                return Err(format!("{name:?} is a link or hidden, or lies outside the skill's folder"));
            }
            let mut contents = Vec::new();
            file.by_ref()
                .take(room + 1)
                .read_to_end(&mut contents)
                .map_err(|error| format!("{name}: {error}"))?;
            room = room
                .checked_sub(contents.len() as u64)
                .filter(|_| position < MOST_FILES)
                .ok_or_else(too_large)?;
            take(&name, &contents, file.unix_mode().is_some_and(|mode| mode & 0o100 != 0))?;
        }
        Ok(())
    }

    /// Into a hidden folder of `parent`, which goes when it is dropped.
    pub fn unpack(&self, parent: &Path) -> Result<(Skill, TempDir), String> {
        let draft = fs::create_dir_all(parent).and_then(|()| TempDir::new_in(parent));
        let draft = draft.map_err(|error| format!("cannot write in {}: {error}", parent.display()))?;
        let write = |name: &str, contents: &[u8], is_a_program| {
            create(&draft.path().join(name), is_a_program)
                .and_then(|mut file| file.write_all(contents))
                .map_err(|error| format!("{name}: {error}"))
        };
        let skill = self.for_each_file(write).and_then(|()| Skill::load(draft.path()));
        let skill = skill.map_err(|why| {
            format!(
                "{} is refused: {}",
                self.path.display(),
                why.replace(&*draft.path().to_string_lossy(), ".")
            )
        })?;
        Ok((skill, draft))
    }

    pub fn install(&self, installed: &Path, replaces: bool) -> Result<Skill, String> {
        let (skill, draft) = self.unpack(installed)?;
        let (folder, kept) = (installed.join(skill.label()), draft.path().join(KEPT_AS));
        if folder.exists() && !replaces && fs::read(folder.join(KEPT_AS)).is_ok_and(|old| old != self.bytes) {
            return Err(format!("another {} is installed; --force replaces it", skill.label()));
        }
        let put_in_place = || {
            fs::write(&kept, &self.bytes)?;
            fs::copy(signature_beside(&self.path), signature_beside(&kept))?;
            let bin = TempDir::new_in(installed)?;
            if folder.exists() {
                fs::rename(&folder, bin.path().join("old"))?;
            }
            fs::rename(draft.path(), &folder)
        };
        put_in_place().map_err(|error| format!("cannot write {}: {error}", folder.display()))?;
        Ok(Skill { folder, signer: Some(self.signer.clone()), ..skill })
    }

    /// Returns the signer of the skill in `folder`, whose files must be as they were signed.
    pub(crate) fn check_installed(folder: &Path, keys: &TrustedKeys) -> Result<String, String> {
        let (path, refused) = (folder.join(KEPT_AS), |why| format!("{} is refused: {why}", folder.display()));
        let bytes =
            read_package(&path).map_err(|_| refused("`skill install` did not put it there".to_owned()))?;
        let package = Self { signer: keys.signer(&path, &bytes).map_err(refused)?, path, bytes };
        let mut unsigned: BTreeSet<_> = files_in(folder, &[])?.into_iter().map(DirEntry::into_path).collect();
        let compare = |name: &str, contents: &[u8], _| match fs::read(folder.join(name)) {
            Ok(found) if found == contents => {
                unsigned.remove(&folder.join(name));
                Ok(())
            }
            _ => Err(format!("its {name} has been altered since it was signed; install it again")),
        };
        package.for_each_file(compare).map_err(refused)?;
        match unsigned.first().and_then(|added| added.strip_prefix(folder).ok()) {
            Some(added) => Err(refused(format!(
                "{} has been added since it was signed; install it again",
                added.display()
            ))),
            None => Ok(package.signer),
        }
    }
}
