//! Packs a skill into a zip file, and verifies and installs such packages.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Cursor, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use events::RunFiles;
use tempfile::TempDir;
use walkdir::DirEntry;
use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

use crate::folder::{MAX_FILES, list_files};
use crate::{FolderError, Registry, SigningError, Skill, TrustedKeys};

/// The limit applies to both the packed and the unpacked size.
const MAX_SIZE_MIB: u64 = 200;
const MAX_LISTED_NAMES: usize = 20;
/// An installed skill keeps its package under this name. Its files are compared with it when it is loaded.
const INSTALLED_PACKAGE: &str = ".package";
/// Packages, signatures and secret keys in a skill's folder are never packed.
const EXCLUDED_SUFFIXES: [&str; 3] = [".skill", ".minisig", ".key"];

/// Why a package cannot be created, signed, verified or installed.
#[derive(Debug, thiserror::Error)]
pub enum PackageError {
    /// This file cannot be read.
    #[error("cannot read {}: {}", .0.display(), .1)]
    Read(PathBuf, io::Error),
    /// This file or folder cannot be written.
    #[error("cannot write {}: {}", .0.display(), .1)]
    Write(PathBuf, io::Error),
    /// The skill's files cannot be listed.
    #[error(transparent)]
    Folder(#[from] FolderError),
    /// The package is not a valid zip file.
    #[error(transparent)]
    Zip(#[from] ZipError),
    /// A key or the signature is missing, invalid or not trusted.
    #[error(transparent)]
    Signing(#[from] SigningError),
    /// The package is too large, or has too many files.
    #[error("it is over the limit of {MAX_SIZE_MIB} MiB or {MAX_FILES} files")]
    TooLarge,
    /// This file cannot be packed.
    #[error("{}: a package holds only regular files, with names that are valid on every system", .0.display())]
    UnsupportedFile(PathBuf),
    /// The package has an entry with this name, which is not safe to unpack.
    #[error("{0:?} is a link or hidden, or lies outside the skill's folder")]
    UnsafeEntry(String),
    /// The package's manifest is missing or invalid. The text says how.
    #[error("{0}")]
    InvalidSkill(String),
    /// A different package with this name and version is installed.
    #[error("another {0} is installed; --force replaces it")]
    AlreadyInstalled(String),
    /// A folder among the installed skills has no package.
    #[error("`skill install` did not put it there")]
    NotInstalled,
    /// This file of an installed skill differs from its package.
    #[error("its {0} has been altered since it was signed; install it again")]
    FileAltered(String),
    /// This file of an installed skill is not in its package.
    #[error("{} has been added since it was signed; install it again", .0.display())]
    FileAdded(PathBuf),
    /// The package or skill at this path is refused because of the inner error.
    #[error("{} is refused: {}", .0.display(), .1)]
    Refused(PathBuf, Box<Self>),
}

impl PackageError {
    fn for_path(self, path: &Path) -> Self {
        Self::Refused(path.to_owned(), Box::new(self))
    }
}

pub(crate) fn signature_path(package: &Path) -> PathBuf {
    package.with_added_extension("minisig")
}

pub(crate) fn read_package(path: &Path) -> Result<Vec<u8>, PackageError> {
    if path.metadata().is_ok_and(|metadata| metadata.len() > MAX_SIZE_MIB << 20) {
        return Err(PackageError::TooLarge.for_path(path));
    }
    fs::read(path).map_err(|error| PackageError::Read(path.to_owned(), error))
}

/// The contents of a package that has not been written or signed yet.
pub struct PackedSkill {
    /// The zip file. The same files always give the same bytes.
    pub bytes: Vec<u8>,
    /// The paths of the files in it, relative to the skill's folder.
    pub names: Vec<String>,
}

impl PackedSkill {
    /// Returns the first few names, separated by commas.
    pub fn list_names(&self) -> String {
        match self.names.split_at_checked(MAX_LISTED_NAMES) {
            Some((first, [_, ..])) => format!("{}, …", first.join(", ")),
            _ => self.names.join(", "),
        }
    }
}

/// Packs the files of `skill`, except hidden files, packages, signatures and secret keys.
pub fn pack(skill: &Skill) -> Result<PackedSkill, PackageError> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    let mut names = Vec::new();
    let mut size = 0;
    for file in list_files(&skill.folder, &[])? {
        let path = file.path();
        let parts = path.strip_prefix(&skill.folder).unwrap_or(path).iter();
        let name = parts.map(|part| part.to_string_lossy()).collect::<Vec<_>>().join("/");
        if EXCLUDED_SUFFIXES.iter().any(|suffix| name.ends_with(suffix)) {
            continue;
        }
        if !file.file_type().is_file() || !RunFiles::is_plain_name(&name) {
            return Err(PackageError::UnsupportedFile(path.to_owned()));
        }
        let cannot_read = |error| PackageError::Read(path.to_owned(), error);
        let metadata = path.metadata().map_err(cannot_read)?;
        size += metadata.len();
        if size > MAX_SIZE_MIB << 20 {
            return Err(PackageError::TooLarge.for_path(&skill.folder));
        }
        // Windows has no executable bit, so the skill's own program is recognised by its name too.
        let is_command = skill.options.command().first() == Some(&format!("./{name}"));
        let mode = file_mode(is_command || has_executable_bit(&metadata));
        zip.start_file(&name, SimpleFileOptions::DEFAULT.unix_permissions(mode))?;
        io::copy(&mut File::open(path).map_err(cannot_read)?, &mut zip).map_err(cannot_read)?;
        names.push(name);
    }
    Ok(PackedSkill { bytes: zip.finish()?.into_inner(), names })
}

fn file_mode(is_executable: bool) -> u32 {
    if is_executable { 0o755 } else { 0o644 }
}

#[cfg(unix)]
fn has_executable_bit(metadata: &fs::Metadata) -> bool {
    std::os::unix::fs::MetadataExt::mode(metadata) & 0o100 != 0
}

#[cfg(not(unix))]
fn has_executable_bit(_: &fs::Metadata) -> bool {
    false
}

/// One file in a package.
struct PackedFile {
    name: String,
    contents: Vec<u8>,
    #[cfg_attr(not(unix), expect(dead_code, reason = "only Unix has an executable bit"))]
    is_executable: bool,
}

impl PackedFile {
    fn write_into(&self, folder: &Path) -> io::Result<()> {
        let path = folder.join(&self.name);
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, file_mode(self.is_executable));
        fs::create_dir_all(path.with_file_name(""))?;
        options.write(true).create_new(true).open(path)?.write_all(&self.contents)
    }
}

/// A package with a valid signature by a trusted key.
pub struct Package {
    path: PathBuf,
    bytes: Vec<u8>,
    /// The name of the trusted key that signed the package.
    pub signer: String,
}

impl Package {
    /// Reads the package at `path`, and verifies the signature in the `.minisig` file beside it.
    pub fn open(path: &Path, keys: &TrustedKeys) -> Result<Self, PackageError> {
        let bytes = read_package(path)?;
        let signer = keys.verify(path, &bytes).map_err(|error| PackageError::from(error).for_path(path))?;
        Ok(Self { path: path.to_owned(), bytes, signer })
    }

    /// Checks that the package can be unpacked and holds a valid skill. Returns the skill's name and version.
    pub fn check_contents(&self) -> Result<String, PackageError> {
        let (skill, _folder) = self.unpack(&std::env::temp_dir())?;
        Ok(skill.label())
    }

    /// Unpacks and loads the skill in a hidden folder in `parent`. Dropping the [`TempDir`] deletes it.
    fn unpack(&self, parent: &Path) -> Result<(Skill, TempDir), PackageError> {
        let cannot_write = |error| PackageError::Write(parent.to_owned(), error);
        fs::create_dir_all(parent).map_err(cannot_write)?;
        let folder = TempDir::new_in(parent).map_err(cannot_write)?;
        let skill = self.unpack_into(folder.path()).map_err(|error| error.for_path(&self.path))?;
        Ok((skill, folder))
    }

    fn unpack_into(&self, folder: &Path) -> Result<Skill, PackageError> {
        self.visit_files(|file| {
            file.write_into(folder).map_err(|error| PackageError::Write(file.name.into(), error))
        })?;
        // The name of the temporary folder would mean nothing to the user.
        Skill::load(folder).map_err(|error| {
            PackageError::InvalidSkill(error.to_string().replace(&*folder.to_string_lossy(), "."))
        })
    }

    /// Installs the skill, and logs a warning if one of its dependencies is missing. A different package with
    /// the same name and version is replaced only with `force`.
    pub fn install(&self, registry: &Registry, force: bool) -> Result<Arc<Skill>, PackageError> {
        let installed = &registry.installed;
        let (skill, unpacked) = self.unpack(installed)?;
        let folder = installed.join(skill.label());
        if !force && fs::read(folder.join(INSTALLED_PACKAGE)).is_ok_and(|old| old != self.bytes) {
            return Err(PackageError::AlreadyInstalled(skill.label()));
        }
        self.move_into_place(unpacked.path(), &folder, installed)
            .map_err(|error| PackageError::Write(folder.clone(), error))?;
        let skill = Arc::new(Skill { folder, signer: Some(self.signer.clone()), ..skill });
        if let Err(error) = registry.resolve_dependencies(skill.clone()) {
            tracing::warn!("{error}");
        }
        Ok(skill)
    }

    fn move_into_place(&self, unpacked: &Path, folder: &Path, installed: &Path) -> io::Result<()> {
        let package_copy = unpacked.join(INSTALLED_PACKAGE);
        fs::write(&package_copy, &self.bytes)?;
        fs::copy(signature_path(&self.path), signature_path(&package_copy))?;
        let trash = TempDir::new_in(installed)?;
        if folder.exists() {
            fs::rename(folder, trash.path().join("old"))?;
        }
        fs::rename(unpacked, folder)
    }

    /// Checks that the files of the installed skill in `folder` are exactly those that a trusted key signed.
    /// Returns the signer.
    pub(crate) fn verify_installed(folder: &Path, keys: &TrustedKeys) -> Result<String, PackageError> {
        let verify = || {
            let path = folder.join(INSTALLED_PACKAGE);
            let bytes = read_package(&path).map_err(|_| PackageError::NotInstalled)?;
            let package = Self { signer: keys.verify(&path, &bytes)?, path, bytes };
            package.compare_files(folder)?;
            Ok(package.signer)
        };
        verify().map_err(|error: PackageError| error.for_path(folder))
    }

    fn compare_files(&self, folder: &Path) -> Result<(), PackageError> {
        let mut unsigned: BTreeSet<_> =
            list_files(folder, &[])?.into_iter().map(DirEntry::into_path).collect();
        self.visit_files(|file| {
            let path = folder.join(&file.name);
            if !fs::read(&path).is_ok_and(|contents| contents == file.contents) {
                return Err(PackageError::FileAltered(file.name));
            }
            unsigned.remove(&path);
            Ok(())
        })?;
        match unsigned.first().and_then(|added| added.strip_prefix(folder).ok()) {
            Some(added) => Err(PackageError::FileAdded(added.to_owned())),
            None => Ok(()),
        }
    }

    /// Calls `visit` with each file. It fails at the first unsafe entry, and when the limits are exceeded.
    fn visit_files(
        &self,
        mut visit: impl FnMut(PackedFile) -> Result<(), PackageError>,
    ) -> Result<(), PackageError> {
        let mut zip = ZipArchive::new(Cursor::new(&self.bytes))?;
        let mut remaining_bytes = MAX_SIZE_MIB << 20;
        for index in 0..zip.len() {
            let mut entry = zip.by_index(index)?;
            if entry.is_dir() {
                continue;
            }
            let name = String::from_utf8_lossy(entry.name_raw()).into_owned();
            let is_hidden = name.split('/').any(|part| part.starts_with('.'));
            if entry.is_symlink() || is_hidden || !RunFiles::is_plain_name(&name) {
                return Err(PackageError::UnsafeEntry(name));
            }
            // The size that the entry declares may be false, so the read itself is limited.
            let mut contents = Vec::new();
            let read = entry.by_ref().take(remaining_bytes + 1).read_to_end(&mut contents);
            let size = read.map_err(|error| PackageError::Read(PathBuf::from(&name), error))? as u64;
            if size > remaining_bytes || index >= MAX_FILES {
                return Err(PackageError::TooLarge);
            }
            remaining_bytes -= size;
            let is_executable = entry.unix_mode().is_some_and(|mode| mode & 0o100 != 0);
            visit(PackedFile { name, contents, is_executable })?;
        }
        Ok(())
    }
}
